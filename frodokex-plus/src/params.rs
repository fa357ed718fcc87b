//! The parameter set (K-Waay, Table 1) and the sizes that follow from it.

/// The length of an encoded public key of either side.
pub const PUBLIC_KEY_LEN: usize = N * PACKED_ROW_LEN;

/// The length of a ciphertext: the hint and the confirmation tag.
pub const CIPHERTEXT_LEN: usize = HINT_LEN + TAG_LEN;

/// The length of an exported secret key: a format byte, the seed and the fingerprint.
pub const SECRET_KEY_LEN: usize = 65;

/// The most ciphertexts that one receiver secret opens.
pub const MAX_BATCH: usize = 1024;

pub(crate) const N: usize = 1452;
pub(crate) const N_BAR: usize = 8;
pub(crate) const Q: u32 = 31751;
pub(crate) const BETA: i32 = 64;

pub(crate) const COEFFICIENT_BITS: usize = 15;
pub(crate) const PACKED_ROW_LEN: usize = N_BAR * COEFFICIENT_BITS / 8;
pub(crate) const HINT_LEN: usize = 8;
pub(crate) const TAG_LEN: usize = 64;

/// An n × n̄ matrix of ±1, a byte for each row. A set bit is −1.
pub(crate) type Signs = [u8; N];

/// An n̄ × n̄ matrix, not yet reduced modulo q.
pub(crate) type Square = [[i32; N_BAR]; N_BAR];

pub(crate) fn transpose(square: &mut Square) {
    *square = std::array::from_fn(|row| std::array::from_fn(|column| square[column][row]));
}

/// The ±1 in one column of a row of signs.
#[inline(always)]
pub(crate) fn sign(row: u8, column: usize) -> i16 {
    (i16::from(row >> column & 1) << 1).wrapping_neg() | 1
}
