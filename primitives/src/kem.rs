//! Key encapsulation from liboqs, which draws its coins from the operating system. AWS-LC derives
//! ML-KEM's keys and decapsulates.

use std::fmt;
use std::sync::LazyLock;

use oqs_sys::kem::{self as ffi, OQS_KEM, OQS_STATUS::OQS_SUCCESS};

use crate::aws_lc::MlKem;
use crate::error::check_len;
use crate::{Error, Secret, SecretBytes, libraries};

/// The length of the seed `d ‖ z` of FIPS 203.
pub const SEED_LEN: usize = 64;

const ML_KEM_MODULUS: u32 = 3329;

/// One of liboqs's KEMs.
#[derive(Clone, Copy)]
pub struct Kem {
    name: &'static str,
    oqs: &'static OQS_KEM,
}

// SAFETY: the descriptor is never written or freed, and its pointers lead to constants and to
// functions that keep no state.
unsafe impl Send for Kem {}
// SAFETY: as above.
unsafe impl Sync for Kem {}

impl Kem {
    /// ML-KEM-512 (FIPS 203).
    pub fn ml_kem_512() -> Self {
        Self::named("ML-KEM-512").expect("ML-KEM is always built")
    }

    /// ML-KEM-768 (FIPS 203).
    pub fn ml_kem_768() -> Self {
        Self::named("ML-KEM-768").expect("ML-KEM is always built")
    }

    /// ML-KEM-1024 (FIPS 203).
    pub fn ml_kem_1024() -> Self {
        Self::named("ML-KEM-1024").expect("ML-KEM is always built")
    }

    /// The KEM that liboqs calls `name`, in any letter case, if it is in this build.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().iter().copied().find(|kem| kem.name.eq_ignore_ascii_case(name))
    }

    /// Every KEM in this build.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Kem>> = LazyLock::new(|| {
            let (count, name_of) = (ffi::OQS_KEM_algs_length, ffi::OQS_KEM_alg_identifier);
            // SAFETY: these are liboqs's own for KEMs.
            let all = unsafe { libraries::algorithms(count, name_of, ffi::OQS_KEM_new, |_| true) };
            all.map(|(name, oqs)| Kem { name, oqs }).collect()
        });
        &ALL
    }

    /// liboqs's name for it.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The NIST security category that it claims, from 1 to 5.
    pub fn level(self) -> u8 {
        self.oqs.claimed_nist_level
    }

    /// The length of a public key.
    pub fn public_key_len(self) -> usize {
        self.oqs.length_public_key
    }

    /// The length of an expanded secret key.
    pub fn secret_key_len(self) -> usize {
        self.oqs.length_secret_key
    }

    /// The length of a ciphertext.
    pub fn ciphertext_len(self) -> usize {
        self.oqs.length_ciphertext
    }

    /// Makes a key pair.
    pub fn generate(self) -> (SecretKey, PublicKey) {
        if self.ml_kem().is_some() {
            let mut seed = Secret::zero();
            // SAFETY: the buffer comes with its length.
            unsafe { oqs_sys::rand::OQS_randombytes(seed.expose_mut().as_mut_ptr(), SEED_LEN) };
            return self.from_seed(&seed).expect("ML-KEM takes a seed");
        }
        self.keypair(|public, secret| {
            // SAFETY: `keypair` passes buffers of the descriptor's lengths.
            let status =
                unsafe { ffi::OQS_KEM_keypair(self.oqs, public.as_mut_ptr(), secret.as_mut_ptr()) };
            assert_eq!(status, OQS_SUCCESS, "key generation has no input to refuse");
        })
    }

    /// Derives a key pair from `seed`. `None` for any KEM but ML-KEM.
    pub fn from_seed(self, seed: &Secret<SEED_LEN>) -> Option<(SecretKey, PublicKey)> {
        let ml_kem = self.ml_kem()?;
        Some(self.keypair(|public, secret| ml_kem.derive(seed, public, secret)))
    }

    /// Reads a public key, with the modulus check of FIPS 203, section 7.2.
    pub fn public_key(self, bytes: &[u8]) -> Result<PublicKey, Error> {
        check_len("the KEM public key", bytes, self.public_key_len())?;
        if self.ml_kem().is_some() && !is_reduced(&bytes[..bytes.len() - 32]) {
            return Err(Error::InvalidKey("the KEM public key"));
        }
        Ok(PublicKey { kem: self, bytes: bytes.into() })
    }

    /// Reads what [`SecretKey::export`] gave.
    pub fn secret_key(self, bytes: &[u8]) -> Result<SecretKey, Error> {
        check_len("the KEM secret key", bytes, self.secret_key_len())?;
        Ok(SecretKey { kem: self, bytes: SecretBytes::copy_of_slice(bytes) })
    }

    fn ml_kem(self) -> Option<MlKem> {
        MlKem::named(self.name)
    }

    fn keypair(self, fill: impl FnOnce(&mut [u8], &mut [u8])) -> (SecretKey, PublicKey) {
        let mut public = PublicKey { kem: self, bytes: vec![0; self.public_key_len()].into() };
        let mut secret = SecretKey { kem: self, bytes: SecretBytes::zeros(self.secret_key_len()) };
        fill(&mut public.bytes, secret.bytes.expose_mut());
        (secret, public)
    }
}

