//! The public matrix A, and the layout that every operand of a product has.

use std::sync::OnceLock;

use aes::Aes128Enc;
use aes::cipher::{InnerIvInit, KeyInit, StreamCipher};
use ctr::{Ctr64BE, CtrCore};
use shake::{ExtendableOutput, Shake128};

use crate::params::{N, N_BAR, Q, Signs, sign};
use crate::wipe::{Blank, Wiped};

/// n, rounded up to whole vectors of every kernel.
pub(crate) const PADDED: usize = N.next_multiple_of(32);

/// n coefficients, then zeros.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Row(pub(crate) [i16; PADDED]);

impl Blank for Row {
    const BLANK: Self = Self([0; PADDED]);
}

/// An n × n̄ matrix, transposed so that a product is made of dot products of rows.
pub(crate) type Columns = [Row; N_BAR];

/// A, which receiver keys need.
pub(crate) static A: Matrix = Matrix::new(untransposed);

/// Aᵀ, which sender keys need.
pub(crate) static A_TRANSPOSED: Matrix = Matrix::new(transposed);

/// An n × n matrix, expanded on first use. A kernel uses one form only, so a process keeps one.
pub(crate) struct Matrix {
    expand: fn() -> Vec<Row>,
    plain: OnceLock<Vec<Row>>,
    #[cfg(target_arch = "x86_64")]
    paired: OnceLock<Vec<Row>>,
}

impl Matrix {
    pub(crate) const fn new(expand: fn() -> Vec<Row>) -> Self {
        Self {
            expand,
            plain: OnceLock::new(),
            #[cfg(target_arch = "x86_64")]
            paired: OnceLock::new(),
        }
    }

    pub(crate) fn plain(&self) -> &[Row] {
        self.plain.get_or_init(self.expand)
    }

    /// With each two neighbours a₀, a₁ of a row replaced by a₀ + a₁ and a₀ − a₁ mod q.
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn paired(&self) -> &[Row] {
        const MODULUS: i16 = Q as i16;
        let lift = |x: i16| x.wrapping_add(x >> 15 & MODULUS);
        self.paired.get_or_init(|| {
            let mut rows = (self.expand)();
            for row in &mut rows {
                for [a, b] in row.0.as_chunks_mut().0 {
                    let sum = a.wrapping_sub(MODULUS).wrapping_add(*b);
                    (*a, *b) = (lift(sum), lift(a.wrapping_sub(*b)));
                }
            }
            rows
        })
    }
}

/// Spreads sign bits to ±1 coefficients.
#[inline(always)]
pub(crate) fn columns(signs: &Signs) -> Wiped<Columns> {
    let mut columns = Wiped::<Columns>::blank();
    for (index, column) in columns.iter_mut().enumerate() {
        for (entry, &row) in column.0.iter_mut().zip(signs) {
            *entry = sign(row, index);
        }
    }
    columns
}

/// The rows of A, by rejection sampling. They are public, so the timing does not matter.
struct Sampler {
    aes: Aes128Enc,
    /// Room for n coefficients and one more draw.
    kept: [i16; N + Self::DRAW],
}

impl Sampler {
    /// The words drawn at once. A row takes about 1,500, so one draw is all but always enough.
    const DRAW: usize = 1536;

    fn new() -> Self {
        let mut key = [0; 16];
        Shake128::digest_xof("FrodoKEX+ v1 matrix", &mut key);
        Self { aes: Aes128Enc::new(&key.into()), kept: [0; _] }
    }

    fn fill(&mut self, index: usize, row: &mut Row) {
        let counter = ((index as u128) << 64).to_be_bytes();
        let mut cipher = Ctr64BE::from_core(CtrCore::inner_iv_init(&self.aes, &counter.into()));
        let mut count = 0;
        while count < N {
            let mut stream = [0; 2 * Self::DRAW];
            cipher.write_keystream(&mut stream);
            for &word in stream.as_chunks().0 {
                let candidate = i16::from_le_bytes(word) & 0x7fff;
                self.kept[count] = candidate;
                count += usize::from((candidate as u32) < Q);
            }
        }
        row.0[..N].copy_from_slice(&self.kept[..N]);
    }
}

fn untransposed() -> Vec<Row> {
    let mut sampler = Sampler::new();
    let mut rows = vec![Row::BLANK; N];
    for (index, row) in rows.iter_mut().enumerate() {
        sampler.fill(index, row);
    }
    rows
}

fn transposed() -> Vec<Row> {
    // A band of 32 rows fills one cache line of each transposed row.
    const BAND: usize = 32;
    let mut sampler = Sampler::new();
    let mut transposed = vec![Row::BLANK; N];
    let mut band = vec![Row::BLANK; BAND];
    for start in (0..N).step_by(BAND) {
        for (index, row) in (start..).zip(&mut band) {
            if index < N { sampler.fill(index, row) } else { *row = Row::BLANK }
        }
        for (column, target) in transposed.iter_mut().enumerate() {
            let line: [i16; BAND] = std::array::from_fn(|i| band[i].0[column]);
            target.0[start..][..BAND].copy_from_slice(&line);
        }
    }
    transposed
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn the_matrix_matches_the_vectors() {
        let file: serde_json::Value =
            serde_json::from_str(include_str!("../tests/vectors.json")).unwrap();
        let bytes: Vec<u8> = A
            .plain()
            .iter()
            .flat_map(|row| &row.0[..N])
            .flat_map(|entry| entry.to_le_bytes())
            .collect();
        assert_eq!(file["matrix_sha256_of_le16_rows"], hex::encode(Sha256::digest(bytes)));
    }
}
