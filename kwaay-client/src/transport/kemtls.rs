//! KEMTLS under the HTTP client, with PDK once the server's certificate is known.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use kwaay_kemtls::{
    Alert, Certificate, CertificateError, ClientConfig, Connector, Credentials, Info, Roots,
};

use super::socket::Stream;
use super::{NetworkError, NetworkFault, Route, ServerUrl, Setting, SettingsError};

/// The server's certificate, in the device's folder.
const FILE: &str = "server.pem";

/// Out of the way: the caller ends a handshake in which nothing moves.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60 * 60);

pub(super) struct Kemtls {
    connector: Connector,
    folder: Option<PathBuf>,
    /// Not trusted for being here: every handshake verifies it, and ignores it if that fails.
    known: Mutex<Option<Certificate>>,
    pub first_handshake: OnceLock<String>,
}

impl Kemtls {
    pub fn new(
        route: &Route,
        url: &ServerUrl,
        folder: Option<&Path>,
    ) -> Result<Self, SettingsError> {
        let known = folder.and_then(|folder| Certificate::load(folder.join(FILE)).ok());
        Ok(Self {
            connector: Connector::new(config(route, url)?).with_timeout(HANDSHAKE_TIMEOUT),
            folder: folder.map(PathBuf::from),
            known: Mutex::new(known),
            first_handshake: OnceLock::new(),
        })
    }

    pub async fn secure(
        self: Arc<Self>,
        host: &str,
        stream: Stream,
    ) -> Result<Stream, NetworkError> {
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let stream = self.connector.connect(host, known.as_ref(), stream).await.map_err(explain)?;
        let info = stream.info();
        self.first_handshake.get_or_init(|| describe(info));
        if let Some(new) = info.peer_certificate.clone().filter(|new| Some(new) != known.as_ref()) {
            _ = tokio::task::spawn_blocking(move || self.remember(new)).await;
        }
        Ok(Box::new(stream))
    }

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

fn config(route: &Route, url: &ServerUrl) -> Result<ClientConfig, SettingsError> {
    let untrusted = |why| SettingsError::new(Setting::Authority, why);
    let authority = route.authority.as_ref().ok_or_else(|| {
        untrusted(format!(
            "nothing is trusted on first use, so {url} needs the certificate of its authority"
        ))
    })?;
    let roots = Roots::from_pem(&String::from_utf8_lossy(authority))
        .map_err(|error| untrusted(format!("no authority to trust for {url}: {error}")))?;
    let config = ClientConfig::new(roots);
    let Some(pem) = &route.client_key else { return Ok(config) };
    let credentials =
        Credentials::from_one_pem(&String::from_utf8_lossy(pem)).map_err(|error| {
            let why = format!("that is not a client certificate with its key: {error}");
            SettingsError::new(Setting::ClientKey, why)
        })?;
    Ok(config.with_credentials(credentials))
}

fn describe(Info { mode, key_exchange, mutual, .. }: &Info) -> String {
    format!("{mode}, {key_exchange}{}", if *mutual { ", mutual" } else { "" })
}

/// A failed handshake in the user's terms, with what to do about it.
fn explain(error: io::Error) -> NetworkError {
    use kwaay_kemtls::Error::{Alert as Told, Certificate as Refused, CertificateRequired};

    let certificate = |text: String| NetworkError::new(NetworkFault::Certificate, text);
    let client_key = |text: String| NetworkError::new(NetworkFault::ClientKey, text);
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Refused(why @ CertificateError::Untrusted)) => certificate(format!(
            "its certificate {why}; check the address and the authority that this device trusts"
        )),
        Some(Refused(why @ CertificateError::WrongName(_))) => certificate(format!(
            "its certificate {why}; use a name or address that it was certified for"
        )),
        Some(Refused(why)) => certificate(format!("its certificate {why}")),
        Some(CertificateRequired | Told(Alert::CERTIFICATE_REQUIRED)) => {
            client_key("it requires a client certificate; ask its operator for one".into())
        }
        Some(Told(
            why @ (Alert::UNKNOWN_CA | Alert::BAD_CERTIFICATE | Alert::CERTIFICATE_EXPIRED),
        )) => client_key(format!(
            "it refused the client certificate ({why}); ask its operator for a new one"
        )),
        _ => NetworkError::new(
            NetworkFault::Connect,
            format!("the KEMTLS handshake failed: {error}"),
        ),
    }
}
