//! The rows of a mailbox, and what they count for. Every write here needs its device's lock.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kwaay_proto::LetterId;

use super::bodies::count_letters;
use crate::Error;
use crate::db::{Sql, params};

/// The bytes of an envelope's id.
pub(super) const ID_LEN: usize = 16;

/// What an envelope counts for besides its bytes, so that tiny ones fill a mailbox too.
pub(super) const OVERHEAD: usize = 256;

/// The `alias` in `shares` of all senders together.
pub(super) const TOTAL: i64 = 0;

/// The `alias` of the server's own notices, which count for nothing.
pub(super) const NOTICE: i64 = -1;

/// Bytes to add to `shares`, by device and alias.
#[derive(Default)]
pub(super) struct Shares(BTreeMap<(i64, i64), i64>);

impl Shares {
    /// Changes what `alias` has waiting for `device`, and with that the total.
    pub fn add(&mut self, device: i64, alias: i64, bytes: i64) {
        for alias in [alias, TOTAL] {
            *self.0.entry((device, alias)).or_default() += bytes;
        }
    }

    pub async fn write(self, sql: &Sql) -> Result<(), Error> {
        let insert = "INSERT INTO shares VALUES {rows}
            ON CONFLICT (device, alias) DO UPDATE SET bytes = shares.bytes + excluded.bytes";
        let rows = self.0.into_iter().map(|((device, alias), bytes)| params![device, alias, bytes]);
        sql.each::<()>(insert, params![], rows.collect()).await.map(drop)
    }
}

/// Which of these letters of `sender`, each a device and an id, are in their mailboxes.
pub(super) async fn still_waiting(
    sql: &Sql,
    sender: &str,
    letters: Vec<(i64, Bytes)>,
) -> Result<BTreeSet<(i64, Bytes)>, Error> {
    // A count is looked up for each row, where a planner could make a join read whole mailboxes.
    let select = "SELECT column1, column2 FROM (VALUES {rows}) AS asked WHERE (
        SELECT count(*) FROM letters WHERE device = column1 AND id = column2 AND sender = $1) > 0";
    let rows = letters.iter().map(|(device, id)| params![*device, id]).collect();
    let found: Vec<(i64, Vec<u8>)> = sql.each(select, params![sender], rows).await?;
    Ok(found.into_iter().map(|(device, id)| (device, id.into())).collect())
}

/// Removes the named envelopes, if they are there.
pub(super) async fn acknowledge(sql: &Sql, device: i64, named: &[LetterId]) -> Result<(), Error> {
    let ids: BTreeSet<_> = named.iter().map(|named| &named.id).collect();
    let ids = ids.into_iter().map(|id| params![id]).collect();
    let select = "SELECT seq, sender, id FROM letters WHERE device = $1 AND id IN ({rows})";
    let found: Vec<(i64, String, Vec<u8>)> = sql.each(select, params![device], ids).await?;
    let named: BTreeSet<_> = named.iter().map(|named| (&*named.sender, &*named.id)).collect();
    let found = found.iter().filter(|(_, sender, id)| named.contains(&(&**sender, &**id)));
    remove_letters(sql, device, found.map(|&(seq, ..)| seq).collect()).await.map(drop)
}

/// Removes envelopes, and returns the room that this made.
pub(crate) async fn remove_letters(sql: &Sql, device: i64, seqs: Vec<i64>) -> Result<usize, Error> {
    let delete = "DELETE FROM letters WHERE device = $1 AND seq IN ({rows})
        RETURNING alias, size, body";
    let seqs = seqs.into_iter().map(|seq| params![seq]).collect();
    let (mut shares, mut bodies, mut freed) = (Shares::default(), BTreeMap::new(), 0);
    for (alias, size, body) in sql.each::<(i64, i64, i64)>(delete, params![device], seqs).await? {
        if alias != NOTICE {
            shares.add(device, alias, -(size + OVERHEAD as i64));
            freed += size as usize + OVERHEAD;
        }
        if body > 0 {
            *bodies.entry(body).or_default() -= 1;
        }
    }
    if freed > 0 {
        count_letters(sql, bodies).await?;
        shares.write(sql).await?;
        sql.run("DELETE FROM shares WHERE device = $1 AND bytes <= 0", params![device]).await?;
    }
    Ok(freed)
}

/// Locks a device's mailbox and prekeys, if it still exists.
pub(crate) async fn lock_device(sql: &Sql, device: i64) -> Result<(), Error> {
    sql.lock::<()>("SELECT 1 FROM devices WHERE id = $1", params![device]).await.map(drop)
}
