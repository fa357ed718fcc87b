//! Gandalf (Gajland, Janneck, Kiltz) for rings of two, on Falcon-512 trapdoors.
//!
//! A signature is two short polynomials `u₀, u₁` such that `v = c − h₀·u₀ − h₁·u₁` is short too,
//! where `c` is a hash of the message. The signer draws the other member's `u` at random and
//! solves for its own; both come out with the same distribution.
//!
//! ```
//! use kwaay_baselines::ring::{Trapdoor, verify};
//!
//! let (alice, bob) = (Trapdoor::generate(), Trapdoor::generate());
//! let signature = alice.expand().sign(bob.public_key(), b"hello");
//! verify([bob.public_key(), alice.public_key()], b"hello", &signature)?;
//! # Ok::<(), kwaay_baselines::Error>(())
//! ```

mod keys;
mod poly;
mod signature;

pub use keys::{PUBLIC_KEY_LEN, PublicKey, SigningKey, Trapdoor};
pub use signature::{SIGNATURE_LEN, verify};
