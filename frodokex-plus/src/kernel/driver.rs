//! The loops that all kernels share.

use super::{Backend, KeySigns};
use crate::matrix::{self, Columns, PADDED, Row};
use crate::packing::{self, Packed, PackedRow};
use crate::params::{N, N_BAR, PACKED_ROW_LEN, Signs, Square, sign};
use crate::reconcile::reduce;
use crate::wipe::{Blank, Wiped};

/// The vector operations of one instruction set. A value proves that the CPU has them.
pub(super) trait Lanes: Copy + Sync + std::panic::RefUnwindSafe {
    const NAME: &'static str;
    const WIDTH: usize;
    type Words: Copy;
    type Sums: Copy;

    fn enable<T>(self, work: impl FnOnce() -> T) -> T;
    fn zero(self) -> Self::Sums;
    fn load(self, words: &[i16]) -> Self::Words;
    fn mul_add(self, sums: Self::Sums, a: Self::Words, b: Self::Words) -> Self::Sums;
    fn total(self, sums: Self::Sums) -> i32;
}

impl<L: Lanes> Backend for L {
    fn name(&self) -> &'static str {
        L::NAME
    }

    fn public_keys(&self, matrix: &[Row], keys: &[KeySigns]) -> Vec<Box<Packed>> {
        keys.iter()
            .map(|key| {
                self.enable(
                    #[inline(always)]
                    || public_key(*self, matrix, key),
                )
            })
            .collect()
    }

    fn spread(&self, signs: &Signs) -> Wiped<Columns> {
        self.enable(
            #[inline(always)]
            || matrix::columns(signs),
        )
    }

    fn unpack(&self, packed: &Packed) -> Box<Columns> {
        let mut columns = Box::new(Columns::BLANK);
        packing::unpack_from(0, packed, &mut columns);
        columns
    }

    fn product(&self, left: &Columns, right: &Columns) -> Wiped<Square> {
        let mut square = Wiped::<Square>::blank();
        self.enable(
            #[inline(always)]
            || multiply(*self, left, right, &mut *square),
        );
        square
    }
}

#[inline(always)]
fn public_key<L: Lanes>(lanes: L, matrix: &[Row], key: &KeySigns) -> Box<Packed> {
    let mut sums = Wiped::<[[i32; N_BAR]; N]>::blank();
    multiply(lanes, matrix, &matrix::columns(&key.s), &mut *sums);
    let mut packed = Box::new([[0; PACKED_ROW_LEN]; N]);
    for ((row, sums), &errors) in packed.iter_mut().zip(&*sums).zip(&*key.d) {
        *row = finish_row(sums, errors);
    }
    packed
}

#[inline(always)]
fn finish_row(sums: &[i32; N_BAR], errors: u8) -> PackedRow {
    packing::pack_row(std::array::from_fn(|i| reduce(sums[i].wrapping_add(sign(errors, i).into()))))
}

#[inline(always)]
fn multiply<L: Lanes>(lanes: L, rows: &[Row], columns: &Columns, out: &mut [[i32; N_BAR]]) {
    for (rows, out) in rows.as_chunks::<2>().0.iter().zip(out.as_chunks_mut::<2>().0) {
        for (part, columns) in columns.as_chunks::<4>().0.iter().enumerate() {
            let mut sums = [[lanes.zero(); 4]; 2];
            for step in 0..PADDED / L::WIDTH {
                let at = step * L::WIDTH;
                for (sums, row) in sums.iter_mut().zip(rows) {
                    let a = lanes.load(&row.0[at..]);
                    for (sum, column) in sums.iter_mut().zip(columns) {
                        *sum = lanes.mul_add(*sum, a, lanes.load(&column.0[at..]));
                    }
                }
            }
            for (out, sums) in out.iter_mut().zip(sums) {
                for (out, sum) in out[4 * part..].iter_mut().zip(sums) {
                    *out = lanes.total(sum);
                }
            }
        }
    }
}
