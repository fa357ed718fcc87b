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

mod confirm;
mod error;
mod kernel;
mod matrix;
mod packing;
mod params;
mod public;
mod receiver;
mod reconcile;
mod secret;
mod sender;
mod simulate;
mod wipe;
mod xof;

pub use confirm::{Ciphertext, SharedKey};
pub use error::{BatchAborted, DecodeError};
pub use kernel::Kernel;
pub use params::{CIPHERTEXT_LEN, MAX_BATCH, PUBLIC_KEY_LEN, SECRET_KEY_LEN};
pub use public::{ReceiverPublic, SenderPublic};
pub use receiver::ReceiverSecret;
pub use sender::SenderSecret;
pub use simulate::simulate;
