//! What an owner does with its mailbox.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kwaay_proto::{self as proto, Delivery, Done, LetterId, MAX_PAGE_BYTES, MAX_PAGE_ITEMS};
use prost::Message;
use tokio::time::{Instant, sleep_until};

use super::{Caller, Reply, check_items};
use crate::Error;
use crate::db::{Sql, Value, params};
use crate::error::{Fault, Outcome};

/// What an envelope counts for besides its bytes, so that tiny ones fill a mailbox too.
pub(super) const OVERHEAD: usize = 256;

/// The `alias` in `shares` of all senders together.
pub(super) const TOTAL: i64 = 0;

impl Caller {
    /// There is no cursor: a page starts at the oldest envelope that is not acknowledged.
    pub(super) async fn fetch(self, _: proto::Fetch) -> Outcome<proto::Page> {
        let select = "SELECT sender, id, envelope,
                seq < (SELECT max(seq) FROM letters WHERE device = $1)
            FROM letters WHERE device = $1 AND seq <= (
                SELECT max(seq) FROM (SELECT seq, sum(size) OVER (ORDER BY seq) AS bytes FROM (
                    SELECT seq, size FROM letters WHERE device = $1 ORDER BY seq LIMIT $2
                ) AS oldest) AS page WHERE bytes <= $3
            ) ORDER BY seq";
        let with = params![self.id, MAX_PAGE_ITEMS, MAX_PAGE_BYTES];
        let rows: Vec<(String, Vec<u8>, Vec<u8>, bool)> = self.read().all(select, with).await?;
        let more = rows.last().is_some_and(|&(.., more)| more);
        let deliveries = rows.into_iter().map(|(sender, id, envelope, _)| Delivery {
            id: Some(LetterId { sender, id: id.into() }),
            envelope: envelope.into(),
            ..Default::default()
        });
        Ok(proto::Page { deliveries: deliveries.collect(), more })
    }

    pub(super) async fn wait(self, call: proto::Wait) -> Outcome<Reply> {
        let patience = Duration::from_secs(call.seconds.into()).min(self.limits().long_poll);
        let deadline = Instant::now() + patience;
        let mut waiter = self.state.waiters.enrol(self.id);
        let mut over = patience.is_zero();
        loop {
            let select = "SELECT spent, EXISTS (SELECT 1 FROM letters WHERE device = $1)
                FROM devices WHERE id = $1";
            let found = self.read().maybe(select, params![self.id]).await?;
            let (spent, mail) = found.ok_or_else(Fault::unknown_token)?;
            let reply = Reply {
                spent,
                result: proto::Waited { mail, ..Default::default() }.encode_to_vec().into(),
            };
            if mail || over {
                return Ok(reply);
            }
            tokio::select! {
                biased;
                () = self.state.closing.cancelled() => return Ok(reply),
                () = sleep_until(deadline) => over = true,
                () = waiter.woken() => {}
            }
        }
    }

    pub(super) async fn acknowledge(self, call: proto::Acknowledge) -> Outcome<Done> {
        check_items(call.ids.len())?;
        if call.ids.is_empty() {
            return Ok(Done {});
        }
        let named: BTreeSet<_> = call.ids.into_iter().map(|id| (id.id, id.sender)).collect();
        self.write(|me, sql| async move {
            me.lock(&sql).await?;
            let ids: BTreeSet<_> = named.iter().map(|(id, _)| id).collect();
            let ids = ids.into_iter().map(|id| params![id]).collect();
            let found = find_letters(&sql, me.id, ids).await?.into_iter();
            let seqs =
                found.filter_map(|(seq, id)| named.contains(&(id.id, id.sender)).then_some(seq));
            remove_letters(&sql, me.id, seqs.collect()).await?;
            Ok(Done {})
        })
        .await
    }
}

/// The envelopes with these ids, from any sender, each with its `seq`.
pub(super) async fn find_letters(
    sql: &Sql,
    device: i64,
    ids: Vec<Vec<Value>>,
) -> Result<Vec<(i64, LetterId)>, Error> {
    let select = "SELECT seq, sender, id FROM letters WHERE device = $1 AND id IN ({rows})";
    let rows: Vec<(_, _, Vec<u8>)> = sql.each(select, params![device], ids).await?;
    Ok(rows
        .into_iter()
        .map(|(seq, sender, id)| (seq, LetterId { sender, id: id.into() }))
        .collect())
}

/// Removes envelopes from a locked mailbox, and returns the room that this made.
pub(crate) async fn remove_letters(sql: &Sql, device: i64, seqs: Vec<i64>) -> Result<usize, Error> {
    let delete = "DELETE FROM letters WHERE device = $1 AND seq IN ({rows}) RETURNING alias, size";
    let seqs = seqs.into_iter().map(|seq| params![seq]).collect();
    let mut changes = BTreeMap::<i64, i64>::new();
    for (alias, size) in sql.each::<(i64, i64)>(delete, params![device], seqs).await? {
        *changes.entry(alias).or_default() -= size + OVERHEAD as i64;
    }
    if changes.is_empty() {
        return Ok(0);
    }
    let freed = -changes.values().sum::<i64>();
    add_to_shares(sql, device, changes).await?;
    sql.run("DELETE FROM shares WHERE device = $1 AND bytes <= 0", params![device]).await?;
    Ok(freed as usize)
}

/// Changes what each alias has waiting in a locked mailbox, and with that the total.
pub(super) async fn add_to_shares(
    sql: &Sql,
    device: i64,
    mut changes: BTreeMap<i64, i64>,
) -> Result<(), Error> {
    changes.insert(TOTAL, changes.values().sum());
    let insert = "INSERT INTO shares VALUES {rows}
        ON CONFLICT (device, alias) DO UPDATE SET bytes = shares.bytes + excluded.bytes";
    let rows = changes.into_iter().map(|(alias, bytes)| params![device, alias, bytes]).collect();
    sql.each::<()>(insert, params![], rows).await.map(drop)
}
