use std::fmt::Debug;

use crate::wipe::Wiped;
use crate::{Fingerprint, Masked, Modulus, Values};

/// All of a secret key.
pub type Seed = [u8; 32];

/// The lattice arithmetic of a split-KEM. Only this crate should call these functions: they keep
/// none of the rules of use.
///
/// A public key that they are given has the right length and is reduced. They must neither branch
/// on a secret nor index by one. The 16 KiB of stack below each call are wiped after it.
pub trait Scheme: Copy + Debug + Eq + Send + Sync + 'static {
    /// The start of every input to [`Xof`](crate::Xof).
    const DOMAIN: &'static str;
    /// q.
    const MODULUS: Modulus;
    /// The length of an encoded public key of either side.
    const PUBLIC_KEY_LEN: usize;
    /// The first byte of an exported secret: a receiver's, then a sender's.
    const FORMATS: [u8; 2];

    /// An implementation of the arithmetic. Its `Debug` form is its name.
    type Kernel: Copy + Debug + Send + Sync;
    /// A receiver's secret, expanded once for a whole batch. It must wipe itself.
    type Opener: Sync;

    /// The fastest kernel of this CPU.
    fn best_kernel() -> Self::Kernel;

    /// Every kernel of this CPU.
    fn kernels() -> Vec<Self::Kernel>;

    /// Whether every coefficient is below q. `key` has the right length.
    fn is_reduced(key: &[u8]) -> bool;

    /// The encoded public key of each seed.
    fn public_keys(kernel: Self::Kernel, side: Side, seeds: &[Seed]) -> Vec<Vec<u8>>;

    /// The sender's V, for the receiver with this key and fingerprint.
    fn sender_values(kernel: Self::Kernel, seed: &Seed, to: &[u8], id: &Fingerprint) -> Masked;

    /// Expands a receiver's secret.
    fn opener(kernel: Self::Kernel, seed: &Seed) -> Self::Opener;

    /// The receiver's W, for the sender with this key.
    fn receiver_values(kernel: Self::Kernel, opener: &Self::Opener, from: &[u8]) -> Wiped<Values>;

    /// A V that is distributed like that sender's, from the receiver's seed and fresh coins.
    fn simulated_values(kernel: Self::Kernel, seed: &Seed, from: &[u8], coins: &Seed) -> Masked;
}

/// Whose key it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The key is A·s + e.
    Receiver = 0,
    /// The key is Aᵀ·s + e.
    Sender = 1,
}

/// A [`Side`] as a type, so that the two sides' keys cannot be swapped.
pub trait Role: Copy + Debug + Eq + Send + Sync + 'static {
    /// The same as a value.
    const SIDE: Side;
}

/// The [`Role`] of a key that opens a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receiver;

/// The [`Role`] of a key that makes a ciphertext.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sender;

impl Role for Receiver {
    const SIDE: Side = Side::Receiver;
}

impl Role for Sender {
    const SIDE: Side = Side::Sender;
}
