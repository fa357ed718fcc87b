use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::reload::Reloading;
use crate::{Acceptor, Error, Stream};

/// TLS 1.3, with X25519MLKEM768 preferred. A renewed certificate loads by itself.
pub struct Tls(Reloading<Arc<ServerConfig>>);

impl Tls {
    /// Reads a certificate chain and its private key from PEM files.
    pub fn from_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self, Error> {
        Reloading::new(vec![chain.as_ref().into(), key.as_ref().into()], configure).map(Self)
    }
}

impl Acceptor for Tls {
    fn accept(&self, tcp: TcpStream) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        let handshake = TlsAcceptor::from(self.0.get()).accept(tcp);
        Box::pin(async { Ok(Box::new(handshake.await?) as _) })
    }
}

fn configure(files: &[PathBuf], pem: &[Vec<u8>]) -> Result<Arc<ServerConfig>, Error> {
    let (chain_file, key_file) = (files[0].display(), files[1].display());
    let chain = crate::pem::certificates(&pem[0])
        .ok_or_else(|| Error::Setup(format!("{chain_file} holds no PEM certificate")))?;
    let key = PrivateKeyDer::from_pem_slice(&pem[1])
        .map_err(|_| Error::Setup(format!("{key_file} holds no unencrypted PEM private key")))?;
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            Error::Setup(format!("the key in {key_file} does not fit {chain_file}: {error}"))
        })?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config))
}
