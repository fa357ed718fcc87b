//! Expanding A and Aᵀ. They are public, so the timing does not matter.

use std::sync::OnceLock;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128Enc, Block};
use shake::{ExtendableOutput, Shake128};

use kwaay_split_kem::wipe::Blank;

use super::driver::Lanes;
use super::pages;
use crate::matrix::{Matrix, PADDED, Row, Source};
use crate::params::{N, Q};

/// The AES blocks drawn for a row. A is fixed, and none of its rows needs more.
const BLOCKS: usize = 192;

/// The words that a row is sampled from.
pub(super) type Draw = [[u8; 16]; BLOCKS];

/// Room for all of them.
pub(super) type Kept = [i16; 8 * BLOCKS];

/// The rows of `matrix`, in the form that this kernel uses.
pub(super) fn rows<L: Lanes>(lanes: L, matrix: &Matrix) -> &[Row] {
    form::<L>(matrix).get_or_init(|| {
        let rows = pages::blank_rows();
        lanes.enable(
            #[inline(always)]
            || match &matrix.source {
                Source::A => straight(lanes, rows),
                Source::Transposed(a) => transposed(lanes, form::<L>(a).get().copied(), rows),
                #[cfg(test)]
                Source::Repeating(kinds) => {
                    for (row, kind) in rows.iter_mut().zip(kinds.iter().cycle()) {
                        store(lanes, kind, row);
                    }
                }
            },
        );
        rows
    })
}

fn form<L: Lanes>(matrix: &Matrix) -> &OnceLock<&'static [Row]> {
    &matrix.forms[usize::from(L::PAIRED)]
}

#[inline(always)]
fn straight<L: Lanes>(lanes: L, rows: &mut [Row]) {
    let mut sampler = Sampler::new();
    let mut plain = Row::BLANK;
    for row in rows {
        sampler.next(lanes, &mut plain);
        store(lanes, &plain, row);
    }
}

#[inline(always)]
fn store<L: Lanes>(lanes: L, plain: &Row, row: &mut Row) {
    for (target, &words) in row.0.as_chunks_mut().0.iter_mut().zip(plain.0.as_chunks().0) {
        *target = lanes.stored_form(words);
    }
}

/// Undoes [`store`]. Pairing twice doubles each coefficient.
#[inline(always)]
fn restore<L: Lanes>(lanes: L, stored: &Row, plain: &mut Row) {
    store(lanes, stored, plain);
    if L::PAIRED {
        for word in &mut plain.0 {
            *word = (*word >> 1) + (*word & 1) * Q.div_ceil(2) as i16;
        }
    }
}

#[inline(always)]
fn transposed<L: Lanes>(lanes: L, a: Option<&[Row]>, rows: &mut [Row]) {
    // A band of 32 rows fills one cache line of each transposed row.
    const BAND: usize = 32;
    let mut sampler = Sampler::new();
    let mut band = vec![Row::BLANK; BAND];
    for start in (0..PADDED).step_by(BAND) {
        for (index, row) in (start..).zip(&mut band) {
            match a {
                _ if index >= N => *row = Row::BLANK,
                Some(a) => restore(lanes, &a[index], row),
                None => sampler.next(lanes, row),
            }
        }
        for (tile, targets) in rows.chunks_mut(8).enumerate() {
            for (at, half) in (start / 16..).zip(band.as_chunks().0) {
                for (target, words) in targets.iter_mut().zip(lanes.columns(half, 8 * tile)) {
                    target.0.as_chunks_mut().0[at] = lanes.stored_form(words);
                }
            }
        }
    }
}

/// The rows of A in order, by rejection sampling.
struct Sampler {
    aes: Aes128Enc,
    index: usize,
    draws: Vec<Draw>,
    kept: Kept,
}

impl Sampler {
    /// The rows drawn at once. `aes` works on 8, 30 or 64 blocks at a time, and is slow on a rest.
    const ROWS: usize = 5;

    fn new() -> Self {
        let mut key = [0; 16];
        Shake128::digest_xof("FrodoKEX+ v1 matrix", &mut key);
        let draws = vec![Draw::BLANK; Self::ROWS];
        Self { aes: Aes128Enc::new(&key.into()), index: 0, draws, kept: Kept::BLANK }
    }

    #[inline(always)]
    fn next<L: Lanes>(&mut self, lanes: L, row: &mut Row) {
        if self.index.is_multiple_of(Self::ROWS) {
            self.draw();
        }
        let count = lanes.keep_reduced(&self.draws[self.index % Self::ROWS], &mut self.kept);
        row.0[..N].copy_from_slice(&self.kept[..count][..N]);
        self.index += 1;
    }

    #[inline(always)]
    fn draw(&mut self) {
        // As a counter fits its last byte, the blocks of a row differ by one addition.
        const { assert!(BLOCKS < 256) };
        for (index, draw) in (self.index as u64..).zip(&mut self.draws) {
            let mut halves = [index.swap_bytes(), 0];
            for block in draw {
                block.copy_from_slice(halves.map(u64::to_le_bytes).as_flattened());
                halves[1] += 1 << 56;
            }
        }
        self.aes.encrypt_blocks(Block::cast_slice_from_core_mut(self.draws.as_flattened_mut()));
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;
    use crate::kernel::portable::Portable;

    #[test]
    fn the_matrix_matches_the_vectors() {
        let file: serde_json::Value =
            serde_json::from_str(include_str!("../../tests/vectors.json")).unwrap();
        let bytes: Vec<u8> = rows(Portable, &Matrix::new(Source::A))
            .iter()
            .flat_map(|row| &row.0[..N])
            .flat_map(|entry| entry.to_le_bytes())
            .collect();
        assert_eq!(file["matrix_sha256_of_le16_rows"], hex::encode(Sha256::digest(bytes)));
    }
}
