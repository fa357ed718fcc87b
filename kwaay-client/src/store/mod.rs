//! A device's folder, and all of its SQL.
//!
//! All access is by whole transactions on a blocking thread, so that none spans an `await` and a
//! dropped future cannot leave one half done. Those that overlap share a commit.

mod contacts;
mod data;
mod deliveries;
mod device;
mod envelopes;
mod files;
mod front;
mod held;
mod inbox;
mod incoming;
mod key;
mod lock;
mod migrations;
mod notices;
mod outbox;
mod peers;
mod prekeys;
mod queue;
mod sessions;
mod siblings;
mod sql;
mod stamp;
mod tx;
mod vault;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use kwaay_core::{Address, DAY, Party, Time};
use kwaay_primitives::{Domain, Secret};
use rand::CryptoRng;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use tokio::sync::watch;

pub(crate) use self::contacts::Origin;
pub(crate) use self::device::{Device, Enrolment, StoredRoute};
pub(crate) use self::envelopes::{Envelope, Posted};
pub(crate) use self::files::{FileId, FileRow};
pub(crate) use self::front::{Front, NewDevice, Unlocked};
pub(crate) use self::held::HeldPayload;
pub(crate) use self::inbox::Item;
pub(crate) use self::incoming::{Acknowledgements, Arrival, ArrivalKind, Confirmable};
pub use self::key::{KeyKind, StoreKey};
pub(crate) use self::lock::Lock;
pub(crate) use self::notices::{Notice, NoticeKind};
pub(crate) use self::outbox::{MessageRow, Recipient};
pub(crate) use self::peers::{Owed, Peer};
pub(crate) use self::prekeys::{Kind, Prekey};
use self::queue::Queue;
pub(crate) use self::sessions::{Opening, SessionKey};
pub(crate) use self::siblings::Sibling;
pub(crate) use self::tx::Tx;
use crate::StoreError;
use crate::delay::{Delay, Delays};
use crate::error::Result;

/// Stored digests depend on this text, whatever the store's version.
pub(crate) const DOMAIN: Domain = Domain::new("K-Waay v1 client store");

/// How long an envelope can wait in a mailbox.
pub(crate) const MAILBOX: i64 = 30 * DAY;

pub(crate) type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;
pub(crate) type Rng = Box<dyn CryptoRng + Send>;

/// What a transaction needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Read,
    Lazy,
    Durable,
}

/// How a store runs.
#[derive(Clone)]
pub(crate) struct Runtime {
    pub clock: Clock,
    pub delays: Delays,
    /// Whether transactions run on the caller's thread, so that a simulation can be repeated.
    pub inline: bool,
}

/// An open store, and the identity in it.
pub(crate) struct Store {
    pub folder: PathBuf,
    pub runtime: Runtime,
    key: Arc<Secret<32>>,
    queue: Arc<Queue>,
}

/// A rule that runs in a transaction.
pub(crate) trait Rule<T>: FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static {}

impl<T, F: FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static> Rule<T> for F {}

impl Store {
    /// If the folder is a copy, `when_copied` runs before anything else does.
    pub async fn new(
        unlocked: Unlocked,
        runtime: Runtime,
        when_copied: impl Rule<()>,
    ) -> Result<Self> {
        let Unlocked { folder, data, key, party } = unlocked;
        let address = String::from_utf8_lossy(party.peer().address()).parse()?;
        let queue = Queue::new(data, party, address);
        let store = Self { folder: folder.clone(), runtime, key: key.into(), queue };
        let check = move |tx: &mut Tx<'_>| {
            if !stamp::is_original(tx.sql, &folder)? {
                when_copied(tx)?;
                stamp::renew(tx.sql, &folder)?;
            }
            Ok(())
        };
        store.write(check).await.map(|()| store)
    }

    pub fn party(&self) -> &Party {
        &self.queue.party
    }

    pub fn address(&self) -> &Address {
        &self.queue.address
    }

    /// Seconds since 1970.
    pub fn now(&self) -> i64 {
        Time::from((self.runtime.clock)()).unix()
    }

    /// Runs a rule that changes nothing.
    pub async fn read<T: Send + 'static>(&self, rule: impl Rule<T>) -> Result<T> {
        self.transact(Mode::Read, rule).await
    }

    /// Runs a rule whose changes a power cut may undo, until a later [`Store::write`] changes more.
    pub async fn note<T: Send + 'static>(&self, rule: impl Rule<T>) -> Result<T> {
        self.transact(Mode::Lazy, rule).await
    }

    /// Runs a rule whose changes are on the disk when this returns.
    pub async fn write<T: Send + 'static>(&self, rule: impl Rule<T>) -> Result<T> {
        self.transact(Mode::Durable, rule).await
    }

    /// Makes all that was noted durable.
    pub async fn sync(&self) -> Result<()> {
        // A commit syncs only if it writes a page, and this statement always does.
        self.write(|tx| Ok(tx.sql.0.pragma_update(None, "user_version", migrations::VERSION)?))
            .await
    }

    /// How many bytes of mail the disk has room for, or at least `wanted`.
    pub async fn room(&self, wanted: usize) -> Result<usize> {
        if data::room(&self.folder) < wanted {
            let queue = Arc::clone(&self.queue);
            blocking(move || {
                queue.tidy_now();
                Ok(())
            })
            .await?;
        }
        Ok(data::room(&self.folder))
    }

    /// Tells of each commit of this process that changes something.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.queue.changed.subscribe()
    }

    pub async fn change_key(&self, user: StoreKey) -> Result<()> {
        let (folder, key) = (self.folder.clone(), Arc::clone(&self.key));
        blocking(move || Front::open(&folder, false)?.change_key(&key, &user, &mut system_rng()))
            .await
    }

    async fn transact<T: Send + 'static>(&self, mode: Mode, rule: impl Rule<T>) -> Result<T> {
        let outcome = self.queue.push(mode, self.now(), rule);
        if self.runtime.inline {
            self.queue.run();
        } else {
            let queue = Arc::clone(&self.queue);
            drop(tokio::task::spawn_blocking(move || queue.run()));
        }
        let interrupted = |_| StoreError::Database("a transaction was interrupted".into());
        self.runtime.delays.watch(Delay::Store, outcome).await.map_err(interrupted)?
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.queue.close();
    }
}

pub(crate) fn system_rng() -> Rng {
    Box::new(UnwrapErr(SysRng))
}

/// Runs disk or CPU work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(shutdown)) => Err(StoreError::Database(shutdown.to_string()).into()),
    }
}
