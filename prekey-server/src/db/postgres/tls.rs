//! TLS to PostgreSQL, with the meaning that libpq gives to `sslmode` and its files.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::db::url::Url;
use crate::pem;

pub(super) struct Tls {
    pub mode: SslMode,
    pub connector: MakeRustlsConnect,
}

/// How much of the server's certificate `sslmode` demands.
#[derive(Clone, Copy, PartialEq)]
enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

const MODES: [(&str, (SslMode, Check)); 6] = [
    ("prefer", (SslMode::Prefer, Check::Nothing)),
    ("disable", (SslMode::Disable, Check::Nothing)),
    ("allow", (SslMode::Prefer, Check::Nothing)),
    ("require", (SslMode::Require, Check::Nothing)),
    ("verify-ca", (SslMode::Require, Check::Issuer)),
    ("verify-full", (SslMode::Require, Check::IssuerAndName)),
];

impl Tls {
    pub fn new(url: &Url) -> Result<Self, String> {
        if url.get("sslcrl").is_some() {
            return Err("sslcrl is not supported".into());
        }
        let system = url.get("sslrootcert") == Some("system");
        // Anyone can get a public certificate for some name, so only the right name proves anything.
        let (mode, check) = url.choice("sslmode", if system { &MODES[5..] } else { &MODES })?;
        let own_roots = match mode {
            SslMode::Disable => None,
            _ => read(url, "sslrootcert", "root.crt").filter(|_| !system).transpose()?,
        };
        let roots = match (own_roots, check) {
            (Some(file), _) => Some(roots(certificates(&file, "sslrootcert")?)),
            (None, Check::Nothing) => None,
            (None, Check::Issuer) => return Err("sslmode=verify-ca needs sslrootcert".into()),
            (None, Check::IssuerAndName) => {
                Some(roots(rustls_native_certs::load_native_certs().certs))
            }
        };

        let provider = aws_lc_rs::default_provider();
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots, name: check == Check::IssuerAndName, algorithms };
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match read(url, "sslcert", "postgresql.crt") {
            Some(chain) if mode != SslMode::Disable => {
                let key = read(url, "sslkey", "postgresql.key").ok_or("sslcert needs sslkey")??;
                let key = PrivateKeyDer::from_pem_slice(&key)
                    .or(Err("sslkey holds no unencrypted PEM private key"))?;
                (config.with_client_auth_cert(certificates(&chain?, "sslcert")?, key))
                    .map_err(|error| format!("sslkey does not fit sslcert: {error}"))?
            }
            _ => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Self { mode, connector: MakeRustlsConnect::new(config) })
    }
}

/// The file that a parameter names, or else the one in `~/.postgresql` if that exists.
fn read(url: &Url, keyword: &str, default: &str) -> Option<Result<Vec<u8>, String>> {
    let default = || Some(std::env::home_dir()?.join(".postgresql").join(default));
    let file =
        url.get(keyword).map(PathBuf::from).or_else(|| default().filter(|at| at.exists()))?;
    Some(pem::read(&file).map_err(|error| format!("cannot read the file of {keyword}: {error}")))
}

fn certificates(file: &[u8], keyword: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    pem::certificates(file).ok_or_else(|| format!("{keyword} holds no PEM certificate"))
}

fn roots(certificates: Vec<CertificateDer<'static>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}

#[derive(Debug)]
struct Verifier {
    /// Without any, the link is encrypted and the server unproven.
    roots: Option<RootCertStore>,
    name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, all)?;
            if self.name {
                rustls::client::verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
