use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use kwaay_core::{Address, Name};
use kwaay_primitives::Domain;
use kwaay_proto::{Answer, Token};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio_util::sync::CancellationToken;

use crate::calls::{Context, Reply, Vetting};
use crate::db::{Db, Settings};
use crate::error::Outcome;
use crate::files::{Bucket, Lanes};
use crate::health::Health;
use crate::metrics::Metrics;
use crate::rate::Limiter;
use crate::waiters::Waiters;
use crate::{Error, Limits, Location};

pub(crate) const DOMAIN: Domain = Domain::new("kwaay server v1");

/// Tells the time.
pub type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// Is told whose mailbox got an envelope, after the commit. It must not block.
pub type Wake = Arc<dyn Fn(&Address) + Send + Sync>;

/// How to run a [`Service`]. Start from the default, and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// What it allows.
    pub limits: Limits,
    /// Its clock. Only a long poll and the HTTP time-outs use tokio's instead.
    pub clock: Clock,
    /// For simulations: a seed for the secret of a new database, in place of the system's
    /// randomness. Nothing else in a call is random.
    #[doc(hidden)]
    pub seed: Option<u64>,
    /// Whether SQLite syncs the disk at each commit. Turn it off only in tests.
    pub sync: bool,
    /// Whether a missing SQLite file, or missing tables on PostgreSQL, are made. By default they are.
    pub create: bool,
    /// Whether a new account needs a code from [`Service::invite`]. By default it does not.
    pub require_invite: bool,
    /// The most connections to PostgreSQL, besides the one that listens.
    pub database_connections: u32,
    /// How long a statement may take on PostgreSQL. A call waits half of that for a lock or a
    /// connection, and a host that is silent for a third of it is given up.
    pub database_timeout: Duration,
    /// For push notifications.
    pub wake: Option<Wake>,
    /// Where the chunks of files go, if not into the database.
    pub bucket: Option<Bucket>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            clock: Arc::new(SystemTime::now),
            seed: None,
            sync: true,
            create: true,
            require_invite: false,
            database_connections: 16,
            database_timeout: Duration::from_secs(10),
            wake: None,
            bucket: None,
        }
    }
}

/// The prekey server without its HTTP. Clones share one database.
#[derive(Clone)]
pub struct Service(pub(crate) Arc<State>);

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

impl Service {
    /// Opens a SQLite file or a `postgres://` URL, and makes or migrates its tables.
    pub async fn open(location: impl Into<Location>, options: Options) -> Result<Self, Error> {
        let waiters = Arc::<Waiters>::default();
        let settings = Settings {
            create: options.create,
            sync: options.sync,
            connections: options.database_connections,
            timeout: options.database_timeout,
        };
        let db = Db::open(&location.into(), settings, waiters.clone()).await?;
        let fresh: [u8; 32] =
            options.seed.map_or_else(rand::random, |seed| StdRng::seed_from_u64(seed).random());
        let secret = db.secret(fresh).await?;
        Ok(Self(Arc::new(State {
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
        })))
    }

    /// Answers the call `name` for the device with `token`. `request` is an encoded
    /// [`Request`](kwaay_proto::Request). A successful answer comes only after its commit.
    pub async fn call(&self, name: &str, token: &Token, request: Bytes) -> Answer {
        let started = Instant::now();
        let outcome = async {
            let context = Context::authenticate(&self.0, name, token).await?;
            context.dispatch(request, Vetting::Own).await?.finish().await
        };
        self.0.answer(name, started, outcome.await)
    }

    /// Makes this the only process that serves a SQLite file, until it is closed. A second one would
    /// not wake the first one's long polls. An operator's calls need no such claim, and neither does
    /// PostgreSQL.
    pub async fn serve_alone(&self) -> Result<(), Error> {
        self.0.db.serve_alone().await
    }

    /// Whether a post could be stored now, which it finds out by a write. It answers within three
    /// seconds, and logs why not.
    pub async fn is_ready(&self) -> bool {
        let State { db, health, options, closing, .. } = &*self.0;
        !closing.is_cancelled() && health.probe(db, options.limits.envelope_bytes).await
    }

    /// Fails once the service has noticed that a later version has migrated its database. Every call
    /// fails from then on, so the process should stop.
    pub fn check_version(&self) -> Result<(), Error> {
        self.0.db.check_version()
    }

    /// This process's metrics, as OpenMetrics text for Prometheus.
    pub fn metrics(&self) -> String {
        self.0.metrics.long_polls.set(self.0.waiters.count() as i64);
        self.0.metrics.encode()
    }

    /// Ends the long polls, finishes the writes that have begun and lets go of the database, for
    /// every clone. A SQLite database is then one file again, which can be copied.
    pub async fn close(&self) {
        self.0.closing.cancel();
        self.0.db.close().await;
    }
}

impl std::fmt::Debug for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Service").finish_non_exhaustive()
    }
}

impl State {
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

    /// Frames and counts the end of a call.
    pub fn answer(&self, name: &str, started: Instant, outcome: Outcome<Reply>) -> Answer {
        let mut answer = Answer { time: self.now(), ..Answer::default() };
        match outcome {
            Ok(Reply { standing, result }) => {
                (answer.spent, answer.result) = (standing.count.spent, result);
                answer.tag = standing.count.tag.to_be_bytes().to_vec().into();
                answer.stock = standing.stock as u64;
            }
            Err(fault) => answer.refusal = Some(fault.into_refusal()),
        }
        let call = kwaay_proto::call_named(name).unwrap_or("unknown");
        let refusal = answer.refusal.as_ref().map(|refusal| refusal.code());
        self.metrics.answered(call, refusal, started.elapsed());
        answer
    }
}

/// The first 63 bits of a digest. Zero and below have other meanings in the tables.
pub(crate) fn positive(digest: &[u8; 32]) -> i64 {
    (i64::from_be_bytes(digest.as_chunks().0[0]) & i64::MAX).max(1)
}
