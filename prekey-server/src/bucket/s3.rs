//! A bucket through `object_store`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::Uri;
use http_body_util::BodyExt;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect};
use hyper_util::rt::TokioExecutor;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpResponseBody, HttpService,
};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use tokio::time::timeout;

use super::objects::{Bucket, Objects};
use crate::Error;

/// The longest that one request to the bucket takes.
const PATIENCE: Duration = Duration::from_secs(20);

struct S3 {
    store: AmazonS3,
    folder: Path,
}

impl Bucket {
    /// The bucket at `s3://BUCKET` or `s3://BUCKET/FOLDER`. `settings` are named like the usual
    /// environment variables, such as `AWS_ENDPOINT_URL`, `AWS_REGION`, `AWS_ACCESS_KEY_ID` and
    /// `AWS_SECRET_ACCESS_KEY`, and others are ignored. With no keys it uses the machine's role.
    pub fn s3(
        url: &str,
        settings: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, Error> {
        let malformed = || Error::Setup("expected a bucket such as s3://BUCKET/FOLDER".into());
        let (scheme, place) = url.trim().split_once("://").ok_or_else(malformed)?;
        let (name, folder) = place.split_once('/').unwrap_or((place, ""));
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !scheme.eq_ignore_ascii_case("s3") || name.is_empty() || !name.chars().all(plain) {
            return Err(malformed());
        }
        let folder = Path::parse(folder).map_err(|_| malformed())?;

        // A client repeats a call that failed, so the server need not try for long.
        let retry = RetryConfig { max_retries: 2, retry_timeout: PATIENCE, ..Default::default() };
        let mut builder = AmazonS3Builder::new().with_retry(retry);
        for (key, value) in settings {
            let (key, value) = (key.as_ref().to_ascii_lowercase(), value.as_ref().trim());
            match key.parse().ok().filter(|_| key.starts_with("aws_")) {
                Some(AmazonS3ConfigKey::Endpoint | AmazonS3ConfigKey::S3Endpoint)
                    if !is_endpoint(value) =>
                {
                    let why =
                        "the bucket's endpoint must be an http:// or https:// URL with no user";
                    return Err(Error::Setup(why.into()));
                }
                Some(key) => builder = builder.with_config(key, value),
                None => {}
            }
        }
        let store = builder.with_bucket_name(name).with_http_connector(Https::new()?).build();
        Ok(Self(Arc::new(S3 { store: store.map_err(failed)?, folder })))
    }
}

impl S3 {
    fn file(&self, file: i64) -> Path {
        self.folder.clone().join(format!("{file:016x}"))
    }

    fn chunk(&self, file: i64, index: u32) -> Path {
        self.file(file).join(index.to_string())
    }
}

#[async_trait]
impl Objects for S3 {
    async fn put(&self, file: i64, index: u32, bytes: Bytes) -> Result<(), Error> {
        self.store.put(&self.chunk(file, index), bytes.into()).await.map(drop).map_err(failed)
    }

    async fn get(&self, file: i64, index: u32) -> Result<Option<Bytes>, Error> {
        match self.store.get(&self.chunk(file, index)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map_err(failed)?.bytes().await.map(Some).map_err(failed),
        }
    }

    async fn erase(&self, file: i64) -> Result<(), Error> {
        let chunks = self.store.list(Some(&self.file(file))).map_ok(|object| object.location);
        self.store.delete_stream(chunks.boxed()).map_ok(drop).try_collect().await.map_err(failed)
    }
}

/// The HTTP client that the server has anyway. That of `object_store` would bring HTTP/2 into every
/// other client of the same program.
#[derive(Clone, Debug)]
struct Https(Client<HttpsConnector<connect::HttpConnector>, HttpRequestBody>);

impl Https {
    fn new() -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = connect::HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        Ok(Self(
            Client::builder(TokioExecutor::new()).build(https.enable_http1().wrap_connector(tcp)),
        ))
    }
}

impl HttpConnector for Https {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Https {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let exchange = async {
            let (head, body) = self.0.request(request).await?.into_parts();
            let body = HttpResponseBody::from(body.collect().await?.to_bytes());
            anyhow::Ok(HttpResponse::from_parts(head, body))
        };
        let answer = timeout(PATIENCE, exchange).await.unwrap_or_else(|late| Err(late.into()));
        // Every request of ours may be repeated. The text names the causes below the first too.
        answer
            .map_err(|why| HttpError::new_boxed(HttpErrorKind::Request, format!("{why:#}").into()))
    }
}

/// Errors quote the endpoint, so it must hold no password.
fn is_endpoint(text: &str) -> bool {
    let web = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    !text.contains(['@', '?']) && text.parse().is_ok_and(web)
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Bucket(cause.to_string())
}
