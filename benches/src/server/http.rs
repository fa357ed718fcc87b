//! The load generator's side of the wire.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::header::{AUTHORIZATION, HOST};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use kwaay_proto::{Answer, Call, Code, Request};
use prost::Message;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

/// Each has one request in flight.
pub const CONNECTIONS: usize = 64;

/// The longest that a call may take, with its repeats.
const PATIENCE: Duration = Duration::from_secs(60);

/// A call, ready to be sent.
pub struct Prepared<C> {
    authorization: String,
    body: Bytes,
    call: PhantomData<C>,
}

impl<C: Call> Prepared<C> {
    pub fn new(token: &[u8; 32], call: &C) -> Self {
        let body = Request { spent: 0, call: call.encode_to_vec().into(), ..Default::default() }
            .encode_to_vec()
            .into();
        Self { authorization: format!("Bearer {}", hex::encode(token)), body, call: PhantomData }
    }
}

/// What came of some calls, none of which was refused.
pub struct Answered<T> {
    /// In the order of the calls.
    pub results: Vec<T>,
    /// From the first request to the last answer.
    pub per_second: f64,
    /// Shortest first.
    latencies: Vec<Duration>,
}

impl<T> Answered<T> {
    /// The seconds within which `percent` of the calls were answered.
    pub fn latency(&self, percent: usize) -> f64 {
        self.latencies[(self.latencies.len() * percent).div_ceil(100) - 1].as_secs_f64()
    }
}

/// Makes one or more `calls` as fast as the server answers them on so many `connections`.
pub async fn send_all<C: Call>(
    server: SocketAddr,
    connections: usize,
    calls: Vec<Prepared<C>>,
) -> Result<Answered<C::Result>> {
    let connections = try_join_all((0..connections).map(|_| connect(server))).await?;
    let (queue, started) = (RefCell::new(calls.iter().enumerate()), Instant::now());
    let next = || queue.borrow_mut().next();
    let work = connections.into_iter().map(async |mut connection| {
        let mut done = Vec::new();
        while let Some((index, call)) = next() {
            let sent = Instant::now();
            let result = timeout(PATIENCE, send(&mut connection, call)).await??;
            done.push((index, result, sent.elapsed()));
        }
        anyhow::Ok(done)
    });
    let done = try_join_all(work).await.with_context(|| format!("a call to {}", C::NAME))?;
    let per_second = calls.len() as f64 / started.elapsed().as_secs_f64();

    let mut done: Vec<_> = done.into_iter().flatten().collect();
    done.sort_by_key(|&(index, ..)| index);
    let (results, mut latencies): (_, Vec<_>) =
        done.into_iter().map(|(_, result, latency)| (result, latency)).unzip();
    latencies.sort();
    Ok(Answered { results, per_second, latencies })
}

async fn connect(server: SocketAddr) -> Result<SendRequest<Full<Bytes>>> {
    let tcp = TcpStream::connect(server).await.context("cannot connect to the server")?;
    tcp.set_nodelay(true)?;
    let (sender, connection) = handshake(TokioIo::new(tcp)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Repeats a call for as long as the server is busy, as a client does.
async fn send<C: Call>(to: &mut SendRequest<Full<Bytes>>, call: &Prepared<C>) -> Result<C::Result> {
    loop {
        let request = http::Request::post(format!("/v1/{}", C::NAME))
            .header(HOST, "localhost")
            .header(AUTHORIZATION, &call.authorization)
            .body(Full::new(call.body.clone()))?;
        to.ready().await?;
        let answer = Answer::decode(to.send_request(request).await?.collect().await?.to_bytes())?;
        match answer.refusal {
            None => return Ok(C::Result::decode(answer.result)?),
            Some(refusal) if refusal.code() == Code::Busy => {
                sleep(Duration::from_secs(refusal.retry_after.into())).await;
            }
            Some(refusal) => bail!("the server refused it: {}", refusal.message),
        }
    }
}
