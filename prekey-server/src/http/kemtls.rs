use std::io;
use std::path::{Path, PathBuf};

use futures_util::future::BoxFuture;
use kwaay_kemtls::{Credentials, Roots, ServerConfig, SetupError};
use tokio::net::TcpStream;

use super::reload::Reloading;
use crate::{Acceptor, Error, Stream};

/// KEMTLS, and KEMTLS-PDK for clients that know the certificate. Replaced files load by themselves.
pub struct Kemtls(Reloading<kwaay_kemtls::Acceptor>);

impl Kemtls {
    /// Reads the server's certificate and secret key from one PEM file. With `client_authority`,
    /// only clients with a certificate from an authority in that file can connect.
    pub fn from_files(key: &Path, client_authority: Option<&Path>) -> Result<Self, Error> {
        let files = [key].into_iter().chain(client_authority).map(PathBuf::from);
        Reloading::new(files.collect(), configure).map(Self)
    }
}

impl Acceptor for Kemtls {
    fn accept(&self, tcp: TcpStream) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async {
            let stream = self.0.get().accept(tcp).await?;
            let info = stream.info();
            tracing::debug!(handshake = %info.mode, mutual = info.mutual, "accepted");
            Ok(Box::new(stream) as _)
        })
    }
}

fn configure(files: &[PathBuf], pem: &[Vec<u8>]) -> Result<kwaay_kemtls::Acceptor, Error> {
    let unusable = |file: &Path, what: &str, error: SetupError| {
        Error::Setup(format!("{} is not {what}: {error}", file.display()))
    };
    let credentials = Credentials::from_one_pem(&String::from_utf8_lossy(&pem[0]))
        .map_err(|error| unusable(&files[0], "a KEMTLS certificate with its key", error))?;
    let mut config = ServerConfig::new(credentials);
    if let Some(authority) = pem.get(1) {
        let roots = Roots::from_pem(&String::from_utf8_lossy(authority))
            .map_err(|error| unusable(&files[1], "a KEMTLS authority", error))?;
        config = config.require_client_certificates(roots);
    }
    Ok(kwaay_kemtls::Acceptor::new(config))
}
