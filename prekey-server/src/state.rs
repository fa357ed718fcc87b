//! What all calls of one process share.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use kwaay_core::Name;
use kwaay_primitives::Domain;
use kwaay_proto::Code;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::db::{Db, Location, Settings};
use crate::error::{Error, Fault, Outcome};
use crate::health::Health;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::rate::Limiter;
use crate::waiters::Waiters;

pub(crate) const DOMAIN: Domain = Domain::new("kwaay server v1");

pub(crate) struct State {
    pub db: Db,
    pub options: Options,
    pub health: Health,
    pub lanes: Lanes,
    pub metrics: Metrics,
    pub waiters: Arc<Waiters>,
    pub requests: Limiter<i64>,
    pub registrations: Limiter<IpAddr>,
    /// Ends every long poll.
    pub closing: CancellationToken,
    secret: Vec<u8>,
}

impl State {
    pub async fn open(location: &Location, options: Options) -> Result<Self, Error> {
        let waiters = Arc::<Waiters>::default();
        let settings = Settings {
            create: options.create,
            sync: options.sync,
            connections: options.database_connections,
            timeout: options.database_timeout,
        };
        let db = Db::open(location, settings, waiters.clone()).await?;
        let fresh: [u8; 32] =
            options.seed.map_or_else(rand::random, |seed| StdRng::seed_from_u64(seed).random());
        let secret = db.secret(fresh).await?;
        Ok(Self {
            db,
            health: Health::default(),
            lanes: Lanes::default(),
            metrics: Metrics::new(),
            waiters,
            requests: Limiter::new(options.limits.request_rate),
            registrations: Limiter::new(options.limits.registration_rate),
            closing: CancellationToken::new(),
            secret,
            options,
        })
    }

    /// Microseconds since 1970.
    pub fn micros(&self) -> i64 {
        let elapsed = (self.options.clock)().duration_since(UNIX_EPOCH);
        elapsed.map_or(0, |elapsed| elapsed.as_micros().min(1 << 60) as i64)
    }

    /// Seconds since 1970.
    pub fn now(&self) -> i64 {
        self.micros() / 1_000_000
    }

    /// A positive number that nobody without the database can predict.
    pub fn keyed_hash(&self, purpose: &str, fields: &[&[u8]]) -> i64 {
        positive(&DOMAIN.digest(purpose, &[&[&self.secret[..]], fields].concat()))
    }

    /// Stands for a sending account in the rows of its recipients, which outlive the account.
    pub fn alias(&self, account: &Name) -> i64 {
        self.keyed_hash("alias", &[account.as_str().as_bytes()])
    }

    /// Wakes the long polls of `device`, in every process.
    pub fn ring(&self, device: i64) {
        self.waiters.wake(device);
        self.db.announce(device);
    }

    /// Refuses to store `bytes` more for a client if the disk needs them for deleting.
    pub fn take_room(&self, bytes: usize) -> Outcome<()> {
        let why = "the server's disk is nearly full; try again later";
        let full = || Fault::later(Code::Busy, Duration::from_secs(30), why);
        self.db.take_room(bytes).then_some(()).ok_or_else(full)
    }
}

/// Bounds how much of the database chunks can occupy, so that other calls do not queue behind them.
pub(crate) struct Lanes {
    pub writes: Semaphore,
    /// Fewer than SQLite has readers.
    pub reads: Semaphore,
}

impl Default for Lanes {
    fn default() -> Self {
        Self { writes: Semaphore::new(4), reads: Semaphore::new(3) }
    }
}

/// The first 63 bits of a digest. Zero and below have other meanings in the tables.
pub(crate) fn positive(digest: &[u8; 32]) -> i64 {
    (i64::from_be_bytes(digest.as_chunks().0[0]) & i64::MAX).max(1)
}
