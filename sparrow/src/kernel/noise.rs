//! Discrete Gaussians. A word w gives the number of a table's entries that are at most w >> 1,
//! negated if w is odd. Every sample is compared with the whole table.

use super::lanes::Lanes;
use crate::params::{Poly, SmallCoins, WideCoins};
use crate::tables::{SMALL, WIDE};

#[inline(always)]
pub(super) fn small<L: Lanes>(lanes: L, coins: &[SmallCoins], noise: &mut [Poly]) {
    let rows = coins.as_flattened().as_chunks::<32>().0;
    for (row, coins) in noise.as_flattened_mut().iter_mut().zip(rows) {
        let mut words = [0; 8];
        for (word, &bytes) in words.iter_mut().zip(coins.as_chunks().0) {
            *word = i32::from_le_bytes(bytes);
        }
        let words = lanes.load(&words);
        let (draws, mut size) = (lanes.halve(words), lanes.splat(SMALL.len() as i32));
        for entry in SMALL {
            size = lanes.add(size, lanes.greater(lanes.splat(entry as i32), draws));
        }
        *row = lanes.store(negate_if_odd(lanes, size, words));
    }
}

/// Coefficient i is sample i plus 8 times sample 64 + i.
#[inline(always)]
pub(super) fn wide<L: Lanes>(lanes: L, coins: &WideCoins, noise: &mut Poly) {
    let (fine, coarse) = coins.as_chunks::<64>().0.split_at(8);
    for ((row, fine), coarse) in noise.iter_mut().zip(fine).zip(coarse) {
        let [fine, coarse] = wide_samples(lanes, [fine, coarse]);
        *row = lanes.store(lanes.add(fine, lanes.mul_low(coarse, lanes.splat(8))));
    }
}

/// Two rows of samples in one pass over the table.
#[inline(always)]
fn wide_samples<L: Lanes>(lanes: L, coins: [&[u8; 64]; 2]) -> [L::Words; 2] {
    const ENTRIES: [[i32; 2]; WIDE.len()] = {
        let (mut entries, mut i) = ([[0; 2]; WIDE.len()], 0);
        while i < WIDE.len() {
            (entries[i], i) = (split(WIDE[i]), i + 1);
        }
        entries
    };
    let [mut lows, mut highs, mut signs] = [[[0; 8]; 2]; 3];
    for (row, coins) in coins.into_iter().enumerate() {
        for (lane, &bytes) in coins.as_chunks().0.iter().enumerate() {
            let word = u64::from_le_bytes(bytes);
            [lows[row][lane], highs[row][lane]] = split(word >> 1);
            signs[row][lane] = word as i32;
        }
    }
    let mut sizes = [lanes.splat(WIDE.len() as i32); 2];
    for &[low, high] in &ENTRIES {
        for (row, size) in sizes.iter_mut().enumerate() {
            // The entry is greater if its high half is, once the low halves have borrowed.
            let borrow = lanes.greater(lanes.splat(low), lanes.load(&lows[row]));
            let draws = lanes.add(lanes.load(&highs[row]), borrow);
            *size = lanes.add(*size, lanes.greater(lanes.splat(high), draws));
        }
    }
    for (size, signs) in sizes.iter_mut().zip(&signs) {
        *size = negate_if_odd(lanes, *size, lanes.load(signs));
    }
    sizes
}

/// The halves of a 63-bit number, the low one shifted so that a signed comparison orders it.
#[inline(always)]
const fn split(number: u64) -> [i32; 2] {
    [number as i32 ^ i32::MIN, (number >> 32) as i32]
}

#[inline(always)]
fn negate_if_odd<L: Lanes>(lanes: L, size: L::Words, words: L::Words) -> L::Words {
    let odd = lanes.sub(lanes.splat(0), lanes.and(words, lanes.splat(1)));
    lanes.sub(size, lanes.and(odd, lanes.add(size, size)))
}
