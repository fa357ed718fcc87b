//! A device's pending work. One process at a time does it, and a crash after any commit leaves
//! what the next sync needs to carry on.

mod batches;
mod encrypt;
mod expire;
mod fetch;
mod flush;
mod open;
mod prekeys;
mod refusals;
mod resets;
mod rosters;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use kwaay_proto::{Acknowledge, Status};

pub(crate) use self::flush::has_due_work;
pub(crate) use self::open::store_message;
pub(crate) use self::prekeys::{Kind, Offer, SHARED_POOL, make_batch, sender_prekeys};
pub(crate) use self::server::{exchange, start_afresh};
use crate::Client;
use crate::error::{Error, Result};
use crate::store::{Lock, Tx};

/// What one sync did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The prekeys that were opened.
    pub batches: Vec<OpenedBatch>,
    /// How many resets were made, each asking a device to start a session again.
    pub resets: usize,
    /// Whether mail was left on the server, for a sync after the inbox has been read.
    pub more: bool,
}

/// A prekey that was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenedBatch {
    /// Whether it was a shared prekey.
    pub shared: bool,
    /// How many handshakes it had.
    pub handshakes: usize,
    /// Whether one of them spoiled it for all. Their senders are asked to start again.
    pub aborted: bool,
}

/// The right to do pending work on a store.
pub(crate) struct Work<'a> {
    client: &'a Client,
    lock: Arc<Lock>,
    /// The stored count of spent prekeys, which only the lock's holder changes.
    spent: AtomicI64,
    /// How many more bytes the inbox has room for.
    room: i64,
    report: Report,
}

impl<'a> Work<'a> {
    pub const LOCK: &'static str = "work.lock";

    pub async fn begin(client: &'a Client) -> Result<Self> {
        Self::with_lock(client, Arc::new(Lock::take(&client.store.folder, Self::LOCK).await?)).await
    }

    pub async fn with_lock(client: &'a Client, lock: Arc<Lock>) -> Result<Self> {
        let work =
            Self { client, lock, spent: AtomicI64::new(0), room: 0, report: Report::default() };
        work.transact(|_| Ok(())).await?;
        Ok(work)
    }

    /// A transaction that keeps the lock until it ends, even if this future is dropped.
    pub async fn transact<T: Send + 'static>(
        &self,
        body: impl FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let lock = Arc::clone(&self.lock);
        let run =
            move |tx: &mut Tx<'_>| Ok((body(tx)?, tx.value("SELECT spent FROM device", ())?, lock));
        let (value, spent, _) = self.client.store.transact(run).await?;
        self.spent.store(spent, Relaxed);
        Ok(value)
    }

    /// Does all pending work.
    pub async fn sync(&mut self) -> Result<Report> {
        // The first answer checks the clock and reveals a restore, before any secret is spent.
        let mut offer = self.take_stock().await?;
        self.fetch().await?;
        self.open_batches(&mut offer).await?;
        // After the fetch, so that a receipt in the mailbox still counts.
        let unfetched = self.report.more;
        self.transact(move |tx| expire::expire(tx, unfetched)).await?;
        self.flush().await?;
        self.refill(&mut offer).await?;
        Ok(std::mem::take(&mut self.report))
    }

    /// What the server offers on this device's behalf, once all that has no secret is retired.
    pub async fn take_stock(&self) -> Result<Offer> {
        self.honour_pause().await?;
        let stock = self.call_after_restore(Status {}).await?;
        self.reconcile(stock).await
    }

    /// Tells the server the count of spent prekeys, so that a restore from here on is noticed.
    async fn announce_spent(&self) -> Result<()> {
        self.call(Acknowledge::default()).await.map(drop)
    }

    async fn honour_pause(&self) -> Result<()> {
        let left =
            self.transact(|tx| Ok(tx.value::<i64>("SELECT retry_at FROM device", ())? - tx.now));
        match u32::try_from(left.await?) {
            // A longer pause comes from a clock that has since been put back.
            Ok(seconds @ 1..=server::MAX_PAUSE) => {
                Err(Error::Busy { seconds, reason: "too many requests".into() })
            }
            _ => Ok(()),
        }
    }
}
