//! Ratchet messages. Only an untouched one decrypts, and any other leaves its session as it was.

use arbitrary::Arbitrary;
use kwaay_core::Session;

use crate::edit::Edits;
use crate::samples::{MESSAGES, SESSIONS, Transcript, pick};

/// A suite, a stored session, a message and its edits.
#[derive(Arbitrary, Debug)]
pub struct Input(u8, u8, u8, Edits);

/// Runs one input.
pub fn run(Input(suite, session, message, edits): Input) {
    let (transcript, stored) = (Transcript::pick(suite), *pick(&SESSIONS, session));
    let mut session = transcript.session(stored);
    let name = pick(&MESSAGES, message);
    let message = edits.apply(transcript.file(name));
    match session.decrypt(&message) {
        Ok(plaintext) => {
            assert!(transcript.file(str::from_utf8(&plaintext).unwrap()) == message);
            assert_eq!(Session::id_of(&message).as_ref(), Ok(session.id()));
        }
        Err(_) => assert!(session.export() == transcript.session(stored).export()),
    }
}
