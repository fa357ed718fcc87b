//! AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::lanes::Lanes;
use crate::params::Row;

#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<&'static Self> {
        is_x86_feature_detected!("avx2").then_some(&Self(()))
    }

    /// Each odd lane, copied to the even one below it, which is what `vpmuldq` reads.
    #[inline(always)]
    fn odd(self, a: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_shuffle_epi32::<0xf5>(a) }
    }

    /// Transposes the low 128 bits of four rows, and the high 128 bits.
    #[inline(always)]
    fn transpose_halves(self, [a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let (ab_low, ab_high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
            [
                _mm256_unpacklo_epi64(ab_low, cd_low),
                _mm256_unpackhi_epi64(ab_low, cd_low),
                _mm256_unpacklo_epi64(ab_high, cd_high),
                _mm256_unpackhi_epi64(ab_high, cd_high),
            ]
        }
    }
}

impl Lanes for Avx2 {
    const NAME: &'static str = "avx2";
    type Words = __m256i;
    /// Of the even lanes and of the odd ones.
    type Sums = [__m256i; 2];

    #[inline(always)]
    fn enter(self, work: impl FnOnce()) {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { with_avx2(work) }
    }

    #[inline(always)]
    fn load(self, row: &Row) -> __m256i {
        // SAFETY: both types have 32 bytes, in which any bits are valid.
        unsafe { std::mem::transmute::<Row, __m256i>(*row) }
    }

    #[inline(always)]
    fn store(self, words: __m256i) -> Row {
        // SAFETY: both types have 32 bytes, in which any bits are valid.
        unsafe { std::mem::transmute::<__m256i, Row>(words) }
    }

    #[inline(always)]
    fn add(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_add_epi32(a, b) }
    }

    #[inline(always)]
    fn sub(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_sub_epi32(a, b) }
    }

    #[inline(always)]
    fn and(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_and_si256(a, b) }
    }

    #[inline(always)]
    fn halve(self, a: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_srli_epi32::<1>(a) }
    }

    #[inline(always)]
    fn greater(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_cmpgt_epi32(a, b) }
    }

    #[inline(always)]
    fn mul_low(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_mullo_epi32(a, b) }
    }

    #[inline(always)]
    fn mul_high(self, a: __m256i, b: __m256i) -> __m256i {
        self.halves(self.mul_add(self.zero(), a, b))[1]
    }

    #[inline(always)]
    fn transpose(self, [a, b, c, d, e, f, g, h]: [__m256i; 8]) -> [__m256i; 8] {
        let (top, bottom) =
            (self.transpose_halves([a, b, c, d]), self.transpose_halves([e, f, g, h]));
        let mut rows = [a; 8];
        for i in 0..4 {
            // SAFETY: `self` proves that the CPU has AVX2.
            unsafe {
                rows[i] = _mm256_permute2x128_si256::<0x20>(top[i], bottom[i]);
                rows[4 + i] = _mm256_permute2x128_si256::<0x31>(top[i], bottom[i]);
            }
        }
        rows
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        [self.splat(0); 2]
    }

    #[inline(always)]
    fn mul_add(self, [even, odd]: Self::Sums, a: __m256i, b: __m256i) -> Self::Sums {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            [
                _mm256_add_epi64(even, _mm256_mul_epi32(a, b)),
                _mm256_add_epi64(odd, _mm256_mul_epi32(self.odd(a), self.odd(b))),
            ]
        }
    }

    #[inline(always)]
    fn halves(self, [even, odd]: Self::Sums) -> [__m256i; 2] {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            [
                _mm256_blend_epi32::<0xaa>(even, _mm256_shuffle_epi32::<0xa0>(odd)),
                _mm256_blend_epi32::<0xaa>(self.odd(even), odd),
            ]
        }
    }
}
