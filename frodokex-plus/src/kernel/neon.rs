//! NEON, which is part of the target: this file is compiled only where it is.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use super::driver::Lanes;

#[derive(Clone, Copy)]
pub(super) struct Neon;

impl Lanes for Neon {
    const NAME: &'static str = "neon";
    const WIDTH: usize = 8;
    type Words = int16x8_t;
    /// One for each half of the words, so that neither multiplication waits for the other.
    type Sums = [int32x4_t; 2];

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        // SAFETY: the target has NEON.
        [unsafe { vdupq_n_s32(0) }; 2]
    }

    #[inline(always)]
    fn load(self, words: &[i16]) -> int16x8_t {
        // SAFETY: the target has NEON, and the slice is one vector long.
        unsafe { vld1q_s16(words[..8].as_ptr()) }
    }

    #[inline(always)]
    fn mul_add(self, [low, high]: Self::Sums, a: int16x8_t, b: int16x8_t) -> Self::Sums {
        // SAFETY: the target has NEON.
        unsafe { [vmlal_s16(low, vget_low_s16(a), vget_low_s16(b)), vmlal_high_s16(high, a, b)] }
    }

    #[inline(always)]
    fn totals(self, sums: [Self::Sums; 4]) -> [i32; 4] {
        // SAFETY: the target has NEON.
        sums.map(|[low, high]| unsafe { vaddvq_s32(vaddq_s32(low, high)) })
    }
}
