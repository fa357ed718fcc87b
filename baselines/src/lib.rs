//! X3DH, PQXDH, KEM+SIG, HKKP and SPQR behind one trait with K-Waay, on the same primitives.
//!
//! **For comparison only.** The rival protocols are tuned for speed, not hardened: the ring
//! signature is not constant-time and does not wipe its keys.
//!
//! ```
//! use kwaay_baselines::Protocol;
//!
//! let x3dh = Protocol::named("x3dh").expect("a known name");
//! let (mut alice, mut bob) = (x3dh.keygen("alice")?, x3dh.keygen("bob")?);
//! let prekeys = bob.init_receiver(1);
//! alice.init_sender(1);
//!
//! let (key, message) = alice.send(bob.contact(), &prekeys[0])?;
//! assert_eq!(bob.receive(alice.contact(), &message)?, key);
//! # Ok::<(), kwaay_baselines::Error>(())
//! ```

pub mod ring;

mod device;
mod hkkp;
mod kwaay;
mod party;
mod protocol;
mod signer;
mod spqr;
mod x3dh;

pub use kwaay::KWaay;
pub use party::{Contact, Error, Key, Party, Sizes};
pub use protocol::{Offers, Protocol};
