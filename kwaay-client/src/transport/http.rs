//! A call as an HTTP request.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use http::{Extensions, Request, StatusCode};
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::capture_connection;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kwaay_proto::{Answer, Call, Wait};
use tokio::sync::Semaphore;
use url::Url;

use super::answer::{self, Reply};
use super::dial::Dialer;
use super::socket::{Meter, PATIENCE, while_moving};
use super::{Answering, NetworkError, NetworkFault, ServerUrl, Token, Transport, TransportError};

/// Each call takes a connection. Further calls wait their turn.
const AT_ONCE: usize = 16;

/// Below the 30 s after which the server closes an unused connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// Below the 60 s of silence that most fronts allow.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

/// How much later than [`LONGEST_WAIT`] the answer to a long poll may come.
const WAIT_MARGIN: Duration = Duration::from_secs(15);

/// A request that has left the socket may still be draining from a buffer on the way, such as a
/// local proxy's. It gets time to do so at this many bytes a second.
const SLOWEST_DRAIN: u64 = 8 << 10;

const MAX_REDIRECTS: usize = 5;

pub(super) struct Http {
    /// It repeats a request only if a kept connection closed before taking any of it.
    client: Client<Dialer, Full<Bytes>>,
    dialer: Dialer,
    server: ServerUrl,
    turns: Semaphore,
    /// Where a 308 has sent each call, so that later bodies are not uploaded twice.
    moved: Mutex<HashMap<&'static str, Url>>,
}

impl Http {
    pub fn new(server: ServerUrl, dialer: Dialer) -> Self {
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(AT_ONCE)
            .build(dialer.clone());
        Self { client, dialer, server, turns: Semaphore::new(AT_ONCE), moved: Mutex::default() }
    }

    async fn follow(
        &self,
        name: &'static str,
        token: &Token,
        body: Bytes,
    ) -> Result<Answer, NetworkError> {
        let _turn = self.turns.acquire().await;
        let mut url = self.moved().get(name).cloned().unwrap_or_else(|| self.server.call(name));
        let mut for_good = true;
        for redirects in 0..=MAX_REDIRECTS {
            let (status, location) = match self.post(name, &url, token, body.clone()).await {
                Ok(Reply::Answer(answer)) => return Ok(*answer),
                Ok(Reply::Redirect { status, location }) => (status, location),
                // The request has left once already, whatever became of this one.
                Err(error) if redirects > 0 && error.fault.never_left() => {
                    return Err(NetworkError::new(NetworkFault::Lost, error.text));
                }
                Err(error) => return Err(error),
            };
            url = redirected(name, &url, status, &location)?;
            for_good &= status == StatusCode::PERMANENT_REDIRECT;
            if for_good {
                self.moved().insert(name, url.clone());
            }
        }
        Err(NetworkError::new(NetworkFault::Foreign, "it redirects again and again"))
    }

    async fn post(
        &self,
        name: &str,
        url: &Url,
        token: &Token,
        body: Bytes,
    ) -> Result<Reply, NetworkError> {
        let silence = if name == Wait::NAME { LONGEST_WAIT + WAIT_MARGIN } else { PATIENCE };
        let patience = silence + Duration::from_secs(body.len() as u64 / SLOWEST_DRAIN);
        let mut request = request(url, token, body).map_err(|error| {
            NetworkError::new(NetworkFault::Connect, format!("{error}; check the address"))
        })?;
        let connection = capture_connection(&mut request);
        let reading = || {
            let mut extras = Extensions::new();
            connection.connection_metadata().as_ref()?.get_extras(&mut extras);
            extras.get().map(Meter::read)
        };
        let stalled = |patience: Duration| {
            let why = format!("nothing has moved for {} s", patience.as_secs());
            NetworkError::new(NetworkFault::Stalled, why)
        };
        let head = while_moving(reading, patience, self.client.request(request)).await;
        let response = head.ok_or_else(|| stalled(patience))?.map_err(|e| answer::missing(&e))?;
        let reply = while_moving(reading, PATIENCE, answer::read(response)).await;
        reply.ok_or_else(|| stalled(PATIENCE))?
    }

    fn moved(&self) -> MutexGuard<'_, HashMap<&'static str, Url>> {
        self.moved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Transport for Http {
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a> {
        Box::pin(self.attempt(name, token, request).map_err(|error| TransportError(error.text)))
    }

    fn attempt<'a>(
        &'a self,
        name: &'static str,
        token: &'a Token,
        request: Bytes,
    ) -> Answering<'a, NetworkError> {
        Box::pin(self.follow(name, token, request).map_err(move |NetworkError { fault, text }| {
            self.moved().remove(name);
            let text = format!("cannot reach a K-Waay server at {}: {text}", self.server);
            NetworkError::new(fault, text)
        }))
    }

    fn longest_wait(&self) -> Duration {
        LONGEST_WAIT
    }

    fn via(&self) -> Option<&str> {
        self.dialer.via()
    }
}

fn request(url: &Url, token: &Token, body: Bytes) -> http::Result<Request<Full<Bytes>>> {
    let mut bearer = HeaderValue::try_from(format!("Bearer {}", hex::encode(token)))?;
    bearer.set_sensitive(true);
    Request::post(url.as_str())
        .header(AUTHORIZATION, bearer)
        .header(CONTENT_TYPE, kwaay_proto::CONTENT_TYPE)
        // hyper would leave it out for an empty body, which some fronts refuse.
        .header(CONTENT_LENGTH, body.len())
        .body(Full::new(body))
}

/// Where a redirect leads, if the token may follow it: only within the origin, and only by the two
/// statuses that ask for the same request again (RFC 9110, section 15.4).
fn redirected(
    name: &str,
    from: &Url,
    status: StatusCode,
    location: &str,
) -> Result<Url, NetworkError> {
    let foreign = |why: String| NetworkError::new(NetworkFault::Foreign, why);
    let to =
        from.join(location).map_err(|why| foreign(format!("it redirects to no URL: {why}")))?;
    // `Url::origin` knows no `kemtls://`.
    let same_origin = (from.scheme(), from.authority()) == (to.scheme(), to.authority());
    if same_origin
        && matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT)
    {
        return Ok(to);
    }
    let address = to.as_str().strip_suffix(&format!("/v1/{name}")).unwrap_or(to.as_str());
    Err(foreign(format!(
        "it redirects to {address:.300} with status {}; if the server has moved there, use that address",
        status.as_u16()
    )))
}
