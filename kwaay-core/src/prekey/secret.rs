use kwaay_primitives::{Digest, x25519};
use zeroize::Zeroizing;

use super::{MIN_PREKEY_LIFE, PrekeyId, SignedSenderPrekey};
use crate::codec::{Export, Reader, or_empty};
use crate::seeded_kem::SeededKem;
use crate::split_kem::{ReceiverSecret, SenderSecret};
use crate::{DecodeError, Fingerprint, Suite, Time, layout};

/// The secret behind a receiver's prekey. It opens one batch.
#[derive(Debug)]
pub struct ReceiverPrekeySecret {
    pub(crate) suite: Suite,
    pub(crate) owner: Fingerprint,
    pub(crate) id: PrekeyId,
    /// Of the signed prekey, for the session id. The prekey itself need not be kept.
    pub(crate) digest: Digest,
    pub(crate) split: ReceiverSecret,
    pub(crate) kem: SeededKem,
    pub(crate) x25519: Option<x25519::SecretKey>,
}

impl ReceiverPrekeySecret {
    /// The id that handshakes to it carry.
    pub fn id(&self) -> &PrekeyId {
        &self.id
    }

    /// Its seeds, for an encrypted store. Whoever stores them must see that they are used once.
    pub fn export(&self) -> Zeroizing<Vec<u8>> {
        Export::new(layout::RECEIVER_SECRET, self.suite)
            .put(&self.owner)
            .put(&self.id)
            .put(&self.digest)
            .put(&*self.split.export())
            .put(self.kem.seed.expose())
            .put(or_empty(self.x25519.as_ref().map(|key| key.export())))
            .finish()
    }

    /// Reads what [`ReceiverPrekeySecret::export`] gave.
    pub fn import(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::versioned(layout::RECEIVER_SECRET, bytes)?;
        let suite = reader.suite()?;
        let secret = Self {
            suite,
            owner: *reader.array()?,
            id: *reader.array()?,
            digest: *reader.array()?,
            split: suite.split_kem().read_secret(&mut reader)?,
            kem: SeededKem::new(suite, reader.secret()?),
            x25519: suite.read_classical(|| reader.x25519_secret())?,
        };
        reader.finish(secret)
    }
}

/// The secret behind a sender's prekey, and that prekey. It starts one handshake.
///
/// Use it before [`SenderPrekeySecret::use_by`].
#[derive(Debug)]
pub struct SenderPrekeySecret {
    pub(crate) split: SenderSecret,
    pub(crate) x25519: Option<x25519::SecretKey>,
    pub(crate) prekey: SignedSenderPrekey,
}

impl SenderPrekeySecret {
    /// The public side, to publish before the secret is used.
    pub fn prekey(&self) -> &SignedSenderPrekey {
        &self.prekey
    }

    /// The end of its first 30 days. A handshake that is made later may expire in a mailbox.
    pub fn use_by(&self) -> Time {
        self.prekey.expires().plus(-MIN_PREKEY_LIFE)
    }

    /// Its seeds and its prekey, for an encrypted store. Whoever stores them must see that they
    /// are used once.
    pub fn export(&self) -> Zeroizing<Vec<u8>> {
        Export::new(layout::SENDER_SECRET, self.prekey.header.suite)
            .put(&*self.split.export())
            .put(or_empty(self.x25519.as_ref().map(|key| key.export())))
            .field(&self.prekey.to_bytes())
            .finish()
    }

    /// Reads what [`SenderPrekeySecret::export`] gave.
    pub fn import(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::versioned(layout::SENDER_SECRET, bytes)?;
        let suite = reader.suite()?;
        let split = suite.split_kem().read_secret(&mut reader)?;
        let x25519 = suite.read_classical(|| reader.x25519_secret())?;
        let prekey = SignedSenderPrekey::from_bytes(reader.field()?)?;
        if prekey.header.suite != suite || prekey.keys.split.fingerprint() != split.fingerprint() {
            return Err(DecodeError::Invalid(layout::SENDER_SECRET.what));
        }
        reader.finish(Self { split, x25519, prekey })
    }
}
