//! The crate through its public API.

#![allow(clippy::unwrap_used, clippy::panic)]

mod certificates;
mod handshakes;
mod records;
mod streams;
mod tampering;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kwaay_kemtls::*;

const NAME: &str = "example.org";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + 20_000 * DAY
}

/// From 1970 to the year 9999, for the tokio streams, which read the clock.
fn always() -> Validity {
    Validity::new(SystemTime::UNIX_EPOCH, now() + 2_900_000 * DAY).unwrap()
}

fn authority() -> Authority {
    Authority::generate("Test", Scheme::ml_dsa_44(), always()).unwrap()
}

/// Both ends of one kind of handshake.
#[derive(Clone, Debug)]
struct Setup {
    client: ClientConfig,
    server: ServerConfig,
    known: Option<Certificate>,
    mode: Mode,
    mutual: bool,
}

impl Setup {
    fn new(mode: Mode, mutual: bool) -> Self {
        Self::with(&authority(), Kem::default(), Kem::default(), mode, mutual)
    }

    fn with(
        authority: &Authority,
        exchange: Kem,
        long_term: Kem,
        mode: Mode,
        mutual: bool,
    ) -> Self {
        let issue = || authority.issue_server(&[NAME], long_term, always()).unwrap();
        let credentials = issue();
        let known = match mode {
            Mode::Kemtls => None,
            Mode::Pdk => Some(credentials.certificate().clone()),
            Mode::Fallback => Some(issue().certificate().clone()),
        };
        let mut client = ClientConfig::new(authority.roots()).with_key_exchange(exchange);
        let mut server = ServerConfig::new(credentials).with_key_exchanges([exchange]);
        if mutual {
            let credentials = authority.issue_client("alice", long_term, always()).unwrap();
            client = client.with_credentials(credentials);
            server = server.require_client_certificates(authority.roots());
        }
        Self { client, server, known, mode, mutual }
    }

    /// The four handshakes and both fallbacks.
    fn all() -> impl Iterator<Item = Self> {
        let modes = [Mode::Kemtls, Mode::Pdk, Mode::Fallback].into_iter();
        modes.flat_map(|mode| [false, true].map(|mutual| Self::new(mode, mutual)))
    }

    fn start(&self) -> Pair {
        self.start_as(NAME, now())
    }

    fn start_as(&self, name: &str, now: SystemTime) -> Pair {
        let config = Arc::new(self.client.clone());
        Pair {
            client: Connection::client(config, name, self.known.as_ref(), now).unwrap(),
            server: Connection::server(self.server.clone().into(), now),
        }
    }

    fn connect(&self) -> Pair {
        let pair = self.start().run();
        pair.assert_connected();
        pair
    }
}

#[derive(Debug)]
struct Pair {
    client: Connection,
    server: Connection,
}

impl Pair {
    /// One flight each way, through `wire`. Each side keeps its error.
    fn round_trip(&mut self, mut wire: impl FnMut(Vec<u8>) -> Vec<u8>) {
        let _ = self.server.receive(&wire(self.client.take_outgoing()));
        let _ = self.client.receive(&wire(self.server.take_outgoing()));
    }

    fn run(mut self) -> Self {
        while !self.client.outgoing().is_empty() {
            self.round_trip(|bytes| bytes);
        }
        self
    }

    fn assert_connected(&self) {
        for side in [&self.client, &self.server] {
            assert_eq!((side.check(), side.stage()), (Ok(()), Stage::Complete));
        }
    }

    /// The client's and the server's error, after a handshake that neither completed.
    fn errors(&self) -> (Error, Error) {
        assert!(self.client.stage() != Stage::Complete && self.server.stage() != Stage::Complete);
        (self.client.check().unwrap_err(), self.server.check().unwrap_err())
    }
}

fn split_records(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    while let [_, _, _, high, low, ..] = *bytes {
        let len = 5 + usize::from(u16::from_be_bytes([high, low]));
        records.push(bytes.split_off(..len).unwrap().to_vec());
    }
    records
}
