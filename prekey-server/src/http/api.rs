use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, Request};
use axum::response::Response;
use axum::routing::any;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode, header};
use http_body_util::BodyExt;
use kwaay_core::Name;
use kwaay_proto::{Call, Code, Recognise, call_named};
use tokio::time::timeout;

use super::framing::Framing;
use super::quota::{Client, Hold, Quota, network};
use crate::calls::{Context, Reply, Verdict, Vetting, no_such_call};
use crate::error::{Fault, Outcome};
use crate::{Error, Service};

/// A body up to this size is bounded by the number of connections, and not charged to the buffer.
const SMALL_BODY: usize = 16 << 10;

/// The least buffer, which fits the largest request and answer.
const LEAST_BUFFER: usize = 8 << 20;

/// How long a token that was looked up counts as valid.
const FRESH: Duration = Duration::from_millis(500);

type Admit = Arc<dyn Fn(Applicant) -> Verdict + Send + Sync>;

/// The service's calls over HTTP, as `POST /v1/<call>`.
#[derive(Clone)]
pub struct Api {
    pub(super) service: Service,
    /// How many trusted proxies a request has passed.
    pub(super) proxies: usize,
    admit: Option<Admit>,
    in_flight: Arc<Quota>,
    buffer: Arc<Quota>,
}

/// Someone who asks for a new account.
#[derive(Debug)]
#[non_exhaustive]
pub struct Applicant {
    /// The name that they want.
    pub account: Name,
    /// What their client gave as its invite code, which can carry a login ticket of the app's.
    pub invite: String,
    /// The HTTP request's headers, and the extensions that the app's middleware added.
    pub request: Parts,
}

impl Api {
    /// The API of `service`.
    pub fn new(service: Service) -> Self {
        let limits = &service.0.options.limits;
        Self {
            in_flight: Quota::new(limits.requests_in_flight, 1),
            buffer: Quota::new(limits.buffer_bytes, LEAST_BUFFER),
            service,
            proxies: 0,
            admit: None,
        }
    }

    /// Lets the app decide who may make an account, in place of invite codes. Its error is the
    /// sentence that the applicant sees. It is not asked about a repeated registration, or about a
    /// device that joins an account, which that account's own devices approve.
    #[must_use]
    pub fn admit<F>(self, decide: impl Fn(Applicant) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        Self { admit: Some(Arc::new(move |applicant| Box::pin(decide(applicant)))), ..self }
    }

    /// Takes a client's address from the end of `X-Forwarded-For`. Otherwise it is axum's
    /// `ConnectInfo<SocketAddr>`, and without that registrations are not limited by address.
    #[must_use]
    pub fn behind_proxy(self, behind_proxy: bool) -> Self {
        self.behind_proxies(behind_proxy.into())
    }

    /// Like [`Self::behind_proxy`], for a chain of proxies that each append to `X-Forwarded-For`.
    #[must_use]
    pub fn behind_proxies(self, proxies: usize) -> Self {
        Self { proxies, ..self }
    }

