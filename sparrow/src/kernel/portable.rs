//! Plain Rust, which the compiler vectorises as far as the target's baseline allows.

use std::array::from_fn;

use super::lanes::Lanes;
use crate::params::Row;

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Lanes for Portable {
    const NAME: &'static str = "portable";
    type Words = Row;
    type Sums = [i64; 8];

    #[inline(always)]
    fn load(self, row: &Row) -> Row {
        *row
    }

    #[inline(always)]
    fn store(self, words: Row) -> Row {
        words
    }

    #[inline(always)]
    fn add(self, a: Row, b: Row) -> Row {
        from_fn(|i| a[i].wrapping_add(b[i]))
    }

    #[inline(always)]
    fn sub(self, a: Row, b: Row) -> Row {
        from_fn(|i| a[i].wrapping_sub(b[i]))
    }

    #[inline(always)]
    fn and(self, a: Row, b: Row) -> Row {
        from_fn(|i| a[i] & b[i])
    }

    #[inline(always)]
    fn halve(self, a: Row) -> Row {
        from_fn(|i| (a[i] as u32 >> 1) as i32)
    }

    #[inline(always)]
    fn greater(self, a: Row, b: Row) -> Row {
        from_fn(|i| i32::from(a[i] > b[i]).wrapping_neg())
    }

    #[inline(always)]
    fn mul_low(self, a: Row, b: Row) -> Row {
        from_fn(|i| a[i].wrapping_mul(b[i]))
    }

    #[inline(always)]
    fn mul_high(self, a: Row, b: Row) -> Row {
        self.halves(self.mul_add(self.zero(), a, b))[1]
    }

    #[inline(always)]
    fn transpose(self, rows: [Row; 8]) -> [Row; 8] {
        from_fn(|i| from_fn(|j| rows[j][i]))
    }

    #[inline(always)]
    fn zero(self) -> [i64; 8] {
        [0; 8]
    }

    #[inline(always)]
    fn mul_add(self, sums: [i64; 8], a: Row, b: Row) -> [i64; 8] {
        from_fn(|i| sums[i].wrapping_add(i64::from(a[i]).wrapping_mul(b[i].into())))
    }

    #[inline(always)]
    fn halves(self, sums: [i64; 8]) -> [Row; 2] {
        [from_fn(|i| sums[i] as i32), from_fn(|i| (sums[i] >> 32) as i32)]
    }
}
