//! Keeping the pools of prekeys full, and the server's copy of them true.

use std::collections::HashSet;

use bytes::Bytes;
use kwaay_core::{MAX_PREKEYS, MIN_PREKEY_LIFE, PrekeyBatch, PrekeyUse};
use kwaay_primitives::Digest;
use kwaay_proto::Stock;

use crate::error::Result;
use crate::store::{Kind, Prekey, Tx};

/// Running out of one-time prekeys is harmless, so pools start small and follow their use.
pub(crate) const LEAST_POOL: usize = 4;
pub(crate) const LEAST_SENDER_POOL: usize = 2;
const SHARED_POOL: usize = 4;
const MOST_POOL: usize = 64;
const MOST_SENDER_POOL: usize = 16;

/// About the most bytes of one prekey.
const PREKEY_BYTES: usize = 23_500;

/// How many prekeys fit into one upload of `bytes`.
pub(crate) fn per_upload(bytes: usize) -> usize {
    (bytes / PREKEY_BYTES).clamp(1, MAX_PREKEYS)
}

/// Makes and signs `count` prekeys, and stores their secrets.
pub(crate) fn make(tx: &Tx<'_>, kind: Kind, count: usize, offered: bool) -> Result<PrekeyBatch> {
    let (secrets, batch): (Vec<_>, _) = if kind == Kind::Sender {
        let (secrets, batch) = tx.party.sender_prekeys(count, tx.time(), &mut *tx.rng());
        (secrets.iter().map(|secret| (*secret.prekey().id(), secret.export())).collect(), batch)
    } else {
        let usage = if kind == Kind::Shared { PrekeyUse::Shared } else { PrekeyUse::OneTime };
        let (secrets, batch) = tx.party.receiver_prekeys(usage, count, tx.time(), &mut *tx.rng());
        (secrets.iter().map(|secret| (*secret.id(), secret.export())).collect(), batch)
    };
    let (signed, expires) = (batch.id(), batch.expires().unix());
    for (id, secret) in secrets {
        let prekey =
            Prekey { id, kind, batch: signed, expires, offered, uploaded: None, opened_at: None };
        tx.prekeys().add(&prekey, &secret)?;
    }
    Ok(batch)
}

/// How many of one kind are young enough, and on offer or about to be.
pub(crate) fn count(tx: &Tx<'_>, kind: Kind) -> Result<usize> {
    tx.prekeys().count_offered(kind, tx.now + MIN_PREKEY_LIFE)
}

/// Those of one kind that are young enough and that the server has, the oldest first.
pub(crate) fn ready(tx: &Tx<'_>, kind: Kind) -> Result<Vec<Prekey>> {
    let is_ready =
        |prekey: &Prekey| prekey.offered && prekey.uploaded.is_some() && is_young(tx, prekey);
    Ok(tx.prekeys().of(kind)?.into_iter().filter(is_ready).collect())
}

fn is_young(tx: &Tx<'_>, prekey: &Prekey) -> bool {
    prekey.expires - tx.now >= MIN_PREKEY_LIFE
}

/// The most urgent pool that is short, and by how many.
fn shortfall(tx: &Tx<'_>) -> Result<Option<(Kind, usize)>> {
    let (pool, senders) = (tx.device.pool, tx.device.sender_pool);
    for (kind, low, full) in [
        (Kind::Shared, SHARED_POOL, SHARED_POOL),
        (Kind::Sender, senders / 2 + 1, senders),
        (Kind::OneTime, pool, pool),
    ] {
        let count = count(tx, kind)?;
        if count < low {
            return Ok(Some((kind, full - count)));
        }
    }
    Ok(None)
}

pub(crate) fn is_stock_known(tx: &Tx<'_>) -> bool {
    tx.device.stock_taken == Some(tx.device.stock_heard)
}

pub(crate) fn needs_refill(tx: &Tx<'_>) -> Result<bool> {
    Ok(!is_stock_known(tx) || tx.prekeys().has_uploads()? || shortfall(tx)?.is_some())
}

