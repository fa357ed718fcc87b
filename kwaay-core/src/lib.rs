//! K-Waay: a post-quantum, deniable key exchange for parties who are not online together, and a
//! ratchet on top. There is no I/O and no clock in here. This code is unaudited.
//!
//! ```
//! use kwaay_core::{Party, PrekeyUse, Session, Suite};
//!
//! let (rng, now) = (&mut rand::rng(), std::time::SystemTime::now().into());
//! let alice = Party::generate(Suite::Hybrid, "alice", rng)?;
//! let bob = Party::generate(Suite::Hybrid, "bob", rng)?;
//! let (bob_secret, bob_prekey) = bob.receiver_prekey(PrekeyUse::OneTime, now, rng);
//! let alice_secret = alice.sender_prekey(now, rng);
//!
//! let (alice_key, handshake) = alice.send(alice_secret, &bob_prekey.verify(bob.peer(), now)?)?;
//! let checked = bob.check(handshake, b"alice", bob_secret.id(), now)?;
//! let bob_key = bob.receive(bob_secret, checked)?;
//! assert_eq!(alice_key.expose(), bob_key.expose());
//! assert_eq!(bob_key.peer(), alice.peer()); // Whether to trust this identity is up to Bob.
//!
//! let (mut alice, mut bob) = (Session::new(alice_key), Session::new(bob_key));
//! assert_eq!(bob.decrypt(&alice.encrypt(b"hello", now, rng)?)?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Identities, prekeys and handshakes travel as bytes: each has `to_bytes` or `as_bytes`, and
//! `from_bytes`. Secrets have `export` and `import`.
//!
//! # What the caller must do
//!
//! - **Use each prekey secret once.** The types see to that in memory. Delete a stored copy before
//!   anything that depends on the result leaves the device.
//! - **Publish sender prekeys before using them**, for anyone to read. Otherwise holding one shows
//!   that its owner wrote to you.
//! - **Judge identities**, by pinning them or by comparing a [`SafetyNumber`].
//!
//! The `kwaay-client` crate does all three.

mod account;
mod codec;
mod error;
mod handshake;
mod identity;
mod layout;
mod party;
mod prekey;
mod ratchet;
mod seeded_kem;
mod split_kem;
mod suite;
mod threads;
mod time;

pub use account::{
    AccountCode, Address, LinkCode, MAX_DEVICES, MAX_LINKS, Name, NameError, Roster, RosterError,
    SafetyNumber, Verdict,
};
pub use error::{DecodeError, VerifyError};
pub use frodokex_plus::Kernel;
pub use handshake::{Batch, BatchError, CheckedHandshake, Handshake, SessionKey, Simulation};
pub use identity::{Fingerprint, Identity, Peer};
pub use kwaay_split_kem::MAX_BATCH;
pub use party::Party;
pub use prekey::{
    MAX_PREKEY_LIFE, MAX_PREKEYS, MIN_PREKEY_LIFE, PrekeyBatch, PrekeyId, PrekeyKind, PrekeyUse,
    ReceiverKeys, ReceiverPrekeySecret, SenderKeys, SenderPrekeySecret, Signed, SignedPrekey,
    SignedSenderPrekey, Verified, VerifiedBatch, VerifiedPrekey, VerifiedSenderPrekey,
};
pub use ratchet::{
    DecryptError, EncryptError, MAX_JUMP, MAX_PLAINTEXT, SKIPPED_KEY_LIFE, Session, SessionId,
};
pub use suite::{Suite, UnknownSuite};
pub use threads::Threads;
pub use time::{DAY, Time};
