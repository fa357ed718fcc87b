//! A KEM from liboqs, alone or beside X25519. In a hybrid's keys, ciphertexts and secrets the
//! post-quantum part comes first ("Post-Quantum Hybrid KEMTLS", section 3).

use std::fmt;
use std::str::FromStr;

use kwaay_primitives::{Error, Secret, SecretBytes, kem as pq, x25519};
use zeroize::Zeroizing;

use crate::SetupError;

const HYBRID_PREFIX: &str = "X25519+";

/// A KEM for the key exchange or for a certificate. The default is X25519 with ML-KEM-768.
///
/// It is written and parsed as `ML-KEM-512` or `X25519+ML-KEM-768`, in any letter case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kem {
    pq: pq::Kem,
    hybrid: bool,
}

impl Kem {
    /// `kem` alone.
    pub fn pure(kem: pq::Kem) -> Self {
        Self { pq: kem, hybrid: false }
    }

    /// `kem` and X25519: secret as long as either holds.
    pub fn hybrid(kem: pq::Kem) -> Self {
        Self { pq: kem, hybrid: true }
    }

    /// Every KEM in this build, pure and hybrid.
    pub fn all() -> impl Iterator<Item = Self> {
        pq::Kem::all().iter().flat_map(|&kem| [Self::pure(kem), Self::hybrid(kem)])
    }

    /// The post-quantum part.
    pub fn post_quantum(self) -> pq::Kem {
        self.pq
    }

    /// Whether X25519 is part of it.
    pub fn is_hybrid(self) -> bool {
        self.hybrid
    }

    /// The length of a public key.
    pub fn public_key_len(self) -> usize {
        self.pq.public_key_len() + self.classical_len()
    }

    /// The length of a ciphertext.
    pub fn ciphertext_len(self) -> usize {
        self.pq.ciphertext_len() + self.classical_len()
    }

    /// Whether `name` is the one spelling that messages and certificates use.
    pub(crate) fn has_name(self, name: &[u8]) -> bool {
        name.strip_prefix(self.prefix().as_bytes()) == Some(self.pq.name().as_bytes())
    }

    /// A fresh key pair, for a caller that wants the KEM without the handshake.
    pub fn generate(self) -> (SecretKey, PublicKey) {
        let (secret, public) = self.pq.generate();
        let classical = self.hybrid.then(fresh_x25519);
        let classical_public = classical.as_ref().map(x25519::SecretKey::public_key);
        (
            SecretKey { kem: self, pq: secret, classical },
            PublicKey { kem: self, pq: public, classical: classical_public },
        )
    }

    /// Reads and checks a public key.
    pub fn public_key(self, bytes: &[u8]) -> Result<PublicKey, Error> {
        let (pq, classical) = self.split(bytes);
        let classical = classical.map(|key| x25519::PublicKey::from_bytes(key)).transpose()?;
        Ok(PublicKey { kem: self, pq: self.pq.public_key(pq)?, classical })
    }

    pub(crate) fn secret_key(self, bytes: &[u8]) -> Result<SecretKey, Error> {
        let (pq, classical) = self.split(bytes);
        let classical = classical.map(x25519::SecretKey::import);
        Ok(SecretKey { kem: self, pq: self.pq.secret_key(pq)?, classical })
    }

    /// Input too short for an X25519 part stays whole, and fails the other part's length check.
    fn split(self, bytes: &[u8]) -> (&[u8], Option<&[u8; x25519::KEY_LEN]>) {
        match bytes.split_last_chunk() {
            Some((pq, classical)) if self.hybrid => (pq, Some(classical)),
            _ => (bytes, None),
        }
    }

    fn classical_len(self) -> usize {
        if self.hybrid { x25519::KEY_LEN } else { 0 }
    }

    fn prefix(self) -> &'static str {
        if self.hybrid { HYBRID_PREFIX } else { "" }
    }
}

impl Default for Kem {
    fn default() -> Self {
        Self::hybrid(pq::Kem::ml_kem_768())
    }
}

impl fmt::Display for Kem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.prefix(), self.pq.name())
    }
}

impl fmt::Debug for Kem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Kem {
    type Err = SetupError;

    fn from_str(name: &str) -> Result<Self, SetupError> {
        let compact: String = name.split_whitespace().collect();
        Self::all().find(|kem| kem.to_string().eq_ignore_ascii_case(&compact)).ok_or_else(|| {
            let known = pq::Kem::all();
            SetupError::Invalid(format!(
                "unknown KEM {name:?}; choose one of {known:?}, with {HYBRID_PREFIX} in front for a hybrid"
            ))
        })
    }
}

/// A [`Kem`]'s public key.
#[derive(Debug)]
pub struct PublicKey {
    pub(crate) kem: Kem,
    pq: pq::PublicKey,
    classical: Option<x25519::PublicKey>,
}

impl PublicKey {
    /// The encoding in messages and certificates.
    pub fn to_bytes(&self) -> Vec<u8> {
        let classical = self.classical.as_ref().map_or(&[][..], |key| key.as_bytes());
        [self.pq.as_bytes(), classical].concat()
    }

    /// A fresh secret and its ciphertext.
    pub fn encapsulate(&self) -> Result<(SharedSecret, Vec<u8>), Error> {
        let (pq, mut ciphertext) = self.pq.encapsulate()?;
        let classical = self.classical.as_ref().map(|public| {
            let ephemeral = fresh_x25519();
            ciphertext.extend_from_slice(ephemeral.public_key().as_bytes());
            ephemeral.diffie_hellman(public)
        });
        Ok((SharedSecret { pq, classical }, ciphertext))
    }
}

/// A [`Kem`]'s secret key.
#[derive(Debug)]
pub struct SecretKey {
    kem: Kem,
    pq: pq::SecretKey,
    classical: Option<x25519::SecretKey>,
}

impl SecretKey {
    pub(crate) fn export(&self) -> Zeroizing<Vec<u8>> {
        let classical = self.classical.as_ref().map_or(&[][..], |key| key.export());
        Zeroizing::new([self.pq.export(), classical].concat())
    }

    /// The secret in `ciphertext`. A damaged one may give a wrong secret rather than an error.
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        let (pq, public) = self.kem.split(ciphertext);
        let public = public.map(|key| x25519::PublicKey::from_bytes(key)).transpose()?;
        let pq = self.pq.decapsulate(pq)?;
        let classical = self.classical.as_ref().zip(public);
        Ok(SharedSecret {
            pq,
            classical: classical.map(|(ours, theirs)| ours.diffie_hellman(&theirs)),
        })
    }
}

/// What a [`Kem`] agrees on.
#[derive(Debug, PartialEq)]
pub struct SharedSecret {
    pub(crate) pq: SecretBytes,
    pub(crate) classical: Option<Secret<{ x25519::KEY_LEN }>>,
}

impl SharedSecret {
    /// Its two parts, of which a pure KEM's second is empty. A hybrid is only as strong as both if
    /// they go into a KDF together with the ciphertext.
    pub fn expose(&self) -> [&[u8]; 2] {
        [self.pq.expose(), self.classical.as_ref().map_or(&[], |secret| secret.expose())]
    }
}

fn fresh_x25519() -> x25519::SecretKey {
    x25519::SecretKey::generate(&mut rand::rng())
}
