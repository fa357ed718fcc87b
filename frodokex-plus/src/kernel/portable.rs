//! Plain Rust, which the compiler vectorises as far as the target's baseline allows.

use super::driver::Lanes;

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Lanes for Portable {
    const NAME: &'static str = "portable";
    const WIDTH: usize = 1;
    type Words = i16;
    type Sums = i32;

    #[inline(always)]
    fn zero(self) -> i32 {
        0
    }

    #[inline(always)]
    fn load(self, words: &[i16]) -> i16 {
        words[0]
    }

    #[inline(always)]
    fn mul_add(self, sums: i32, a: i16, b: i16) -> i32 {
        sums.wrapping_add(i32::from(a).wrapping_mul(b.into()))
    }

    #[inline(always)]
    fn totals(self, sums: [i32; 4]) -> [i32; 4] {
        sums
    }
}
