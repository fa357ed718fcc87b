//! What an owner does with its prekeys.

use std::collections::BTreeSet;

use bytes::Bytes;
use kwaay_core::{
    Address, DAY, Identity, MAX_PREKEY_LIFE, MAX_PREKEYS, Peer, PrekeyBatch, PrekeyKind, Time,
    VerifiedBatch,
};
use kwaay_proto::{self as proto, Code, LetterId};
use prost::Message;

use super::caller::Caller;
use super::mailbox::LIVE;
use super::recipient::missing;
use super::refusals::check_items;
use crate::Error;
use crate::db::{Sql, Value, params};
use crate::error::{Fault, Outcome};
use crate::state::State;

/// The `holder` of a shared prekey.
pub(super) const SHARED: i64 = -1;

/// The `holder` of a one-time prekey that nobody has claimed.
const UNCLAIMED: i64 = 0;

/// A prekey this close to its expiry is not handed out.
pub(super) const MARGIN: i64 = 2 * DAY;

/// A seal outlives any prekey that it may be for.
const SEAL_LIFETIME: i64 = MAX_PREKEY_LIFE + DAY;

/// A prekey's `seq` is this many times its batch's, plus its index.
pub(super) const STRIDE: i64 = MAX_PREKEYS as i64;

/// A row of `prekeys`.
struct Held {
    holder: i64,
    seq: i64,
    id: Bytes,
    expires: i64,
    handshakes: i64,
}

async fn held(sql: &Sql, device: i64) -> Result<Vec<Held>, Error> {
    let select = "SELECT holder, seq, id, expires, handshakes FROM prekeys WHERE device = $1";
    let rows: Vec<(_, _, Vec<u8>, _, _)> = sql.all(select, params![device]).await?;
    let held = rows.into_iter().map(|(holder, seq, id, expires, handshakes)| Held {
        holder,
        seq,
        id: id.into(),
        expires,
        handshakes,
    });
    let mut held: Vec<_> = held.collect();
    held.sort_by_key(|prekey| prekey.seq);
    Ok(held)
}

impl Caller {
    pub(super) async fn upload(self, call: proto::Upload) -> Outcome<proto::Stock> {
        let select = "SELECT encoded FROM identities WHERE device = $1";
        let found = self.read().maybe(select, params![self.id]).await?;
        let (identity,): (Vec<u8>,) = found.ok_or_else(Fault::unknown_token)?;
        let owner = Identity::from_bytes(&identity)
            .and_then(|identity| Peer::new(self.address.to_string(), identity));
        let batch = verify_batch(&self.state, &call.batch, &owner.map_err(Fault::damaged)?)?;
        let count = batch.prekeys().len();
        let stored = self.write(|me, sql| async move {
            me.lock(&sql).await?;
            if store_batch(&me.state, &sql, me.id, &batch).await? {
                me.restock(&sql, me.id, &batch.id()).await?;
            }
            Ok(())
        });
        stored.await?;
        self.state.metrics.uploaded_prekeys.observe(count as f64);
        self.status(proto::Status {}).await
    }

