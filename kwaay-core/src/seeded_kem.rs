use kwaay_primitives::kem::{PublicKey, SEED_LEN, SecretKey};
use kwaay_primitives::{Secret, SecretBytes};

use crate::Suite;

/// A key pair of a suite's ML-KEM, which is stored as its seed.
#[derive(Debug)]
pub(crate) struct SeededKem {
    pub seed: Secret<SEED_LEN>,
    pub public: PublicKey,
    secret: SecretKey,
}

impl SeededKem {
    pub fn new(suite: Suite, seed: Secret<SEED_LEN>) -> Self {
        let (secret, public) = suite.kem().from_seed(&seed).expect("ML-KEM takes a seed");
        Self { seed, public, secret }
    }

    /// `ciphertext` comes from a decoder, which has checked its length.
    pub fn decapsulate(&self, ciphertext: &[u8]) -> SecretBytes {
        self.secret.decapsulate(ciphertext).expect("ML-KEM refuses only a wrong length")
    }
}

pub(crate) fn encapsulate(key: &PublicKey) -> (SecretBytes, Vec<u8>) {
    key.encapsulate().expect("an ML-KEM key is checked when it is read")
}
