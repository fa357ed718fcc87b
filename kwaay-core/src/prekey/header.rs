use bytes::Bytes;
use kwaay_primitives::Digest;

use crate::codec::Reader;
use crate::identity::read_address;
use crate::time::DAY;
use crate::{DecodeError, Fingerprint, Party, Peer, Suite, Time, VerifyError, layout};

/// The most prekeys under one signature.
pub const MAX_PREKEYS: usize = 128;

/// Without an expiry, one leaked sender secret would impersonate its owner for ever.
const LIFETIME_DAYS: i64 = 90;

/// The most seconds that a valid prekey has left. Its signer's clock may be two days ahead.
pub const MAX_PREKEY_LIFE: i64 = (LIFETIME_DAYS + 2) * DAY;

/// Offer a prekey, or send with it, only while it has this many seconds left. Then a handshake can
/// wait a month in a mailbox and still open, and a device can be away for two.
pub const MIN_PREKEY_LIFE: i64 = 60 * DAY;

const PURPOSE: &str = "prekey batch";

/// What the prekeys of a batch are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PrekeyKind {
    /// A receiver's, handed to one sender.
    OneTime = 1,
    /// A receiver's, handed to many senders and opened in one batch.
    Shared = 2,
    /// A sender's, which starts one handshake.
    Sender = 3,
}

/// The kinds that a receiver's prekey can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrekeyUse {
    /// See [`PrekeyKind::OneTime`].
    OneTime,
    /// See [`PrekeyKind::Shared`].
    Shared,
}

impl From<PrekeyUse> for PrekeyKind {
    fn from(usage: PrekeyUse) -> Self {
        match usage {
            PrekeyUse::OneTime => Self::OneTime,
            PrekeyUse::Shared => Self::Shared,
        }
    }
}

/// What a batch says about itself, and its owner's signature on that and the Merkle root.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub suite: Suite,
    pub kind: PrekeyKind,
    pub expires: Time,
    pub count: usize,
    fingerprint: Fingerprint,
    address: Box<[u8]>,
    pub encoded: Bytes,
    pub signature: Bytes,
}

impl Header {
    pub fn sign(owner: &Party, kind: PrekeyKind, count: usize, root: &Digest, now: Time) -> Self {
        let expiry_day = (now.unix() / DAY + LIFETIME_DAYS).clamp(0, u32::MAX.into()) as u32;
        let encoded = [
            &[layout::PREKEY_HEADER.version, owner.suite() as u8, kind as u8, count as u8][..],
            &expiry_day.to_be_bytes(),
            owner.peer().identity().fingerprint(),
            owner.peer().address(),
        ]
        .concat();
        let signature = owner.sign(PURPOSE, &[&encoded, root]);
        Self::decode(&encoded, &signature).expect("the count is in range")
    }

    pub fn decode(encoded: &[u8], signature: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::versioned(layout::PREKEY_HEADER, encoded)?;
        let suite = reader.suite()?;
        let kind = match reader.u8()? {
            1 => PrekeyKind::OneTime,
            2 => PrekeyKind::Shared,
            3 => PrekeyKind::Sender,
            _ => return Err(DecodeError::Invalid("kind of prekey")),
        };
        let count = usize::from(reader.u8()?);
        if !(1..=MAX_PREKEYS).contains(&count) {
            return Err(DecodeError::Invalid("number of prekeys"));
        }
        if signature.len() != suite.signature_len() {
            return Err(DecodeError::Invalid("length of the prekey signature"));
        }
        Ok(Self {
            suite,
            kind,
            count,
            expires: Time::from_unix(i64::from(reader.u32()?) * DAY),
            fingerprint: *reader.array()?,
            address: read_address(reader.rest())?,
            // Copies, so that a header does not keep a whole request or envelope alive.
            encoded: Bytes::copy_from_slice(encoded),
            signature: Bytes::copy_from_slice(signature),
        })
    }

    pub fn is_owned_by(&self, owner: &Peer) -> Result<(), VerifyError> {
        owner.identity().suite().expect(self.suite)?;
        if self.fingerprint != *owner.identity().fingerprint() || *self.address != *owner.address()
        {
            return Err(VerifyError::WrongOwner);
        }
        Ok(())
    }

    pub fn verify(&self, root: &Digest, owner: &Peer, now: Time) -> Result<(), VerifyError> {
        self.is_owned_by(owner)?;
        if now >= self.expires {
            return Err(VerifyError::Expired);
        }
        if self.expires > now.plus(MAX_PREKEY_LIFE) {
            return Err(VerifyError::FromTheFuture);
        }
        if !owner.identity().signed(PURPOSE, &[&self.encoded, root], &self.signature) {
            return Err(VerifyError::BadSignature);
        }
        Ok(())
    }
}
