//! FrodoKEX+, the split-KEM of *K-Waay: Fast and Deniable Post-Quantum X3DH without Ring
//! Signatures* (Figure 8), with key confirmation. This code is unaudited.
//!
//! In a split-KEM both sides have a key pair, as in Diffie-Hellman: the shared key depends on the
//! sender's secret too, yet the receiver could have made the whole exchange alone ([`simulate`]).
//!
//! ```
//! use frodokex_plus::{ReceiverSecret, SenderSecret};
//!
//! let mut rng = rand::rng();
//! let (receiver_secret, receiver_public) = ReceiverSecret::generate(&mut rng);
//! let (sender_secret, sender_public) = SenderSecret::generate(&mut rng);
//!
//! let (key, ciphertext) = sender_secret.encapsulate(&receiver_public);
//! let keys = receiver_secret.decapsulate_batch(&[(&sender_public, &ciphertext)])?;
//! assert_eq!(keys, [key]);
//! # Ok::<(), frodokex_plus::BatchAborted>(())
//! ```
//!
//! **Every secret works once.** A sender secret makes one ciphertext, and a receiver secret opens
//! one batch, so both are taken by value. Ownership cannot guard an exported copy: a store that
//! keeps one must delete it before it lets out anything that depends on the result.
//!
//! Making keys many at a time ([`ReceiverSecret::generate_batch`]) is several times faster than
//! one by one. The first key of each side expands a public matrix, which stays in memory (4.3 MB).

mod kernel;
mod matrix;
mod packing;
mod params;
mod scheme;

pub use kernel::Kernel;
pub use kwaay_split_kem::{
    BatchAborted, CIPHERTEXT_LEN, Ciphertext, DecodeError, MAX_BATCH, SECRET_KEY_LEN, SharedKey,
    simulate,
};
pub use params::PUBLIC_KEY_LEN;
pub use scheme::FrodoKexPlus;

/// A receiver's public key, A·S + D. Many senders may encapsulate to it.
pub type ReceiverPublic = kwaay_split_kem::ReceiverPublic<FrodoKexPlus>;

/// The secret behind a [`ReceiverPublic`]. It opens one batch and is wiped on drop.
pub type ReceiverSecret = kwaay_split_kem::ReceiverSecret<FrodoKexPlus>;

/// A sender's public key, Aᵀ·S + D. It travels with the one ciphertext that its secret makes.
pub type SenderPublic = kwaay_split_kem::SenderPublic<FrodoKexPlus>;

/// The secret behind a [`SenderPublic`]. It makes one ciphertext and is wiped on drop.
pub type SenderSecret = kwaay_split_kem::SenderSecret<FrodoKexPlus>;
