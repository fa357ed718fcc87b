//! What K-Waay's split-KEMs share. Use it through `frodokex-plus` or `kwaay-sparrow`. This code is
//! unaudited.
//!
//! A [`Scheme`] brings the lattice arithmetic, which gives each side 64 numbers that nearly agree.
//! This crate does the rest: the keys that work once, reconciliation, key confirmation, the one
//! verdict on a batch, packing and wiping.
//!
//! ```
//! use kwaay_split_kem::{BatchAborted, ReceiverSecret, Scheme, SenderSecret};
//!
//! fn exchange<S: Scheme>() -> Result<(), BatchAborted> {
//!     let (receiver_secret, receiver) = ReceiverSecret::<S>::generate(&mut rand::rng());
//!     let (sender_secret, sender) = SenderSecret::<S>::generate(&mut rand::rng());
//!     let (key, ciphertext) = sender_secret.encapsulate(&receiver);
//!     assert_eq!(receiver_secret.decapsulate_batch(&[(&sender, &ciphertext)])?, [key]);
//!     Ok(())
//! }
//! exchange::<frodokex_plus::FrodoKexPlus>()?;
//! exchange::<kwaay_sparrow::Sparrow>()?;
//! # Ok::<(), BatchAborted>(())
//! ```

pub mod packing;
pub mod wipe;

mod confirm;
mod error;
mod public;
mod receiver;
mod reconcile;
mod scheme;
mod secret;
mod sender;
mod xof;

pub use confirm::{CIPHERTEXT_LEN, Ciphertext, SharedKey};
pub use error::{BatchAborted, DecodeError};
pub use public::{Fingerprint, PublicKey, ReceiverPublic, SenderPublic};
pub use receiver::{MAX_BATCH, ReceiverSecret};
pub use reconcile::{Masked, Modulus, Values};
pub use scheme::{Receiver, Role, Scheme, Seed, Sender, Side};
pub use secret::{SECRET_KEY_LEN, SecretKey};
pub use sender::{SenderSecret, simulate};
pub use xof::Xof;