    pub(super) async fn sender_prekeys(
        self,
        call: proto::SenderPrekeys,
    ) -> Outcome<proto::Published> {
        let address: Address = call.address.parse().map_err(Fault::invalid)?;
        let select = "SELECT (SELECT body FROM batches WHERE device = devices.id AND readable > 0
                AND expires > $3 ORDER BY seq DESC LIMIT 1 OFFSET $4)
            FROM devices WHERE account = $1 AND number = $2 AND joining_until = 0";
        let with = params![&address.account, address.device, self.state.now(), call.skip];
        match self.read().maybe::<(Option<Vec<u8>>,)>(select, with).await? {
            Some((batch,)) => Ok(proto::Published { batch: batch.unwrap_or_default().into() }),
            None => Err(missing(self.read(), &address).await?),
        }
    }

    pub(super) async fn status(self, _: proto::Status) -> Outcome<proto::Stock> {
        let (mut stock, now) = (proto::Stock::default(), self.state.now());
        for Held { holder, id, expires, .. } in held(self.read(), self.id).await? {
            match holder {
                SHARED | UNCLAIMED if expires > now + MARGIN => stock.offered.push(id),
                1.. if expires > now => stock.claimed.push(id),
                _ => {}
            }
        }
        let select = "SELECT id FROM batches WHERE device = $1 AND readable > 0 AND expires > $2
            ORDER BY seq";
        let batches: Vec<(Vec<u8>,)> = self.read().all(select, params![self.id, now]).await?;
        stock.sender_batches = batches.into_iter().map(|(id,)| id.into()).collect();
        Ok(stock)
    }

    pub(super) async fn retire(self, call: proto::Retire) -> Outcome<proto::Stock> {
        check_items(call.prekey_ids.len())?;
        let named: BTreeSet<_> = call.prekey_ids.into_iter().collect();
        self.write(move |me, sql| async move {
            me.lock(&sql).await?;
            let mut retired = held(&sql, me.id).await?;
            retired.retain(|prekey| call.all || named.contains(&prekey.id));
            let shared = retired.iter().filter(|prekey| prekey.holder == SHARED);
            me.record_seals(&sql, shared.map(|prekey| &prekey.id).collect()).await?;
            Ok(me.withdraw(&sql, &retired).await?)
        })
        .await?;
        self.status(proto::Status {}).await
    }

    /// A post holds the same lock, so each handshake is either listed here or refused there.
    pub(super) async fn seal(self, call: proto::Seal) -> Outcome<proto::Sealed> {
        let id = call.prekey_id;
        if id.len() != size_of::<kwaay_core::PrekeyId>() {
            return Err(Fault::invalid("a prekey id has 32 bytes"));
        }
        let sealed = self.write(|me, sql| async move {
            me.lock(&sql).await?;
            let prekey = held(&sql, me.id).await?.into_iter().find(|prekey| prekey.id == id);
            // Only a prekey that is not held can be made up; the others were counted on upload.
            if me.record_seals(&sql, vec![&id]).await? > 0 && prekey.is_none() {
                draw_upkeep(&me.state, &sql, me.id).await?;
            }
            me.withdraw(&sql, prekey.as_slice()).await?;
            let select =
                format!("SELECT seq, sender, id {LIVE} AND prekey = $3 AND length(prekey) > 0");
            let waiting: Vec<(i64, String, Vec<u8>)> =
                sql.all(select, params![me.id, me.state.now(), &id]).await?;
            Ok((prekey, waiting))
        });
        let (prekey, mut waiting) = sealed.await?;
        if let Some(prekey) = prekey {
            self.state.metrics.sealed_handshakes.observe(prekey.handshakes as f64);
        }
        waiting.sort();
        let waiting = waiting.into_iter().map(|(_, sender, id)| LetterId { sender, id: id.into() });
        Ok(proto::Sealed { waiting: waiting.collect() })
    }

    async fn withdraw(&self, sql: &Sql, prekeys: &[Held]) -> Result<(), Error> {
        if prekeys.is_empty() {
            return Ok(());
        }
        remove_prekeys(sql, self.id, prekeys.iter().map(|prekey| prekey.seq).collect()).await?;
        let ids: Vec<&[u8]> = prekeys.iter().map(|prekey| &*prekey.id).collect();
        self.restock(sql, self.id, &ids.concat()).await
    }

    /// Returns how many of the seals are new.
    async fn record_seals(&self, sql: &Sql, ids: Vec<&Bytes>) -> Result<usize, Error> {
        let expires = self.state.now() + SEAL_LIFETIME;
        let rows = ids.into_iter().map(|id| params![self.id, id, expires]).collect();
        let insert = "INSERT INTO seals VALUES {rows} ON CONFLICT DO NOTHING RETURNING expires";
        Ok(sql.each::<()>(insert, params![], rows).await?.len())
    }
}

pub(super) fn verify_batch(state: &State, bytes: &[u8], owner: &Peer) -> Outcome<VerifiedBatch> {
    let batch = PrekeyBatch::from_bytes(bytes).map_err(Fault::invalid)?;
    let max = state.options.limits.batch_prekeys;
    if batch.prekeys().len() > max {
        return Err(Fault::new(Code::TooLarge, format!("a batch has at most {max} prekeys")));
    }
    batch.verify(owner, Time::from_unix(state.now())).map_err(Fault::invalid)
}

/// Stores a batch of a locked device, and says whether it is new. It refuses too many prekeys
/// before it writes anything.
pub(super) async fn store_batch(
    state: &State,
    sql: &Sql,
    device: i64,
    batch: &VerifiedBatch,
) -> Outcome<bool> {
    let select = "SELECT EXISTS (SELECT 1 FROM batches WHERE device = $1 AND id = $2),
        COALESCE((SELECT max(seq) FROM batches WHERE device = $1), 0) + 1";
    let (seen, seq): (bool, i64) = sql.one(select, params![device, &batch.id()]).await?;
    if seen {
        return Ok(false);
    }
    let expires = batch.expires().unix();
    let (readable, body) = match batch.kind() {
        PrekeyKind::Sender => {
            make_room(state, sql, device, batch.prekeys().len()).await?;
            (batch.prekeys().len(), batch.to_bytes())
        }
        // No claim could get these, and no limit counts them.
        _ if expires <= state.now() + MARGIN => (0, Vec::new()),
        _ => (0, store_prekeys(state, sql, (device, seq), batch).await?),
    };
    state.take_room(batch.to_bytes().len())?;
    draw_upkeep(state, sql, device).await?;
    sql.insert("batches", vec![params![device, seq, &batch.id(), expires, readable, body]]).await?;
    Ok(true)
}

