//! Keeping the pools of prekeys full, and the server's copy of them true.

use bytes::Bytes;
use kwaay_core::{
    MAX_PREKEYS, MIN_PREKEY_LIFE, PrekeyBatch, PrekeyId, PrekeyUse, SenderPrekeySecret,
};
use kwaay_proto::{MAX_PAGE_ITEMS, Retire, Stock, Upload};

use super::Work;
use crate::error::{Error, Result};
use crate::store::{Sealed, Tx};

pub(crate) const SHARED_POOL: usize = 4;
pub(super) const SENDER_POOL: usize = 16;

/// The pools that a device keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    OneTime,
    Shared,
    Sender,
    /// One-time prekeys for resets, which the server never sees.
    Reserved,
}

impl Kind {
    fn as_str(self) -> &'static str {
        match self {
            Self::OneTime => "one-time",
            Self::Shared => "shared",
            Self::Sender => "sender",
            Self::Reserved => "reserved",
        }
    }
}

/// What the server hands out for this device.
#[derive(Default)]
pub(crate) struct Offer {
    pub one_time: usize,
    pub shared: Vec<PrekeyId>,
    /// Still valid, and to be retired once they are replaced.
    ageing: Vec<Bytes>,
}

impl Work<'_> {
    pub(super) async fn reconcile(&self, stock: Stock) -> Result<Offer> {
        let (offer, orphans) = self.transact(move |tx| compare(tx, stock)).await?;
        self.retire(&orphans).await?;
        Ok(offer)
    }

    /// Tops up every pool. A failure is noted for the app and stops nothing else.
    pub async fn refill(&self, offer: &mut Offer) -> Result<()> {
        self.noting_failure(self.top_up(offer).await).await
    }

    /// Sees to it that `needed` sender prekeys are published, if the server takes them.
    pub(super) async fn need_sender_prekeys(&self, needed: usize) -> Result<()> {
        let mut offer = Offer::default();
        let result = async {
            self.upload_pending(&mut offer).await?;
            self.top_up_senders(needed, &mut offer).await
        };
        self.noting_failure(result.await).await
    }

    async fn noting_failure(&self, result: Result<()>) -> Result<()> {
        let failure = match result {
            Err(error) if !error.is_the_servers() => return Err(error),
            result => result.err().map(|error| error.to_string()),
        };
        let sql = "UPDATE device SET refill_error = ?1 WHERE refill_error IS NOT ?1";
        self.transact(move |tx| tx.run(sql, (failure,)).map(drop)).await
    }

    pub async fn top_up(&self, offer: &mut Offer) -> Result<()> {
        self.upload_pending(offer).await?;
        self.publish(Kind::Shared, SHARED_POOL.saturating_sub(offer.shared.len()), offer).await?;
        // Before the one-time pool is filled, since the server counts ageing prekeys too.
        self.retire(&std::mem::take(&mut offer.ageing)).await?;
        self.top_up_senders(SENDER_POOL / 2, offer).await?;
        let pool: u32 = self.transact(|tx| tx.value("SELECT pool FROM device", ())).await?;
        self.publish(Kind::OneTime, (pool as usize).saturating_sub(offer.one_time), offer).await
    }

    async fn top_up_senders(&self, needed: usize, offer: &mut Offer) -> Result<()> {
        let ready = self.transact(|tx| sender_prekeys(tx)).await?.len();
        self.publish(Kind::Sender, if ready < needed { SENDER_POOL - ready } else { 0 }, offer)
            .await
    }

    /// Secrets are committed before their prekeys leave, with the batch to upload after a crash.
    async fn publish(&self, kind: Kind, count: usize, offer: &mut Offer) -> Result<()> {
        for made in (0..count).step_by(MAX_PREKEYS) {
            let make = move |tx: &mut Tx<'_>| {
                let batch = make_batch(tx, kind, MAX_PREKEYS.min(count - made))?;
                let (id, bytes) = (batch.id(), batch.to_bytes());
                tx.run("INSERT INTO uploads VALUES (?, ?)", (id, &bytes))?;
                Ok((id, bytes))
            };
            self.upload(self.transact(make).await?, offer).await?;
        }
        Ok(())
    }

    async fn upload_pending(&self, offer: &mut Offer) -> Result<()> {
        let pending = |tx: &mut Tx<'_>| tx.rows("SELECT id, batch FROM uploads ORDER BY rowid", ());
        for batch in self.transact(pending).await? {
            self.upload(batch, offer).await?;
        }
        Ok(())
    }

    async fn upload(&self, (id, batch): ([u8; 32], Vec<u8>), offer: &mut Offer) -> Result<()> {
        let refusal = match self.call(Upload { batch: batch.into() }).await {
            Err(refusal @ Error::Refused(_)) => Some(refusal),
            result => result.map(|_| None)?,
        };
        let refused = refusal.is_some();
        let settle = move |tx: &mut Tx<'_>| {
            tx.run("DELETE FROM uploads WHERE id = ?", (id,))?;
            if refused {
                tx.run("DELETE FROM prekeys WHERE batch = ?", (id,))?;
            }
            tx.rows("SELECT id, kind FROM prekeys WHERE batch = ?", (id,))
        };
        for (id, kind) in self.transact(settle).await? {
            offer.add(id, kind);
        }
        refusal.map_or(Ok(()), Err)
    }

    async fn retire(&self, ids: &[Bytes]) -> Result<()> {
        for ids in ids.chunks(MAX_PAGE_ITEMS) {
            self.call(Retire { prekey_ids: ids.to_vec(), all: false }).await?;
        }
        Ok(())
    }
}

