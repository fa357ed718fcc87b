use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rustls_pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, TrustAnchor, UnixTime,
};
use webpki::{EndEntityCert, KeyUsage};
use x509_cert::der::Decode;

use super::algorithms::{ML_DSA, MlDsa};
use super::files::{self, CERTIFICATE};
use crate::{Certificate, CertificateError, SetupError};

/// The authorities that one side trusts: at least one. Clones are cheap.
///
/// As in RFC 5280, an authority is its name and key. It is trusted for as long as it is listed,
/// whatever the dates in its own certificate.
#[derive(Clone, Debug)]
pub struct Roots(Arc<[TrustAnchor<'static>]>);

impl Roots {
    /// Reads every certificate in `text`. Each must be an ML-DSA authority's.
    pub fn from_pem(text: &str) -> Result<Self, SetupError> {
        match &files::blocks(CERTIFICATE, text)?[..] {
            [] => Err(SetupError::Pem(CERTIFICATE)),
            certificates => Self::from_certificates(certificates),
        }
    }

    /// Reads a PEM file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, SetupError> {
        files::load(path.as_ref(), Self::from_pem)
    }

    pub(super) fn from_certificates(certificates: &[CertificateDer]) -> Result<Self, SetupError> {
        let anchors = certificates.iter().map(|der| {
            authority_algorithm(&x509_cert::Certificate::from_der(der)?)?;
            Ok(webpki::anchor_from_trusted_cert(der).map_err(explain)?.to_owned())
        });
        anchors.collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn verify_server(
        &self,
        certificate: &Certificate,
        name: &ServerName,
        now: SystemTime,
    ) -> Result<(), CertificateError> {
        self.verify(certificate, KeyUsage::server_auth(), Some(name), now)
    }

    pub(crate) fn verify_client(
        &self,
        certificate: &Certificate,
        now: SystemTime,
    ) -> Result<(), CertificateError> {
        self.verify(certificate, KeyUsage::client_auth(), None, now)
    }

    fn verify(
        &self,
        certificate: &Certificate,
        role: KeyUsage,
        name: Option<&ServerName>,
        now: SystemTime,
    ) -> Result<(), CertificateError> {
        let der = CertificateDer::from(certificate.x509());
        let leaf = EndEntityCert::try_from(&der).map_err(explain)?;
        let algorithms = ML_DSA.each_ref().map(|set| set as &dyn SignatureVerificationAlgorithm);
        let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        leaf.verify_for_usage(&algorithms, &self.0, &[], now, role, None, None).map_err(explain)?;
        name.map_or(Ok(()), |name| {
            let wrong = |_| CertificateError::WrongName(name.to_str().into());
            leaf.verify_is_valid_for_subject_name(name).map_err(wrong)
        })
    }
}

/// Catches a server's certificate, or a web authority's, given in place of our authority's.
pub(super) fn authority_algorithm(
    certificate: &x509_cert::Certificate,
) -> Result<&'static MlDsa, SetupError> {
    let algorithm = &certificate.tbs_certificate().subject_public_key_info().algorithm;
    MlDsa::identified(algorithm).ok_or_else(|| {
        SetupError::Invalid("this is not an authority's certificate: its key is not ML-DSA".into())
    })
}

fn explain(error: webpki::Error) -> CertificateError {
    use webpki::Error::*;
    match error {
        UnknownIssuer
        | InvalidSignatureForPublicKey
        | UnsupportedSignatureAlgorithmContext(_)
        | UnsupportedSignatureAlgorithmForPublicKeyContext(_) => CertificateError::Untrusted,
        CertExpired { .. } => CertificateError::Expired,
        CertNotValidYet { .. } => CertificateError::NotYetValid,
        RequiredEkuNotFoundContext(_) => CertificateError::WrongRole,
        other => CertificateError::Malformed(other.to_string()),
    }
}
