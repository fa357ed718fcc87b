//! The device that calls, and what every request does besides its call.

use std::sync::Arc;

use bytes::Bytes;
use kwaay_core::Address;
use kwaay_proto::{Code, LetterId};
use parking_lot::Mutex;

use super::count::{Count, Report};
use super::letters::acknowledge;
use super::refusals::not_linked;
use super::removal::gone;
use crate::db::{Sql, params};
use crate::error::{Fault, Outcome};
use crate::state::{State, positive};
use crate::{Error, Limits};

/// An authenticated device, and the service that it calls.
#[derive(Clone)]
pub(super) struct Caller {
    pub state: Arc<State>,
    pub id: i64,
    pub address: Address,
    pub fingerprint: Vec<u8>,
    /// As it was when the token was looked up.
    found: Standing,
    errands: Option<Arc<Errands>>,
    /// What this request has committed since or, inside [`Self::write`], that transaction wrote.
    changes: Arc<Mutex<Changes>>,
}

/// What every successful answer tells a device.
#[derive(Clone, Copy, Default)]
pub(crate) struct Standing {
    pub count: Count,
    pub stock: i64,
}

/// A successful call's part of its answer.
pub(crate) struct Reply {
    pub standing: Standing,
    pub result: Bytes,
}

/// What a request asks for before its call. It shares the commit of the first transaction that
/// locks the caller's row, and gets one of its own only if there is none.
pub(super) struct Errands {
    pub report: Report,
    pub acknowledged: Vec<LetterId>,
}

#[derive(Clone, Copy, Default)]
struct Changes {
    /// Set once the errands are done.
    count: Option<Count>,
    stock: Option<i64>,
}

impl Standing {
    /// From the columns `spent, tag, protocol, stock`.
    pub(super) fn new(spent: i64, tag: i64, protocol: i64, stock: i64) -> Self {
        Self { count: Count { spent, tag, protocol }, stock }
    }
}

impl Caller {
    /// The device with this token. Only while `registering` may it be unknown, or not yet linked.
    pub async fn find(
        state: &Arc<State>,
        token_hash: &[u8; 32],
        registering: bool,
    ) -> Outcome<Option<Self>> {
        let id = positive(token_hash);
        let select = "SELECT account, number, fingerprint, joining_until > 0,
                spent, tag, protocol, stock, seen
            FROM devices
            WHERE id = $1 AND token_hash = $2 AND (joining_until = 0 OR joining_until > $3)";
        let row: Option<(String, i64, _, bool, _, _, _, _, i64)> =
            state.db.read().maybe(select, params![id, token_hash, state.now()]).await?;
        let Some((account, number, fingerprint, joining, spent, tag, protocol, stock, seen)) = row
        else {
            return if registering { Ok(None) } else { Err(gone(state.db.read(), id).await?) };
        };
        if let Some(wait) = state.requests.draw(id, state.micros()) {
            let why = "this device makes too many requests";
            return Err(Fault::later(Code::RateLimited, wait, why));
        }
        if joining && !registering {
            return Err(not_linked());
        }
        if seen != hour(state.now()) {
            // The call need not fail with this, and the next one tries again.
            let with = params![id, hour(state.now())];
            let note = |sql: Sql| async move {
                sql.run("UPDATE devices SET seen = $2 WHERE id = $1", with).await
            };
            _ = Box::pin(state.db.write(note)).await;
        }
        let account = account.parse().map_err(Fault::damaged)?;
        Ok(Some(Self {
            state: state.clone(),
            id,
            address: Address { account, device: number as u32 },
            fingerprint,
            found: Standing::new(spent, tag, protocol, stock),
            errands: None,
            changes: Arc::default(),
        }))
    }

    /// Takes on a request's errands, unless they would change nothing.
    pub fn with_errands(self, errands: Errands) -> Self {
        let count = self.found.count;
        let needed = errands.report.applied_to(count) != count || !errands.acknowledged.is_empty();
        Self { errands: needed.then(|| errands.into()), ..self }
    }

