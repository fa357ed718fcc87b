//! The TCP connection under everything else, and whether anything moves on it.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tower_service::Service;

use super::error::innermost;

/// How long nothing may move before a call or a handshake is given up.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A socket, with any tunnels and encryption on top.
pub(super) type Stream = Box<dyn Io>;

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// Counts the bytes that a socket has moved, in both directions.
#[derive(Clone, Default)]
pub(super) struct Meter(Arc<AtomicUsize>);

impl Meter {
    pub fn read(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }
}

/// Runs `work`, and gives it up once `reading` has stayed the same for `patience`. A reading of
/// `None` means that there is no socket to watch yet.
pub(super) async fn while_moving<T>(
    reading: impl Fn() -> Option<usize>,
    patience: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    // Silence is counted in looks, not read off the clock. A process that was suspended for hours
    // has then missed one look, and still reads the answer that came meanwhile.
    const LOOK: Duration = Duration::from_secs(5);

    let (mut work, mut last, mut silence) = (pin!(work), reading(), Duration::ZERO);
    while silence < patience {
        if let Ok(done) = tokio::time::timeout(LOOK, &mut work).await {
            return Some(done);
        }
        let now = reading();
        silence = if now.is_some() && now == last { silence + LOOK } else { Duration::ZERO };
        last = now;
    }
    None
}

/// Connects to the host and port of `uri`. The error is the system's reason.
pub(super) async fn open(uri: &Uri, meter: &Meter) -> Result<Stream, String> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.enforce_http(false);
    let tcp = connector.call(uri.clone()).await.map_err(|error| innermost(&error))?.into_inner();
    // Linux would take megabytes at once, and drain them unseen. Now writes keep step with the line.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    if let Err(error) = socket2::SockRef::from(&tcp).set_tcp_notsent_lowat(32 << 10) {
        tracing::debug!(%error, "cannot limit a socket's unsent bytes");
    }
    Ok(Box::new(Socket { tcp, meter: meter.clone() }))
}

struct Socket {
    tcp: TcpStream,
    meter: Meter,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.tcp).poll_read(cx, buf))?;
        self.meter.add(buf.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    /// Bytes for a peer that has hung up are dropped. It may have said why, as a front does that
    /// refuses a large body, and after a failed write hyper would not read that. The end of the
    /// connection shows in reading anyway.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};

        Poll::Ready(match ready!(Pin::new(&mut self.tcp).poll_write_vectored(cx, bufs)) {
            Err(error)
                if matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset) =>
            {
                Ok(bufs.iter().map(|buf| buf.len()).sum())
            }
            written => written.inspect(|&bytes| self.meter.add(bytes)),
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}
