//! From two nearly equal matrices to one key (K-Waay, Figure 8).
//!
//! Everything here is secret, so nothing divides. Arithmetic wraps explicitly, which keeps
//! overflow checks, and so branches, out of builds that have them on.

use crate::params::{BETA, HINT_LEN, N, N_BAR, Q, Square};
use crate::wipe::Wiped;

/// One bit for each coefficient.
pub(crate) type Hint = [u8; HINT_LEN];

/// Four bits for each coefficient.
pub(crate) type RawKey = Wiped<[u8; 32]>;

/// The randomness of one encapsulation: a word of E for each coefficient, then two dither bits.
pub(crate) type Coins = [u8; COINS_LEN];
const COINS_LEN: usize = 8 * N_BAR * N_BAR + 2 * N_BAR;

/// The sender's side: masks `v` with E and rounds it.
pub(crate) fn help(v: &mut Square, coins: &Coins) -> (Hint, RawKey) {
    let (words, dither) = coins.as_chunks::<8>().0.split_at(N_BAR * N_BAR);
    let mut hint = [0; HINT_LEN];
    for (i, (row, words)) in v.iter_mut().zip(words.as_chunks::<N_BAR>().0).enumerate() {
        for (j, (entry, word)) in row.iter_mut().zip(words).enumerate() {
            *entry = entry.wrapping_add(mask(u64::from_le_bytes(*word)));
            let bit = hint_bit(reduce(*entry), bit(dither[0][i], j), bit(dither[1][i], j));
            hint[i] |= (bit as u8) << j;
        }
    }
    (hint, reconcile(v, &hint))
}

/// Rounds `w` as the hint directs.
pub(crate) fn reconcile(w: &Square, hint: &Hint) -> RawKey {
    let mut raw = RawKey::blank();
    for ((row, &hint), bytes) in w.iter().zip(hint).zip(raw.as_chunks_mut().0) {
        let digits =
            row.iter().enumerate().map(|(j, &entry)| rec(reduce(entry), bit(hint, j)) << (4 * j));
        *bytes = digits.fold(0, |word, digit| word | digit).to_le_bytes();
    }
    raw
}

/// The most that a row's dot product with signs, plus any noise, can be from zero.
pub(crate) const BOUND: u32 = (N as u32 + 1) * Q;

/// 2⁴² / q, rounded up.
pub(crate) const RECIPROCAL: u64 = (1u64 << 42).div_ceil(Q as u64);

/// x mod q, for |x| ≤ [`BOUND`].
#[inline(always)]
pub(crate) fn reduce(x: i32) -> u32 {
    let x = BOUND.wrapping_add_signed(x);
    x.wrapping_sub(quotient(x).wrapping_mul(Q))
}

/// ⌊x / q⌋ for x < 2²⁷: the reciprocal errs by under q / 2⁴², too little to reach the next integer.
#[inline(always)]
fn quotient(x: u32) -> u32 {
    (u64::from(x).wrapping_mul(RECIPROCAL) >> 42) as u32
}

/// ⌊(2β + 1)·word / 2⁶⁴⌋ − β.
fn mask(word: u64) -> i32 {
    ((u128::from(word).wrapping_mul(2 * BETA as u128 + 1) >> 64) as i32).wrapping_sub(BETA)
}

/// ⌊16·((2v − e) mod 2q) / q⌋ mod 2 for e = plus − minus. A multiple of 2q adds an even number
/// to the quotient, so there is no need to reduce.
fn hint_bit(v: u32, plus: u32, minus: u32) -> u32 {
    quotient((v << 1).wrapping_add(2 * Q).wrapping_sub(plus).wrapping_add(minus) << 4) & 1
}

/// ⌊(64w + (1 + 2·hint)·q) / 4q⌋ mod 16.
fn rec(w: u32, hint: u32) -> u32 {
    (quotient(w << 6).wrapping_add(hint << 1 | 1) >> 2) & 15
}

fn bit(row: u8, column: usize) -> u32 {
    u32::from(row >> column & 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULUS: i32 = Q as i32;

    #[test]
    fn reduction_is_exact_on_every_input() {
        let bound = BOUND as i32;
        assert!((-bound..bound + 1).all(|x| reduce(x) as i32 == x.rem_euclid(MODULUS)));
    }

    #[test]
    fn rounding_follows_the_formulas_on_every_input() {
        for v in 0..Q {
            for (plus, minus) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                let doubled = (2 * v + minus) as i32 - plus as i32;
                let expected = 16 * doubled.rem_euclid(2 * MODULUS) / MODULUS % 2;
                assert_eq!(hint_bit(v, plus, minus) as i32, expected);
            }
            for hint in [0, 1] {
                assert_eq!(rec(v, hint), (64 * v + (1 + 2 * hint) * Q) / (4 * Q) % 16);
            }
        }
    }

    #[test]
    fn reconciliation_absorbs_a_difference_of_495_and_no_more() {
        let absorbs = |difference: i32| {
            (0..Q).all(|v| {
                [(0, 0), (0, 1), (1, 0)].into_iter().all(|(plus, minus)| {
                    let hint = hint_bit(v, plus, minus);
                    rec(reduce(v as i32 + difference), hint) == rec(v, hint)
                })
            })
        };
        assert!(absorbs(495) && absorbs(-495));
        assert!(!(absorbs(496) && absorbs(-496)));
    }

    #[test]
    fn the_mask_spans_minus_beta_to_beta() {
        assert_eq!([0, 1 << 63, u64::MAX].map(mask), [-BETA, 0, BETA]);
    }
}