impl PartialEq for Kem {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kem {}

impl fmt::Debug for Kem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A well-formed encapsulation key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    kem: Kem,
    bytes: Box<[u8]>,
}

impl PublicKey {
    /// The standard encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A fresh shared secret and its ciphertext. For ML-KEM, whose keys are checked when they are
    /// read, it cannot fail.
    pub fn encapsulate(&self) -> Result<(SecretBytes, Vec<u8>), Error> {
        let oqs = self.kem.oqs;
        let mut shared = SecretBytes::zeros(oqs.length_shared_secret);
        let mut ciphertext = vec![0; oqs.length_ciphertext];
        let (to_shared, to_ciphertext) =
            (shared.expose_mut().as_mut_ptr(), ciphertext.as_mut_ptr());
        // SAFETY: all three buffers have the descriptor's lengths.
        match unsafe { ffi::OQS_KEM_encaps(oqs, to_ciphertext, to_shared, self.bytes.as_ptr()) } {
            OQS_SUCCESS => Ok((shared, ciphertext)),
            _ => Err(Error::InvalidKey("the KEM public key")),
        }
    }
}

/// A decapsulation key.
#[derive(Debug)]
pub struct SecretKey {
    kem: Kem,
    bytes: SecretBytes,
}

impl SecretKey {
    /// The expanded key in its standard encoding.
    pub fn export(&self) -> &[u8] {
        self.bytes.expose()
    }

    /// The shared secret. ML-KEM answers a damaged ciphertext with a wrong secret, not an error.
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<SecretBytes, Error> {
        let oqs = self.kem.oqs;
        check_len("the KEM ciphertext", ciphertext, oqs.length_ciphertext)?;
        let mut shared = SecretBytes::zeros(oqs.length_shared_secret);
        let (output, key) = (shared.expose_mut(), self.bytes.expose());
        let opened = match self.kem.ml_kem() {
            Some(ml_kem) => ml_kem.decapsulate(key, ciphertext, output),
            // SAFETY: all three buffers have the descriptor's lengths.
            None => unsafe {
                ffi::OQS_KEM_decaps(oqs, output.as_mut_ptr(), ciphertext.as_ptr(), key.as_ptr())
                    == OQS_SUCCESS
            },
        };
        if opened { Ok(shared) } else { Err(Error::BadCiphertext) }
    }
}

/// Whether every 12-bit coefficient is below q. liboqs checks this only while it encapsulates,
/// which is too late for a key that is stored first.
fn is_reduced(packed: &[u8]) -> bool {
    packed.as_chunks().0.iter().all(|&[a, b, c]| {
        let pair = u32::from_le_bytes([a, b, c, 0]);
        pair & 0xfff < ML_KEM_MODULUS && pair >> 12 < ML_KEM_MODULUS
    })
}
