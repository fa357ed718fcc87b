//! A device's pending work: the requests, in their order, between the [rules](crate::rules).
//!
//! No lock spans a request. Processes that share a store may overlap, which costs some traffic and
//! does no harm, and a crash after any commit leaves what the next sync needs to carry on.

mod batches;
mod download;
mod fetch;
mod flush;
mod introduce;
mod line;
mod listen;
mod pipeline;
mod plan;
mod rosters;
mod server;
mod spool;
mod stock;
mod traffic;
mod upkeep;
mod upload;
mod way;

use std::sync::atomic::AtomicUsize;

use futures_util::future::join;
use kwaay_proto::Acknowledge;

pub(crate) use self::line::Line;
pub(crate) use self::plan::Scope;
pub(crate) use self::spool::{Spool, check as check_file};
use self::traffic::Traffic;
pub(crate) use self::way::Way;
use crate::Report;
use crate::error::{Error, Result};
use crate::rules::{expire, news, outbox, prekeys};
use crate::store::{Store, Tx};

/// An open store and the way to its server.
pub(crate) struct Engine {
    pub store: Store,
    pub way: Way,
    pub inbox_limit: usize,
    /// How many follow loops of this process do the pending work, so that other calls need not.
    pub followers: AtomicUsize,
    pub traffic: Traffic,
}

impl Engine {
    pub fn new(store: Store, way: Way, inbox_limit: usize) -> Self {
        Self {
            store,
            way,
            inbox_limit,
            followers: AtomicUsize::new(0),
            traffic: Traffic::default(),
        }
    }

    /// Does all pending work but uploading attachments.
    pub async fn sync(&self, scope: Scope) -> Result<Report> {
        let begin = move |tx: &mut Tx<'_>| {
            if scope == Scope::All {
                tx.envelopes().dismount()?;
                tx.device.refill_at = 0;
            }
            expire::is_overdue(tx)
        };
        let may_post = !self.store.note(begin).await?;
        // Sending does not wait for receiving, and goes on if that fails.
        let post = async { if may_post { self.flush(scope).await } else { Ok(0) } };
        let (more, posted) = join(self.fetch(), post).await;
        let mut report = Report { more: more?, ..Report::default() };
        report.batches = self.open_batches().await?;
        self.flush(Scope::Lookups).await?;
        report.resets = posted?;
        // After the fetch, so that a receipt in the mailbox still counts.
        self.upkeep(report.more).await?;
        report.resets += self.flush(scope).await?;
        self.refill().await?;
        self.acknowledge().await.map(|()| report)
    }

    /// The pending work that `send` does when no follow loop does it. Usually there is none.
    pub async fn tidy_up(&self) -> Result<()> {
        if self.store.read(|tx| expire::is_due(tx)).await? {
            return self.sync(Scope::AfterSending).await.map(drop);
        }
        self.open_batches().await?;
        self.flush(Scope::AfterSending).await?;
        self.refill().await
    }

    /// The pending work of a follow loop, beside its long poll.
    pub async fn work_while_following(&self) -> Result<Report> {
        let (upkeep, rest) =
            self.store.read(|tx| Ok((expire::is_due(tx)?, has_due_work(tx)?))).await?;
        if upkeep {
            return self.sync(Scope::Spare).await;
        }
        let mut report = Report::default();
        if rest {
            report.resets = self.flush(Scope::Spare).await?;
            self.refill().await?;
        }
        Ok(report)
    }

    /// Acknowledges what no other request has taken along.
    pub async fn acknowledge(&self) -> Result<()> {
        for _ in 0..fetch::PAGES {
            if !self.store.read(|tx| tx.incoming().has_unacknowledged()).await? {
                break;
            }
            self.call(Acknowledge::default()).await?;
        }
        Ok(())
    }

    /// Passes on a result. If it says that the server has removed this device, nothing that it has
    /// queued will leave, so that ends.
    pub async fn heeding_removal<T>(&self, result: Result<T>) -> Result<T> {
        if let Err(error @ Error::Removed(_)) = &result {
            let cause = error.into();
            self.store.write(move |tx| outbox::stop_all(tx, cause)).await?;
        }
        result
    }
}

/// Whether there is something to post, look up or refill.
pub(crate) fn has_due_work(tx: &Tx<'_>) -> Result<bool> {
    Ok(!plan::due_peers(tx, tx.now)?.is_empty()
        || !tx.contacts().doubted(tx.now)?.is_empty()
        || news::is_due(tx)?
        || (tx.device.refill_at <= tx.now && prekeys::needs_refill(tx)?))
}
