//! The steps of expanding A that gain from vectors. Nothing here is secret.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Avx2, word_index};
use crate::kernel::driver::Lanes;
use crate::kernel::expand::{Draw, Kept};
use crate::matrix::Row;
use crate::params::Q;

/// For each set of eight words, the shuffle that moves it to the front, and its size.
static GATHER: ([[i16; 8]; 256], [u8; 256]) = {
    let (mut shuffles, mut sizes) = ([[0; 8]; 256], [0; 256]);
    let mut at = 0;
    while at < 256 * 8 {
        let (set, word) = (at / 8, at % 8);
        if set >> word & 1 == 1 {
            shuffles[set][sizes[set] as usize] = word_index(word as i16);
            sizes[set] += 1;
        }
        at += 1;
    }
    (shuffles, sizes)
};

#[inline(always)]
pub(super) fn keep_reduced(avx2: Avx2, draw: &Draw, kept: &mut Kept) -> usize {
    let (shuffles, sizes) = &GATHER;
    let mut count = 0;
    for &blocks in draw.as_chunks().0 {
        // SAFETY: `avx2` proves that the CPU has AVX2.
        unsafe {
            let words = transmute::<[[u8; 16]; 2], __m256i>(blocks);
            let words = _mm256_and_si256(words, _mm256_set1_epi16(0x7fff));
            let below = _mm256_cmpgt_epi16(_mm256_set1_epi16(Q as i16), words);
            let sets = _mm256_movemask_epi8(_mm256_packs_epi16(below, avx2.zero())).to_le_bytes();
            let halves = transmute::<__m256i, [__m128i; 2]>(words);
            for half in 0..2 {
                let set = usize::from(sets[2 * half]);
                let shuffle = transmute::<[i16; 8], __m128i>(shuffles[set]);
                let front = transmute::<__m128i, [i16; 8]>(_mm_shuffle_epi8(halves[half], shuffle));
                kept[count..count + 8].copy_from_slice(&front);
                count += usize::from(sizes[set]);
            }
        }
    }
    count
}

/// Transposes 8 × 8 words in each half of the vectors, by three perfect shuffles.
#[inline(always)]
pub(super) fn columns(avx2: Avx2, rows: &[Row; 16], first: usize) -> [[i16; 16]; 8] {
    let mut tile = [avx2.zero(); 8];
    // SAFETY: `avx2` proves that the CPU has AVX2, and both slices are 16 bytes.
    unsafe {
        for (i, words) in tile.iter_mut().enumerate() {
            let (low, high) = (&rows[i].0[first..][..8], &rows[i + 8].0[first..][..8]);
            *words = _mm256_loadu2_m128i(high.as_ptr().cast(), low.as_ptr().cast());
        }
        for _ in 0..3 {
            let old = tile;
            for i in 0..4 {
                tile[2 * i] = _mm256_unpacklo_epi16(old[i], old[i + 4]);
                tile[2 * i + 1] = _mm256_unpackhi_epi16(old[i], old[i + 4]);
            }
        }
        transmute(tile)
    }
}

/// Replaces each two neighbours a₀, a₁ by a₀ + a₁ and a₀ − a₁ mod q.
#[inline(always)]
pub(super) fn paired(avx2: Avx2, words: [i16; 16]) -> [i16; 16] {
    let words = avx2.load(&words);
    // SAFETY: `avx2` proves that the CPU has AVX2.
    unsafe {
        let q = _mm256_set1_epi16(Q as i16);
        let swapped = _mm256_shufflehi_epi16::<0xb1>(_mm256_shufflelo_epi16::<0xb1>(words));
        let signed = _mm256_blend_epi16::<0xaa>(words, _mm256_sub_epi16(q, words));
        let sums = _mm256_add_epi16(swapped, signed);
        transmute(_mm256_min_epu16(sums, _mm256_sub_epi16(sums, q)))
    }
}