/// Makes what the pools lack, in signed batches of about `bytes`. The secrets commit before their
/// prekeys leave, with the batches to upload after a crash.
pub(crate) fn top_up(tx: &Tx<'_>, bytes: usize) -> Result<()> {
    while let Some((kind, count)) = shortfall(tx)? {
        tx.prekeys().add_upload(&make(tx, kind, count.min(per_upload(bytes)), true)?)?;
    }
    Ok(())
}

/// The server has taken a signed batch.
pub(crate) fn uploaded(tx: &mut Tx<'_>, batch: &Digest) -> Result<()> {
    tx.device.uploads += 1;
    tx.prekeys().uploaded(batch, tx.device.uploads)
}

/// Compares the server's stock with the secrets here, and gives the prekeys to retire. Either side
/// may have gone back in time. The stock is from after this device's upload number `since`.
pub(crate) fn reconcile(
    tx: &mut Tx<'_>,
    stock: Stock,
    version: i64,
    since: i64,
) -> Result<Vec<Bytes>> {
    let is_covered = |prekey: &Prekey| {
        prekey.opened_at.is_none() && prekey.uploaded.is_some_and(|count| count <= since)
    };
    let offered: HashSet<_> = stock.offered.iter().map(|id| &id[..]).collect();
    let had_some = count(tx, Kind::OneTime)? > 0;
    let receivers = [tx.prekeys().of(Kind::OneTime)?, tx.prekeys().of(Kind::Shared)?].concat();
    for prekey in receivers.iter().filter(|prekey| is_covered(prekey)) {
        if prekey.offered != offered.contains(&prekey.id[..]) {
            tx.prekeys().set_offered(&prekey.id, !prekey.offered)?;
        }
    }
    // A sender prekey that the public cannot read would show that its owner wrote to its holder.
    for prekey in tx.prekeys().of(Kind::Sender)?.iter().filter(|prekey| is_covered(prekey)) {
        if !stock.sender_batches.iter().any(|batch| batch[..] == prekey.batch) {
            tx.prekeys().remove(&prekey.id)?;
        }
    }
    if had_some {
        grow_if_dry(tx)?;
    }

    // Old shared prekeys stay until they are replaced, so that there is always one to claim.
    let has_shared = !ready(tx, Kind::Shared)?.is_empty();
    let (mut unwanted, mut unused) = (Vec::new(), 0);
    for id in stock.offered.iter().chain(&stock.claimed) {
        match tx.prekeys().find(id)?.filter(|prekey| prekey.opened_at.is_none()) {
            Some(prekey) if is_young(tx, &prekey) || !prekey.offered => continue,
            Some(prekey) if prekey.kind == Kind::Shared && !has_shared => continue,
            Some(prekey) => unused += usize::from(prekey.kind == Kind::OneTime),
            None => {}
        }
        unwanted.push(id.clone());
    }
    if !tx.device.pool_is_fixed {
        tx.device.pool = tx.device.pool.saturating_sub(unused / 2).max(LEAST_POOL);
    }
    tx.device.stock_taken = unwanted.is_empty().then_some(version);
    Ok(unwanted)
}

/// One-time prekeys have gone from the pool.
pub(crate) fn grow_if_dry(tx: &mut Tx<'_>) -> Result<()> {
    if !tx.device.pool_is_fixed && count(tx, Kind::OneTime)? == 0 {
        tx.device.pool = (2 * tx.device.pool).min(MOST_POOL);
    }
    Ok(())
}

/// The pool of sender prekeys has been short by `count`.
pub(crate) fn lacked_senders(tx: &mut Tx<'_>, count: usize) {
    tx.device.sender_pool = (tx.device.sender_pool + count).min(MOST_SENDER_POOL);
}

/// Drops the secrets that have had their time.
pub(crate) fn expire(tx: &mut Tx<'_>) -> Result<()> {
    let unused = tx.prekeys().remove_expiring(Kind::Sender, tx.now + MIN_PREKEY_LIFE)?;
    tx.device.sender_pool = tx.device.sender_pool.saturating_sub(unused / 2).max(LEAST_SENDER_POOL);
    for kind in [Kind::OneTime, Kind::Shared, Kind::Reserved] {
        // A handshake can wait in a mailbox after its prekey has expired.
        tx.prekeys().remove_expiring(kind, tx.now - crate::store::MAILBOX)?;
    }
    Ok(())
}
