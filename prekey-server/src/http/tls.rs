use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::{Acceptor, Error, Stream};

/// The files are read again for a new connection, but no more often than this.
const RECHECK: Duration = Duration::from_secs(1);

/// TLS 1.3, with X25519MLKEM768 preferred. A renewed certificate loads by itself.
pub struct Tls {
    files: [PathBuf; 2],
    loaded: Mutex<Loaded>,
}

struct Loaded {
    config: Arc<ServerConfig>,
    /// The outcome of the last read, good or bad, so that each change is logged once.
    seen: Result<[u8; 32], Error>,
    checked: Instant,
}

impl Tls {
    /// Reads a certificate chain and its private key from PEM files.
    pub fn from_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self, Error> {
        let files = [chain.as_ref().into(), key.as_ref().into()];
        let pem = read(&files)?;
        let (config, seen) = (configure(&files, &pem)?, Ok(digest(&pem)));
        Ok(Self { files, loaded: Mutex::new(Loaded { config, seen, checked: Instant::now() }) })
    }

    fn config(&self) -> Arc<ServerConfig> {
        let mut loaded = self.loaded.lock();
        if loaded.checked.elapsed() >= RECHECK {
            let pem = read(&self.files);
            let seen = pem.as_ref().map(digest).map_err(Clone::clone);
            if seen != loaded.seen {
                match pem.and_then(|pem| configure(&self.files, &pem)) {
                    Ok(config) => {
                        loaded.config = config;
                        tracing::info!("loaded the renewed certificate");
                    }
                    Err(error) => tracing::warn!(%error, "keeping the previous certificate"),
                }
            }
            (loaded.seen, loaded.checked) = (seen, Instant::now());
        }
        loaded.config.clone()
    }
}

impl Acceptor for Tls {
    fn accept(&self, tcp: TcpStream) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        let handshake = TlsAcceptor::from(self.config()).accept(tcp);
        Box::pin(async { Ok(Box::new(handshake.await?) as _) })
    }
}

fn read([chain, key]: &[PathBuf; 2]) -> Result<[Vec<u8>; 2], Error> {
    let read = |path: &Path| {
        std::fs::read(path)
            .map_err(|error| Error::Setup(format!("cannot read {}: {error}", path.display())))
    };
    Ok([read(chain)?, read(key)?])
}

fn digest([chain, key]: &[Vec<u8>; 2]) -> [u8; 32] {
    crate::service::DOMAIN.digest("certificate", &[chain, key])
}

fn configure(files: &[PathBuf; 2], pem: &[Vec<u8>; 2]) -> Result<Arc<ServerConfig>, Error> {
    let [chain_file, key_file] = files.each_ref().map(|path| path.display());
    let chain = CertificateDer::pem_slice_iter(&pem[0]).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain =
        chain.ok_or_else(|| Error::Setup(format!("{chain_file} holds no PEM certificate")))?;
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