    pub fn standing(&self) -> Standing {
        let Changes { count, stock } = *self.changes.lock();
        Standing {
            count: count.unwrap_or(self.found.count),
            stock: stock.unwrap_or(self.found.stock),
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.state.options.limits
    }

    pub fn read(&self) -> &Sql {
        self.state.db.read()
    }

    /// Stands for the caller's account in the rows of its recipients.
    pub fn alias(&self) -> i64 {
        self.state.alias(&self.address.account)
    }

    /// Runs `job` in a transaction, which a refusal rolls back.
    pub async fn write<T: Send + 'static, F>(
        &self,
        job: impl FnOnce(Self, Sql) -> F + Send + 'static,
    ) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>> + Send + 'static,
    {
        let written = Arc::<Mutex<Changes>>::default();
        let caller = Self { errands: self.errands(), changes: written.clone(), ..self.clone() };
        let result = self.state.db.write(|sql| job(caller, sql)).await?;
        let (written, mut changes) = (*written.lock(), self.changes.lock());
        *changes = Changes {
            count: written.count.or(changes.count),
            stock: written.stock.or(changes.stock),
        };
        Ok(result)
    }

    /// Locks the caller's own mailbox and prekeys, and does its errands. It may have been removed
    /// since it was authenticated, and its token may even have been registered anew.
    pub async fn lock(&self, sql: &Sql) -> Outcome<()> {
        let select = "SELECT spent, tag, protocol FROM devices
            WHERE id = $1 AND account = $2 AND number = $3";
        let with = params![self.id, &self.address.account, self.address.device];
        let Some((spent, tag, protocol)) = sql.lock(select, with).await? else {
            return Err(gone(sql, self.id).await?);
        };
        let Some(errands) = self.errands() else { return Ok(()) };
        let held = Count { spent, tag, protocol };
        let count = errands.report.applied_to(held);
        if count != held {
            let update = "UPDATE devices SET spent = $2, tag = $3, protocol = $4 WHERE id = $1";
            sql.run(update, params![self.id, count.spent, count.tag, count.protocol]).await?;
        }
        acknowledge(sql, self.id, &errands.acknowledged).await?;
        self.changes.lock().count = Some(count);
        Ok(())
    }

    /// Whether errands are still to be done.
    pub fn has_errands(&self) -> bool {
        self.errands().is_some()
    }

    /// Does the errands, if no transaction has.
    pub async fn settle(&self) -> Outcome<()> {
        if !self.has_errands() {
            return Ok(());
        }
        Box::pin(self.write(|me, sql| async move { me.lock(&sql).await })).await
    }

    /// Notes that the prekeys of a locked device, which may be the caller, changed by `what`.
    pub async fn restock(&self, sql: &Sql, device: i64, what: &[u8]) -> Result<(), Error> {
        let stock = restock(&self.state, sql, device, what).await?;
        if device == self.id {
            self.changes.lock().stock = Some(stock);
        }
        Ok(())
    }

    fn errands(&self) -> Option<Arc<Errands>> {
        self.errands.clone().filter(|_| self.changes.lock().count.is_none())
    }
}

/// The start of the hour. No more is kept of when a device called, so that costs one write an hour.
pub(super) fn hour(now: i64) -> i64 {
    now - now % 3600
}

/// Gives a locked device's `stock` a new value, and returns it. The step depends on the time and on
/// `what` changed, so a server that went back to a backup does not count its way to a later value.
pub(super) async fn restock(
    state: &State,
    sql: &Sql,
    device: i64,
    what: &[u8],
) -> Result<i64, Error> {
    const RANGE: i64 = 1 << 62;
    let step = state.keyed_hash("stock", &[&state.micros().to_be_bytes(), what]) % RANGE;
    let update = "UPDATE devices SET stock = (stock + $2) % $3 WHERE id = $1 RETURNING stock";
    sql.one(update, params![device, step.max(1), RANGE]).await.map(|(stock,)| stock)
}
