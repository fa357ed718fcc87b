//! Every kernel against the vectors, and against the definition on random and extreme operands.

use kwaay_split_kem::wipe::Blank;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use super::*;
use crate::matrix::{Columns, Row, Source};
use crate::packing;
use crate::params::{N, N_BAR, Q, sign, transpose};
use crate::{ReceiverSecret, SenderSecret};

/// More than any kernel needs to choose table look-up, and odd, to leave a team short.
const MANY: usize = 11;

const TOP: i16 = Q as i16 - 1;

fn kernels() -> Vec<Kernel> {
    let models: [Option<&'static dyn Backend>; _] = [
        #[cfg(target_arch = "x86_64")]
        avx512::Avx512::model().map(|kernel| kernel as _),
    ];
    Kernel::available().into_iter().chain(models.into_iter().flatten().map(Kernel)).collect()
}

/// Without this, the tests below would pass on no kernel at all.
#[test]
fn the_kernels_run_from_the_best_to_the_portable_one() {
    let all = Kernel::available();
    assert_eq!((all[0], format!("{:?}", all[all.len() - 1])), (Kernel::best(), "portable".into()));
    assert!(all.windows(2).all(|pair| pair[0] != pair[1]));
    #[cfg(target_arch = "x86_64")]
    assert_eq!(all.iter().any(|kernel| kernel.name() == "avx2"), is_x86_feature_detected!("avx2"));
}

#[test]
fn every_kernel_matches_the_vectors() {
    let file: Value = serde_json::from_str(include_str!("../../tests/vectors.json")).unwrap();
    let vectors = file["vectors"].as_array().unwrap();
    assert!(vectors.len() >= MANY);
    for kernel in kernels() {
        for count in [1, vectors.len()] {
            vectors.chunks(count).for_each(|vectors| check_vectors(kernel, vectors));
        }
        // `scripts/check-kernels` reads this line.
        println!("vectors passed on {}", kernel.name());
    }
}

fn check_vectors(kernel: Kernel, vectors: &[Value]) {
    let seeds = |name: &str| -> Vec<[u8; 32]> {
        let bytes = vectors.iter().map(|vector| hex::decode(vector[name].as_str().unwrap()));
        bytes.map(|seed| seed.unwrap().try_into().unwrap()).collect()
    };
    let mut receivers = ReceiverSecret::from_seeds_on(kernel, &seeds("receiver_seed")).into_iter();
    let mut senders = SenderSecret::from_seeds_on(kernel, &seeds("sender_seed")).into_iter();
    for vector in vectors {
        let (receiver_secret, receiver) = receivers.next().unwrap();
        let (sender_secret, sender) = senders.next().unwrap();
        let (key, ciphertext) = sender_secret.encapsulate(&receiver);
        for (name, bytes) in [
            ("receiver_public_prefix", &receiver.as_bytes()[..30]),
            ("sender_public_prefix", &sender.as_bytes()[..30]),
            ("receiver_fingerprint", receiver.fingerprint()),
            ("sender_fingerprint", sender.fingerprint()),
            ("ciphertext", ciphertext.as_bytes()),
            ("shared_key", key.as_bytes()),
        ] {
            assert_eq!(vector[name], hex::encode(bytes), "{name} on {kernel:?}");
        }
        assert_eq!(receiver_secret.decapsulate_batch(&[(&sender, &ciphertext)]), Ok(vec![key]));
    }
}

#[test]
fn public_keys_follow_the_definition_on_extreme_operands() {
    let mut rng = StdRng::seed_from_u64(1);
    let kinds = extreme_rows(0);
    let matrix = Matrix::new(Source::Repeating(Box::new(kinds)));
    let keys: Vec<_> = (0..MANY)
        .map(|i| KeySigns { s: extreme_signs(i, &mut rng), d: extreme_signs(i / 2, &mut rng) })
        .collect();
    let expected: Vec<Vec<_>> = keys.iter().map(|key| public_key(&kinds, key)).collect();
    for kernel in kernels() {
        for count in [1, MANY] {
            let found = keys.chunks(count).flat_map(|keys| kernel.0.public_keys(&matrix, keys));
            let found: Vec<_> = found.map(|packed| packed.to_vec()).collect();
            assert!(found == expected, "{count} at once on {kernel:?}");
        }
    }
}

