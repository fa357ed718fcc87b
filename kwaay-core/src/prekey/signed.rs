use std::ops::Deref;

use kwaay_primitives::{Digest, merkle};
use kwaay_proto as proto;
use prost::Message;

use super::header::Header;
use super::keys::Keys;
use super::{PrekeyId, PrekeyKind, ReceiverKeys, SenderKeys};
use crate::codec::unframe;
use crate::{DecodeError, Peer, Time, VerifyError};

/// Above the size of any prekey, with room for fields that a later version may add.
const MAX_ENCODED: usize = 32 << 10;

/// A receiver's prekey as it travels: well formed, but not yet verified.
pub type SignedPrekey = Signed<ReceiverKeys>;

/// A sender's prekey as it travels: well formed, but not yet verified.
pub type SignedSenderPrekey = Signed<SenderKeys>;

/// A receiver's prekey that a handshake can be sent to.
pub type VerifiedPrekey = Verified<ReceiverKeys>;

/// A sender's prekey that a handshake can be simulated from.
pub type VerifiedSenderPrekey = Verified<SenderKeys>;

/// A prekey with its batch's header and signature, and its place in the batch.
#[derive(Clone, Debug)]
pub struct Signed<K> {
    pub(crate) header: Header,
    pub(super) index: u32,
    pub(super) path: Vec<Digest>,
    pub(super) id: PrekeyId,
    pub(crate) keys: K,
}

impl<K: Keys> Signed<K> {
    /// Reads a prekey.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        Self::from_proto(&unframe("prekey", bytes, MAX_ENCODED)?)
    }

    /// Reads a prekey whose framing is already decoded.
    pub fn from_proto(prekey: &proto::Prekey) -> Result<Self, DecodeError> {
        let header = Header::decode(&prekey.header, &prekey.signature)?;
        if !K::fit(header.kind) {
            return Err(DecodeError::Invalid("kind of prekey"));
        }
        let (path, []) = prekey.path.as_chunks() else {
            return Err(DecodeError::Truncated("Merkle path"));
        };
        let keys = K::decode(header.suite, &prekey.keys)?;
        Ok(Self { id: keys.id(header.suite), header, index: prekey.index, path: path.into(), keys })
    }

    /// Encodes it.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.to_proto().encode_to_vec()
    }

    /// Its framing.
    pub fn to_proto(&self) -> proto::Prekey {
        self.header.frame(self.index, &self.path, self.keys.parts().concat().into())
    }

    /// The name that a handshake calls it by.
    pub fn id(&self) -> &PrekeyId {
        &self.id
    }

    /// What it is for.
    pub fn kind(&self) -> PrekeyKind {
        self.header.kind
    }

    /// When it stops verifying.
    pub fn expires(&self) -> Time {
        self.header.expires
    }

    /// Checks that `owner` signed it, under that address, and that it has not expired.
    pub fn verify(self, owner: &Peer, now: Time) -> Result<Verified<K>, VerifyError> {
        let index = self.index as usize;
        let root = merkle::root_from_path(&self.id, index, self.header.count, &self.path);
        self.header.verify(&root.ok_or(VerifyError::BadSignature)?, owner, now)?;
        Ok(Verified { prekey: self, owner: owner.clone(), at: now })
    }

    /// All of it, as it enters the session id.
    pub(crate) fn digest(&self) -> Digest {
        let Header { encoded, signature, suite, .. } = &self.header;
        let (index, path) = (self.index.to_be_bytes(), self.path.as_flattened());
        suite.domain().digest("signed prekey", &[encoded, signature, &index, path, &self.id])
    }
}

impl Header {
    /// The framing of one prekey of this batch.
    pub(super) fn frame(&self, index: u32, path: &[Digest], keys: bytes::Bytes) -> proto::Prekey {
        proto::Prekey {
            header: self.encoded.clone(),
            signature: self.signature.clone(),
            index,
            path: path.concat().into(),
            keys,
        }
    }
}

/// A prekey whose signature, owner and expiry have been checked.
#[derive(Clone, Debug)]
pub struct Verified<K> {
    pub(crate) prekey: Signed<K>,
    pub(crate) owner: Peer,
    /// When it was verified.
    pub(crate) at: Time,
}

impl<K> Verified<K> {
    /// Who signed it.
    pub fn owner(&self) -> &Peer {
        &self.owner
    }
}

impl<K> Deref for Verified<K> {
    type Target = Signed<K>;

    fn deref(&self) -> &Signed<K> {
        &self.prekey
    }
}
