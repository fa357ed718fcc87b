//! Ed25519 (RFC 8032) from libsodium, verified by AWS-LC, which takes 80% of the time.

use std::ptr;

use rand_core::CryptoRng;

use crate::error::array;
use crate::{Error, Secret, libraries};

/// The length of a seed and of a verifying key.
pub const KEY_LEN: usize = 32;

/// The length of a signature.
pub const SIGNATURE_LEN: usize = 64;

/// A secret signing key: libsodium's seed followed by the verifying key.
#[derive(Debug)]
pub struct SigningKey(Secret<64>);

impl SigningKey {
    /// Draws a fresh key.
    pub fn generate(rng: &mut (impl CryptoRng + ?Sized)) -> Self {
        Self::import(Secret::random(rng).expose())
    }

    /// Derives the key from its seed.
    pub fn import(seed: &[u8; KEY_LEN]) -> Self {
        libraries::init();
        let (mut public, mut secret) = ([0; KEY_LEN], Secret::zero());
        let output = secret.expose_mut().as_mut_ptr();
        // SAFETY: the buffers have 32, 64 and 32 bytes.
        unsafe {
            libsodium_sys::crypto_sign_seed_keypair(public.as_mut_ptr(), output, seed.as_ptr())
        };
        Self(secret)
    }

    /// The seed.
    pub fn export(&self) -> &[u8; KEY_LEN] {
        &self.0.expose().as_chunks().0[0]
    }

    /// The matching public key.
    pub fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey(self.0.expose().as_chunks().0[1])
    }

    /// Signs `message`.
    pub fn sign(&self, message: &[u8]) -> [u8; SIGNATURE_LEN] {
        let mut signature = [0; SIGNATURE_LEN];
        // SAFETY: signature and key have 64 bytes each, and the length output may be null.
        unsafe {
            libsodium_sys::crypto_sign_detached(
                signature.as_mut_ptr(),
                ptr::null_mut(),
                message.as_ptr(),
                message.len() as u64,
                self.0.expose().as_ptr(),
            );
        }
        signature
    }
}

/// A public verifying key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerifyingKey([u8; KEY_LEN]);

impl VerifyingKey {
    /// Reads a key. One that is not a point verifies nothing.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        array("the Ed25519 key", bytes).copied().map(Self)
    }

    /// The standard encoding.
    pub fn as_bytes(&self) -> &[u8; KEY_LEN] {
        &self.0
    }

    /// Checks `signature` on `message`, refusing second encodings.
    pub fn verify(&self, message: &[u8], signature: &[u8]) -> Result<(), Error> {
        libraries::init();
        let signature = array::<SIGNATURE_LEN>("the Ed25519 signature", signature)?;
        // SAFETY: the signature has 64 bytes and the key 32.
        let status = unsafe {
            aws_lc_sys::ED25519_verify(
                message.as_ptr(),
                message.len(),
                signature.as_ptr(),
                self.0.as_ptr(),
            )
        };
        if status == 1 { Ok(()) } else { Err(Error::BadSignature) }
    }
}
