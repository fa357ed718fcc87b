//! One key with half the multiplications.
//!
//! Two neighbours add s₀·a₀ + s₁·a₁ = s₀·(a₀ ± a₁) to a column, and the paired form of A holds both
//! values in brackets. So A is its own look-up table: `vpshufb` picks, and `vpmaddwd` applies s₀.

use kwaay_split_kem::wipe::Wiped;

use super::{Avx2, word_index};
use crate::kernel::driver::{Lanes, RowSums};
use crate::kernel::lookup::{self, Line};
use crate::matrix::{PADDED, Row};
use crate::params::{N, Signs};

/// A step is one vector of a row: four pairs in each half.
const STEPS: usize = N.div_ceil(16);

/// The steps in one sweep down A, few enough for their selectors to stay in the L1 cache.
const RUN: usize = 46;

/// The rows worked on at once.
const ROWS: usize = 4;

/// Indices, then signs, for each of: the first two pairs of each half with columns 0 to 3, the
/// same with columns 4 to 7, and likewise the last two pairs.
type Selectors = [Line; 4];

/// Adds `paired`·S to `sums`.
pub(super) fn multiply(avx2: Avx2, paired: &[Row], signs: &Signs, sums: &mut [RowSums]) {
    let blocks = paired.as_chunks::<ROWS>().0;
    avx2.enable(
        #[inline(always)]
        || {
            let selectors = selectors(signs);
            for (run, selectors) in selectors.chunks(RUN).enumerate() {
                for (index, (rows, sums)) in blocks.iter().zip(sums.as_chunks_mut().0).enumerate() {
                    let next = blocks.get(index + 1).unwrap_or(rows);
                    multiply_block(avx2, [rows, next], run * RUN, selectors, sums);
                }
            }
        },
    );
}

#[inline(always)]
fn multiply_block(
    avx2: Avx2,
    [rows, next]: [&[Row; ROWS]; 2],
    first_step: usize,
    selectors: &[Selectors],
    sums: &mut [RowSums; ROWS],
) {
    let mut totals = [[avx2.zero(); 2]; ROWS];
    for (step, selectors) in (first_step..STEPS).zip(selectors) {
        let mut words = [avx2.zero(); ROWS];
        for row in 0..ROWS {
            avx2.prefetch(&next[row].0[16 * step]);
            words[row] = avx2.load(&rows[row].0[16 * step..]);
        }
        for (part, selector) in selectors.iter().enumerate() {
            let (indices, signs) = (avx2.load(&selector.0), avx2.load(&selector.0[16..]));
            for row in 0..ROWS {
                let total = &mut totals[row][part % 2];
                *total = avx2.mul_add(*total, avx2.shuffle(words[row], indices), signs);
            }
        }
    }
    for row in 0..ROWS {
        avx2.add_halves(totals[row], &mut sums[row]);
    }
}

#[inline(always)]
fn selectors(signs: &Signs) -> Wiped<[Selectors; STEPS]> {
    let mut padded = Wiped::<[u8; PADDED]>::blank();
    padded[..N].copy_from_slice(signs);
    let mut all = Wiped::<[Selectors; STEPS]>::blank();
    for (selectors, signs) in all.iter_mut().zip(padded.as_chunks::<16>().0) {
        for (quarter, signs) in signs.as_chunks::<4>().0.iter().enumerate() {
            let (half, last) = (quarter / 2, quarter % 2);
            let (a, b) = (lookup::choices(&signs[..2]), lookup::choices(&signs[2..]));
            for column in 0..8 {
                let words = selectors[2 * last + column / 4].0.as_chunks_mut().0;
                let (lane, base) = (4 * half + column % 4, 4 * last as i16);
                let (first, second) = (i16::from(a.0[column]), i16::from(b.0[column]) | 2);
                words[lane] = [word_index(base | first), word_index(base | second)];
                words[8 + lane] = [a.1[column].into(), b.1[column].into()];
            }
        }
    }
    all
}
