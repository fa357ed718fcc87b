//! Many keys by `vpshufb`: 128 products in six instructions.
//!
//! A group is four coefficients, so eight entries, and each half of a vector holds two groups.
//! `vpshufb` picks bytes, so a table is two vectors: the entries' low bytes, then their high ones.
//! `vpmaddubsw` applies the outer signs and adds the two groups.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Avx2, word_index};
use crate::kernel::driver::{Lanes, RowSums};
use crate::kernel::lookup::{self, Line, Lookup};
use crate::params::Q;

impl Lookup for Avx2 {
    const SPAN: usize = 16;
    const KEYS: usize = 1;
    /// A step adds at most 2 · 255 to a 16-bit lane, so up to 64 would fit.
    const RUN: usize = 46;
    const MIN_KEYS: usize = 4;
    /// The indices, then the signs.
    type Selector = Line;
    type Picks = [__m256i; 2];

    #[inline(always)]
    fn table(self, words: &[i16]) -> Line {
        let words = self.load(words);
        let (a, b) = combinations(self, words);
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let byte = _mm256_set1_epi16(0xff);
            let low = _mm256_packus_epi16(_mm256_and_si256(a, byte), _mm256_and_si256(b, byte));
            let high = _mm256_packus_epi16(_mm256_srli_epi16::<8>(a), _mm256_srli_epi16::<8>(b));
            Line(transmute::<[__m256i; 2], [i16; 32]>([low, high]))
        }
    }

    #[inline(always)]
    fn select(self, selector: &mut Line, _key: usize, signs: &[u8]) {
        let (indices, outer) = selector.0.as_chunks_mut::<8>().0.split_at_mut(2);
        for half in 0..2 {
            let a = lookup::choices(&signs[8 * half..][..4]);
            let b = lookup::choices(&signs[8 * half + 4..][..4]);
            for i in 0..8 {
                indices[half][i] = i16::from_le_bytes([a.0[i], b.0[i] | 8]);
                outer[half][i] = i16::from_le_bytes([a.1[i] as u8, b.1[i] as u8]);
            }
        }
    }

    #[inline(always)]
    fn no_picks(self) -> Self::Picks {
        [self.zero(); 2]
    }

    #[inline(always)]
    fn pick(self, mut picks: Self::Picks, table: &Line, selector: &Line) -> Self::Picks {
        let (indices, signs) = (self.load(&selector.0), self.load(&selector.0[16..]));
        for (plane, sums) in picks.iter_mut().enumerate() {
            // SAFETY: `self` proves that the CPU has AVX2.
            unsafe {
                let bytes = self.shuffle(self.load(&table.0[16 * plane..]), indices);
                *sums = _mm256_add_epi16(*sums, _mm256_maddubs_epi16(bytes, signs));
            }
        }
        picks
    }

    #[inline(always)]
    fn flush(self, [low, high]: Self::Picks, sums: &mut [RowSums]) {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let weights = _mm256_set1_epi32(256 << 16 | 1);
            let left = _mm256_madd_epi16(_mm256_unpacklo_epi16(low, high), weights);
            let right = _mm256_madd_epi16(_mm256_unpackhi_epi16(low, high), weights);
            self.add_halves([left, right], &mut sums[0]);
        }
    }
}

/// a₀ ± a₁ ± a₂ ± a₃, up to a multiple of q, for the first and the second group of each half.
/// In the paired form that is one word of the first pair, plus or minus one of the second.
#[inline(always)]
fn combinations(avx2: Avx2, paired: __m256i) -> (__m256i, __m256i) {
    const fn shuffle(words: [i16; 8]) -> [i16; 16] {
        let mut indices = [0; 16];
        let mut i = 0;
        while i < 16 {
            indices[i] = word_index(words[i % 8]);
            i += 1;
        }
        indices
    }
    // Words 0 to 3 are a₀ + a₁, a₀ − a₁, a₂ + a₃ and a₂ − a₃. Words 4 to 7 are their negatives.
    let first = avx2.load(&const { shuffle([0, 1, 0, 1, 0, 1, 0, 1]) });
    let second = avx2.load(&const { shuffle([2, 2, 7, 7, 3, 3, 6, 6]) });
    // SAFETY: `avx2` proves that the CPU has AVX2.
    unsafe {
        let negated = _mm256_sub_epi16(_mm256_set1_epi16(Q as i16), paired);
        let a = _mm256_unpacklo_epi64(paired, negated);
        let b = _mm256_unpackhi_epi64(paired, negated);
        (
            _mm256_add_epi16(avx2.shuffle(a, first), avx2.shuffle(a, second)),
            _mm256_add_epi16(avx2.shuffle(b, first), avx2.shuffle(b, second)),
        )
    }
}
