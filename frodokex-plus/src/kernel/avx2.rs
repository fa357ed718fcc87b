//! AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::driver::Lanes;

#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<&'static Self> {
        is_x86_feature_detected!("avx2").then_some(&Self(()))
    }
}

impl Lanes for Avx2 {
    const NAME: &'static str = "avx2";
    const WIDTH: usize = 16;
    type Words = __m256i;
    type Sums = __m256i;

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn zero(self) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_setzero_si256() }
    }

    #[inline(always)]
    fn load(self, words: &[i16]) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2, and the slice is 32 bytes.
        unsafe { _mm256_loadu_si256(words[..16].as_ptr().cast()) }
    }

    #[inline(always)]
    fn mul_add(self, sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_add_epi32(sums, _mm256_madd_epi16(a, b)) }
    }

    #[inline(always)]
    fn total(self, sums: __m256i) -> i32 {
        // SAFETY: both types are 32 bytes, and any bits are valid in both.
        let lanes: [i32; 8] = unsafe { std::mem::transmute(sums) };
        lanes.into_iter().fold(0, i32::wrapping_add)
    }
}