impl Offer {
    fn add(&mut self, id: PrekeyId, kind: String) {
        if kind == Kind::OneTime.as_str() {
            self.one_time += 1;
        } else if kind == Kind::Shared.as_str() {
            self.shared.push(id);
        }
    }
}

/// Compares the server's stock with the secrets here. Either side may have gone back in time.
/// Gives what is soundly on offer, and the ids whose secrets are gone.
fn compare(tx: &mut Tx<'_>, stock: Stock) -> Result<(Offer, Vec<Bytes>)> {
    let (mut offer, mut orphans) = (Offer::default(), Vec::new());
    let offered = stock.offered.len();
    for (index, id) in stock.offered.into_iter().chain(stock.claimed).enumerate() {
        let sql = "SELECT id, kind, expires, batch IN (SELECT id FROM uploads) FROM prekeys
                   WHERE id = ? AND opened_at IS NULL";
        match tx.row::<(_, _, i64, bool)>(sql, (&id[..],))? {
            None => orphans.push(id),
            // A batch whose answer was lost is counted when its upload is repeated.
            Some((.., uploading)) if uploading || index >= offered => {}
            Some((_, _, expires, _)) if expires - tx.now < MIN_PREKEY_LIFE => offer.ageing.push(id),
            Some((id, kind, ..)) => offer.add(id, kind),
        }
    }
    // A sender prekey that the public cannot read would show that its owner wrote to its holder.
    let sql = "SELECT DISTINCT batch FROM prekeys
               WHERE kind = 'sender' AND batch NOT IN (SELECT id FROM uploads)";
    for batch in tx.column::<Vec<u8>>(sql, ())? {
        if !stock.sender_batches.iter().any(|published| *published == batch) {
            tx.run("DELETE FROM prekeys WHERE kind = 'sender' AND batch = ?", (batch,))?;
        }
    }
    Ok((offer, orphans))
}

/// Makes and signs `count` prekeys, and stores their secrets.
pub(crate) fn make_batch(tx: &mut Tx<'_>, kind: Kind, count: usize) -> Result<PrekeyBatch> {
    let (secrets, batch): (Vec<_>, _) = if kind == Kind::Sender {
        let (secrets, batch) = tx.party.sender_prekeys(count, tx.time(), tx.rng);
        (secrets.iter().map(|secret| (*secret.prekey().id(), secret.export())).collect(), batch)
    } else {
        let usage = if kind == Kind::Shared { PrekeyUse::Shared } else { PrekeyUse::OneTime };
        let (secrets, batch) = tx.party.receiver_prekeys(usage, count, tx.time(), tx.rng);
        (secrets.iter().map(|secret| (*secret.id(), secret.export())).collect(), batch)
    };
    for (id, secret) in secrets {
        let secret = tx.seal(Sealed::Prekey, &secret);
        tx.run(
            "INSERT INTO prekeys (id, kind, batch, expires, secret) VALUES (?, ?, ?, ?, ?)",
            (id, kind.as_str(), batch.id(), batch.expires().unix(), secret),
        )?;
    }
    Ok(batch)
}

/// The sender prekeys that are published and young enough to use, oldest first.
pub(crate) fn sender_prekeys(tx: &Tx<'_>) -> Result<Vec<i64>> {
    let sql = "SELECT rowid FROM prekeys WHERE kind = 'sender' AND expires >= ?
               AND batch NOT IN (SELECT id FROM uploads) ORDER BY expires, rowid";
    tx.column(sql, (tx.now + MIN_PREKEY_LIFE,))
}

/// Takes a sender prekey out of the store. It is gone with this commit, before a byte leaves.
pub(super) fn spend_sender_prekey(tx: &Tx<'_>) -> Result<Option<SenderPrekeySecret>> {
    let Some(row) = sender_prekeys(tx)?.first().copied() else {
        return Ok(None);
    };
    let secret: Vec<u8> =
        tx.value("DELETE FROM prekeys WHERE rowid = ? RETURNING secret", (row,))?;
    tx.run("UPDATE device SET spent = spent + 1", ())?;
    tx.import(Sealed::Prekey, &secret, SenderPrekeySecret::import).map(Some)
}
