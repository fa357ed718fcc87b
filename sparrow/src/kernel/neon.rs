//! NEON, which is part of the target: this file is compiled only where it is.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use super::lanes::Lanes;
use crate::params::Row;

#[derive(Clone, Copy)]
pub(super) struct Neon;

type Words = [int32x4_t; 2];

impl Lanes for Neon {
    const NAME: &'static str = "neon";
    type Words = Words;
    type Sums = [int64x2_t; 4];

    #[inline(always)]
    fn load(self, row: &Row) -> Words {
        // SAFETY: the target has NEON, and each slice is one vector long.
        unsafe { [vld1q_s32(row[..4].as_ptr()), vld1q_s32(row[4..].as_ptr())] }
    }

    #[inline(always)]
    fn store(self, [low, high]: Words) -> Row {
        let mut row = [0; 8];
        // SAFETY: the target has NEON, and each slice is one vector long.
        unsafe {
            vst1q_s32(row[..4].as_mut_ptr(), low);
            vst1q_s32(row[4..].as_mut_ptr(), high);
        }
        row
    }

    #[inline(always)]
    fn add(self, a: Words, b: Words) -> Words {
        // SAFETY: the target has NEON.
        unsafe { [0, 1].map(|i| vaddq_s32(a[i], b[i])) }
    }

    #[inline(always)]
    fn sub(self, a: Words, b: Words) -> Words {
        // SAFETY: the target has NEON.
        unsafe { [0, 1].map(|i| vsubq_s32(a[i], b[i])) }
    }

    #[inline(always)]
    fn and(self, a: Words, b: Words) -> Words {
        // SAFETY: the target has NEON.
        unsafe { [0, 1].map(|i| vandq_s32(a[i], b[i])) }
    }

    #[inline(always)]
    fn halve(self, a: Words) -> Words {
        // SAFETY: the target has NEON.
        unsafe { a.map(|a| vreinterpretq_s32_u32(vshrq_n_u32::<1>(vreinterpretq_u32_s32(a)))) }
    }

    #[inline(always)]
    fn greater(self, a: Words, b: Words) -> Words {
        // SAFETY: the target has NEON.
        unsafe { [0, 1].map(|i| vreinterpretq_s32_u32(vcgtq_s32(a[i], b[i]))) }
    }

    #[inline(always)]
    fn mul_low(self, a: Words, b: Words) -> Words {
        // SAFETY: the target has NEON.
        unsafe { [0, 1].map(|i| vmulq_s32(a[i], b[i])) }
    }

    /// `sqdmulh` doubles the product, and saturates only if both lanes are `i32::MIN`.
    #[inline(always)]
    fn mul_high(self, a: Words, b: Words) -> Words {
        // SAFETY: the target has NEON.
        unsafe { [0, 1].map(|i| vshrq_n_s32::<1>(vqdmulhq_s32(a[i], b[i]))) }
    }

    #[inline(always)]
    fn transpose(self, rows: [Words; 8]) -> [Words; 8] {
        let quarter = |first: usize, half: usize| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|i| rows[first + i][half]);
            // SAFETY: the target has NEON.
            unsafe {
                let (ac, bd) = (vzipq_s32(a, c), vzipq_s32(b, d));
                let (low, high) = (vzipq_s32(ac.0, bd.0), vzipq_s32(ac.1, bd.1));
                [low.0, low.1, high.0, high.1]
            }
        };
        let quarters = [0, 1].map(|half| [quarter(0, half), quarter(4, half)]);
        std::array::from_fn(|i| quarters[i / 4].map(|quarter| quarter[i % 4]))
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        // SAFETY: the target has NEON.
        unsafe { [vdupq_n_s64(0); 4] }
    }

    #[inline(always)]
    fn mul_add(self, sums: Self::Sums, a: Words, b: Words) -> Self::Sums {
        // SAFETY: the target has NEON.
        unsafe {
            [
                vmlal_s32(sums[0], vget_low_s32(a[0]), vget_low_s32(b[0])),
                vmlal_high_s32(sums[1], a[0], b[0]),
                vmlal_s32(sums[2], vget_low_s32(a[1]), vget_low_s32(b[1])),
                vmlal_high_s32(sums[3], a[1], b[1]),
            ]
        }
    }

    #[inline(always)]
    fn halves(self, sums: Self::Sums) -> [Words; 2] {
        // SAFETY: the target has NEON.
        unsafe {
            let [a, b, c, d] = sums.map(|sums| vreinterpretq_s32_s64(sums));
            [[vuzp1q_s32(a, b), vuzp1q_s32(c, d)], [vuzp2q_s32(a, b), vuzp2q_s32(c, d)]]
        }
    }
}
