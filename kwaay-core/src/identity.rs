use std::fmt;
use std::sync::Arc;

use kwaay_primitives::{Digest, ed25519, kem, signature, x25519};

use crate::codec::{Reader, or_empty};
use crate::{DecodeError, Suite, layout};

/// The digest of an [`Identity`].
pub type Fingerprint = Digest;

pub(crate) const REGISTRATION: &str = "registration";

/// A device's long-term public keys. Cloning is cheap.
#[derive(Clone)]
pub struct Identity(Arc<Keys>);

struct Keys {
    suite: Suite,
    kem: kem::PublicKey,
    verifying: signature::VerifyingKey,
    ed25519: Option<ed25519::VerifyingKey>,
    x25519: Option<x25519::PublicKey>,
    encoded: Vec<u8>,
    fingerprint: Fingerprint,
}

impl Identity {
    pub(crate) fn new(
        suite: Suite,
        kem: kem::PublicKey,
        verifying: signature::VerifyingKey,
        ed25519: Option<ed25519::VerifyingKey>,
        x25519: Option<x25519::PublicKey>,
    ) -> Self {
        let encoded = [
            &[layout::IDENTITY.version, suite as u8],
            kem.as_bytes(),
            verifying.as_bytes(),
            or_empty(ed25519.as_ref().map(|key| key.as_bytes())),
            or_empty(x25519.as_ref().map(|key| key.as_bytes())),
        ]
        .concat();
        let fingerprint = suite.domain().digest("identity", &[&encoded]);
        Self(Arc::new(Keys { suite, kem, verifying, ed25519, x25519, encoded, fingerprint }))
    }

    /// Reads an identity.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::versioned(layout::IDENTITY, bytes)?;
        let suite = reader.suite()?;
        let (kem, scheme) = (suite.kem(), suite.signature());
        let kem = kem.public_key(reader.take(kem.public_key_len())?)?;
        let verifying = scheme.verifying_key(reader.take(scheme.public_key_len())?)?;
        let ed25519 = suite.read_classical(|| {
            Ok(ed25519::VerifyingKey::from_bytes(reader.take(ed25519::KEY_LEN)?)?)
        })?;
        let x25519 = suite.read_classical(|| reader.x25519_public())?;
        reader.finish(Self::new(suite, kem, verifying, ed25519, x25519))
    }

    /// Its one encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.encoded
    }

    /// Its suite.
    pub fn suite(&self) -> Suite {
        self.0.suite
    }

    /// Its digest.
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.0.fingerprint
    }

    pub(crate) fn kem(&self) -> &kem::PublicKey {
        &self.0.kem
    }

    pub(crate) fn verifying(&self) -> &signature::VerifyingKey {
        &self.0.verifying
    }

    pub(crate) fn x25519(&self) -> Option<&x25519::PublicKey> {
        self.0.x25519.as_ref()
    }

    /// Whether `signature` is this identity's. Where it has two halves, both must be.
    pub(crate) fn signed(&self, purpose: &str, fields: &[&[u8]], signature: &[u8]) -> bool {
        let suite = self.suite();
        if signature.len() != suite.signature_len() {
            return false;
        }
        let message = suite.domain().encode(purpose, fields);
        let (lattice, classical) = signature.split_at(suite.signature().signature_len());
        self.0.verifying.verify(&message, lattice).is_ok()
            && self.0.ed25519.is_none_or(|key| key.verify(&message, classical).is_ok())
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

impl Eq for Identity {}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({}, {})", self.suite(), hex::encode(self.fingerprint()))
    }
}

/// An identity and the address under which it is known. An address is any 1 to 255 bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    address: Box<[u8]>,
    identity: Identity,
}

impl Peer {
    /// Puts an address to an identity.
    pub fn new(address: impl AsRef<[u8]>, identity: Identity) -> Result<Self, DecodeError> {
        Ok(Self { address: read_address(address.as_ref())?, identity })
    }

    /// Its address.
    pub fn address(&self) -> &[u8] {
        &self.address
    }

    /// Its identity.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Whether `signature` is what [`Party::sign_registration`](crate::Party::sign_registration)
    /// gave for this identity, this address and `token_hash`.
    #[must_use]
    pub fn verify_registration(&self, token_hash: &[u8; 32], signature: &[u8]) -> bool {
        self.identity.signed(REGISTRATION, &[&self.address, token_hash], signature)
    }
}

pub(crate) fn read_address(bytes: &[u8]) -> Result<Box<[u8]>, DecodeError> {
    match bytes.len() {
        0 => Err(DecodeError::Truncated("address")),
        1..=255 => Ok(bytes.into()),
        _ => Err(DecodeError::TooLong("address")),
    }
}
