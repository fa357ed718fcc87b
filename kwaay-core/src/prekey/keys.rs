use bytes::Bytes;
use kwaay_primitives::{Digest, kem, x25519};

use super::PrekeyKind;
use crate::codec::{Reader, or_empty};
use crate::split_kem::{ReceiverPublic, SenderPublic};
use crate::{DecodeError, Suite};

/// The digest of a prekey's public keys. The Merkle leaf is a hash of it, so a path reveals no
/// neighbour's id.
pub type PrekeyId = Digest;

/// The public keys in a receiver's prekey.
#[derive(Clone, Debug)]
pub struct ReceiverKeys {
    pub(crate) split: ReceiverPublic,
    pub(crate) kem: kem::PublicKey,
    pub(crate) x25519: Option<x25519::PublicKey>,
}

/// The public keys in a sender's prekey.
#[derive(Clone, Debug)]
pub struct SenderKeys {
    pub(crate) split: SenderPublic,
    pub(crate) x25519: Option<x25519::PublicKey>,
}

/// What both sides' prekeys have in common. It cannot be named outside this crate.
pub trait Keys: Sized {
    /// Whether a batch of `kind` holds such keys.
    fn fit(kind: PrekeyKind) -> bool;

    /// Reads the keys of one prekey, which must be all of `bytes`.
    fn decode(suite: Suite, bytes: &Bytes) -> Result<Self, DecodeError>;

    /// The split-KEM key, the KEM key and the X25519 key; empty where there is none.
    fn parts(&self) -> [&[u8]; 3];

    /// The split-KEM key's own digest, which saves hashing it again.
    fn split_fingerprint(&self) -> &Digest;

    /// The prekey's id.
    fn id(&self, suite: Suite) -> PrekeyId {
        let [_, kem, x25519] = self.parts();
        suite.domain().digest("prekey id", &[self.split_fingerprint(), kem, x25519])
    }
}

impl Keys for ReceiverKeys {
    fn fit(kind: PrekeyKind) -> bool {
        kind != PrekeyKind::Sender
    }

    fn decode(suite: Suite, bytes: &Bytes) -> Result<Self, DecodeError> {
        let mut reader = Reader::new("receiver prekey", bytes);
        let split = suite.split_kem().read_public(&mut reader, bytes)?;
        let kem = suite.kem().public_key(reader.take(suite.kem().public_key_len())?)?;
        let x25519 = suite.read_classical(|| reader.x25519_public())?;
        reader.finish(Self { split, kem, x25519 })
    }

    fn parts(&self) -> [&[u8]; 3] {
        [self.split.as_bytes(), self.kem.as_bytes(), x25519_part(&self.x25519)]
    }

    fn split_fingerprint(&self) -> &Digest {
        self.split.fingerprint()
    }
}

impl Keys for SenderKeys {
    fn fit(kind: PrekeyKind) -> bool {
        kind == PrekeyKind::Sender
    }

    fn decode(suite: Suite, bytes: &Bytes) -> Result<Self, DecodeError> {
        let mut reader = Reader::new("sender prekey", bytes);
        let split = suite.split_kem().read_public(&mut reader, bytes)?;
        let x25519 = suite.read_classical(|| reader.x25519_public())?;
        reader.finish(Self { split, x25519 })
    }

    fn parts(&self) -> [&[u8]; 3] {
        [self.split.as_bytes(), &[], x25519_part(&self.x25519)]
    }

    fn split_fingerprint(&self) -> &Digest {
        self.split.fingerprint()
    }
}

fn x25519_part(key: &Option<x25519::PublicKey>) -> &[u8] {
    or_empty(key.as_ref().map(|key| key.as_bytes()))
}
