//! The parameter set (K-Waay, Table 1) and the sizes that follow from it.

use kwaay_split_kem::Modulus;

/// The length of an encoded public key of either side.
pub const PUBLIC_KEY_LEN: usize = N * PACKED_ROW_LEN;

pub(crate) const N: usize = 1452;
pub(crate) const N_BAR: usize = 8;
pub(crate) const Q: u32 = 31751;
pub(crate) const MODULUS: Modulus = Modulus::new(Q);
pub(crate) const BETA: i32 = 64;

pub(crate) const COEFFICIENT_BITS: usize = 15;
pub(crate) const PACKED_ROW_LEN: usize = N_BAR * COEFFICIENT_BITS / 8;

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

/// The most that a row's dot product with signs, plus any noise, can be from zero.
pub(crate) const BOUND: u32 = (N as u32 + 1) * Q;

/// x mod q, for |x| ≤ [`BOUND`].
#[inline(always)]
pub(crate) fn reduce(x: i32) -> u32 {
    let x = BOUND.wrapping_add_signed(x);
    x.wrapping_sub(MODULUS.quotient(x).wrapping_mul(Q))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reduction_is_exact_on_every_input() {
        let bound = BOUND as i32;
        assert!((-bound..bound + 1).all(|x| reduce(x) as i32 == x.rem_euclid(Q as i32)));
    }
}
