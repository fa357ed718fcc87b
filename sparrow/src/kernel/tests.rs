//! Every kernel against the vectors, and against the definition on random and extreme operands.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::*;
use crate::params::{N, Q};
use crate::tables::{SMALL, WIDE};
use crate::{ReceiverSecret, SenderSecret};

/// ⟨left, right⟩ by the schoolbook, not reduced.
pub(crate) fn product(left: &[Poly], right: &[Poly]) -> [i64; N] {
    let mut sum = [0; N];
    for (left, right) in left.iter().zip(right) {
        for (i, &a) in left.as_flattened().iter().enumerate() {
            for (j, &b) in right.as_flattened().iter().enumerate() {
                sum[(i + j) % N] += i64::from(a) * i64::from(b) * if i + j < N { 1 } else { -1 };
            }
        }
    }
    sum
}

fn sample(table: &[u64], word: u64) -> i32 {
    let size = table.partition_point(|&entry| entry <= word >> 1) as i32;
    if word & 1 == 1 { -size } else { size }
}

pub(crate) fn small_sample(word: [u8; 4]) -> i32 {
    sample(&SMALL.map(u64::from), u32::from_le_bytes(word).into())
}

pub(crate) fn wide_sample(coins: &WideCoins, index: usize) -> i32 {
    let at = |index: usize| sample(&WIDE, u64::from_le_bytes(coins.as_chunks().0[index]));
    at(index) + 8 * at(N + index)
}

/// Without this, the tests below would pass on no kernel at all.
#[test]
fn the_kernels_run_from_the_best_to_the_portable_one() {
    let all: Vec<_> = Kernel::available().iter().map(|kernel| format!("{kernel:?}")).collect();
    assert_eq!([&all[0], &all[all.len() - 1]], [Kernel::best().name(), "portable"]);
    #[cfg(target_arch = "x86_64")]
    assert_eq!(all[0] == "avx2", is_x86_feature_detected!("avx2"));
}

#[test]
fn every_kernel_matches_the_vectors() {
    let file: Value = serde_json::from_str(include_str!("../../tests/vectors.json")).unwrap();
    let vectors = file["vectors"].as_array().unwrap();
    assert_eq!(vectors.len(), 16);
    for kernel in Kernel::available() {
        for vector in vectors {
            let seed =
                |name: &str| [hex::FromHex::from_hex(vector[name].as_str().unwrap()).unwrap()];
            let (secret, to) =
                ReceiverSecret::from_seeds_on(kernel, &seed("receiver_seed")).remove(0);
            let (own, from) = SenderSecret::from_seeds_on(kernel, &seed("sender_seed")).remove(0);
            let (key, ciphertext) = own.encapsulate(&to);
            let found = [
                &to.as_bytes()[..27],
                &from.as_bytes()[..27],
                to.fingerprint(),
                from.fingerprint(),
                ciphertext.as_bytes(),
                key.as_bytes(),
            ];
            let expected = [
                "receiver_public_prefix",
                "sender_public_prefix",
                "receiver_fingerprint",
                "sender_fingerprint",
                "ciphertext",
                "shared_key",
            ];
            let expected = expected.map(|name| vector[name].as_str().unwrap());
            assert_eq!(found.map(hex::encode), expected, "{kernel:?}");
            assert_eq!(secret.decapsulate_batch(&[(&from, &ciphertext)]), Ok(vec![key]));
        }
        // `scripts/check-kernels` reads this line.
        println!("vectors passed on {}", kernel.name());
    }
}

/// Random words would never reach the ends of the tables.
#[test]
fn samples_follow_the_definition_on_both_sides_of_every_entry() {
    let words = |entry: u64| 2 * entry - 2..=2 * entry + 1;
    let small = SMALL.into_iter().flat_map(|entry| words(entry.into())).chain([0, 1]);
    let small: Vec<_> = small.cycle().take(N).map(|word| (word as u32).to_le_bytes()).collect();
    // The low halves borrow from the high ones, so also try each with its extremes.
    let near = |entry: u64| [entry, entry >> 32 << 32 | 1, entry | 0xffff_ffff, entry ^ 1 << 31];
    let wide = WIDE.into_iter().flat_map(near).flat_map(words).chain([0, 1]);
    let wide: Vec<_> = wide.cycle().take(19 * 2 * N).flat_map(u64::to_le_bytes).collect();

    for kernel in Kernel::available() {
        let mut noise = [[[0; 8]; 8]];
        kernel.0.small(small.as_flattened().as_chunks().0, &mut noise);
        let expected: Vec<_> = small.iter().copied().map(small_sample).collect();
        assert_eq!(noise[0].as_flattened(), expected, "{kernel:?}");
        for coins in wide.as_chunks().0 {
            kernel.0.wide(coins, &mut noise[0]);
            let expected: Vec<_> = (0..N).map(|index| wide_sample(coins, index)).collect();
            assert_eq!(noise[0].as_flattened(), expected, "{kernel:?}");
        }
    }
}

#[test]
fn products_follow_the_definition_on_extreme_operands() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut poly = |kind: usize, most: i32| -> Poly {
        let mut coefficient = |i: usize| match kind % 6 {
            0 => 0,
            1 => most,
            2 => -most,
            3 => [most, -most][i % 2],
            4 => [most, -most][rng.random_range(..2usize)],
            _ => rng.random_range(-most..=most),
        };
        std::array::from_fn(|_| std::array::from_fn(&mut coefficient))
    };
    for round in 0..216 {
        let [left, right] = [round, round / 6].map(|kind| [(); K].map(|()| poly(kind, 2 * Q)));
        let (start, product) = (poly(round / 36, Q - 1), product(&left, &right));
        let sums = start.as_flattened().iter().zip(product).map(|(&a, b)| i64::from(a) + b);
        let expected: Vec<_> = sums.map(|sum| sum.rem_euclid(Q.into()) as i32).collect();
        for kernel in Kernel::available() {
            let (mut left, mut right, mut sum) = (left, right, start);
            kernel.0.transform(&mut left);
            kernel.0.transform(&mut right);
            kernel.0.add_product(&mut sum, left.each_ref(), &right);
            assert_eq!(sum.as_flattened(), expected, "round {round} on {kernel:?}");
        }
    }
}
