mod database;
mod device;
mod postgres;
mod process;
mod program;
mod relay;

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use database::{Backend, Database};
pub use device::{Device, Link, letter, prekey_id, request, to_each};
use kwaay_proto::{Code, Refusal};
use kwaay_server::{Clock, Limits, Options, Service};
pub use postgres::{Cluster, empty_database, host_of, password_of, psql};
pub use process::{Http, Process, a_post_wakes_a_poll, command, post};
pub use program::{free_address, listening, program};
pub use relay::Relay;

pub const MINUTE: u64 = 60;
pub const DAY: u64 = 24 * 60 * MINUTE;

/// A service on a database of its own, whose clock moves only when told.
pub struct World {
    pub service: Service,
    pub database: Database,
    pub clock: Clock,
    seconds: Arc<AtomicU64>,
}

impl World {
    pub async fn new(backend: Backend) -> Self {
        Self::with_limits(backend, |_| {}).await
    }

    pub async fn with_limits(backend: Backend, adjust: impl FnOnce(&mut Limits)) -> Self {
        Self::with_options(backend, |options| adjust(&mut options.limits)).await
    }

    pub async fn with_options(backend: Backend, adjust: impl FnOnce(&mut Options)) -> Self {
        let start = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let seconds = Arc::new(AtomicU64::new(start));
        let ticks = seconds.clone();
        let clock: Clock =
            Arc::new(move || UNIX_EPOCH + Duration::from_secs(ticks.load(Ordering::SeqCst)));
        let mut options = Options::default();
        (options.clock, options.seed, options.sync) = (clock.clone(), Some(1), false);
        // No test of a call depends on how busy the machine is.
        options.database_timeout = Duration::from_secs(120);
        adjust(&mut options);
        let database = Database::new(backend).await;
        let service = Service::open(&database.location, options).await.unwrap();
        Self { service, database, clock, seconds }
    }

    pub fn pass(&self, seconds: u64) {
        self.seconds.fetch_add(seconds, Ordering::SeqCst);
    }

    pub fn set_back(&self, seconds: u64) {
        self.seconds.fetch_sub(seconds, Ordering::SeqCst);
    }

    /// A device that the server does not know yet.
    pub fn stranger(&self, address: &str) -> Device {
        Device::new(address, Link::Direct(self.service.clone()), self.clock.clone())
    }

    /// A new account with no receiver's prekeys.
    pub async fn account(&self, name: &str) -> Device {
        self.stranger(&format!("{name}/1")).registered().await
    }
}

/// The code of what must be a refusal, with a sentence to explain it.
#[track_caller]
pub fn code<T: Debug>(result: Result<T, Refusal>) -> Code {
    let refusal = result.unwrap_err();
    assert!(refusal.message.contains(' '), "{refusal:?}");
    refusal.code()
}

/// Waits until `condition` holds. The bound only keeps a broken test from hanging.
pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.expect("it never happened");
}
