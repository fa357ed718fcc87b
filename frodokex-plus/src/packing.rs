//! Public keys as bytes: 15 bits a coefficient, least significant bit first.

use crate::matrix::Columns;
use crate::params::{COEFFICIENT_BITS, N, N_BAR, PACKED_ROW_LEN, Q};
use crate::wipe::Blank;

/// An n × n̄ matrix modulo q.
pub(crate) type Packed = [PackedRow; N];
pub(crate) type PackedRow = [u8; PACKED_ROW_LEN];

/// A row is handled as two words of four coefficients.
const HALF: usize = N_BAR / 2;

/// The lowest bit of each coefficient of such a word.
const ONES: u64 = 1 | 1 << 15 | 1 << 30 | 1 << 45;

#[inline(always)]
pub(crate) fn pack_row(coefficients: [u32; N_BAR]) -> PackedRow {
    let [low, high] = [0, HALF].map(|start| {
        (0..HALF)
            .fold(0, |word, i| word | u64::from(coefficients[start + i]) << (COEFFICIENT_BITS * i))
    });
    let mut row = [0; PACKED_ROW_LEN];
    store(low, high << 4 | low >> 56, &mut row);
    row
}

/// Writes a row from its first and its last eight bytes, which overlap.
#[inline(always)]
pub(crate) fn store(head: u64, tail: u64, row: &mut PackedRow) {
    row[..8].copy_from_slice(&head.to_le_bytes());
    row[7..].copy_from_slice(&tail.to_le_bytes());
}

pub(crate) fn blank() -> Box<Packed> {
    Box::new([[0; PACKED_ROW_LEN]; N])
}

/// Unpacks and transposes.
pub(crate) fn unpack(packed: &Packed) -> Box<Columns> {
    let mut columns = Box::new(Columns::BLANK);
    for (index, row) in packed.iter().enumerate() {
        let halves = halves(row);
        for (i, column) in columns.iter_mut().enumerate() {
            column.0[index] = (halves[i / HALF] >> (COEFFICIENT_BITS * (i % HALF))) as i16 & 0x7fff;
        }
    }
    columns
}

/// Whether every coefficient is below q, tested four to a word: adding 2¹⁵ − q to a coefficient
/// carries into its neighbour exactly when it is q or more.
pub(crate) fn is_reduced(packed: &Packed) -> bool {
    const GAPS: u64 = ONES * ((1 << COEFFICIENT_BITS) - Q as u64);
    let carries = |word: u64| word.wrapping_add(GAPS) ^ word ^ GAPS;
    let any =
        packed.iter().map(halves).fold(0, |any, [low, high]| any | carries(low) | carries(high));
    any & ONES << COEFFICIENT_BITS == 0
}

/// The top four bits of the first word are not part of it.
#[inline(always)]
fn halves(row: &PackedRow) -> [u64; 2] {
    let [low @ .., _, _, _, _, _, _, _] = *row;
    let [_, _, _, _, _, _, _, high @ ..] = *row;
    [u64::from_le_bytes(low), u64::from_le_bytes(high) >> 4]
}
