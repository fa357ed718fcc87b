//! TLS 1.3 from rustls as a subject: full handshakes, one certificate a side, and no tickets.

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::{Result, ensure};
use kwaay_kemtls::Kem;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SignatureAlgorithm,
    SigningKey,
};
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs::{self, cipher_suite, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::version::TLS13;
use rustls::{
    ClientConfig, ClientConnection, Connection, HandshakeKind, RootCertStore, ServerConfig,
    ServerConnection,
};

use super::exchange::{End, Protocol};
use super::group;
use super::setting::{HOST, level};

pub struct Tls13 {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
    mutual: bool,
    crypto_bytes: usize,
}

impl Tls13 {
    pub fn classical(mutual: bool) -> Result<Self> {
        Self::new(kx_group::X25519, &rcgen::PKCS_ED25519, mutual)
    }

    pub fn post_quantum(kem: Kem, mutual: bool) -> Result<Self> {
        let algorithm = match level(kem).1.level() {
            ..=2 => &rcgen::PKCS_ML_DSA_44,
            3 => &rcgen::PKCS_ML_DSA_65,
            4.. => &rcgen::PKCS_ML_DSA_87,
        };
        Self::new(group::of(kem), algorithm, mutual)
    }

    fn new(
        group: &'static dyn SupportedKxGroup,
        algorithm: &'static SignatureAlgorithm,
        mutual: bool,
    ) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate_for(algorithm)?)?;
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone())?;
        let issue = |name: &str| -> Result<_> {
            let key = KeyPair::generate_for(algorithm)?;
            let certificate = CertificateParams::new([name.into()])?.signed_by(&key, &authority)?;
            Ok((vec![certificate.into()], PrivateKeyDer::from(key)))
        };
        let provider = Arc::new(CryptoProvider {
            kx_groups: vec![group],
            // Its fastest suite: the default one hashes with SHA-384.
            cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256],
            ..aws_lc_rs::default_provider()
        });
        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots.clone());
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?;
        let (mut client, server) = if mutual {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
            let (chain, key) = issue("client")?;
            let server = server.with_client_cert_verifier(verifier.build()?);
            (client.with_client_auth_cert(chain, key)?, server)
        } else {
            (client.with_no_client_auth(), server.with_no_client_auth())
        };
        let (chain, key) = issue(HOST)?;
        let mut server = server.with_single_cert(chain, key)?;
        client.resumption = Resumption::disabled();
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        let crypto_bytes = crypto_bytes(group, authority.key(), mutual)?;
        Ok(Self { client: client.into(), server: server.into(), mutual, crypto_bytes })
    }
}

/// rustls does not count them, so they are summed from specimens: both key shares, and for each
/// authenticated side its key, the authority's signature and its own.
fn crypto_bytes(group: &dyn SupportedKxGroup, key: &KeyPair, mutual: bool) -> Result<usize> {
    let started = group.start()?;
    let answered = group.start_and_complete(started.pub_key())?;
    let side = key.public_key_raw().len() + 2 * key.sign(&[])?.len();
    Ok(started.pub_key().len() + answered.pub_key.len() + side * (1 + usize::from(mutual)))
}

impl Protocol for Tls13 {
    type End = Connection;

    fn client(&self) -> Result<Connection> {
        Ok(ClientConnection::new(self.client.clone(), HOST.try_into()?)?.into())
    }

    fn server(&self) -> Result<Connection> {
        Ok(ServerConnection::new(self.server.clone())?.into())
    }

    fn crypto_bytes(&self, client: &Connection, server: &Connection) -> Result<usize> {
        let ran = (client.handshake_kind(), server.peer_certificates().is_some());
        ensure!(ran == (Some(HandshakeKind::Full), self.mutual), "another handshake ran: {ran:?}");
        Ok(self.crypto_bytes)
    }
}

impl End for Connection {
    fn receive(&mut self, mut flight: &[u8]) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        while !flight.is_empty() && self.read_tls(&mut flight)? > 0 {
            data.resize(self.process_new_packets()?.plaintext_bytes_to_read(), 0);
        }
        self.reader().read_exact(&mut data)?;
        Ok(data)
    }

    fn can_send(&self) -> bool {
        !self.is_handshaking()
    }

    fn send(&mut self, data: &[u8]) -> Result<()> {
        Ok(self.writer().write_all(data)?)
    }

    fn take_flight(&mut self) -> Result<Vec<u8>> {
        let mut flight = Vec::new();
        while self.wants_write() {
            self.write_tls(&mut flight)?;
        }
        Ok(flight)
    }
}
