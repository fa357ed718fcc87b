//! The public keys of both sides: one encoding, two types, so that they cannot be swapped.

use std::fmt;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::error::{DecodeError, exactly};
use crate::packing::{self, Packed};
use crate::params::PUBLIC_KEY_LEN;

pub(crate) type Fingerprint = [u8; 32];

macro_rules! public_key {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name(pub(crate) Public);

        impl $name {
            /// Decodes a key, refusing a wrong length and any coefficient that is not reduced.
            pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
                Self::from_shared(Bytes::copy_from_slice(exactly::<PUBLIC_KEY_LEN>(bytes)?))
            }

            /// [`Self::from_bytes`] without a copy. The key keeps the buffer alive.
            pub fn from_shared(bytes: Bytes) -> Result<Self, DecodeError> {
                Public::decode(bytes).map(Self)
            }

            /// The encoding, [`PUBLIC_KEY_LEN`] bytes.
            pub fn as_bytes(&self) -> &[u8] {
                &self.0.bytes
            }

            /// SHA-256 of the encoding, computed when the key was made or decoded.
            pub fn fingerprint(&self) -> &[u8; 32] {
                &self.0.fingerprint
            }
        }
    };
}

public_key! {
    /// A receiver's public key, A·S + D. Many senders may encapsulate to it.
    ReceiverPublic
}

public_key! {
    /// A sender's public key, Aᵀ·S + D. It travels with the one ciphertext that its secret makes.
    SenderPublic
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Public {
    pub(crate) fingerprint: Fingerprint,
    bytes: Bytes,
}

impl Public {
    pub(crate) fn new(packed: Box<Packed>) -> Self {
        Self::of(<[_]>::into_vec(packed).into_flattened().into())
    }

    pub(crate) fn packed(&self) -> &Packed {
        rows(&self.bytes)
    }

    fn decode(bytes: Bytes) -> Result<Self, DecodeError> {
        if !packing::is_reduced(rows(exactly::<PUBLIC_KEY_LEN>(&bytes)?)) {
            return Err(DecodeError::Coefficient);
        }
        Ok(Self::of(bytes))
    }

    fn of(bytes: Bytes) -> Self {
        Self { fingerprint: Sha256::digest(&bytes).into(), bytes }
    }
}

fn rows(bytes: &[u8]) -> &Packed {
    bytes.as_chunks().0.try_into().expect("the length is that of a key")
}

impl fmt::Debug for Public {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "fingerprint {:02x?}", self.fingerprint)
    }
}
