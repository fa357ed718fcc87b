//! Public keys as bytes: 15 bits a coefficient, least significant bit first.

pub(crate) use kwaay_split_kem::packing::pack_row;
use kwaay_split_kem::packing::{self, unpack_row};
use kwaay_split_kem::wipe::Blank;

use crate::matrix::Columns;
use crate::params::{N, PACKED_ROW_LEN, Q};

/// An n × n̄ matrix modulo q.
pub(crate) type Packed = [PackedRow; N];
pub(crate) type PackedRow = [u8; PACKED_ROW_LEN];

/// The rows of a key whose length has been checked.
pub(crate) fn rows(key: &[u8]) -> &Packed {
    key.as_chunks().0.try_into().expect("the length is that of a key")
}

/// Writes a row from its first and its last eight bytes, which overlap.
#[cfg(target_arch = "x86_64")]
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
        for (column, entry) in columns.iter_mut().zip(unpack_row(row)) {
            column.0[index] = entry as i16;
        }
    }
    columns
}

pub(crate) fn is_reduced(packed: &Packed) -> bool {
    packing::is_reduced(packed, Q)
}
