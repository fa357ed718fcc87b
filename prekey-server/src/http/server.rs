use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::routing::get;
use futures_util::future::BoxFuture;
use http::{Request, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::quota::{Client, Quota, network};
use crate::{Api, Service};

const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// How often the server checks that it could store a post, for its log, its metrics and its version.
const PROBE_EVERY: Duration = Duration::from_secs(5);

/// How much of an answer the system may hold unsent. It would take megabytes, and a slow reader
/// would then look stalled until it had read a third of them.
#[cfg(any(target_os = "linux", target_os = "android"))]
const MAX_UNSENT: u32 = 32 << 10;

/// How long a shutdown waits for the requests in flight.
const GRACE: Duration = Duration::from_secs(10);

/// The most bytes of a request's head, and of its body in one read.
const MAX_READ: usize = 32 << 10;

/// A connection that HTTP can run over.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A handshake that secures a connection, such as [`Tls`](crate::Tls). The server runs it in the
/// connection's own task and bounds its time.
pub trait Acceptor: Send + Sync + 'static {
    /// Runs the handshake.
    fn accept(&self, tcp: TcpStream) -> BoxFuture<'_, io::Result<Box<dyn Stream>>>;
}

/// Serves an [`Api`] with `/healthz` and `/readyz`, bounds its connections, and sweeps.
pub struct Server {
    api: Arc<Api>,
    connections: Arc<Quota>,
    listeners: Vec<(TcpListener, Site)>,
}

/// What a listener's connections share.
struct Site {
    service: Service,
    acceptor: Option<Box<dyn Acceptor>>,
    routes: Router,
    connections: Arc<Quota>,
    behind_proxy: bool,
}

impl Server {
    /// A server with no listeners yet.
    pub fn new(api: Api) -> Self {
        let connections = Quota::new(api.service.0.options.limits.connections, 1);
        Self { api: Arc::new(api), connections, listeners: Vec::new() }
    }

    /// Adds a listener for the API, and returns its address. Without an acceptor it is plain HTTP.
    pub fn listen(
        &mut self,
        address: SocketAddr,
        acceptor: Option<Box<dyn Acceptor>>,
    ) -> io::Result<SocketAddr> {
        let (api, service) = (self.api.clone(), self.api.service.clone());
        let ready = || async move {
            match service.is_ready().await {
                true => (StatusCode::OK, "ready\n"),
                false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
            }
        };
        let routes = Router::new()
            .route("/healthz", get(|| async { "ok\n" }))
            .route("/readyz", get(ready))
            .fallback(|request| api.respond(request));
        self.add(address, acceptor, routes, self.connections.clone())
    }

    /// Adds a plain listener for `/metrics`, and returns its address.
    pub fn listen_for_metrics(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        let service = self.api.service.clone();
        let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        let metrics = move || async move { ([(header::CONTENT_TYPE, kind)], service.metrics()) };
        // With a quota of its own, so that a full server can still be watched.
        self.add(address, None, Router::new().route("/metrics", get(metrics)), Quota::new(64, 1))
    }

    fn add(
        &mut self,
        address: SocketAddr,
        acceptor: Option<Box<dyn Acceptor>>,
        routes: Router,
        connections: Arc<Quota>,
    ) -> io::Result<SocketAddr> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // So that a restart gets its port at once. On Windows this would share the port instead.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let listener = socket.listen(4096)?;
        let address = listener.local_addr()?;
        let (service, behind_proxy) = (self.api.service.clone(), self.api.proxies > 0);
        self.listeners
            .push((listener, Site { service, acceptor, routes, connections, behind_proxy }));
        Ok(address)
    }

    /// Serves until `shutdown` completes or [`Service::check_version`] fails. Then it stops listening,
    /// ends the long polls, finishes the requests in flight and closes the service.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let (service, tasks) = (&self.api.service, TaskTracker::new());
        let sweeper = AbortOnDropHandle::new(tokio::spawn(sweep(service.clone())));
        let listen = |(listener, site)| {
            AbortOnDropHandle::new(tasks.spawn(accept(listener, Arc::new(site), tasks.clone())))
        };
        let listening: Vec<_> = self.listeners.into_iter().map(listen).collect();

        tokio::select! {
            () = shutdown => {}
            () = until_outdated(service) => {}
        }
        drop((sweeper, listening));
        service.0.closing.cancel();
        tasks.close();
        if timeout(GRACE, tasks.wait()).await.is_err() {
            tracing::warn!(connections = tasks.len(), "stopping without some slow clients");
        }
        service.close().await;
    }
}

async fn until_outdated(service: &Service) {
    while service.is_ready().await || service.check_version().is_ok() {
        sleep(PROBE_EVERY).await;
    }
}

async fn sweep(service: Service) {
    loop {
        if let Err(error) = service.sweep().await {
            tracing::error!(%error, "the sweep failed");
        }
        sleep(SWEEP_EVERY).await;
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>, tasks: TaskTracker) {
    loop {
        let (tcp, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // Most likely out of file descriptors, which only waiting can change.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let client = network(peer.ip()).filter(|_| !site.behind_proxy).map(Client::Network);
        let Some(slot) = site.connections.take(client, 1) else { continue };
        let site = site.clone();
        tasks.spawn(async move {
            let open = &site.service.0.metrics.connections;
            open.inc();
            if let Err(error) = site.serve(tcp, peer).await {
                tracing::debug!(%error, "a connection failed");
            }
            open.dec();
            drop(slot);
        });
    }
}

impl Site {
    async fn serve(&self, tcp: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let state = &self.service.0;
        let patience = state.options.limits.idle_timeout;
        tcp.set_nodelay(true)?;
        #[cfg(any(target_os = "linux", target_os = "android"))]
        {
            _ = socket2::SockRef::from(&tcp).set_tcp_notsent_lowat(MAX_UNSENT);
        }
        let stream = match &self.acceptor {
            None => Box::new(tcp),
            Some(acceptor) => {
                let handshake = timeout(patience, acceptor.accept(tcp));
                let Some(done) = state.closing.run_until_cancelled(handshake).await else {
                    return Ok(());
                };
                done??
            }
        };
        let mut stream = pin!(TimeoutWriter::new(stream));
        stream.as_mut().set_timeout_pinned(Some(patience));

        let routes = TowerToHyperService::new(self.routes.clone());
        let routes = service_fn(|mut request: Request<_>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            routes.call(request)
        });
        let served = {
            let mut connection = pin!(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(patience)
                    .max_buf_size(MAX_READ)
                    // hyper then keeps an answer's own bytes, and with them their charge.
                    .writev(true)
                    .serve_connection(TokioIo::new(stream.as_mut()), routes)
            );
            match state.closing.run_until_cancelled(connection.as_mut()).await {
                Some(served) => served,
                None => {
                    connection.as_mut().graceful_shutdown();
                    return connection.await.map_err(io::Error::other);
                }
            }
        };
        served.map_err(io::Error::other)?;
        // Closing on unread bytes resets the connection, and a client that is still sending a
        // refused body would never see why (RFC 9112, section 9.6).
        let (mut rest, mut sink) = (stream.take(8 << 20), tokio::io::sink());
        _ = timeout(Duration::from_secs(2), tokio::io::copy(&mut rest, &mut sink)).await;
        Ok(())
    }
}
