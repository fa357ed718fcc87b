//! Products by multiplication: the loops that all kernels share.
//!
//! Whatever runs inside [`Lanes::enable`] is `inline(always)`, since only code inlined there is
//! compiled for the kernel's instruction set.

use std::panic::RefUnwindSafe;

use super::{Backend, KeySigns};
use crate::matrix::{self, Columns, Matrix, PADDED, Row};
use crate::packing::{self, Packed, PackedRow};
use crate::params::{N, N_BAR, Signs, Square, sign};
use crate::reconcile::reduce;
use crate::wipe::{Blank, Wiped};

/// One row of a product, not yet reduced.
pub(super) type RowSums = [i32; N_BAR];

/// The vector operations of one instruction set. A value proves that the CPU has them.
pub(super) trait Lanes: Copy + Sync + RefUnwindSafe {
    const NAME: &'static str;

    /// The coefficients in one vector.
    const WIDTH: usize;

    /// How many columns to work on at once, 4 or 8: the registers must hold twice as many sums.
    const COLUMNS: usize = 4;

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

    /// Unpacks as many of the first rows as suits the vectors, and says how many.
    #[inline(always)]
    fn unpack_some(self, _packed: &Packed, _columns: &mut Columns) -> usize {
        0
    }

    /// `matrix`·S + D mod q for each key.
    fn public_keys(self, matrix: &Matrix, keys: &[KeySigns]) -> Vec<Box<Packed>> {
        by_multiplying(self, matrix.plain(), keys)
    }
}

impl<L: Lanes> Backend for L {
    fn name(&self) -> &'static str {
        L::NAME
    }

    fn public_keys(&self, matrix: &Matrix, keys: &[KeySigns]) -> Vec<Box<Packed>> {
        Lanes::public_keys(*self, matrix, keys)
    }

    fn spread(&self, signs: &Signs) -> Wiped<Columns> {
        self.enable(
            #[inline(always)]
            || matrix::columns(signs),
        )
    }

    fn unpack(&self, packed: &Packed) -> Box<Columns> {
        let mut columns = Box::new(Columns::BLANK);
        let done = self.enable(
            #[inline(always)]
            || self.unpack_some(packed, &mut columns),
        );
        packing::unpack_from(done, packed, &mut columns);
        columns
    }

    fn product(&self, left: &Columns, right: &Columns) -> Wiped<Square> {
        let mut square = Wiped::<Square>::blank();
        multiply(*self, left, right, &mut *square);
        square
    }
}

pub(super) fn by_multiplying<L: Lanes>(
    lanes: L,
    rows: &[Row],
    keys: &[KeySigns],
) -> Vec<Box<Packed>> {
    one_by_one(lanes, keys, |signs, sums| multiply(lanes, rows, &lanes.spread(signs), sums))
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
