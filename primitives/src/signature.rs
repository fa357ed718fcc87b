//! Post-quantum signatures from liboqs, which draws its coins from the operating system. AWS-LC
//! verifies ML-DSA.

use std::fmt;
use std::sync::LazyLock;

use oqs_sys::sig::{self as ffi, OQS_SIG, OQS_STATUS::OQS_SUCCESS};

use crate::aws_lc::MlDsa;
use crate::error::check_len;
use crate::{Error, SecretBytes, libraries};

/// One of liboqs's signature schemes whose signatures have a fixed length.
#[derive(Clone, Copy)]
pub struct Scheme {
    name: &'static str,
    oqs: &'static OQS_SIG,
}

// SAFETY: the descriptor is never written or freed, and its pointers lead to constants and to
// functions that keep no state.
unsafe impl Send for Scheme {}
// SAFETY: as above.
unsafe impl Sync for Scheme {}

impl Scheme {
    /// ML-DSA-44 (FIPS 204), with an empty context.
    pub fn ml_dsa_44() -> Self {
        Self::named("ML-DSA-44").expect("ML-DSA is always built")
    }

    /// ML-DSA-65 (FIPS 204), with an empty context.
    pub fn ml_dsa_65() -> Self {
        Self::named("ML-DSA-65").expect("ML-DSA is always built")
    }

    /// ML-DSA-87 (FIPS 204), with an empty context.
    pub fn ml_dsa_87() -> Self {
        Self::named("ML-DSA-87").expect("ML-DSA is always built")
    }

    /// Falcon-512 with signatures padded to 666 bytes.
    pub fn falcon_512() -> Self {
        Self::named("Falcon-padded-512").expect("Falcon is always built")
    }

    /// The scheme that liboqs calls `name`, in any letter case, if it is in this build.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().iter().copied().find(|scheme| scheme.name.eq_ignore_ascii_case(name))
    }

    /// Every scheme in this build, but for Falcon's unpadded forms.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Scheme>> = LazyLock::new(|| {
            let (count, name_of) = (ffi::OQS_SIG_algs_length, ffi::OQS_SIG_alg_identifier);
            let padded = |name: &str| !matches!(name, "Falcon-512" | "Falcon-1024");
            // SAFETY: these are liboqs's own for signatures.
            let all = unsafe { libraries::algorithms(count, name_of, ffi::OQS_SIG_new, padded) };
            all.map(|(name, oqs)| Scheme { name, oqs }).collect()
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

    /// The length of a verifying key.
    pub fn public_key_len(self) -> usize {
        self.oqs.length_public_key
    }

    /// The length of a signing key.
    pub fn secret_key_len(self) -> usize {
        self.oqs.length_secret_key
    }

    /// The length of every signature.
    pub fn signature_len(self) -> usize {
        self.oqs.length_signature
    }

    /// Makes a key pair.
    pub fn generate(self) -> (SigningKey, VerifyingKey) {
        let mut public: Box<[u8]> = vec![0; self.public_key_len()].into();
        let mut secret = SecretBytes::zeros(self.secret_key_len());
        // SAFETY: both buffers have the descriptor's lengths.
        let status = self.scrubbed(|| unsafe {
            ffi::OQS_SIG_keypair(self.oqs, public.as_mut_ptr(), secret.expose_mut().as_mut_ptr())
        });
        assert_eq!(status, OQS_SUCCESS, "key generation has no input to refuse");
        (SigningKey { scheme: self, bytes: secret }, VerifyingKey { scheme: self, bytes: public })
    }

    /// Reads a verifying key.
    pub fn verifying_key(self, bytes: &[u8]) -> Result<VerifyingKey, Error> {
        check_len("the verifying key", bytes, self.public_key_len())?;
        Ok(VerifyingKey { scheme: self, bytes: bytes.into() })
    }

    /// Runs a call into liboqs, then wipes the stack that it used, where it leaves parts of the key.
    fn scrubbed(self, call: impl FnOnce() -> ffi::OQS_STATUS) -> ffi::OQS_STATUS {
        let status = call();
        // A thread with a small stack must still be able to use the suites' own schemes.
        match self.level() {
            ..=2 => zeroize::zeroize_stack::<{ 64 << 10 }>(),
            _ => zeroize::zeroize_stack::<{ 160 << 10 }>(),
        }
        status
    }
}

impl PartialEq for Scheme {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Scheme {}

impl fmt::Debug for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A secret signing key.
#[derive(Debug)]
pub struct SigningKey {
    scheme: Scheme,
    bytes: SecretBytes,
}

impl SigningKey {
    /// The expanded key in its standard encoding.
    pub fn export(&self) -> &[u8] {
        self.bytes.expose()
    }

    /// Signs `message`.
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.try_sign(message).expect("the key was generated here or checked when it was read")
    }

    fn try_sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let mut signature = vec![0; self.scheme.signature_len()];
        let mut written = 0;
        // SAFETY: the key and the signature have the descriptor's lengths.
        let status = self.scheme.scrubbed(|| unsafe {
            ffi::OQS_SIG_sign(
                self.scheme.oqs,
                signature.as_mut_ptr(),
                &mut written,
                message.as_ptr(),
                message.len(),
                self.bytes.expose().as_ptr(),
            )
        });
        (status == OQS_SUCCESS && written == signature.len()).then_some(signature)
    }
}

/// A public verifying key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyingKey {
    scheme: Scheme,
    bytes: Box<[u8]>,
}

impl VerifyingKey {
    /// The standard encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Reads what [`SigningKey::export`] gave for this key's pair. liboqs cannot derive one key
    /// from the other, so a trial signature must verify.
    pub fn signing_key(&self, bytes: &[u8]) -> Result<SigningKey, Error> {
        check_len("the signing key", bytes, self.scheme.secret_key_len())?;
        let key = SigningKey { scheme: self.scheme, bytes: SecretBytes::copy_of_slice(bytes) };
        let signs = key.try_sign(&[]).is_some_and(|signature| self.verify(&[], &signature).is_ok());
        signs.then_some(key).ok_or(Error::InvalidKey("the signing key"))
    }

    /// Checks `signature` on `message`. The exact length is required, because liboqs would also
    /// take a Falcon signature without its padding: a second encoding of the same signature.
    pub fn verify(&self, message: &[u8], signature: &[u8]) -> Result<(), Error> {
        check_len("the signature", signature, self.scheme.signature_len())?;
        let valid = match MlDsa::named(self.scheme.name) {
            Some(ml_dsa) => ml_dsa.verify(&self.bytes, message, signature),
            None => self.verify_by_liboqs(message, signature),
        };
        if valid { Ok(()) } else { Err(Error::BadSignature) }
    }

    fn verify_by_liboqs(&self, message: &[u8], signature: &[u8]) -> bool {
        // SAFETY: the key has the descriptor's length, and the other two come with theirs.
        let status = unsafe {
            ffi::OQS_SIG_verify(
                self.scheme.oqs,
                message.as_ptr(),
                message.len(),
                signature.as_ptr(),
                signature.len(),
                self.bytes.as_ptr(),
            )
        };
        status == OQS_SUCCESS
    }
}
