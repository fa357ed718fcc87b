//! Sᵀ·P in one pass over the packed key, with all 64 sums in registers.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::Avx2;
use crate::kernel::driver::{Lanes, RowSums};
use crate::packing::{Packed, PackedRow};
use crate::params::{N, N_BAR, Signs, Square};

/// A step takes two rows. Lane l of sum k is column l ^ (k & 3) of S by column l ^ (k & 4) of P,
/// so four shuffles bring all the columns together.
#[inline(always)]
pub(super) fn product(avx2: Avx2, signs: &Signs, packed: &Packed, square: &mut Square) {
    const { assert!(N.is_multiple_of(2)) };
    let mut sums = [avx2.zero(); N_BAR];
    // The operands are made a step ahead, so that the multiplications never wait for them.
    let mut operands = [avx2.zero(); 2];
    for (&signs, rows) in signs.as_chunks().0.iter().zip(packed.as_chunks().0) {
        let next = [spread(avx2, signs), unpack(avx2, rows)];
        accumulate(avx2, operands, &mut sums);
        operands = next;
    }
    accumulate(avx2, operands, &mut sums);
    // SAFETY: any bits are valid integers.
    let sums = unsafe { transmute::<[__m256i; N_BAR], [RowSums; N_BAR]>(sums) };
    for (k, lanes) in sums.iter().enumerate() {
        for (lane, &sum) in lanes.iter().enumerate() {
            square[lane ^ (k & 3)][lane ^ (k & 4)] = sum;
        }
    }
}

#[inline(always)]
fn accumulate(avx2: Avx2, [s, p]: [__m256i; 2], sums: &mut [__m256i; N_BAR]) {
    // SAFETY: `avx2` proves that the CPU has AVX2.
    let (s, p) = unsafe {
        let s = [
            s,
            _mm256_shuffle_epi32::<0xb1>(s),
            _mm256_shuffle_epi32::<0x4e>(s),
            _mm256_shuffle_epi32::<0x1b>(s),
        ];
        (s, [p, _mm256_permute2x128_si256::<1>(p, p)])
    };
    for (k, sum) in sums.iter_mut().enumerate() {
        *sum = avx2.mul_add(*sum, s[k % 4], p[k / 4]);
    }
}

/// Doubleword i is the ±1 in column i of each row.
#[inline(always)]
fn spread(_: Avx2, rows: [u8; 2]) -> __m256i {
    // SAFETY: the token proves that the CPU has AVX2.
    unsafe {
        let bits = _mm256_sllv_epi32(
            _mm256_set1_epi32(0x0100_0001),
            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
        );
        let set = _mm256_and_si256(_mm256_set1_epi16(i16::from_le_bytes(rows)), bits);
        _mm256_or_si256(_mm256_cmpeq_epi16(set, bits), _mm256_set1_epi16(1))
    }
}

/// Doubleword j is the coefficient in column j of each row.
#[inline(always)]
fn unpack(avx2: Avx2, rows: &[PackedRow; 2]) -> __m256i {
    let bytes = rows.as_flattened();
    // SAFETY: `avx2` proves that the CPU has AVX2.
    unsafe {
        // Coefficient j starts at bit 15j of its row: in this byte, at this bit.
        let byte = _mm256_setr_epi32(0, 1, 3, 5, 7, 9, 11, 13);
        let bit = _mm256_setr_epi32(0, 7, 6, 5, 4, 3, 2, 1);
        let low = _mm256_srlv_epi32(windows(avx2, bytes, [0, 7], 0, byte), bit);
        // The second row is read from one byte early, so it has 8 − bit to go to the high word.
        let up = _mm256_sub_epi32(_mm256_set1_epi32(8), bit);
        let high = _mm256_sllv_epi32(windows(avx2, bytes, [7, 14], 14, byte), up);
        _mm256_and_si256(_mm256_blend_epi16::<0xaa>(low, high), _mm256_set1_epi16(0x7fff))
    }
}

/// Each doubleword is the four bytes from `base` plus its `offset` on, as far as they lie in the
/// 16 that its half loads from one of `starts`.
#[inline(always)]
fn windows(avx2: Avx2, bytes: &[u8], starts: [usize; 2], base: i8, offset: __m256i) -> __m256i {
    let [low, high] = starts;
    // SAFETY: `avx2` proves that the CPU has AVX2, and both slices are 16 bytes.
    unsafe {
        let halves = _mm256_loadu2_m128i(
            bytes[high..][..16].as_ptr().cast(),
            bytes[low..][..16].as_ptr().cast(),
        );
        let shift =
            _mm256_set_m128i(_mm_set1_epi8(base - high as i8), _mm_set1_epi8(base - low as i8));
        let indices = _mm256_mullo_epi32(offset, _mm256_set1_epi32(0x0101_0101));
        let indices = _mm256_add_epi8(indices, _mm256_set1_epi32(0x0302_0100));
        avx2.shuffle(halves, _mm256_add_epi8(indices, shift))
    }
}
