//! The public keys of both sides: one encoding, two types, so that they cannot be swapped.

use std::fmt;
use std::marker::PhantomData;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::error::check_len;
use crate::{DecodeError, Receiver, Role, Scheme, Sender};

/// SHA-256 of an encoded public key.
pub type Fingerprint = [u8; 32];

/// A receiver's public key. Many senders may encapsulate to it.
pub type ReceiverPublic<S> = PublicKey<S, Receiver>;

/// A sender's public key. It travels with the one ciphertext that its secret makes.
pub type SenderPublic<S> = PublicKey<S, Sender>;

/// A well-formed public key of one side.
#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey<S, R> {
    fingerprint: Fingerprint,
    bytes: Bytes,
    kind: PhantomData<(S, R)>,
}

impl<S: Scheme, R: Role> PublicKey<S, R> {
    /// Decodes a key, refusing a wrong length and any coefficient that is not reduced.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        check_len(bytes, S::PUBLIC_KEY_LEN)?;
        Self::from_shared(Bytes::copy_from_slice(bytes))
    }

    /// [`Self::from_bytes`] without a copy. The key keeps the buffer alive.
    pub fn from_shared(bytes: Bytes) -> Result<Self, DecodeError> {
        check_len(&bytes, S::PUBLIC_KEY_LEN)?;
        if !S::is_reduced(&bytes) {
            return Err(DecodeError::Coefficient);
        }
        Ok(Self::new(bytes))
    }

    /// The encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// SHA-256 of the encoding, computed when the key was made or decoded.
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    pub(crate) fn new(bytes: Bytes) -> Self {
        Self { fingerprint: fingerprint(&bytes), bytes, kind: PhantomData }
    }
}

fn fingerprint(key: &[u8]) -> Fingerprint {
    Sha256::digest(key).into()
}

impl<S, R: Role> fmt::Debug for PublicKey<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}Public(fingerprint {:02x?})", R::SIDE, self.fingerprint)
    }
}
