//! The real instructions.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::Instructions;

/// Proof that the CPU has AVX-512 F, BW, VL and VNNI.
#[derive(Clone, Copy)]
pub(in crate::kernel) struct Native(());

impl Native {
    pub(super) fn detect() -> Option<Self> {
        let detected = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        detected.then_some(Self(()))
    }
}

impl Instructions for Native {
    const NAME: &'static str = "avx512";
    type Vector = __m512i;

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { with_avx512(work) }
    }

    #[inline(always)]
    fn vector(self, words: [i16; 32]) -> __m512i {
        // SAFETY: any 64 bytes are valid in both types.
        unsafe { transmute(words) }
    }

    #[inline(always)]
    fn words(self, vector: __m512i) -> [i16; 32] {
        // SAFETY: any 64 bytes are valid in both types.
        unsafe { transmute(vector) }
    }

    #[inline(always)]
    fn doublewords(self, vector: __m512i) -> [i32; 16] {
        // SAFETY: any 64 bytes are valid in both types.
        unsafe { transmute(vector) }
    }

    #[inline(always)]
    fn vpaddw(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves that the CPU has AVX-512 BW.
        unsafe { _mm512_add_epi16(a, b) }
    }

    #[inline(always)]
    fn vpsubw(self, mask: u32, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves that the CPU has AVX-512 BW.
        unsafe { _mm512_mask_sub_epi16(b, mask, a, b) }
    }

    #[inline(always)]
    fn vpminuw(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves that the CPU has AVX-512 BW.
        unsafe { _mm512_min_epu16(a, b) }
    }

    #[inline(always)]
    fn vpermw(self, indices: __m512i, table: __m512i) -> __m512i {
        // SAFETY: `self` proves that the CPU has AVX-512 BW.
        unsafe { _mm512_permutexvar_epi16(indices, table) }
    }

    #[inline(always)]
    fn vpdpwssd(self, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves that the CPU has AVX-512 VNNI.
        unsafe { _mm512_dpwssd_epi32(sums, a, b) }
    }

    #[inline(always)]
    fn fold(self, vector: __m512i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX-512 F, which includes AVX2.
        unsafe {
            _mm256_add_epi32(_mm512_castsi512_si256(vector), _mm512_extracti64x4_epi64::<1>(vector))
        }
    }
}
