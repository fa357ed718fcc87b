//! The building blocks of K-Waay: safe, self-wiping types over liboqs, libsodium and AWS-LC, a
//! labelled hash, and Merkle trees for batch signatures.
//!
//! ```
//! use kwaay_primitives::{Domain, Secret, kem::Kem};
//!
//! let (secret, public) = Kem::ml_kem_768().generate();
//! let (shared, ciphertext) = public.encapsulate()?;
//! assert_eq!(secret.decapsulate(&ciphertext)?, shared);
//!
//! let key: Secret<32> = Domain::new("example v1").kdf("key", b"salt", &[shared.expose()]);
//! # Ok::<(), kwaay_primitives::Error>(())
//! ```

// This crate is the boundary to the C libraries.
#![allow(unsafe_code)]

pub mod aead;
pub mod ed25519;
pub mod kem;
pub mod merkle;
pub mod passphrase;
pub mod signature;
pub mod x25519;

mod aws_lc;
mod error;
mod hash;
mod libraries;
mod secret;

pub use error::Error;
pub use hash::{Digest, Domain};
pub use libraries::{liboqs_version, libsodium_version};
pub use secret::{Secret, SecretBytes};
