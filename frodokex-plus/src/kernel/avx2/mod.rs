//! AVX2. Keys come from the paired form of A: a few by [`pairs`], many by [`tables`].
//!
//! Each `transmute` here is between vectors and integer arrays, in which any bits are valid.
#![allow(unsafe_code)]

mod expand;
mod pairs;
mod square;
mod tables;

use std::arch::x86_64::*;
use std::mem::transmute;

use super::KeySigns;
use super::driver::{self, Lanes, RowSums};
use super::expand::{Draw, Kept};
use super::lookup;
use crate::matrix::{Matrix, Row};
use crate::packing::{self, Packed, PackedRow};
use crate::params::{BOUND, MODULUS, Q, Signs, Square};

#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<&'static Self> {
        is_x86_feature_detected!("avx2").then_some(&Self(()))
    }

    /// x mod q in each lane, as [`crate::params::reduce`] computes it.
    #[inline(always)]
    fn reduce(self, x: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let x = _mm256_add_epi32(x, _mm256_set1_epi32(BOUND as i32));
            let reciprocal = _mm256_set1_epi64x(MODULUS.reciprocal() as i64);
            let even = _mm256_srli_epi64::<32>(_mm256_mul_epu32(x, reciprocal));
            let odd = _mm256_mul_epu32(_mm256_srli_epi64::<32>(x), reciprocal);
            let quotient = _mm256_srli_epi32::<10>(_mm256_blend_epi32::<0xaa>(even, odd));
            _mm256_sub_epi32(x, _mm256_madd_epi16(quotient, _mm256_set1_epi32(Q as i32)))
        }
    }

    /// Adds both halves of `left` to columns 0 to 3, and both of `right` to columns 4 to 7.
    #[inline(always)]
    fn add_halves(self, [left, right]: [__m256i; 2], sums: &mut RowSums) {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let straight = _mm256_blend_epi32::<0xf0>(left, right);
            let crossed = _mm256_permute2x128_si256::<0x21>(left, right);
            let old = transmute::<RowSums, __m256i>(*sums);
            let new = _mm256_add_epi32(old, _mm256_add_epi32(straight, crossed));
            *sums = transmute::<__m256i, RowSums>(new);
        }
    }

    /// Picks bytes of each half of `table`.
    #[inline(always)]
    fn shuffle(self, table: __m256i, indices: __m256i) -> __m256i {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { _mm256_shuffle_epi8(table, indices) }
    }
}

/// The byte indices with which a shuffle picks the `word`th word.
const fn word_index(word: i16) -> i16 {
    word.wrapping_mul(0x0202) | 0x0100
}

impl Lanes for Avx2 {
    const NAME: &'static str = "avx2";
    const WIDTH: usize = 16;
    const PAIRED: bool = true;
    type Words = __m256i;
    type Sums = __m256i;

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { with_avx2(work) }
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
    fn totals(self, [a, b, c, d]: [__m256i; 4]) -> [i32; 4] {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let halves = _mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d));
            let [low, high] = transmute::<__m256i, [__m128i; 2]>(halves);
            transmute(_mm_add_epi32(low, high))
        }
    }

    #[inline(always)]
    fn prefetch(self, word: &i16) {
        // SAFETY: every x86-64 CPU has SSE.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(word).cast()) }
    }

    #[inline(always)]
    fn finish(self, sums: &RowSums, errors: u8, out: &mut PackedRow) {
        // SAFETY: `self` proves that the CPU has AVX2.
        let [head, tail] = unsafe {
            let to_top = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
            let errors = _mm256_sllv_epi32(_mm256_set1_epi32(errors.into()), to_top);
            let errors = _mm256_or_si256(_mm256_srai_epi32::<31>(errors), _mm256_set1_epi32(1));
            let row = self.reduce(_mm256_add_epi32(transmute::<RowSums, __m256i>(*sums), errors));

            // Word i is coefficient i less its low i bits, then the low i + 1 bits of the next.
            let next = _mm256_permutevar8x32_epi32(row, _mm256_setr_epi32(1, 2, 3, 4, 5, 6, 7, 0));
            let both = _mm256_or_si256(row, _mm256_slli_epi32::<15>(next));
            let words = _mm256_srlv_epi32(both, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
            let words = _mm256_and_si256(words, _mm256_set1_epi32(0xffff));
            let [low, high] = transmute::<__m256i, [__m128i; 2]>(words);
            let ends = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 7, 8, 9, 10, 11, 12, 13, 14);
            transmute::<__m128i, [u64; 2]>(_mm_shuffle_epi8(_mm_packus_epi32(low, high), ends))
        };
        packing::store(head, tail, out);
    }

    #[inline(always)]
    fn keep_reduced(self, draw: &Draw, kept: &mut Kept) -> usize {
        expand::keep_reduced(self, draw, kept)
    }

    #[inline(always)]
    fn columns(self, rows: &[Row; 16], first: usize) -> [[i16; 16]; 8] {
        expand::columns(self, rows, first)
    }

    #[inline(always)]
    fn stored_form(self, words: [i16; 16]) -> [i16; 16] {
        expand::paired(self, words)
    }

    fn product(self, signs: &Signs, packed: &Packed, square: &mut Square) {
        self.enable(
            #[inline(always)]
            || square::product(self, signs, packed, square),
        );
    }

    fn public_keys(self, matrix: &Matrix, keys: &[KeySigns]) -> Vec<Box<Packed>> {
        let rows = super::expand::rows(self, matrix);
        lookup::public_keys::<_, 6>(self, rows, keys).unwrap_or_else(|| {
            driver::one_by_one(self, keys, |signs, sums| pairs::multiply(self, rows, signs, sums))
        })
    }
}
