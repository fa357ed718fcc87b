use std::error::Error as StdError;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kwaay_proto::{Answer, Code, MAX_PAGE_BYTES, Refusal};
use prost::Message;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};

#[cfg(feature = "kemtls")]
use super::kemtls::KemtlsConnector;
use super::url::{Scheme, ServerUrl};
use super::{Answering, BoxError, Given, Settings, Token, Transport, TransportError};
use crate::error::{Error, Result};

const MAX_ANSWER: usize = 2 * MAX_PAGE_BYTES;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough for a long poll, or for a full page on a slow link.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// The transport that a client uses by default, for an app that wants to wrap it. Nothing is sent
/// yet. With an `authority`, in PEM, the server's certificate must come from it rather than from
/// the system's authorities. A `kemtls://` server needs one.
pub fn connect(url: &str, authority: Option<&[u8]>) -> Result<Arc<dyn Transport>> {
    let (server, authority) = (Some(url.into()), authority.map(Vec::from));
    Given { server, authority, client_key: None }.settings()?.connect(None)
}

impl Settings {
    /// Nothing is sent yet. A KEMTLS server's certificate is remembered in `folder`.
    #[cfg_attr(not(feature = "kemtls"), expect(unused_variables))]
    pub fn connect(&self, folder: Option<&Path>) -> Result<Arc<dyn Transport>> {
        let (url, handshake) = (&self.url, Arc::default());
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.enforce_http(false);
        match url.scheme {
            Scheme::Http => Ok(Http::over(tcp, url, handshake)),
            Scheme::Https => {
                let tls = tls_config(self.authority.as_deref()).map_err(|error| {
                    Error::Settings(format!("no authority to trust for {url}: {error}"))
                })?;
                let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
                Ok(Http::over(connector.enable_http1().wrap_connector(tcp), url, handshake))
            }
            #[cfg(feature = "kemtls")]
            Scheme::Kemtls => {
                let connector = KemtlsConnector::new(tcp, self, folder, Arc::clone(&handshake))?;
                Ok(Http::over(connector, url, handshake))
            }
            #[cfg(not(feature = "kemtls"))]
            Scheme::Kemtls => Err(Error::Settings(format!("{url} needs the feature `kemtls`"))),
        }
    }
}

fn tls_config(authority: Option<&[u8]>) -> Result<ClientConfig, BoxError> {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?;
    let Some(pem) = authority else {
        return Ok(builder.with_native_roots()?.with_no_client_auth());
    };
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem) {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("the authority's file holds no PEM certificate".into());
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

struct Http<C> {
    client: Client<C, Full<Bytes>>,
    url: ServerUrl,
    /// Set by a KEMTLS connector.
    handshake: Arc<OnceLock<String>>,
}

impl<C: Connect + Clone + Send + Sync + 'static> Http<C> {
    fn over(connector: C, url: &ServerUrl, handshake: Arc<OnceLock<String>>) -> Arc<dyn Transport> {
        let mut builder = Client::builder(TokioExecutor::new());
        let client = builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT);
        Arc::new(Self { client: client.build(connector), url: url.clone(), handshake })
    }

    async fn post(
        &self,
        name: &str,
        token: &Token,
        body: Bytes,
    ) -> Result<Response<Bytes>, BoxError> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", hex::encode(token)))?;
        bearer.set_sensitive(true);
        let request = Request::post(format!("{}/v1/{name}", self.url))
            .header(AUTHORIZATION, bearer)
            .header(CONTENT_TYPE, kwaay_proto::CONTENT_TYPE)
            .body(Full::new(body))?;
        let response = match self.client.request(request.clone()).await {
            // The server may have closed a kept connection, and every call is safe to repeat.
            Err(error) if !legacy::Error::is_connect(&error) => self.client.request(request).await,
            other => other,
        };
        let (head, body) = response?.into_parts();
        Ok(Response::from_parts(head, Limited::new(body, MAX_ANSWER).collect().await?.to_bytes()))
    }
}

impl<C: Connect + Clone + Send + Sync + 'static> Transport for Http<C> {
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a> {
        Box::pin(async move {
            let response =
                tokio::time::timeout(CALL_TIMEOUT, self.post(name, token, request)).await;
            let answer =
                response.unwrap_or_else(|elapsed| Err(elapsed.into())).and_then(read_answer);
            answer.map_err(|error| {
                let causes = std::iter::successors(Some(&*error as &dyn StdError), |&e| e.source());
                let (url, cause) = (&self.url, causes.last().unwrap_or(&*error));
                // rustls's error is boxed inside `io::Error`s, which pass on only its text.
                let advice = if cause.is::<TransportError>() {
                    ""
                } else if cause.to_string().contains("certificate") {
                    "; check the address and the authority that this device trusts"
                } else {
                    "; check the address and that it is running"
                };
                TransportError(format!("cannot reach a K-Waay server at {url}: {cause}{advice}"))
            })
        })
    }

    fn via(&self) -> Option<&str> {
        self.handshake.get().map(String::as_str)
    }
}

fn read_answer(response: Response<Bytes>) -> Result<Answer, BoxError> {
    if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == kwaay_proto::CONTENT_TYPE) {
        return Ok(Answer::decode(response.into_body())?);
    }
    // A proxy in front of the server has answered.
    let code = match response.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Code::TooLarge,
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Code::Busy,
        status => return Err(format!("something else answered, with status {status}").into()),
    };
    let wait =
        response.headers().get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
    let message = response.status().to_string();
    let refusal = Refusal {
        code: code.into(),
        message,
        retry_after: wait.unwrap_or(0),
        ..Default::default()
    };
    Ok(Answer { refusal: Some(refusal), ..Answer::default() })
}
