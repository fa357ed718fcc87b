//! What every protocol does, from bytes in to bytes out.

use kwaay_primitives::Secret;
use kwaay_proto as proto;
use prost::Message;

/// One device. It keeps its prekey secrets, and uses each once.
pub trait Party {
    /// What others know it by.
    fn contact(&self) -> &Contact;

    /// Makes `count` one-time prekeys under one signature, each encoded as a sender gets it.
    ///
    /// # Panics
    ///
    /// Unless `count` is from 1 to [`kwaay_core::MAX_PREKEYS`].
    fn init_receiver(&mut self, count: usize) -> Vec<Vec<u8>>;

    /// Prepares `count` calls of [`Party::send`], and gives what must be published for that.
    /// Only K-Waay has anything to prepare. It panics as [`Party::init_receiver`] does.
    fn init_sender(&mut self, _count: usize) -> Option<Vec<u8>> {
        None
    }

    /// Checks a prekey of `to`, and gives the shared key and the message.
    fn send(&mut self, to: &Contact, prekey: &[u8]) -> Result<(Key, Vec<u8>), Error>;

    /// The shared key of a message. Where authentication is implicit, a changed message gives a
    /// key that nobody else has, instead of an error.
    fn receive(&mut self, from: &Contact, message: &[u8]) -> Result<Key, Error>;

    /// What `from` could have sent to one of this party's own unused prekeys, made without any
    /// secret of `from`. This is how the ring-signature protocols are deniable.
    fn forge(&self, _from: &Contact, _prekey: &[u8]) -> Result<(Key, Vec<u8>), Error> {
        Err(Error::NoForgery)
    }
}

/// The outcome of a handshake.
pub type Key = Secret<32>;

/// A party as others know it.
#[derive(Clone, Debug)]
pub struct Contact {
    /// Its address.
    pub name: String,
    /// A version byte, a protocol byte, its long-term keys, and then any semi-static keys.
    pub identity: Vec<u8>,
}

/// The version and protocol bytes in front of an identity.
pub(crate) const IDENTITY_PREFIX: usize = 2;

/// The bytes of one handshake. All but `wire` leave out framing, like the paper's Table 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// Long-term and semi-static public keys.
    pub identity: usize,
    /// The receiver's one-time keys and one signature.
    pub prekey: usize,
    /// The sender's one-time keys and one signature, which only K-Waay has.
    pub sender_prekey: usize,
    /// Ciphertexts, ephemeral keys and ring signatures.
    pub ciphertext: usize,
    /// All that moves: the receiver's identity and prekey, and the whole message.
    pub wire: usize,
}

impl Sizes {
    /// Measures what a handshake to `receiver` really encoded.
    pub fn of(receiver: &Contact, prekey: &[u8], message: &[u8]) -> Result<Self, Error> {
        let unframed = |prekey: proto::Prekey| prekey.keys.len() + prekey.signature.len();
        let handshake = proto::Handshake::decode(message)?;
        Ok(Self {
            identity: receiver.identity.len().saturating_sub(IDENTITY_PREFIX),
            prekey: unframed(proto::Prekey::decode(prekey)?),
            sender_prekey: handshake.sender_prekey.map_or(0, unframed),
            ciphertext: handshake.ciphertexts.len(),
            wire: receiver.identity.len() + prekey.len() + message.len(),
        })
    }
}

/// Why a step gave no key.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Some bytes have the wrong length or encoding.
    #[error("the {0} is malformed")]
    Malformed(&'static str),
    /// The protobuf framing is broken.
    #[error(transparent)]
    Framing(#[from] prost::DecodeError),
    /// The message carries another identity than the contact's.
    #[error("the message is from someone else")]
    WrongSender,
    /// The prekey was never made here, or is spent.
    #[error("no such prekey secret is left")]
    NoPrekey,
    /// See [`Party::forge`].
    #[error("only the protocols with a ring signature forge this way")]
    NoForgery,
    /// A key or signature was refused.
    #[error(transparent)]
    Primitive(#[from] kwaay_primitives::Error),
    /// K-Waay could not read something.
    #[error(transparent)]
    Decode(#[from] kwaay_core::DecodeError),
    /// One of K-Waay's public checks failed.
    #[error(transparent)]
    Verify(#[from] kwaay_core::VerifyError),
    /// K-Waay's batch gave no key.
    #[error(transparent)]
    Batch(#[from] kwaay_core::BatchError),
}

/// Cuts `bytes` into parts of exactly these lengths.
pub(crate) fn cut<'a, const N: usize>(
    what: &'static str,
    mut bytes: &'a [u8],
    lengths: [usize; N],
) -> Result<[&'a [u8]; N], Error> {
    if bytes.len() != lengths.iter().sum::<usize>() {
        return Err(Error::Malformed(what));
    }
    Ok(lengths.map(|length| bytes.split_off(..length).expect("the sum is checked above")))
}
