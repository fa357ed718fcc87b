//! The scheme, up to reconciliation.

use std::sync::LazyLock;

use kwaay_split_kem::packing::{self, pack_row, unpack_row};
use kwaay_split_kem::wipe::Wiped;
use kwaay_split_kem::{Fingerprint, Masked, Modulus, Scheme, Seed, Side, Values};

use crate::Kernel;
use crate::params::{BITS, DOMAIN, K, N, PUBLIC_KEY_LEN, Poly, Q, SmallCoins, Vector};
use crate::stream::Stream;

/// The scheme itself, for code that is generic over split-KEMs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sparrow;

/// A receiver's s, transformed, and f.
pub struct Opener {
    s: Wiped<Vector>,
    f: Wiped<Poly>,
}

/// The bytes of a stream that give k polynomials of small noise.
const VECTOR_COINS: usize = K * size_of::<SmallCoins>();

impl Scheme for Sparrow {
    const DOMAIN: &'static str = DOMAIN;
    const MODULUS: Modulus = Modulus::new(Q as u32);
    const PUBLIC_KEY_LEN: usize = PUBLIC_KEY_LEN;
    const FORMATS: [u8; 2] = [0x21, 0x31];

    type Kernel = Kernel;
    type Opener = Opener;

    fn best_kernel() -> Kernel {
        Kernel::best()
    }

    fn kernels() -> Vec<Kernel> {
        Kernel::available()
    }

    fn is_reduced(key: &[u8]) -> bool {
        packing::is_reduced::<BITS>(key.as_chunks().0, Q as u32)
    }

    fn public_keys(kernel: Kernel, side: Side, seeds: &[Seed]) -> Vec<Vec<u8>> {
        seeds.iter().map(|seed| public_key(kernel, side, seed)).collect()
    }

    /// v = ⟨s, b⟩ + wide noise.
    fn sender_values(kernel: Kernel, seed: &Seed, to: &[u8], id: &Fingerprint) -> Masked {
        let s = transformed(kernel, small(kernel, &mut key_stream(Side::Sender, seed)));
        let b = transformed(kernel, unpack(to));
        masked(kernel, &[(&b, &s)], &mut Stream::new("noise", &[seed, id]))
    }

    fn opener(kernel: Kernel, seed: &Seed) -> Opener {
        let mut stream = key_stream(Side::Receiver, seed);
        let (s, mut f) = (transformed(kernel, small(kernel, &mut stream)), Wiped::<Poly>::blank());
        stream.seek(2 * VECTOR_COINS);
        kernel.0.small(std::slice::from_ref(&*stream.take()), std::slice::from_mut(&mut *f));
        Opener { s, f }
    }

    /// w = ⟨b, s⟩ + f.
    fn receiver_values(kernel: Kernel, Opener { s, f }: &Opener, from: &[u8]) -> Wiped<Values> {
        let mut w = Wiped::copy_of(&**f);
        kernel.0.add_product(&mut w, transformed(kernel, unpack(from)).each_ref(), s);
        values(&w)
    }

    /// v = ⟨b − e′, s⟩ + ⟨s′, e⟩ + wide noise, where s′ and e′ stand in for the sender's secret.
    fn simulated_values(kernel: Kernel, seed: &Seed, from: &[u8], coins: &Seed) -> Masked {
        let (mut own, mut fresh) =
            (key_stream(Side::Receiver, seed), Stream::new("simulate", &[coins]));
        let (s, e) = (small(kernel, &mut own), small(kernel, &mut own));
        let (fresh_s, fresh_e) = (small(kernel, &mut fresh), small(kernel, &mut fresh));
        let mut b = unpack(from);
        let errors = fresh_e.as_flattened().as_flattened();
        for (b, error) in b.as_flattened_mut().as_flattened_mut().iter_mut().zip(errors) {
            *b = b.wrapping_sub(*error);
        }
        let [b, s, fresh_s, e] = [b, s, fresh_s, e].map(|vector| transformed(kernel, vector));
        masked(kernel, &[(&b, &s), (&fresh_s, &e)], &mut fresh)
    }
}

/// The transform of A, row by row: 83 KB.
static MATRIX: LazyLock<Vec<Poly>> = LazyLock::new(|| {
    let mut matrix = sample_matrix();
    Kernel::best().0.transform(&mut matrix);
    matrix
});

fn sample_matrix() -> Vec<Poly> {
    let (mut stream, mut entries) = (Stream::new("matrix", &[]), Vec::new());
    while entries.len() < K * K * N {
        let words = stream.take::<VECTOR_COINS>();
        let words = words.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word));
        entries.extend(words.map(|word| word & ((1 << BITS) - 1)).filter(|&entry| entry < Q));
    }
    entries.as_chunks().0.as_chunks().0[..K * K].to_vec()
}

fn public_key(kernel: Kernel, side: Side, seed: &Seed) -> Vec<u8> {
    let mut stream = key_stream(side, seed);
    let s = transformed(kernel, small(kernel, &mut stream));
    let (mut b, matrix) = (small(kernel, &mut stream), MATRIX.as_chunks::<K>().0);
    for (i, sum) in b.iter_mut().enumerate() {
        let row = match side {
            Side::Receiver => matrix[i].each_ref(),
            Side::Sender => std::array::from_fn(|j| &matrix[j][i]),
        };
        kernel.0.add_product(sum, row, &s);
    }
    let mut key = vec![0; PUBLIC_KEY_LEN];
    for (packed, row) in key.as_chunks_mut().0.iter_mut().zip(b.as_flattened()) {
        *packed = pack_row::<BITS>(row.map(i32::cast_unsigned));
    }
    key
}

/// It gives s, then e, and for a receiver then f.
fn key_stream(side: Side, seed: &Seed) -> Stream {
    match side {
        Side::Receiver => Stream::new("receiver key", &[seed]),
        Side::Sender => Stream::new("sender key", &[seed]),
    }
}

fn small(kernel: Kernel, stream: &mut Stream) -> Wiped<Vector> {
    let mut noise = Wiped::<Vector>::blank();
    kernel.0.small(stream.take::<VECTOR_COINS>().as_chunks().0, &mut *noise);
    noise
}

fn transformed(kernel: Kernel, mut vector: Wiped<Vector>) -> Wiped<Vector> {
    kernel.0.transform(&mut *vector);
    vector
}

fn unpack(key: &[u8]) -> Wiped<Vector> {
    let mut b = Wiped::<Vector>::blank();
    for (row, packed) in b.as_flattened_mut().iter_mut().zip(key.as_chunks::<BITS>().0) {
        *row = unpack_row(packed).map(u32::cast_signed);
    }
    b
}

/// The sum of the products and of wide noise. The coins give that noise, and then the dither.
fn masked(kernel: Kernel, products: &[(&Vector, &Vector)], coins: &mut Stream) -> Masked {
    let mut v = Wiped::<Poly>::blank();
    kernel.0.wide(&coins.take(), &mut v);
    for (left, right) in products {
        kernel.0.add_product(&mut v, left.each_ref(), right);
    }
    Masked { values: values(&v), dither: coins.take() }
}

fn values(reduced: &Poly) -> Wiped<Values> {
    let mut values = Wiped::<Values>::blank();
    for (value, coefficient) in values.iter_mut().zip(reduced.as_flattened()) {
        *value = coefficient.cast_unsigned();
    }
    values
}

#[cfg(test)]
mod tests;