    /// The routes, to serve, merge or nest under a prefix.
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        let api = Arc::new(self);
        Router::new().route("/v1/{*call}", any(|request| api.respond(request)))
    }

    pub(super) async fn respond(self: Arc<Self>, request: Request) -> Response {
        let started = Instant::now();
        let path = request.uri().path().strip_prefix("/v1/").unwrap_or_default();
        let name = call_named(path.trim_end_matches('/'));
        let mut framing = Framing { status: None, close: !request.is_end_stream(), hold: None };
        let outcome = match name {
            Some(name) if request.method() == Method::POST => {
                self.call(name, request, &mut framing).await
            }
            Some(_) => {
                framing.status = Some(StatusCode::METHOD_NOT_ALLOWED);
                Err(Fault::invalid("calls are made with POST"))
            }
            None => {
                framing.status = Some(StatusCode::NOT_FOUND);
                Err(no_such_call())
            }
        };
        framing.frame(&self.service.answer(name.unwrap_or_default(), started, outcome))
    }

    async fn call(&self, name: &str, request: Request, framing: &mut Framing) -> Outcome<Reply> {
        let (state, (parts, body)) = (&self.service.0, request.into_parts());
        let token = if name == Recognise::NAME { [0; 32] } else { token(&parts.headers)? };
        let context = Box::pin(Context::authenticate(state, name, &token)).await?;
        let network = self.address(&parts).and_then(network);
        if let (None, Some(network)) = (context.device(), network)
            && let Some(wait) = state.registrations.draw(network, state.micros())
        {
            let why = "too many requests without a known token come from this address";
            return Err(Fault::later(Code::RateLimited, wait, why));
        }

        let client = context.device().map(Client::Device).or(network.map(Client::Network));
        let mut hold = self.buffer.hold(client);
        let reading = Instant::now();
        let request = self.read(&context, body, &mut hold).await?;
        framing.close = false;
        let context =
            if reading.elapsed() < FRESH { context } else { Box::pin(context.again()).await? };
        let vetting = self.vetting(parts);
        // In a task of its own, so that a client that hangs up between a commit and its answer
        // does not keep the recipient from being woken.
        let slot = self.in_flight.take(client, 1).ok_or_else(busy)?;
        let call = tokio::spawn(async move {
            let _held = (slot, hold);
            context.dispatch(request, vetting).await
        });
        let served = call.await.map_err(|error| Error::Database(error.to_string()))??;
        let reply = served.finish().await?;
        let charge = reply.result.len().saturating_sub(SMALL_BODY);
        framing.hold = Some(self.buffer.take(client, charge).ok_or_else(busy)?);
        Ok(reply)
    }

    /// Reads a body. Memory is charged as it arrives, so an announced length reserves nothing.
    async fn read(&self, context: &Context, mut body: Body, hold: &mut Hold) -> Outcome<Bytes> {
        context.check_size(body.size_hint().lower())?;
        let limits = &self.service.0.options.limits;
        let (started, mut bytes) = (Instant::now(), Vec::new());
        loop {
            let earned = Duration::from_secs((bytes.len() / limits.min_body_rate.max(1)) as u64);
            let patience =
                limits.idle_timeout.saturating_sub(started.elapsed().saturating_sub(earned));
            let data = match timeout(patience, body.frame()).await {
                Ok(None) => return Ok(bytes.into()),
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(Some(Err(_))) => return Err(come_again("the request's body broke off")),
                Err(_) => return Err(come_again("the request's body came too slowly")),
            };
            let len = bytes.len() + data.len();
            context.check_size(len as u64)?;
            if !hold.grow_to(len.saturating_sub(SMALL_BODY)) {
                return Err(busy());
            }
            bytes.extend_from_slice(&data);
        }
    }

    fn vetting(&self, request: Parts) -> Vetting {
        self.admit.clone().map_or(Vetting::Own, |admit| {
            Vetting::App(Box::new(move |account, invite| {
                admit(Applicant { account, invite, request })
            }))
        })
    }

    fn address(&self, request: &Parts) -> Option<IpAddr> {
        // Each proxy adds one entry at the end. The client may have made up those before them.
        let forwarded = || {
            let lines = request.headers.get_all("x-forwarded-for").into_iter().rev();
            let entries = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
            let entry = str::from_utf8(entries.take(self.proxies).last()?).ok()?.trim();
            let with_port = entry.parse().map(|address: SocketAddr| address.ip());
            with_port.or(entry.parse()).ok()
        };
        let peer = request.extensions.get().map(|peer: &ConnectInfo<SocketAddr>| peer.ip());
        forwarded().or(peer)
    }
}

fn token(headers: &HeaderMap) -> Outcome<[u8; 32]> {
    let read = || {
        let (scheme, digits) =
            headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        hex::FromHex::from_hex(digits.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("bearer"))
    };
    let why = "a call needs the header Authorization: Bearer, with a token of 64 hex digits";
    read().ok_or_else(|| Fault::new(Code::UnknownToken, why))
}

fn busy() -> Fault {
    come_again("the server is busy")
}

fn come_again(why: &str) -> Fault {
    Fault::later(Code::Busy, Duration::from_secs(1), format!("{why}; try again"))
}
