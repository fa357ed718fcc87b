//! A split-KEM over a ring, with public keys of 2,592 bytes where FrodoKEX+ has 21,780. It is based
//! on Sparrow-KEM, and interoperates with nothing.
//!
//! **It is experimental.** Its deniability assumes Hint-MLWE itself, its proof of authentication has
//! less margin than FrodoKEX+'s, and nobody has reviewed its parameters or this code.
//!
//! ```
//! use kwaay_sparrow::{ReceiverSecret, SenderSecret};
//!
//! let mut rng = rand::rng();
//! let (receiver_secret, receiver_public) = ReceiverSecret::generate(&mut rng);
//! let (sender_secret, sender_public) = SenderSecret::generate(&mut rng);
//!
//! let (key, ciphertext) = sender_secret.encapsulate(&receiver_public);
//! let keys = receiver_secret.decapsulate_batch(&[(&sender_public, &ciphertext)])?;
//! assert_eq!(keys, [key]);
//! # Ok::<(), kwaay_sparrow::BatchAborted>(())
//! ```
//!
//! **Every secret works once.** A sender secret makes one ciphertext, and a receiver secret opens
//! one batch, so both are taken by value. Ownership cannot guard an exported copy: a store that
//! keeps one must delete it before it lets out anything that depends on the result.

mod kernel;
mod params;
mod scheme;
mod stream;
mod tables;

pub use kernel::Kernel;
pub use kwaay_split_kem::{
    BatchAborted, CIPHERTEXT_LEN, Ciphertext, DecodeError, MAX_BATCH, SECRET_KEY_LEN, SharedKey,
    simulate,
};
pub use params::PUBLIC_KEY_LEN;
pub use scheme::Sparrow;

/// A receiver's public key, A·s + e. Many senders may encapsulate to it.
pub type ReceiverPublic = kwaay_split_kem::ReceiverPublic<Sparrow>;

/// The secret behind a [`ReceiverPublic`]. It opens one batch and is wiped on drop.
pub type ReceiverSecret = kwaay_split_kem::ReceiverSecret<Sparrow>;

/// A sender's public key, Aᵀ·s + e. It travels with the one ciphertext that its secret makes.
pub type SenderPublic = kwaay_split_kem::SenderPublic<Sparrow>;

/// The secret behind a [`SenderPublic`]. It makes one ciphertext and is wiped on drop.
pub type SenderSecret = kwaay_split_kem::SenderSecret<Sparrow>;
