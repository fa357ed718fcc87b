//! A TCP relay on loopback that delays, throttles and counts.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep_until};

use crate::Link;

/// How far ahead of the line the relay reads, so that late timers cost no speed.
const READ_AHEAD: Duration = Duration::from_millis(20);

/// Stands for a [`Link`] between clients and a server, until it is dropped.
///
/// All connections share the link's speed, and a new one first waits a round trip for TCP's
/// handshake. There is no loss and no slow start, and only TCP's payload counts.
pub struct Relay {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    task: JoinHandle<io::Result<()>>,
}

/// What has crossed a [`Relay`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// How many connections were opened.
    pub connections: usize,
    /// How many [`Turn`]s clients took.
    pub requests: usize,
    /// Bytes to the server.
    pub up: usize,
    /// Bytes from the server.
    pub down: usize,
}

/// A client speaks, on a new connection or after the server has. In plain HTTP, that is a request.
#[derive(Clone)]
pub struct Turn {
    /// When it began.
    pub at: SystemTime,
    /// Its first bytes, up to 1 KiB.
    pub opening: Bytes,
    /// All that had crossed before it.
    pub before: Traffic,
}

struct State {
    link: Link,
    traffic: Traffic,
    turns: Vec<Turn>,
    /// The open connections on which the client has spoken last.
    unanswered: Vec<usize>,
    /// When each direction of the line has sent all that it was given.
    free_at: [Instant; 2],
}

#[derive(Clone, Copy)]
enum Direction {
    Up,
    Down,
}

impl Relay {
    /// Listens on a free port, and passes each connection on to `server`.
    pub async fn start(server: SocketAddr, link: Link) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, free_at) = (listener.local_addr()?, [Instant::now(); 2]);
        let state =
            State { link, traffic: Traffic::default(), turns: vec![], unanswered: vec![], free_at };
        let state = Arc::new(Mutex::new(state));
        let task = tokio::spawn(accept(listener, server, Arc::clone(&state)));
        Ok(Self { address, state, task })
    }

    /// The address to give to clients of a plain HTTP server.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Changes the line, for open connections too.
    pub fn set_link(&self, link: Link) {
        self.state.lock().link = link;
    }

    /// The totals so far.
    pub fn traffic(&self) -> Traffic {
        self.state.lock().traffic
    }

    /// The turns since the totals were `earlier`.
    pub fn turns_since(&self, earlier: Traffic) -> Vec<Turn> {
        self.state.lock().turns[earlier.requests..].to_vec()
    }

    /// How many requests are waiting for the server to speak, as long polls do.
    pub fn unanswered(&self) -> usize {
        self.state.lock().unanswered.len()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Traffic {
    /// What has been added to `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            connections: self.connections - earlier.connections,
            requests: self.requests - earlier.requests,
            up: self.up - earlier.up,
            down: self.down - earlier.down,
        }
    }
}

impl State {
    fn count(&mut self, connection: usize, direction: Direction, bytes: &[u8]) {
        match direction {
            Direction::Up => {
                if !self.unanswered.contains(&connection) {
                    let opening = Bytes::copy_from_slice(&bytes[..bytes.len().min(1024)]);
                    self.turns.push(Turn { at: SystemTime::now(), opening, before: self.traffic });
                    self.unanswered.push(connection);
                    self.traffic.requests += 1;
                }
                self.traffic.up += bytes.len();
            }
            Direction::Down => {
                self.unanswered.retain(|&other| other != connection);
                self.traffic.down += bytes.len();
            }
        }
    }

    /// Queues `len` bytes for the line. Gives when they will have left, and when they arrive.
    fn schedule(&mut self, direction: Direction, len: usize) -> (Instant, Instant) {
        let free_at = &mut self.free_at[direction as usize];
        *free_at = Instant::now().max(*free_at) + self.link.time_for(len);
        (*free_at, *free_at + self.link.round_trip / 2)
    }

    /// Small on a slow line, so that connections take turns as their packets would.
    fn piece_len(&self) -> usize {
        let len =
            self.link.rate.map_or(usize::MAX, |rate| (rate * READ_AHEAD.as_secs_f64()) as usize);
        len.clamp(1460, 64 << 10)
    }
}

async fn accept(
    listener: TcpListener,
    server: SocketAddr,
    state: Arc<Mutex<State>>,
) -> io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let (client, state) = (listener.accept().await?.0, Arc::clone(&state));
        connections.spawn(async move {
            let (number, handshake) = {
                let mut state = state.lock();
                state.traffic.connections += 1;
                (state.traffic.connections, state.link.round_trip)
            };
            until(Instant::now() + handshake).await;
            // A failure on one side shows on the other as the end of the connection.
            _ = connect(client, server, number, &state).await;
            state.lock().unanswered.retain(|&other| other != number);
        });
        while connections.try_join_next().is_some() {}
    }
}

async fn connect(
    mut client: TcpStream,
    server: SocketAddr,
    number: usize,
    state: &Mutex<State>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let (up, down) = tokio::join!(
        carry(from_client, to_server, number, Direction::Up, state),
        carry(from_server, to_client, number, Direction::Down, state),
    );
    up.and(down)
}

async fn carry(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    connection: usize,
    direction: Direction,
    state: &Mutex<State>,
) -> io::Result<()> {
    let (line, mut arrivals) = mpsc::channel(1024);
    let depart = async move {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let most = state.lock().piece_len();
            let len = from.read(&mut buffer[..most]).await.unwrap_or(0);
            if len == 0 {
                return;
            }
            state.lock().count(connection, direction, &buffer[..len]);
            let (leaves, arrives) = state.lock().schedule(direction, len);
            if line.send((arrives, buffer[..len].to_vec())).await.is_err() {
                return;
            }
            until(leaves - READ_AHEAD).await;
        }
    };
    let arrive = async move {
        while let Some((arrives, bytes)) = arrivals.recv().await {
            until(arrives).await;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::join!(depart, arrive).1
}

/// tokio's timer would round even no wait up to a millisecond.
async fn until(time: Instant) {
    if time > Instant::now() {
        sleep_until(time).await;
    }
}
