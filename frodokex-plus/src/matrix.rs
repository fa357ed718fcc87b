//! The public matrix A, and the layout that every operand of a product has.

use std::sync::LazyLock;

use aes::cipher::{KeyIvInit, StreamCipher};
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
pub(crate) static A: LazyLock<Vec<Row>> = LazyLock::new(|| rows().collect());

/// Aᵀ, which sender keys need.
pub(crate) static A_TRANSPOSED: LazyLock<Vec<Row>> = LazyLock::new(|| {
    // A band of 32 rows fills one cache line of each transposed row.
    const BAND: usize = 32;
    let mut transposed = vec![Row::BLANK; N];
    let mut rows = rows();
    let mut band = Vec::with_capacity(BAND);
    for start in (0..N).step_by(BAND) {
        band.clear();
        band.extend(rows.by_ref().take(BAND));
        for (column, target) in transposed.iter_mut().enumerate() {
            for (entry, row) in target.0[start..].iter_mut().zip(&band) {
                *entry = row.0[column];
            }
        }
    }
    transposed
});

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

fn rows() -> impl Iterator<Item = Row> {
    let mut key = [0; 16];
    Shake128::digest_xof("FrodoKEX+ v1 matrix", &mut key);
    (0..N).map(move |index| row(&key, index))
}

/// Rejection sampling on public data, so its timing does not matter.
fn row(key: &[u8; 16], index: usize) -> Row {
    let counter = ((index as u128) << 64).to_be_bytes();
    let mut cipher = ctr::Ctr64BE::<aes::Aes128>::new(key.into(), &counter.into());
    let mut kept = [0; 2048];
    let mut count = 0;
    while count < N {
        let mut stream = [0; 512];
        cipher.apply_keystream(&mut stream);
        for &word in stream.as_chunks().0 {
            let candidate = u16::from_le_bytes(word) & 0x7fff;
            kept[count] = candidate.cast_signed();
            count += usize::from(u32::from(candidate) < Q);
        }
    }
    let mut row = Row::BLANK;
    row.0[..N].copy_from_slice(&kept[..N]);
    row
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn the_matrix_matches_the_vectors() {
        let file: serde_json::Value =
            serde_json::from_str(include_str!("../tests/vectors.json")).unwrap();
        let bytes: Vec<u8> =
            A.iter().flat_map(|row| &row.0[..N]).flat_map(|entry| entry.to_le_bytes()).collect();
        assert_eq!(file["matrix_sha256_of_le16_rows"], hex::encode(Sha256::digest(bytes)));
    }
}
