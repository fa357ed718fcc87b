use std::path::Path;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::algorithms::kem_identifier;
use super::files;
use crate::kem::SecretKey;
use crate::{Certificate, SetupError};

/// A server's or a client's certificate with its secret key. Clones share the key.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub(crate) certificate: Certificate,
    pub(crate) key: Arc<SecretKey>,
}

impl Credentials {
    /// Reads both parts, and checks that they belong together.
    pub fn from_pem(certificate: &str, key: &str) -> Result<Self, SetupError> {
        Self::with_key(Certificate::from_pem(certificate)?, key)
    }

    /// Reads what [`to_pem`](Self::to_pem) gave.
    pub fn from_one_pem(text: &str) -> Result<Self, SetupError> {
        Self::from_pem(text, text)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self, SetupError> {
        let certificate = Certificate::load(certificate)?;
        files::load(key.as_ref(), |key| Self::with_key(certificate, key))
    }

    /// Writes two new PEM files, the key for its owner only. It never replaces a file.
    pub fn save(
        &self,
        certificate: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<(), SetupError> {
        let certificate = (certificate.as_ref(), &*self.certificate.to_pem());
        files::save_pair(certificate, (key.as_ref(), &self.key_pem()))
    }

    /// The public part.
    pub fn certificate(&self) -> &Certificate {
        &self.certificate
    }

    /// The secret key as unencrypted PKCS #8.
    pub fn key_pem(&self) -> Zeroizing<String> {
        files::key_to_pem(&kem_identifier(self.certificate.kem()), &self.key.export())
    }

    /// The certificate and then the secret key, as one text.
    pub fn to_pem(&self) -> Zeroizing<String> {
        Zeroizing::new([&self.certificate.to_pem(), &**self.key_pem()].concat())
    }

    fn with_key(certificate: Certificate, pem: &str) -> Result<Self, SetupError> {
        let bytes = files::key_from_pem(&kem_identifier(certificate.kem()), pem)?;
        let matching = || {
            let key = certificate.kem().secret_key(&bytes).ok()?;
            let (shared, ciphertext) = certificate.key().encapsulate().ok()?;
            (key.decapsulate(&ciphertext).ok()? == shared).then_some(key)
        };
        let key = matching().ok_or(SetupError::KeyMismatch)?;
        Ok(Self { certificate, key: Arc::new(key) })
    }
}