/// Kernels share the stored matrices, so elsewhere only the first to run expands them.
#[test]
fn every_kernel_expands_the_same_matrices() {
    let mut rng = StdRng::seed_from_u64(3);
    let keys = [KeySigns { s: extreme_signs(4, &mut rng), d: extreme_signs(4, &mut rng) }];
    let make = |kernel: Kernel| {
        let a = &*Box::leak(Box::new(Matrix::new(Source::A)));
        // Aᵀ is sampled before A exists, and derived from it afterwards.
        let [before, after] = [a, a].map(|a| Matrix::new(Source::Transposed(a)));
        [&before, a, &after].map(|matrix| kernel.0.public_keys(matrix, &keys))
    };
    let expected = make(Kernel::PORTABLE);
    assert!(expected[0] == expected[2]);
    for kernel in kernels() {
        assert!(make(kernel) == expected, "{kernel:?}");
    }
}

#[test]
fn small_products_follow_the_definition_on_extreme_operands() {
    let mut rng = StdRng::seed_from_u64(2);
    for round in 0..16 {
        let mut rows = extreme_rows(round as u64);
        rows.rotate_left(round % N_BAR);
        let mut packed = packing::blank();
        for (i, row) in packed.iter_mut().enumerate() {
            *row = packing::pack_row(rows.each_ref().map(|row| row.0[i] as u32));
        }
        let signs = extreme_signs(round, &mut rng);
        let mut expected = rows.map(|row| dot_products(&row, &signs));
        transpose(&mut expected);
        for Kernel(kernel) in kernels() {
            let found = kernel.product(&signs, &packed);
            assert_eq!(*found, expected, "{}", kernel.name());
        }
    }
}

/// The key for a matrix that repeats `rows`.
fn public_key(rows: &Columns, key: &KeySigns) -> Vec<packing::PackedRow> {
    let sums = rows.each_ref().map(|row| dot_products(row, &key.s));
    let rows = key.d.iter().zip(sums.iter().cycle()).map(|(&errors, sums)| {
        std::array::from_fn(|i| (sums[i] + i32::from(sign(errors, i))).rem_euclid(Q as i32) as u32)
    });
    rows.map(packing::pack_row).collect()
}

fn dot_products(row: &Row, signs: &Signs) -> [i32; N_BAR] {
    std::array::from_fn(|i| row.0.iter().zip(signs).map(|(a, &s)| i32::from(a * sign(s, i))).sum())
}

/// Rows that drive each sum, and each byte of a table, to its limit, and random ones.
fn extreme_rows(seed: u64) -> Columns {
    let mut rng = StdRng::seed_from_u64(seed);
    std::array::from_fn(|kind| {
        let mut row = Row::BLANK;
        for (i, entry) in row.0[..N].iter_mut().enumerate() {
            *entry = match kind {
                0 => 0,
                1 => TOP,
                2 => i16::from(i % 4 == 0) * 0x7bff,
                3 => i16::from(i % 5 == 0) * TOP,
                4 => i16::from(i % 2 == 0) * TOP,
                5 => [0, 1, TOP][rng.random_range(..3usize)],
                _ => rng.random_range(0..=TOP),
            };
        }
        row
    })
}

fn extreme_signs(kind: usize, rng: &mut StdRng) -> Wiped<Signs> {
    let mut signs = Wiped::<Signs>::blank();
    for (i, row) in signs.iter_mut().enumerate() {
        *row = match kind {
            0 => 0,
            1 => 0xff,
            2 => [0x55, 0xaa][i % 2],
            3 => i as u8,
            _ => rng.random(),
        };
    }
    signs
}
