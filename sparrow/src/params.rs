//! The ring `Z_q[X]/(X⁶⁴ + 1)`, the rank, and the sizes that follow from them.

/// The length of an encoded public key of either side.
pub const PUBLIC_KEY_LEN: usize = K * N * BITS / 8;

pub(crate) const DOMAIN: &str = "K-Waay Sparrow v1 ";

pub(crate) const N: usize = 64;
pub(crate) const K: usize = 18;
pub(crate) const Q: i32 = 261_761;

/// The bits of a packed coefficient.
pub(crate) const BITS: usize = 18;

/// Eight coefficients: what a kernel works on at once, and what packs into whole bytes.
pub(crate) type Row = [i32; 8];

/// A polynomial, the constant first, or its transform.
pub(crate) type Poly = [Row; 8];

pub(crate) type Vector = [Poly; K];

/// The coins of a polynomial of small noise: 32 bits a coefficient.
pub(crate) type SmallCoins = [u8; 4 * N];

/// The coins of a polynomial of wide noise: twice 64 bits a coefficient.
pub(crate) type WideCoins = [u8; 16 * N];
