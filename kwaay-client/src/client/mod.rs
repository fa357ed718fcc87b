//! The calls that an app makes.

mod contacts;
mod devices;
mod receive;
mod send;
mod status;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use kwaay_core::{Address, Name, Suite};
use tokio::sync::Mutex;

pub use self::devices::Device;
pub use self::receive::Unread;
pub(crate) use self::receive::inbox_size;
pub use self::status::{Event, Pools, Status};
use crate::error::Result;
use crate::store::Store;
use crate::work::{Work, start_afresh};
use crate::{Builder, Report, StoreKey, Transport};

/// One device. Clones share it, and several processes may open the same folder.
#[derive(Clone)]
pub struct Client {
    pub(crate) store: Arc<Store>,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) inbox_limit: i64,
    /// Held by this client's [`Unread`], so that asking for another is an error and no deadlock.
    pub(crate) reading: Arc<Mutex<()>>,
}

impl Client {
    /// Starts to set up or open the device in `folder`.
    pub fn builder(folder: impl Into<PathBuf>, key: StoreKey) -> Builder {
        Builder::new(folder.into(), key)
    }

    /// Its account.
    pub fn name(&self) -> &Name {
        &self.store.address.account
    }

    /// Its account and device number.
    pub fn address(&self) -> &Address {
        &self.store.address
    }

    /// Its suite.
    pub fn suite(&self) -> Suite {
        self.store.party.suite()
    }

    /// Which handshake opened its first connection to a `kemtls://` server, in words for the user.
    pub fn via(&self) -> Option<&str> {
        self.transport.via()
    }

    /// Does all pending work: fetches and opens mail, sends receipts and resets, resends, and
    /// refills prekeys. New messages stay unread. It never sleeps on a backoff.
    pub async fn sync(&self) -> Result<Report> {
        let mut work = Work::begin(self).await?;
        let report = work.sync().await?;
        work.transact(|tx| tx.run("UPDATE device SET registered = 1 WHERE NOT registered", ()))
            .await?;
        Ok(report)
    }

    /// Drops every prekey secret and session, and publishes fresh prekeys. Conversations resume by
    /// themselves. Call it after restoring the store, in case the server cannot tell.
    pub async fn reset(&self) -> Result<Report> {
        Work::begin(self).await?.transact(start_afresh).await?;
        self.sync().await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.address())
    }
}
