use std::collections::HashSet;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_util::StreamExt;
use http::{HeaderValue, Request, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kwaay_core::Address;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::mpsc;
use tokio::time::timeout;
use url::Url;

use crate::{Error, Wake};

const QUEUE: usize = 1 << 16;
const AT_ONCE: usize = 32;
const PATIENCE: Duration = Duration::from_secs(5);

type Https = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A URL that gets a `POST` with the recipient's address, such as `bob/1`, as its whole body. A user
/// and password in it are sent as basic authentication. No part of it is ever shown.
#[derive(Clone)]
pub struct WakeUrl {
    uri: Uri,
    login: Option<HeaderValue>,
}

impl FromStr for WakeUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let mut url =
                Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let basic =
                format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(&login))));
            let mut basic = HeaderValue::try_from(basic).ok()?;
            basic.set_sensitive(true);
            url.set_username("").and(url.set_password(None)).ok()?;
            Some(Self { uri: url.as_str().parse().ok()?, login: (login != ":").then_some(basic) })
        };
        parse()
            .ok_or_else(|| Error::Setup("the wake URL must be an http:// or https:// URL".into()))
    }
}

impl std::fmt::Debug for WakeUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WakeUrl").finish_non_exhaustive()
    }
}

impl WakeUrl {
    /// Starts the task that posts to it. A post never waits for the hook, an address is queued
    /// once at a time, and a failure is logged and not retried.
    pub fn start(self) -> Result<Wake, Error> {
        let client = self.client().map_err(|error| {
            Error::Setup(format!("cannot load the authorities for the wake URL: {error}"))
        })?;
        let (queue, mut waiting) = mpsc::channel::<Address>(QUEUE);
        let queued = Arc::new(Mutex::new(HashSet::new()));
        let sent = queued.clone();
        let addresses = futures_util::stream::poll_fn(move |context| waiting.poll_recv(context));
        tokio::spawn(addresses.for_each_concurrent(AT_ONCE, move |address| {
            sent.lock().remove(&address);
            let posted = timeout(PATIENCE, self.clone().post(client.clone(), address));
            async move {
                if let Err(error) = posted.await.unwrap_or_else(|late| Err(late.into())) {
                    tracing::warn!(%error, "the wake URL failed");
                }
            }
        }));
        Ok(Arc::new(move |address| {
            let mut queued = queued.lock();
            if !queued.contains(address) && queue.try_send(address.clone()).is_ok() {
                queued.insert(address.clone());
            }
        }))
    }

    fn client(&self) -> Result<Https, Failure> {
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let tls = match self.uri.scheme_str() {
            Some("https") => tls.with_native_roots()?,
            _ => tls.with_root_certificates(RootCertStore::empty()),
        };
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
        Ok(Client::builder(TokioExecutor::new())
            .build(connector.https_or_http().enable_http1().build()))
    }

    async fn post(self, client: Https, address: Address) -> Result<(), Failure> {
        let mut request = Request::post(self.uri).header(header::CONTENT_TYPE, "text/plain");
        if let Some(login) = self.login {
            request = request.header(header::AUTHORIZATION, login);
        }
        let response = client.request(request.body(address.to_string().into())?).await?;
        let status = response.status();
        // Reading the body frees the connection for the next post.
        _ = Limited::new(response.into_body(), 64 << 10).collect().await;
        if status.is_success() { Ok(()) } else { Err(format!("it answered {status}").into()) }
    }
}
