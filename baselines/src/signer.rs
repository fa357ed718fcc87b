//! The long-term signature of a rival protocol.

use kwaay_primitives::signature::{self, Scheme};
use kwaay_primitives::{Error, ed25519};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    /// Keys and signatures are empty.
    Unsigned,
    Ed25519,
    MlDsa,
    Falcon,
}

pub(crate) enum Signer {
    Unsigned,
    Ed25519(ed25519::SigningKey),
    Lattice(Scheme, signature::SigningKey),
}

impl Signer {
    /// A signing key and its encoded verifying key.
    pub fn generate(algorithm: Algorithm) -> (Self, Vec<u8>) {
        let lattice = |scheme: Scheme| {
            let (signing, verifying) = scheme.generate();
            (Self::Lattice(scheme, signing), verifying.as_bytes().to_vec())
        };
        match algorithm {
            Algorithm::Unsigned => (Self::Unsigned, Vec::new()),
            Algorithm::Ed25519 => {
                let key = ed25519::SigningKey::generate(&mut rand::rng());
                let verifying = key.verifying_key().as_bytes().to_vec();
                (Self::Ed25519(key), verifying)
            }
            Algorithm::MlDsa => lattice(Scheme::ml_dsa_44()),
            Algorithm::Falcon => lattice(Scheme::falcon_512()),
        }
    }

    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Unsigned => Vec::new(),
            Self::Ed25519(key) => key.sign(message).into(),
            Self::Lattice(_, key) => key.sign(message),
        }
    }

    /// Checks a peer's signature, which is of the same algorithm as this party's.
    pub fn verify(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), Error> {
        match self {
            Self::Unsigned => signature.is_empty().then_some(()).ok_or(Error::BadSignature),
            Self::Ed25519(_) => ed25519::VerifyingKey::from_bytes(key)?.verify(message, signature),
            Self::Lattice(scheme, _) => scheme.verifying_key(key)?.verify(message, signature),
        }
    }
}
