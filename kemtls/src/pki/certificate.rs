use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use kwaay_primitives::Digest;
use rustls_pki_types::SubjectPublicKeyInfoDer;
use sha2::{Digest as _, Sha256};
use x509_cert::SubjectPublicKeyInfo;
use x509_cert::der::{Decode, Reader, SliceReader};

use super::algorithms::{DETACHED_KEY, identified_kem};
use super::files::{self, CERTIFICATE, PUBLIC_KEY};
use crate::kem::PublicKey;
use crate::{CertificateError, Kem, SetupError};

/// A well-formed X.509 certificate for a KEM key. Whether it is trusted is checked in each
/// handshake. Clones are cheap.
///
/// webpki reads no certificate above 64 KiB. One for a larger key, such as Classic McEliece's,
/// holds the key's digest, and the key follows it in every encoding.
#[derive(Clone)]
pub struct Certificate(Arc<Parsed>);

struct Parsed {
    bytes: Box<[u8]>,
    /// Where the X.509 part of `bytes` ends and a detached key begins.
    x509_len: usize,
    fingerprint: Digest,
    key: PublicKey,
    signature_len: usize,
    common_name: Option<String>,
    not_after: SystemTime,
}

impl Certificate {
    /// Reads what [`as_bytes`](Self::as_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, CertificateError> {
        let (der, detached) = bytes.split_at(SliceReader::new(bytes)?.tlv_bytes()?.len());
        let x509 = x509_cert::Certificate::from_der(der)?;
        let tbs = x509.tbs_certificate();
        Ok(Self(Arc::new(Parsed {
            key: subject_key(tbs.subject_public_key_info(), detached)?,
            bytes: bytes.into(),
            x509_len: der.len(),
            fingerprint: Sha256::digest(der).into(),
            signature_len: x509.signature().raw_bytes().len(),
            common_name: tbs.subject().common_name()?.map(String::from),
            not_after: tbs.validity().not_after.to_system_time(),
        })))
    }

    /// Reads the first certificate in `text`.
    pub fn from_pem(text: &str) -> Result<Self, SetupError> {
        let mut bytes = files::first_certificate(text)?.to_vec();
        if let Some(key) = files::blocks::<SubjectPublicKeyInfoDer>(PUBLIC_KEY, text)?.first() {
            bytes.extend_from_slice(key);
        }
        Ok(Self::from_bytes(&bytes)?)
    }

    /// Reads a PEM file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, SetupError> {
        files::load(path.as_ref(), Self::from_pem)
    }

    /// The DER encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// The PEM encoding.
    pub fn to_pem(&self) -> String {
        let mut text = files::to_pem(CERTIFICATE, self.x509());
        if let detached @ [_, ..] = &self.0.bytes[self.0.x509_len..] {
            text += &files::to_pem(PUBLIC_KEY, detached);
        }
        text
    }

    /// The KEM of the certified key.
    pub fn kem(&self) -> Kem {
        self.0.key.kem
    }

    /// The SHA-256 digest of the X.509 encoding.
    pub fn fingerprint(&self) -> &Digest {
        &self.0.fingerprint
    }

    /// The subject's common name, which for a client is the name that it was issued to.
    pub fn common_name(&self) -> Option<&str> {
        self.0.common_name.as_deref()
    }

    /// The last second in which it is valid.
    pub fn not_after(&self) -> SystemTime {
        self.0.not_after
    }

    pub(crate) fn key(&self) -> &PublicKey {
        &self.0.key
    }

    pub(crate) fn crypto_len(&self) -> usize {
        self.kem().public_key_len() + self.0.signature_len
    }

    pub(super) fn x509(&self) -> &[u8] {
        &self.0.bytes[..self.0.x509_len]
    }
}

/// webpki looks at neither the algorithm nor the length of a subject's key, so we do.
fn subject_key(
    info: &SubjectPublicKeyInfo,
    detached: &[u8],
) -> Result<PublicKey, CertificateError> {
    let bytes = info.subject_public_key.as_bytes().ok_or(CertificateError::UnsupportedKey)?;
    if info.algorithm.oid == DETACHED_KEY {
        if Sha256::digest(detached)[..] != *bytes {
            return Err(CertificateError::Malformed("its detached key is missing or wrong".into()));
        }
        return subject_key(&SubjectPublicKeyInfo::from_der(detached)?, &[]);
    }
    if !detached.is_empty() {
        return Err(CertificateError::Malformed("other data follows it".into()));
    }
    let key = identified_kem(&info.algorithm).and_then(|kem| kem.public_key(bytes).ok());
    key.ok_or(CertificateError::UnsupportedKey)
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

impl Eq for Certificate {}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Certificate");
        fields.field("common_name", &self.common_name()).field("kem", &self.kem());
        fields.finish_non_exhaustive()
    }
}
