//! AVX-512: `vpdpwssd` for one key, `vpermw` tables for many.
//!
//! The kernel is written over a few [`Instructions`], so that tests on a CPU without AVX-512 can
//! run the same source on a model of them. All but the product with A is left to AVX2.

#[cfg(test)]
mod model;
mod native;

use std::panic::RefUnwindSafe;
use std::sync::LazyLock;

use super::KeySigns;
use super::avx2::Avx2;
use super::driver::{self, Lanes, RowSums};
use super::expand::{self, Draw, Kept};
use super::lookup::{self, Line, Lookup};
use crate::matrix::{Matrix, Row};
use crate::packing::{Packed, PackedRow};
use crate::params::{Q, Signs, Square};

#[derive(Clone, Copy)]
pub(super) struct Avx512<I> {
    isa: I,
    avx2: Avx2,
}

impl Avx512<native::Native> {
    pub(super) fn detect() -> Option<&'static Self> {
        static DETECTED: LazyLock<Option<Avx512<native::Native>>> = LazyLock::new(|| {
            Some(Avx512 { isa: native::Native::detect()?, avx2: *Avx2::detect()? })
        });
        DETECTED.as_ref()
    }
}

/// The 512-bit instructions in use, under Intel's names. A vector is 32 words or 16 doublewords.
pub(super) trait Instructions: Copy + Sync + RefUnwindSafe {
    const NAME: &'static str;
    type Vector: Copy;

    fn enable<T>(self, work: impl FnOnce() -> T) -> T;
    fn vector(self, words: [i16; 32]) -> Self::Vector;
    fn words(self, vector: Self::Vector) -> [i16; 32];
    fn doublewords(self, vector: Self::Vector) -> [i32; 16];
    fn vpaddw(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// a − b in the words whose bit of `mask` is set, b in the others.
    fn vpsubw(self, mask: u32, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn vpminuw(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn vpermw(self, indices: Self::Vector, table: Self::Vector) -> Self::Vector;
    fn vpdpwssd(self, sums: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Adds the upper eight doublewords to the lower.
    fn fold(self, vector: Self::Vector) -> <Avx2 as Lanes>::Sums;
}

impl<I: Instructions> Lanes for Avx512<I> {
    const NAME: &'static str = I::NAME;
    const WIDTH: usize = 32;
    const COLUMNS: usize = 8;
    type Words = I::Vector;
    type Sums = I::Vector;

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        self.isa.enable(work)
    }

    #[inline(always)]
    fn zero(self) -> I::Vector {
        self.isa.vector([0; 32])
    }

    #[inline(always)]
    fn load(self, words: &[i16]) -> I::Vector {
        self.isa.vector(words.as_chunks().0[0])
    }

    #[inline(always)]
    fn mul_add(self, sums: I::Vector, a: I::Vector, b: I::Vector) -> I::Vector {
        self.isa.vpdpwssd(sums, a, b)
    }

    #[inline(always)]
    fn totals(self, [a, b, c, d]: [I::Vector; 4]) -> [i32; 4] {
        let isa = self.isa;
        self.avx2.totals([isa.fold(a), isa.fold(b), isa.fold(c), isa.fold(d)])
    }

    #[inline(always)]
    fn prefetch(self, word: &i16) {
        self.avx2.prefetch(word);
    }

    #[inline(always)]
    fn finish(self, sums: &RowSums, errors: u8, out: &mut PackedRow) {
        self.avx2.finish(sums, errors, out);
    }

    #[inline(always)]
    fn keep_reduced(self, draw: &Draw, kept: &mut Kept) -> usize {
        self.avx2.keep_reduced(draw, kept)
    }

    #[inline(always)]
    fn columns(self, rows: &[Row; 16], first: usize) -> [[i16; 16]; 8] {
        self.avx2.columns(rows, first)
    }

    fn product(self, signs: &Signs, packed: &Packed, square: &mut Square) {
        self.avx2.product(signs, packed, square);
    }

    fn public_keys(self, matrix: &Matrix, keys: &[KeySigns]) -> Vec<Box<Packed>> {
        let rows = expand::rows(self, matrix);
        lookup::public_keys::<_, 12>(self, rows, keys)
            .unwrap_or_else(|| driver::by_multiplying(self, rows, keys))
    }
}

/// A group is five coefficients, so 16 entries, and a table holds two groups. Each doubleword is
/// one column of one of two keys and picks once from each group: 160 products in two instructions.
impl<I: Instructions> Lookup for Avx512<I> {
    const SPAN: usize = 10;
    const KEYS: usize = 2;
    const RUN: usize = 30;
    /// From instruction counts: a table takes about 20, and saves each key one and a half.
    const MIN_KEYS: usize = 10;
    /// The indices, then the signs.
    type Selector = [Line; 2];
    type Picks = I::Vector;

    #[inline(always)]
    fn table(self, words: &[i16]) -> Line {
        /// The entries in which each term is subtracted.
        const NEGATED: [u32; 5] = [0, 0xaaaa_aaaa, 0xcccc_cccc, 0xf0f0_f0f0, 0xff00_ff00];
        let isa = self.isa;
        let (q, minus_q) = (isa.vector([Q as i16; 32]), isa.vector([-(Q as i16); 32]));
        let mut groups = [0; 32];
        groups[..16].copy_from_slice(&words[..16]);
        let groups = isa.vector(groups);

        let mut sum = self.zero();
        for (term, negated) in (0..).zip(NEGATED) {
            let mut places = [term; 32];
            places[16..].fill(term + 5);
            let terms = isa.vpermw(isa.vector(places), groups);
            sum = isa.vpaddw(sum, isa.vpsubw(negated, q, terms));
            if term > 0 {
                sum = isa.vpminuw(sum, isa.vpaddw(sum, minus_q));
            }
        }
        Line(isa.words(sum))
    }

    #[inline(always)]
    fn select(self, [indices, outer]: &mut [Line; 2], key: usize, signs: &[u8]) {
        let (a, b) = (lookup::choices(&signs[..5]), lookup::choices(&signs[5..]));
        let indices = &mut indices.0.as_chunks_mut().0[8 * key..][..8];
        let outer = &mut outer.0.as_chunks_mut().0[8 * key..][..8];
        for i in 0..8 {
            indices[i] = [a.0[i].into(), (b.0[i] | 16).into()];
            outer[i] = [a.1[i].into(), b.1[i].into()];
        }
    }

    #[inline(always)]
    fn no_picks(self) -> I::Vector {
        self.zero()
    }

    #[inline(always)]
    fn pick(self, picks: I::Vector, table: &Line, [indices, signs]: &[Line; 2]) -> I::Vector {
        let entries = self.isa.vpermw(self.load(&indices.0), self.load(&table.0));
        self.isa.vpdpwssd(picks, entries, self.load(&signs.0))
    }

    #[inline(always)]
    fn flush(self, picks: I::Vector, sums: &mut [RowSums]) {
        for (sum, pick) in sums.as_flattened_mut().iter_mut().zip(self.isa.doublewords(picks)) {
            *sum = sum.wrapping_add(pick);
        }
    }
}
