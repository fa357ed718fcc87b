use bytes::Bytes;
use kwaay_proto as proto;
use prost::Message;

use crate::codec::{Reader, unframe, unframe_shared};
use crate::split_kem::{CIPHERTEXT_LEN, Ciphertext};
use crate::{
    DecodeError, Identity, Peer, PrekeyId, SignedSenderPrekey, Time, VerifiedSenderPrekey,
    VerifyError,
};

/// Above the size of any handshake, with room for fields that a later version may add.
const MAX_ENCODED: usize = 40 << 10;

/// The sender's one message: well formed, but not yet checked. It holds all that the receiver
/// needs, so opening it takes no look-up.
#[derive(Clone, Debug)]
pub struct Handshake {
    pub(super) identity: Identity,
    pub(super) sender_prekey: SignedSenderPrekey,
    pub(super) prekey_id: PrekeyId,
    pub(super) ciphertexts: Ciphertexts,
}

/// The paper's `m`.
#[derive(Clone, Debug)]
pub(super) struct Ciphertexts {
    pub to_identity: Vec<u8>,
    pub to_prekey: Vec<u8>,
    pub split: Ciphertext,
}

impl Ciphertexts {
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.to_identity[..], &self.to_prekey, self.split.as_bytes()].concat()
    }
}

impl Handshake {
    /// Reads a handshake.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        Self::from_proto(unframe("handshake", bytes, MAX_ENCODED)?)
    }

    /// [`Handshake::from_bytes`] without copying the large key. It keeps the buffer alive.
    pub fn from_shared(bytes: Bytes) -> Result<Self, DecodeError> {
        Self::from_proto(unframe_shared("handshake", bytes, MAX_ENCODED)?)
    }

    fn from_proto(framed: proto::Handshake) -> Result<Self, DecodeError> {
        let identity = Identity::from_bytes(&framed.identity)?;
        let sender_prekey = framed.sender_prekey.ok_or(DecodeError::Truncated("handshake"))?;
        let prekey_id = framed.receiver_prekey_id[..].try_into();

        let kem_len = identity.suite().kem().ciphertext_len();
        let mut reader = Reader::new("handshake's ciphertext", &framed.ciphertexts);
        let ciphertexts = Ciphertexts {
            to_identity: reader.take(kem_len)?.into(),
            to_prekey: reader.take(kem_len)?.into(),
            split: Ciphertext::from_bytes(reader.take(CIPHERTEXT_LEN)?)?,
        };
        Ok(Self {
            ciphertexts: reader.finish(ciphertexts)?,
            prekey_id: prekey_id.map_err(|_| DecodeError::Invalid("prekey id"))?,
            sender_prekey: SignedSenderPrekey::from_proto(&sender_prekey)?,
            identity,
        })
    }

    /// The prekey id in an encoded handshake, without the cost of reading its keys.
    pub fn peek_prekey_id(bytes: Bytes) -> Option<PrekeyId> {
        let framed: proto::Handshake = unframe_shared("handshake", bytes, MAX_ENCODED).ok()?;
        framed.receiver_prekey_id[..].try_into().ok()
    }

    /// Encodes it: about 30 KB, or 10 KB in the compact suite.
    pub fn to_bytes(&self) -> Vec<u8> {
        let framed = proto::Handshake {
            identity: self.identity.as_bytes().to_vec().into(),
            sender_prekey: Some(self.sender_prekey.to_proto()),
            receiver_prekey_id: self.prekey_id.to_vec().into(),
            ciphertexts: self.ciphertexts.to_bytes().into(),
        };
        framed.encode_to_vec()
    }

    /// The receiver's prekey that it was made for.
    pub fn prekey_id(&self) -> &PrekeyId {
        &self.prekey_id
    }

    /// The checks that anyone can run, a server too. `from` is the address that the handshake came
    /// from: anyone can sign a prekey that says "alice".
    pub fn verify(self, from: &[u8], now: Time) -> Result<CheckedHandshake, VerifyError> {
        let sender = Peer::new(from, self.identity)?;
        let sender_prekey = self.sender_prekey.verify(&sender, now)?;
        Ok(CheckedHandshake {
            sender_prekey,
            prekey_id: self.prekey_id,
            ciphertexts: self.ciphertexts,
        })
    }
}

/// A handshake that passed the public checks.
#[derive(Clone, Debug)]
pub struct CheckedHandshake {
    pub(super) sender_prekey: VerifiedSenderPrekey,
    pub(super) prekey_id: PrekeyId,
    pub(super) ciphertexts: Ciphertexts,
}

impl CheckedHandshake {
    /// Who it claims to be from. Only the key that comes out of it proves that.
    pub fn sender(&self) -> &Peer {
        self.sender_prekey.owner()
    }

    /// The receiver's prekey that it was made for.
    pub fn prekey_id(&self) -> &PrekeyId {
        &self.prekey_id
    }
}
