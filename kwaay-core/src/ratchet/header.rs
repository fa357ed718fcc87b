use kwaay_primitives::aead::{self, NONCE_LEN, TAG_LEN};
use kwaay_primitives::{Digest, Secret, x25519};

use super::{DecryptError, MAX_PLAINTEXT};
use crate::codec::Reader;
use crate::layout::MESSAGE;
use crate::{DecodeError, Suite};

/// The first 16 bytes of a handshake's `sid`. Every message names its session by them.
pub type SessionId = [u8; 16];

const HAS_OFFER: u8 = 1;
const HAS_ANSWER: u8 = 2;

/// What a message says in the clear. All but `index` and `nonce` is the same throughout a turn, so
/// that any one message of the turn lets the receiver follow.
pub(super) struct Header<'a> {
    pub session: &'a SessionId,
    pub turn: u32,
    pub index: u32,
    /// How many messages the sender's previous turn had.
    pub previous: u32,
    pub x25519: x25519::PublicKey,
    /// A fresh ML-KEM key.
    pub offer: Option<&'a [u8]>,
    /// The ML-KEM ciphertext for the offer in the turn before.
    pub answer: Option<&'a [u8]>,
    /// Random, so that a device which was rolled back never reuses a key stream.
    pub nonce: [u8; NONCE_LEN],
}

impl Header<'_> {
    /// The whole message.
    pub fn seal(&self, key: &Secret<32>, sid: &Digest, plaintext: &[u8]) -> Vec<u8> {
        let associated = self.encode_behind(sid);
        let header = &associated[sid.len()..];
        let mut message = Vec::with_capacity(header.len() + plaintext.len() + TAG_LEN);
        message.extend_from_slice(header);
        aead::seal(key, &self.nonce, &associated, plaintext, &mut message);
        message
    }

    fn encode_behind(&self, prefix: &[u8]) -> Vec<u8> {
        let flags = self.offer.map_or(0, |_| HAS_OFFER) | self.answer.map_or(0, |_| HAS_ANSWER);
        [
            prefix,
            &[MESSAGE.version],
            self.session,
            &self.turn.to_be_bytes(),
            &self.index.to_be_bytes(),
            &self.previous.to_be_bytes(),
            &[flags],
            self.x25519.as_bytes(),
            self.offer.unwrap_or_default(),
            self.answer.unwrap_or_default(),
            &self.nonce,
        ]
        .concat()
    }
}

/// A message that is well formed and not yet authenticated.
pub(super) struct Message<'a> {
    pub header: Header<'a>,
    encoded_header: &'a [u8],
    pub sealed: &'a [u8],
}

impl<'a> Message<'a> {
    pub fn session(bytes: &[u8]) -> Result<SessionId, DecodeError> {
        Reader::versioned(MESSAGE, bytes)?.array().copied()
    }

    pub fn decode(suite: Suite, bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::versioned(MESSAGE, bytes)?;
        let session = reader.array()?;
        let (turn, index, previous) = (reader.u32()?, reader.u32()?, reader.u32()?);
        let flags = reader.u8()?;
        if flags > HAS_OFFER | HAS_ANSWER {
            return Err(DecodeError::Invalid(MESSAGE.what));
        }
        let x25519 = reader.x25519_public()?;
        let mut part = |flag, len| (flags & flag != 0).then(|| reader.take(len)).transpose();
        let offer = part(HAS_OFFER, suite.kem().public_key_len())?;
        let answer = part(HAS_ANSWER, suite.kem().ciphertext_len())?;
        let nonce = *reader.array()?;
        let (encoded_header, sealed) = bytes.split_at(bytes.len() - reader.rest().len());
        reader.take(TAG_LEN)?;
        if reader.rest().len() > MAX_PLAINTEXT {
            return Err(DecodeError::TooLong(MESSAGE.what));
        }
        let header = Header { session, turn, index, previous, x25519, offer, answer, nonce };
        debug_assert!(header.encode_behind(&[]) == encoded_header, "a header has one encoding");
        Ok(Self { header, encoded_header, sealed })
    }

    pub fn open(&self, key: &Secret<32>, sid: &Digest) -> Result<Vec<u8>, DecryptError> {
        aead::open(key, &self.header.nonce, &[sid, self.encoded_header].concat(), self.sealed)
            .map_err(|_| DecryptError::Forged)
    }
}
