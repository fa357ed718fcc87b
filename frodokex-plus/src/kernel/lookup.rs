//! Many keys at once, by table look-up inside registers.
//!
//! Take a group of neighbouring coefficients a₀, a₁, … in a row of A. What it adds to a column of
//! a key is ±(a₀ ± a₁ ± …). The values in brackets are public and the same for all keys, so they
//! go in a table. A shuffle picks from it by the inner signs, and a multiplication applies the
//! outer one. The secret index never forms an address, so the time does not depend on it.

use kwaay_split_kem::wipe::{Blank, Wiped};

use super::KeySigns;
use super::driver::{Lanes, RowSums};
use crate::matrix::{PADDED, Row};
use crate::packing::{self, Packed};
use crate::params::{N, N_BAR};

/// The look-up operations of one instruction set. A step handles some groups of one row.
pub(super) trait Lookup: Lanes {
    /// The coefficients of a row that a step covers.
    const SPAN: usize;

    /// The keys that a step serves.
    const KEYS: usize;

    /// The steps in a run. The tables of a run must fit the L1 cache, and its sums `Picks`.
    const RUN: usize;

    /// With fewer keys than this, building the tables costs more than it saves.
    const MIN_KEYS: usize;

    /// The secret indices and outer signs of one step.
    type Selector: Blank;
    type Picks: Copy;

    /// The table for the first [`Self::SPAN`] words.
    fn table(self, words: &[i16]) -> Line;

    /// Writes the part of the `key`th key, given its [`Self::SPAN`] rows of signs.
    fn select(self, selector: &mut Self::Selector, key: usize, signs: &[u8]);

    fn no_picks(self) -> Self::Picks;

    fn pick(self, picks: Self::Picks, table: &Line, selector: &Self::Selector) -> Self::Picks;

    /// Adds the picks to the sums of each key.
    fn flush(self, picks: Self::Picks, sums: &mut [RowSums]);
}

/// A cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Line(pub(super) [i16; 32]);

impl Blank for Line {
    const BLANK: Self = Self([0; 32]);
}

/// For each column, the index and the outer sign that one group of rows of S calls for. Bit i
/// of the index says that a₍ᵢ₊₁₎ is subtracted.
#[inline(always)]
pub(super) fn choices(group: &[u8]) -> ([u8; N_BAR], [i8; N_BAR]) {
    const ONES: u64 = 0x0101_0101_0101_0101;
    // One bit to each byte: copy the row to all, keep bit i of byte i, and carry it to the top.
    let bytes = |row: u8| {
        let bits = u64::from(row).wrapping_mul(ONES) & 0x8040_2010_0804_0201;
        bits.wrapping_add(0x7f * ONES) >> 7 & ONES
    };
    let mut indices = 0;
    for (bit, row) in group[1..].iter().enumerate() {
        indices |= bytes(row ^ group[0]) << bit;
    }
    let signs = bytes(group[0]).wrapping_mul(0xff) | ONES;
    (indices.to_le_bytes(), signs.to_le_bytes().map(u8::cast_signed))
}

/// `matrix`·S + D for each key, `ROWS` rows at a time, or `None` for too few keys to gain.
pub(super) fn public_keys<L: Lookup, const ROWS: usize>(
    lanes: L,
    matrix: &[Row],
    keys: &[KeySigns],
) -> Option<Vec<Box<Packed>>> {
    const { assert!(N.is_multiple_of(ROWS)) };
    if keys.len() < L::MIN_KEYS {
        return None;
    }
    let teams = keys.len().div_ceil(L::KEYS);
    let mut batch = Batch::<L, ROWS> {
        lanes,
        selectors: Wiped::blanks(teams * N.div_ceil(L::SPAN)),
        tables: vec![Blank::BLANK; L::RUN],
        sums: Wiped::blanks(teams * ROWS * L::KEYS),
        teams,
    };
    let mut packed: Vec<_> = keys.iter().map(|_| packing::blank()).collect();
    lanes.enable(
        #[inline(always)]
        || {
            batch.select(keys);
            for (block, rows) in matrix.as_chunks().0.iter().enumerate() {
                batch.multiply(rows);
                batch.finish(block * ROWS, keys, &mut packed);
            }
        },
    );
    Some(packed)
}

/// The working memory. A team is the [`Lookup::KEYS`] keys that share selectors.
struct Batch<L: Lookup, const ROWS: usize> {
    lanes: L,
    teams: usize,
    /// By run, team and step: the order in which they are read.
    selectors: Wiped<[L::Selector]>,
    /// By step of the present run, and row.
    tables: Vec<[Line; ROWS]>,
    /// By team, row and key.
    sums: Wiped<[RowSums]>,
}

impl<L: Lookup, const ROWS: usize> Batch<L, ROWS> {
    const STEPS: usize = N.div_ceil(L::SPAN);

    /// The first step and the length of each run.
    #[inline(always)]
    fn runs() -> impl Iterator<Item = (usize, usize)> {
        (0..Self::STEPS.div_ceil(L::RUN))
            .map(|run| (run * L::RUN, L::RUN.min(Self::STEPS - run * L::RUN)))
    }

    #[inline(always)]
    fn select(&mut self, keys: &[KeySigns]) {
        // Signs past the end meet the zeros that pad A.
        let mut signs = Wiped::<[u8; PADDED]>::blank();
        for (index, key) in keys.iter().enumerate() {
            signs[..N].copy_from_slice(&*key.s);
            for (first, len) in Self::runs() {
                let selectors = &mut self.selectors[first * self.teams + index / L::KEYS * len..];
                for (step, selector) in (first..).zip(&mut selectors[..len]) {
                    let signs = &signs[step * L::SPAN..][..L::SPAN];
                    self.lanes.select(selector, index % L::KEYS, signs);
                }
            }
        }
    }

    #[inline(always)]
    fn multiply(&mut self, rows: &[Row; ROWS]) {
        let lanes = self.lanes;
        self.sums.fill(Blank::BLANK);
        for (first, len) in Self::runs() {
            let tables = &mut self.tables[..len];
            for (step, tables) in (first..).zip(&mut *tables) {
                for (table, row) in tables.iter_mut().zip(rows) {
                    *table = lanes.table(&row.0[step * L::SPAN..]);
                }
            }
            for (team, sums) in self.sums.chunks_exact_mut(ROWS * L::KEYS).enumerate() {
                let selectors = &self.selectors[first * self.teams + team * len..][..len];
                let mut picks = [lanes.no_picks(); ROWS];
                for (tables, selector) in tables.iter().zip(selectors) {
                    for row in 0..ROWS {
                        picks[row] = lanes.pick(picks[row], &tables[row], selector);
                    }
                }
                for row in 0..ROWS {
                    lanes.flush(picks[row], &mut sums[row * L::KEYS..][..L::KEYS]);
                }
            }
        }
    }

    #[inline(always)]
    fn finish(&self, first_row: usize, keys: &[KeySigns], packed: &mut [Box<Packed>]) {
        for (index, (key, packed)) in keys.iter().zip(packed).enumerate() {
            let sums = &self.sums[index / L::KEYS * ROWS * L::KEYS..][..ROWS * L::KEYS];
            let errors = &key.d[first_row..][..ROWS];
            for (row, out) in packed[first_row..][..ROWS].iter_mut().enumerate() {
                self.lanes.finish(&sums[row * L::KEYS + index % L::KEYS], errors[row], out);
            }
        }
    }
}
