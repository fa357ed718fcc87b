//! Products by multiplication: the loops that all kernels share.
//!
//! Whatever runs inside [`Lanes::enable`] is `inline(always)`, since only code inlined there is
//! compiled for the kernel's instruction set.

use std::panic::RefUnwindSafe;

use kwaay_split_kem::wipe::Wiped;

use super::expand::{self, Draw, Kept};
use super::{Backend, KeySigns};
use crate::matrix::{Columns, Matrix, PADDED, Row};
use crate::packing::{self, Packed, PackedRow};
use crate::params::{N, N_BAR, Q, Signs, Square, reduce, sign};

/// One row of a product, not yet reduced.
pub(super) type RowSums = [i32; N_BAR];

/// The vector operations of one instruction set. A value proves that the CPU has them.
pub(super) trait Lanes: Copy + Sync + RefUnwindSafe {
    const NAME: &'static str;

    /// The coefficients in one vector.
    const WIDTH: usize;

    /// How many columns to work on at once, 4 or 8: the registers must hold twice as many sums.
    const COLUMNS: usize = 4;

    /// Whether [`Self::stored_form`] pairs neighbours.
    const PAIRED: bool = false;

    type Words: Copy;
    type Sums: Copy;

    /// Runs `work`, compiled for this instruction set.
    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn zero(self) -> Self::Sums;

    /// The first [`Self::WIDTH`] words.
    fn load(self, words: &[i16]) -> Self::Words;

    /// Adds the products of `a` and `b` to `sums`, each to any lane.
    fn mul_add(self, sums: Self::Sums, a: Self::Words, b: Self::Words) -> Self::Sums;

    /// Adds up the lanes of each.
    fn totals(self, sums: [Self::Sums; 4]) -> [i32; 4];

    /// Hints that `word` will be loaded soon.
    #[inline(always)]
    fn prefetch(self, _word: &i16) {}

    /// Adds a row of D, reduces and packs.
    #[inline(always)]
    fn finish(self, sums: &RowSums, errors: u8, out: &mut PackedRow) {
        *out = packing::pack_row(std::array::from_fn(|i| {
            reduce(sums[i].wrapping_add(sign(errors, i).into()))
        }))
    }

    /// Moves the 15-bit words that are below q to the front of `kept`, and counts them.
    #[inline(always)]
    fn keep_reduced(self, draw: &Draw, kept: &mut Kept) -> usize {
        let mut count = 0;
        for &word in draw.as_flattened().as_chunks().0 {
            let candidate = i16::from_le_bytes(word) & 0x7fff;
            kept[count] = candidate;
            count += usize::from((candidate as u32) < Q);
        }
        count
    }

    /// Eight columns of `rows`, from the `first` on.
    #[inline(always)]
    fn columns(self, rows: &[Row; 16], first: usize) -> [[i16; 16]; 8] {
        std::array::from_fn(|column| std::array::from_fn(|row| rows[row].0[first + column]))
    }

    /// What this kernel keeps in place of these neighbours in a row of A.
    #[inline(always)]
    fn stored_form(self, words: [i16; 16]) -> [i16; 16] {
        words
    }

    /// Sets `square` to Sᵀ·P.
    fn product(self, signs: &Signs, packed: &Packed, square: &mut Square) {
        multiply(self, &*spread(self, signs), &packing::unpack(packed), square);
    }

    /// `matrix`·S + D mod q for each key.
    fn public_keys(self, matrix: &Matrix, keys: &[KeySigns]) -> Vec<Box<Packed>> {
        by_multiplying(self, expand::rows(self, matrix), keys)
    }
}

impl<L: Lanes> Backend for L {
    fn name(&self) -> &'static str {
        L::NAME
    }

    fn public_keys(&self, matrix: &Matrix, keys: &[KeySigns]) -> Vec<Box<Packed>> {
        Lanes::public_keys(*self, matrix, keys)
    }

    fn product(&self, signs: &Signs, packed: &Packed) -> Wiped<Square> {
        let mut square = Wiped::<Square>::blank();
        Lanes::product(*self, signs, packed, &mut square);
        square
    }
}

pub(super) fn by_multiplying<L: Lanes>(
    lanes: L,
    rows: &[Row],
    keys: &[KeySigns],
) -> Vec<Box<Packed>> {
    one_by_one(lanes, keys, |signs, sums| multiply(lanes, rows, &spread(lanes, signs), sums))
}

/// Makes each key from the product with its S, which `product` puts into zeroed sums.
pub(super) fn one_by_one<L: Lanes>(
    lanes: L,
    keys: &[KeySigns],
    product: impl Fn(&Signs, &mut [RowSums]),
) -> Vec<Box<Packed>> {
    let public_key = |key: &KeySigns| {
        let mut sums = Wiped::<[RowSums; N]>::blank();
        product(&key.s, &mut *sums);
        let mut packed = packing::blank();
        lanes.enable(
            #[inline(always)]
            || {
                for ((row, sums), &errors) in packed.iter_mut().zip(&*sums).zip(&*key.d) {
                    lanes.finish(sums, errors, row);
                }
            },
        );
        packed
    };
    keys.iter().map(public_key).collect()
}

/// Spreads sign bits to ±1 coefficients.
fn spread<L: Lanes>(lanes: L, signs: &Signs) -> Wiped<Columns> {
    let mut columns = Wiped::<Columns>::blank();
    lanes.enable(
        #[inline(always)]
        || {
            for (index, column) in columns.iter_mut().enumerate() {
                for (entry, &row) in column.0.iter_mut().zip(signs) {
                    *entry = sign(row, index);
                }
            }
        },
    );
    columns
}

/// The dot product of each of an even number of rows with each column. With signs on one side
/// they stay below 2²⁶, so nothing is reduced on the way.
fn multiply<L: Lanes>(lanes: L, rows: &[Row], columns: &Columns, out: &mut [RowSums]) {
    let pairs = rows.as_chunks().0;
    lanes.enable(
        #[inline(always)]
        || {
            for (index, (pair, out)) in pairs.iter().zip(out.as_chunks_mut().0).enumerate() {
                multiply_pair(lanes, pair, pairs.get(index + 1).unwrap_or(pair), columns, out);
            }
        },
    );
}

/// A is larger than the near caches, so the next pair of rows is fetched meanwhile.
#[inline(always)]
fn multiply_pair<L: Lanes>(
    lanes: L,
    pair: &[Row; 2],
    next: &[Row; 2],
    columns: &Columns,
    out: &mut [RowSums; 2],
) {
    let passes = N_BAR / L::COLUMNS;
    for pass in 0..passes {
        let first = pass * L::COLUMNS;
        let mut sums = [[lanes.zero(); N_BAR]; 2];
        for step in 0..PADDED / L::WIDTH {
            let at = step * L::WIDTH;
            for row in 0..2 / passes {
                lanes.prefetch(&next[pass + row].0[at]);
            }
            let words = [lanes.load(&pair[0].0[at..]), lanes.load(&pair[1].0[at..])];
            for i in 0..L::COLUMNS {
                let column = lanes.load(&columns[first + i].0[at..]);
                sums[0][i] = lanes.mul_add(sums[0][i], words[0], column);
                sums[1][i] = lanes.mul_add(sums[1][i], words[1], column);
            }
        }
        for (out, sums) in out.iter_mut().zip(&sums) {
            let out = out[first..][..L::COLUMNS].as_chunks_mut().0;
            for (out, sums) in out.iter_mut().zip(sums.as_chunks().0) {
                *out = lanes.totals(*sums);
            }
        }
    }
}
