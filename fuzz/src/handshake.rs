//! Handshakes. What decodes encodes back, and only the untouched one gives the sender's key.

use arbitrary::Arbitrary;
use kwaay_core::Handshake;
use kwaay_tests::START;

use crate::edit::Edits;
use crate::samples::{Transcript, reframed};

/// The suites of the handshake and of its receiver, and its edits.
#[derive(Arbitrary, Debug)]
pub struct Input(u8, Option<u8>, Edits);

/// Runs one input.
pub fn run(Input(suite, receivers_suite, edits): Input) {
    let bytes = edits.apply(Transcript::pick(suite).file("handshake"));
    let peeked = Handshake::peek_prekey_id(bytes.clone().into());
    let Ok(handshake) = Handshake::from_bytes(&bytes) else { return };
    let encoded = handshake.to_bytes();
    assert!(encoded == reframed::<kwaay_proto::Handshake>(&bytes));
    assert_eq!(peeked.as_ref(), Some(handshake.prekey_id()));

    let transcript = Transcript::pick(receivers_suite.unwrap_or(suite));
    let (bob, secret) = (&transcript.bob, transcript.receiver_secret());
    let checked = bob.check(handshake, b"alice/1", secret.id(), START).ok();
    let key = checked.and_then(|checked| bob.receive(secret, checked).ok());
    let agreed = key.is_some_and(|key| key.expose() == transcript.file("key"));
    assert_eq!(agreed, encoded == transcript.file("handshake"));
}
