use std::future::poll_fn;
use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::record::MAX_CONTENT_LEN;
use crate::{Certificate, ClientConfig, Connection, Error, Info, ServerConfig, Stage};

/// How long a whole handshake may take, unless configured.
pub const DEFAULT_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The most that one write takes, and so the most that waits for a slow peer.
const MAX_WRITE_LEN: usize = 4 * MAX_CONTENT_LEN;

/// Opens client connections. Clones share the configuration.
#[derive(Clone, Debug)]
pub struct Connector {
    config: Arc<ClientConfig>,
    timeout: Duration,
}

impl Connector {
    /// A connector with [`DEFAULT_HANDSHAKE_TIMEOUT`].
    pub fn new(config: impl Into<Arc<ClientConfig>>) -> Self {
        Self { config: config.into(), timeout: DEFAULT_HANDSHAKE_TIMEOUT }
    }

    /// Bounds the whole handshake.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs the handshake with `server_name`, a DNS name or an IP address, over `io`.
    ///
    /// With `known`, a [`peer_certificate`](Info::peer_certificate) from earlier, it offers PDK. It
    /// returns once the server is explicitly authenticated, unless
    /// [`with_implicit_send`](ClientConfig::with_implicit_send) is on.
    pub async fn connect<T: AsyncRead + AsyncWrite + Unpin>(
        &self,
        server_name: &str,
        known: Option<&Certificate>,
        io: T,
    ) -> io::Result<Stream<T>> {
        let client =
            Connection::client(self.config.clone(), server_name, known, SystemTime::now())?;
        Stream::establish(client, io, self.timeout).await
    }
}

/// Answers clients. Clones share the configuration.
#[derive(Clone, Debug)]
pub struct Acceptor {
    config: Arc<ServerConfig>,
    timeout: Duration,
}

impl Acceptor {
    /// An acceptor with [`DEFAULT_HANDSHAKE_TIMEOUT`].
    pub fn new(config: impl Into<Arc<ServerConfig>>) -> Self {
        Self { config: config.into(), timeout: DEFAULT_HANDSHAKE_TIMEOUT }
    }

    /// Bounds the whole handshake.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs the handshake over `io`. Call it in the connection's own task, or one slow client holds
    /// up the rest.
    pub async fn accept<T: AsyncRead + AsyncWrite + Unpin>(&self, io: T) -> io::Result<Stream<T>> {
        let server = Connection::server(self.config.clone(), SystemTime::now());
        Stream::establish(server, io, self.timeout).await
    }
}

/// An encrypted stream over `T`.
///
/// Writes may stay buffered until `flush`. End with `shutdown`, which sends close_notify: without
/// it, the peer's read fails with [`io::ErrorKind::UnexpectedEof`]. A protocol error is an
/// [`io::Error`] around an [`Error`].
#[derive(Debug)]
pub struct Stream<T> {
    io: T,
    connection: Connection,
    /// For the handshake, which an implicit client completes while it reads.
    deadline: Pin<Box<Sleep>>,
}

impl<T> Stream<T> {
    /// Which handshake ran, and with whom.
    pub fn info(&self) -> &Info {
        self.connection.info().expect("a stream exists only once it could send")
    }

    /// Whether the peer is authenticated implicitly or explicitly.
    pub fn stage(&self) -> Stage {
        self.connection.stage()
    }

    /// Replaces the keys, as [`Connection::update_keys`] does, with the next write or flush.
    pub fn update_keys(&mut self) -> io::Result<()> {
        Ok(self.connection.update_keys()?)
    }

    /// The transport.
    pub fn get_ref(&self) -> &T {
        &self.io
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream<T> {
    async fn establish(connection: Connection, io: T, timeout: Duration) -> io::Result<Self> {
        let mut stream = Self { io, connection, deadline: Box::pin(sleep(timeout)) };
        poll_fn(|cx| stream.poll_handshake(cx)).await?;
        Ok(stream)
    }

    fn poll_handshake(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            self.connection.check()?;
            let flushed = Pin::new(&mut *self).poll_flush(cx)?.is_ready();
            if !self.connection.can_send() {
                // It reads even while a flight is stuck: in a fallback both sides write at once.
                ready!(self.poll_receive(cx))?;
            } else if flushed {
                return Poll::Ready(Ok(()));
            } else {
                ready!(self.deadline.as_mut().poll(cx));
                return Poll::Ready(Err(Error::TimedOut.into()));
            }
        }
    }

    /// Gives the connection more bytes, their end, or the news that time is up. A protocol error
    /// stays in the connection, behind the data that came before it.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut space = [MaybeUninit::uninit(); MAX_CONTENT_LEN];
        let mut buffer = ReadBuf::uninit(&mut space);
        let outcome = match Pin::new(&mut self.io).poll_read(cx, &mut buffer)? {
            Poll::Ready(()) if buffer.filled().is_empty() => self.connection.receive_end(),
            Poll::Ready(()) => self.connection.receive(buffer.filled()),
            Poll::Pending if self.stage() == Stage::Complete => return Poll::Pending,
            Poll::Pending => {
                ready!(self.deadline.as_mut().poll(cx));
                self.connection.time_out()
            }
        };
        if outcome.is_err() {
            // The alert gets one try: a peer that does not read must not keep us here.
            let _ = Pin::new(self).poll_flush(cx);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_deliver(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.connection.outgoing().is_empty() {
            match ready!(Pin::new(&mut self.io).poll_write(cx, self.connection.outgoing()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => self.connection.advance_outgoing(len),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncRead for Stream<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let space = buffer.initialize_unfilled_to(buffer.remaining().min(MAX_CONTENT_LEN));
            let len = self.connection.read(space);
            buffer.advance(len);
            if len > 0 || buffer.remaining() == 0 || self.connection.peer_closed() {
                return Poll::Ready(Ok(()));
            }
            self.connection.check()?;
            ready!(self.poll_receive(cx))?;
        }
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Stream<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_deliver(cx))?;
        let len = data.len().min(MAX_WRITE_LEN);
        self.connection.send(&data[..len])?;
        // The data is taken, whether or not the transport has room for it now.
        let _ = self.poll_deliver(cx)?;
        Poll::Ready(Ok(len))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_deliver(cx))?;
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.connection.close();
        ready!(self.poll_deliver(cx))?;
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
