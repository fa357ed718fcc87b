use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kwaay_core::Address;

use crate::bucket::Bucket;
use crate::limits::Limits;

/// Tells the time.
pub type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// Is told whose mailbox got an envelope, after the commit. It must not block.
pub type Wake = Arc<dyn Fn(&Address) + Send + Sync>;

/// How to run a [`Service`](crate::Service). Start from the default, and set fields.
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
    /// Whether a new account needs a code from [`Service::invite`](crate::Service::invite). By default it does not.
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
