//! Figure 8, up to reconciliation.

use kwaay_split_kem::wipe::Wiped;
use kwaay_split_kem::{Fingerprint, Masked, Modulus, Scheme, Seed, Side, Values, Xof};

use crate::kernel::{Kernel, KeySigns};
use crate::matrix::{A, A_TRANSPOSED};
use crate::packing::{self, rows};
use crate::params::{BETA, MODULUS, N_BAR, PUBLIC_KEY_LEN, Signs, Square, reduce, sign, transpose};

/// The scheme itself, for code that is generic over split-KEMs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrodoKexPlus;

/// A receiver's S and F.
pub struct Opener {
    s: Wiped<Signs>,
    f: Wiped<[u8; N_BAR]>,
}

/// The most keys whose working memory is held at once.
const KEYS_AT_ONCE: usize = 128;

impl Scheme for FrodoKexPlus {
    const DOMAIN: &'static str = "FrodoKEX+ v1 ";
    const MODULUS: Modulus = MODULUS;
    const PUBLIC_KEY_LEN: usize = PUBLIC_KEY_LEN;
    const FORMATS: [u8; 2] = [0x01, 0x11];

    type Kernel = Kernel;
    type Opener = Opener;

    fn best_kernel() -> Kernel {
        Kernel::best()
    }

    fn kernels() -> Vec<Kernel> {
        Kernel::available()
    }

    fn is_reduced(key: &[u8]) -> bool {
        packing::is_reduced(rows(key))
    }

    fn public_keys(kernel: Kernel, side: Side, seeds: &[Seed]) -> Vec<Vec<u8>> {
        let (matrix, expand): (_, fn(&Seed) -> KeySigns) = match side {
            Side::Receiver => (&A, receiver_signs),
            Side::Sender => (&A_TRANSPOSED, sender_signs),
        };
        let (mut keys, mut rest) = (Vec::with_capacity(seeds.len()), seeds);
        while !rest.is_empty() {
            // A short last chunk would be slow, so the last two share what is left.
            let count = match rest.len() {
                len if len <= KEYS_AT_ONCE => len,
                len => KEYS_AT_ONCE.min(len / 2),
            };
            let (seeds, later) = rest.split_at(count);
            let signs: Vec<_> = seeds.iter().map(expand).collect();
            let packed = kernel.0.public_keys(matrix, &signs).into_iter();
            keys.extend(packed.map(|rows| <[_]>::into_vec(rows).into_flattened()));
            rest = later;
        }
        keys
    }

    fn sender_values(kernel: Kernel, seed: &Seed, to: &[u8], id: &Fingerprint) -> Masked {
        let v = kernel.0.product(&xof("sender key", &[seed]).take(), rows(to));
        masked(&v, &mut xof("noise", &[seed, id]))
    }

    fn opener(_: Kernel, seed: &Seed) -> Opener {
        let mut stream = xof("receiver key", &[seed]);
        Opener { s: stream.take(), f: stream.take() }
    }

    fn receiver_values(kernel: Kernel, Opener { s, f }: &Opener, from: &[u8]) -> Wiped<Values> {
        let mut w = kernel.0.product(s, rows(from));
        transpose(&mut w);
        reduced(&w, |index| sign(f[index / N_BAR], index % N_BAR).into())
    }

    /// V = S′ᵀ·D − D′ᵀ·S + Pᵀ·S + E, where S′ and D′ stand in for the sender's secret.
    fn simulated_values(kernel: Kernel, seed: &Seed, from: &[u8], coins: &Seed) -> Masked {
        let (own, mut fresh) = (receiver_signs(seed), xof("simulate", &[coins]));
        let mut v = kernel.0.product(&own.s, rows(from));
        transpose(&mut v);
        add_product(&mut v, 1, &fresh.take(), &own.d);
        add_product(&mut v, -1, &fresh.take(), &own.s);
        masked(&v, &mut fresh)
    }
}

fn xof(label: &str, input: &[&[u8]]) -> Xof {
    Xof::new(FrodoKexPlus::DOMAIN, label, input)
}

