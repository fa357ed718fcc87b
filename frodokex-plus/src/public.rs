//! The public keys of both sides: one encoding, two types, so that they cannot be swapped.

use std::fmt;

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
                Public::decode(bytes).map(Self)
            }

            /// The encoding, [`PUBLIC_KEY_LEN`] bytes.
            pub fn as_bytes(&self) -> &[u8] {
                self.0.packed.as_flattened()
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
    pub(crate) packed: Box<Packed>,
}

impl Public {
    pub(crate) fn new(packed: Box<Packed>) -> Self {
        Self { fingerprint: Sha256::digest(packed.as_flattened()).into(), packed }
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let bytes = exactly::<PUBLIC_KEY_LEN>(bytes)?;
        let mut packed = packing::blank();
        packed.as_flattened_mut().copy_from_slice(bytes);
        if !packing::is_reduced(&packed) {
            return Err(DecodeError::Coefficient);
        }
        Ok(Self::new(packed))
    }
}

impl fmt::Debug for Public {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "fingerprint {:02x?}", self.fingerprint)
    }
}
