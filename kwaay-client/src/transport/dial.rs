//! Opens the connections that the HTTP client asks for.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tower_service::Service;

use super::proxy::Proxy;
use super::socket::{self, Meter, PATIENCE, Stream, while_moving};
use super::tls::Tls;
use super::{NetworkError, NetworkFault};

/// Its errors come before any request is sent, so their faults are all `never_left`.
#[derive(Clone)]
pub(super) struct Dialer {
    proxy: Option<Arc<Proxy>>,
    security: Arc<Security>,
}

pub(super) enum Security {
    None,
    Tls(Tls),
    #[cfg(feature = "kemtls")]
    Kemtls(Arc<super::kemtls::Kemtls>),
}

impl Dialer {
    pub fn new(proxy: Option<Proxy>, security: Security) -> Self {
        Self { proxy: proxy.map(Arc::new), security: Arc::new(security) }
    }

    /// Which KEMTLS handshake opened the first connection.
    pub fn via(&self) -> Option<&str> {
        match &*self.security {
            #[cfg(feature = "kemtls")]
            Security::Kemtls(kemtls) => kemtls.first_handshake.get().map(String::as_str),
            _ => None,
        }
    }

    async fn dial(self, server: Uri) -> Result<Line, NetworkError> {
        let meter = Meter::default();
        let reading = || Some(meter.read());
        let opened = while_moving(reading, PATIENCE, self.open(&server, &meter)).await;
        let stream =
            opened.unwrap_or(Err("no answer".into())).map_err(|why| match &self.proxy {
                Some(proxy) => NetworkError::new(
                    NetworkFault::Proxy,
                    format!("the proxy {proxy} made no connection to it ({why})"),
                ),
                None => NetworkError::new(
                    NetworkFault::Connect,
                    format!("{why}; check the address and that it is running"),
                ),
            })?;
        let handshake = self.secure(server.host().unwrap_or_default(), stream);
        let stream = while_moving(reading, PATIENCE, handshake).await.ok_or_else(|| {
            NetworkError::new(
                NetworkFault::Connect,
                "the handshake got no answer; check the address",
            )
        })??;
        Ok(Line { stream: TokioIo::new(stream), meter })
    }

    async fn open(&self, server: &Uri, meter: &Meter) -> Result<Stream, String> {
        match &self.proxy {
            Some(proxy) => proxy.tunnel(server, meter).await,
            None => socket::open(server, meter).await,
        }
    }

    async fn secure(&self, host: &str, stream: Stream) -> Result<Stream, NetworkError> {
        match &*self.security {
            Security::None => Ok(stream),
            Security::Tls(tls) => tls.secure(host, stream).await,
            #[cfg(feature = "kemtls")]
            Security::Kemtls(kemtls) => Arc::clone(kemtls).secure(host, stream).await,
        }
    }
}

impl Service<Uri> for Dialer {
    type Response = Line;
    type Error = NetworkError;
    type Future = BoxFuture<'static, Result<Line, NetworkError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), NetworkError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        Box::pin(self.clone().dial(server))
    }
}

/// An open connection. A call that is given it finds the [`Meter`] among its extras.
pub(super) struct Line {
    stream: TokioIo<Stream>,
    meter: Meter,
}

impl Connection for Line {
    fn connected(&self) -> Connected {
        Connected::new().extra(self.meter.clone())
    }
}

impl Read for Line {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl Write for Line {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