/// Drops the oldest batches of sender prekeys until `count` more fit.
async fn make_room(state: &State, sql: &Sql, device: i64, count: usize) -> Result<(), Error> {
    let update = "UPDATE batches SET readable = 0, body = $3 WHERE device = $1 AND seq IN (
        SELECT seq FROM (SELECT seq, sum(readable) OVER (ORDER BY seq DESC) AS newer
            FROM batches WHERE device = $1 AND readable > 0) AS counted WHERE newer > $2)";
    let room = state.options.limits.sender_prekeys.saturating_sub(count);
    sql.run(update, params![device, room, Vec::new()]).await
}

/// Stores a receiver's prekeys, and returns the part that they share. Each is kept as two halves
/// of an encoded `Prekey`.
async fn store_prekeys(
    state: &State,
    sql: &Sql,
    (device, batch_seq): (i64, i64),
    batch: &VerifiedBatch,
) -> Outcome<Vec<u8>> {
    let limits = &state.options.limits;
    let (holder, max, kind) = match batch.kind() {
        PrekeyKind::Shared => (SHARED, limits.shared_prekeys, "shared"),
        _ => (UNCLAIMED, limits.one_time_prekeys, "one-time"),
    };
    let (held, soon) = (held(sql, device).await?, state.now() + MARGIN);
    let offered = held.iter().filter(|held| held.holder == holder && held.expires > soon).count();
    if offered + batch.prekeys().len() > max {
        let why = format!("the server holds at most {max} {kind} prekeys, and has {offered}");
        return Err(Fault::new(Code::TooManyPrekeys, why));
    }

    let ids: BTreeSet<_> = held.iter().map(|held| &held.id[..]).collect();
    let (mut common, mut rows, mut keys) = (proto::Prekey::default(), Vec::new(), Vec::new());
    for (id, mut prekey) in batch.prekeys() {
        if ids.contains(&id[..]) {
            return Err(Fault::invalid("the batch repeats a prekey of an earlier batch"));
        }
        common.header = std::mem::take(&mut prekey.header);
        common.signature = std::mem::take(&mut prekey.signature);
        let seq = batch_seq * STRIDE + i64::from(prekey.index);
        rows.push(params![device, holder, seq, &id, batch.expires().unix(), 0i64]);
        keys.push(params![device, seq, prekey.encode_to_vec()]);
    }
    sql.insert("prekeys", rows).await?;
    sql.insert("prekey_keys", keys).await?;
    Ok(common.encode_to_vec())
}

/// Every upload and seal leaves a row for three months, so their pace is bounded.
async fn draw_upkeep(state: &State, sql: &Sql, device: i64) -> Outcome<()> {
    match state.options.limits.upkeep_rate.draw(sql, (device, 0), state.micros()).await? {
        None => Ok(()),
        Some(wait) => {
            Err(Fault::later(Code::RateLimited, wait, "this device changes its prekeys too often"))
        }
    }
}

/// Removes prekeys of a locked device, who was given them, and the signatures that none needs now.
pub(crate) async fn remove_prekeys(sql: &Sql, device: i64, seqs: Vec<i64>) -> Result<(), Error> {
    let rows: Vec<Vec<Value>> = seqs.iter().map(|&seq| params![seq]).collect();
    for table in &["prekeys", "prekey_keys", "entries"] {
        let delete = format!("DELETE FROM {table} WHERE device = $1 AND seq IN ({{rows}})");
        sql.each::<()>(&delete, params![device], rows.clone()).await?;
    }
    let batches: BTreeSet<_> = seqs.iter().map(|seq| seq / STRIDE).collect();
    let update = "UPDATE batches SET body = $2 WHERE device = $1 AND seq IN ({rows})
        AND NOT EXISTS (SELECT 1 FROM prekey_keys AS k WHERE k.device = $1
            AND k.seq >= batches.seq * $3 AND k.seq < (batches.seq + 1) * $3)";
    let batches = batches.into_iter().map(|seq| params![seq]).collect();
    sql.each::<()>(update, params![device, Vec::new(), STRIDE], batches).await.map(drop)
}