fn receiver_signs(seed: &Seed) -> KeySigns {
    let mut stream = xof("receiver key", &[seed]);
    let (s, _f) = (stream.take(), stream.take::<N_BAR>());
    KeySigns { s, d: stream.take() }
}

fn sender_signs(seed: &Seed) -> KeySigns {
    let mut stream = xof("sender key", &[seed]);
    KeySigns { s: stream.take(), d: stream.take() }
}

/// Adds E to `v`. The coins give a word of E for each entry, and then the dither.
fn masked(v: &Square, coins: &mut Xof) -> Masked {
    let words = coins.take::<{ 8 * N_BAR * N_BAR }>();
    let values = reduced(v, |index| mask(u64::from_le_bytes(words.as_chunks().0[index])));
    Masked { values, dither: coins.take() }
}

/// Each entry plus its noise, modulo q.
fn reduced(square: &Square, noise: impl Fn(usize) -> i32) -> Wiped<Values> {
    let mut values = Wiped::<Values>::blank();
    for (index, (value, entry)) in values.iter_mut().zip(square.as_flattened()).enumerate() {
        *value = reduce(entry.wrapping_add(noise(index)));
    }
    values
}

/// ⌊(2β + 1)·word / 2⁶⁴⌋ − β.
fn mask(word: u64) -> i32 {
    ((u128::from(word).wrapping_mul(2 * BETA as u128 + 1) >> 64) as i32).wrapping_sub(BETA)
}

/// Adds `factor`·leftᵀ·right to `v`.
fn add_product(v: &mut Square, factor: i32, left: &Signs, right: &Signs) {
    for (i, row) in v.iter_mut().enumerate() {
        for (j, entry) in row.iter_mut().enumerate() {
            let terms = left.iter().zip(right).map(|(left, right)| sign(left >> i ^ right >> j, 0));
            let sum = i32::from(terms.fold(0, i16::wrapping_add));
            *entry = entry.wrapping_add(sum.wrapping_mul(factor));
        }
    }
}

/// Reconciliation absorbs these terms, so no exchange would show a wrong one.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::SenderSecret;
    use crate::params::{N, Q};

    #[test]
    fn the_mask_spans_minus_beta_to_beta() {
        assert_eq!([0, 1 << 63, u64::MAX].map(mask), [-BETA, 0, BETA]);
    }

    /// Unforgeability needs F.
    #[test]
    fn decapsulation_adds_f() {
        let opener = FrodoKexPlus::opener(Kernel::best(), &[7; 32]);
        let w = FrodoKexPlus::receiver_values(Kernel::best(), &opener, &[0; PUBLIC_KEY_LEN]);
        let stream = xof("receiver key", &[&[7; 32]]).take::<{ N + N_BAR }>();
        let f = |index: usize| i32::from(sign(stream[N + index / 8], index % 8));
        assert_eq!(*w, std::array::from_fn(|index| f(index).rem_euclid(Q as i32) as u32));
    }

    /// Without either term a judge could tell it from a real exchange.
    #[test]
    fn a_simulation_has_both_of_the_papers_terms() {
        let (_, sender) = SenderSecret::from_seeds(&[[2; 32]]).remove(0);
        let (own, p) = (receiver_signs(&[1; 32]), packing::unpack(rows(sender.as_bytes())));
        let mut fresh = xof("simulate", &[&[3; 32]]);
        let (s, d) = (fresh.take::<N>(), fresh.take::<N>());
        let entry = |i: usize, j| {
            let noise =
                |n: usize| sign(s[n], i) * sign(own.d[n], j) - sign(d[n], i) * sign(own.s[n], j);
            (0..N).map(|n| i32::from(noise(n) + p[i].0[n] * sign(own.s[n], j))).sum()
        };
        let v = std::array::from_fn(|i| std::array::from_fn(|j| entry(i, j)));
        let expected = masked(&v, &mut fresh);
        let found =
            FrodoKexPlus::simulated_values(Kernel::best(), &[1; 32], sender.as_bytes(), &[3; 32]);
        assert_eq!((*found.values, *found.dither), (*expected.values, *expected.dither));
    }
}
