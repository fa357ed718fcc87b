//! TLS 1.3, or 1.2 for a front or a proxy that knows no better.

use std::error::Error;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{AlertDescription, ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

use super::error::{causes, innermost};
use super::socket::Stream;
use super::{NetworkError, NetworkFault};

type BoxError = Box<dyn Error + Send + Sync>;

/// By default it trusts the system's authorities, which are loaded for the first connection.
#[derive(Default)]
pub(super) struct Tls(OnceCell<TlsConnector>);

impl Tls {
    /// Trusts only the authorities in `pem`.
    pub fn trusting(pem: &[u8]) -> Result<Self, BoxError> {
        // A byte order mark or an indent would hide the certificate that follows it.
        let text = String::from_utf8_lossy(pem).replace('\u{feff}', "");
        let text: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(text.as_bytes()) {
            roots.add(certificate?)?;
        }
        if roots.is_empty() {
            return Err("the authority's file holds no PEM certificate".into());
        }
        let config = builder()?.with_root_certificates(roots).with_no_client_auth();
        Ok(Self(TlsConnector::from(Arc::new(config)).into()))
    }

    pub async fn secure(&self, host: &str, stream: Stream) -> Result<Stream, NetworkError> {
        let connector = self.0.get_or_try_init(trusting_the_system).await.map_err(|error| {
            let why = format!("this system has no authority to check its certificate by ({error})");
            NetworkError::new(NetworkFault::Certificate, why)
        })?;
        let failed = |error: &(dyn Error + 'static)| {
            let why = format!("the TLS handshake failed: {}; check the address", innermost(error));
            certificate_error(error).unwrap_or(NetworkError::new(NetworkFault::Connect, why))
        };
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        let handshake = connector.connect(name.map_err(|error| failed(&error))?, stream);
        Ok(Box::new(handshake.await.map_err(|error| failed(&error))?))
    }
}

/// The error in the user's terms, if a handshake failed over either side's certificate. In TLS 1.3
/// the client hears that its own is missing only when it reads the first answer.
pub(super) fn certificate_error(error: &(dyn Error + 'static)) -> Option<NetworkError> {
    match causes(error).find_map(|cause| cause.downcast_ref())? {
        why @ rustls::Error::InvalidCertificate(_) => Some(NetworkError::new(
            NetworkFault::Certificate,
            format!("{why}; check the address and the authority that this device trusts"),
        )),
        rustls::Error::AlertReceived(AlertDescription::CertificateRequired) => {
            let why =
                "it requires a client certificate, which only a kemtls:// server can be shown";
            Some(NetworkError::new(NetworkFault::ClientKey, why))
        }
        _ => None,
    }
}

async fn trusting_the_system() -> Result<TlsConnector, BoxError> {
    let verified = tokio::task::spawn_blocking(|| builder()?.with_platform_verifier()).await??;
    Ok(Arc::new(verified.with_no_client_auth()).into())
}

fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()
}
