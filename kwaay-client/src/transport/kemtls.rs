//! KEMTLS under the HTTP client, with PDK once the server's certificate is known.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use kwaay_kemtls::{
    Alert, Certificate, CertificateError, ClientConfig, Connector, Credentials, Info, Roots,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

use super::{BoxError, Settings, TransportError};
use crate::error::{Error, Result};

/// The server's certificate, in the device's folder.
const FILE: &str = "server.pem";

#[derive(Clone)]
pub(super) struct KemtlsConnector {
    tcp: HttpConnector,
    shared: Arc<Shared>,
}

struct Shared {
    connector: Connector,
    folder: Option<PathBuf>,
    /// Not trusted for being here: every handshake verifies it, and ignores it if that fails.
    known: Mutex<Option<Certificate>>,
    first_handshake: Arc<OnceLock<String>>,
}

impl KemtlsConnector {
    pub fn new(
        tcp: HttpConnector,
        settings: &Settings,
        folder: Option<&Path>,
        first_handshake: Arc<OnceLock<String>>,
    ) -> Result<Self> {
        let known = folder.and_then(|folder| Certificate::load(folder.join(FILE)).ok());
        let shared = Shared {
            connector: Connector::new(config(settings)?),
            folder: folder.map(PathBuf::from),
            known: Mutex::new(known),
            first_handshake,
        };
        Ok(Self { tcp, shared: Arc::new(shared) })
    }

    async fn connect(mut self, uri: Uri) -> Result<TokioIo<Box<dyn Stream>>, BoxError> {
        let host = uri.host().unwrap_or_default().to_owned();
        let tcp = self.tcp.call(uri).await?.into_inner();
        let shared = self.shared;
        let known = shared.known.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let stream = shared.connector.connect(&host, known.as_ref(), tcp).await.map_err(explain)?;
        let info = stream.info();
        shared.first_handshake.get_or_init(|| describe(info));
        if let Some(new) = info.peer_certificate.clone().filter(|new| Some(new) != known.as_ref()) {
            tokio::task::spawn_blocking(move || shared.remember(new)).await?;
        }
        Ok(TokioIo::new(Box::new(stream)))
    }
}

impl Service<Uri> for KemtlsConnector {
    type Response = TokioIo<Box<dyn Stream>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.tcp.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

/// A type of this crate's, so that it can be hyper's [`Connection`].
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl Stream for kwaay_kemtls::Stream<tokio::net::TcpStream> {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl Shared {
    /// Losing the file costs only a longer handshake, so it is not synced, and failing is no error.
    fn remember(&self, certificate: Certificate) {
        let write = |folder: &PathBuf| -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(certificate.to_pem().as_bytes())?;
            Ok(file.persist(folder.join(FILE)).map(drop)?)
        };
        if let Some(Err(error)) = self.folder.as_ref().map(write) {
            tracing::warn!(%error, "cannot remember the server's certificate");
        }
        *self.known.lock().unwrap_or_else(PoisonError::into_inner) = Some(certificate);
    }
}

fn config(Settings { url, authority, client_key }: &Settings) -> Result<ClientConfig> {
    let authority = authority.as_ref().ok_or_else(|| {
        Error::Settings(format!(
            "nothing is trusted on first use, so {url} needs the certificate of its authority"
        ))
    })?;
    let roots = Roots::from_pem(&String::from_utf8_lossy(authority))
        .map_err(|error| Error::Settings(format!("no authority to trust for {url}: {error}")))?;
    let config = ClientConfig::new(roots);
    let Some(pem) = client_key else { return Ok(config) };
    let credentials =
        Credentials::from_one_pem(&String::from_utf8_lossy(pem)).map_err(|error| {
            Error::Settings(format!("that is not a client certificate with its key: {error}"))
        })?;
    Ok(config.with_credentials(credentials))
}

fn describe(Info { mode, key_exchange, mutual, .. }: &Info) -> String {
    format!("{mode}, {key_exchange}{}", if *mutual { ", mutual" } else { "" })
}

/// A failed handshake in the user's terms, with what to do about it.
fn explain(error: io::Error) -> BoxError {
    use kwaay_kemtls::Error::{Alert as Told, Certificate as Refused, CertificateRequired};

    let error = match error.downcast() {
        Ok(error) => error,
        Err(other) => return other.into(),
    };
    Box::new(TransportError(match error {
        Refused(why @ CertificateError::Untrusted) => format!(
            "its certificate {why}; check the address and the authority that this device trusts"
        ),
        Refused(why @ CertificateError::WrongName(_)) => {
            format!("its certificate {why}; use a name or address that it was certified for")
        }
        Refused(why) => format!("its certificate {why}"),
        CertificateRequired | Told(Alert::CERTIFICATE_REQUIRED) => {
            "it requires a client certificate; ask its operator for one".into()
        }
        Told(why @ (Alert::UNKNOWN_CA | Alert::BAD_CERTIFICATE | Alert::CERTIFICATE_EXPIRED)) => {
            format!("it refused the client certificate ({why}); ask its operator for a new one")
        }
        other => format!("the KEMTLS handshake failed: {other}"),
    }))
}
