//! Opening prekeys. A prekey secret meets one set of handshakes, whatever the server does and
//! wherever the process dies: the set is committed first, and a rerun uses exactly that set.

use std::collections::HashSet;

use kwaay_core::{Batch, MAX_BATCH, PrekeyId, ReceiverPrekeySecret, Session, Time};
use kwaay_proto::Seal;

use super::{Offer, OpenedBatch, Work, open};
use crate::error::Result;
use crate::store::{DOMAIN, Sealed, Tx};

/// How many handshakes are read from the store, or batches gathered for one commit, at a time.
const CHUNK: usize = 128;

/// Fetching a sealed batch can bring handshakes for further prekeys. After this many rounds those
/// are left to the next sync.
const ROUNDS: usize = 4;

/// A prekey with handshakes waiting for it.
#[derive(Clone, Copy)]
struct Waiting {
    id: PrekeyId,
    shared: bool,
    opened_at: Option<i64>,
}

/// A prekey's only batch, and the envelope of each entry.
struct Frozen {
    prekey: Waiting,
    batch: Batch,
    envelopes: Vec<i64>,
}

impl Work<'_> {
    /// Opens every prekey that has handshakes waiting, and then the messages behind them.
    pub(super) async fn open_batches(&mut self, offer: &mut Offer) -> Result<()> {
        for _ in 0..ROUNDS {
            let mut prekeys = self.transact(|tx| waiting(tx)).await?;
            if prekeys.is_empty() {
                break;
            }
            self.seal(&prekeys, offer).await?;
            while !prekeys.is_empty() {
                let (frozen, rest) = self.transact(move |tx| freeze_some(tx, prekeys)).await?;
                prekeys = rest;
                self.announce_spent().await?;
                let open_all =
                    |tx: &mut Tx<'_>| frozen.into_iter().map(|f| decapsulate(tx, f)).collect();
                let opened: Vec<_> = self.transact(open_all).await?;
                self.report.batches.extend(opened);
            }
        }
        while self.transact(open::open_page).await? {}
        Ok(())
    }

    /// Closes the shared ones to new handshakes, and fetches those that got in.
    async fn seal(&mut self, prekeys: &[Waiting], offer: &mut Offer) -> Result<()> {
        let open = prekeys.iter().filter(|prekey| prekey.shared && prekey.opened_at.is_none());
        let ids: Vec<_> = open.map(|prekey| prekey.id).collect();
        if ids.is_empty() {
            return Ok(());
        }
        // Replacements go up first, so that there is no moment with nothing to claim.
        offer.shared.retain(|id| !ids.contains(id));
        self.refill(offer).await?;
        let mut wanted = Vec::new();
        for id in ids {
            wanted.extend(self.call(Seal { prekey_id: id.to_vec().into() }).await?.waiting);
        }
        self.fetch_sealed(wanted).await
    }
}

fn waiting(tx: &Tx<'_>) -> Result<Vec<Waiting>> {
    let sql = "SELECT id, kind = 'shared', opened_at
               FROM (SELECT prekey, min(envelope) AS first FROM handshakes GROUP BY prekey)
               CROSS JOIN prekeys ON id = prekey ORDER BY first DESC";
    let rows = tx.rows(sql, ())?.into_iter();
    Ok(rows.map(|(id, shared, opened_at)| Waiting { id, shared, opened_at }).collect())
}

/// Freezes prekeys from the end of the list until their entries fill a chunk.
fn freeze_some(tx: &Tx<'_>, mut prekeys: Vec<Waiting>) -> Result<(Vec<Frozen>, Vec<Waiting>)> {
    let mut frozen: Vec<Frozen> = Vec::new();
    while frozen.iter().map(|frozen| frozen.envelopes.len()).sum::<usize>() < CHUNK
        && let Some(prekey) = prekeys.pop()
    {
        frozen.extend(freeze(tx, prekey)?);
    }
    Ok((frozen, prekeys))
}

/// Runs the public checks and leaves only the survivors in the store. If there are none, the
/// prekey has not been touched and is not spent.
fn freeze(tx: &Tx<'_>, prekey: Waiting) -> Result<Option<Frozen>> {
    let now = Time::from_unix(prekey.opened_at.unwrap_or(tx.now));
    let capacity = if prekey.shared { MAX_BATCH } else { 1 };
    let (mut survivors, mut senders) = (Vec::new(), HashSet::new());
    // Newest first, since of one sender's entries the last stays.
    let sql = "SELECT envelope FROM handshakes WHERE prekey = ? ORDER BY envelope DESC";
    let all: Vec<i64> = tx.column(sql, (prekey.id,))?;
    for chunk in all.chunks(CHUNK) {
        let sql = "SELECT bytes, sender FROM handshakes
                   WHERE prekey = ? AND envelope BETWEEN ? AND ? ORDER BY envelope DESC";
        let rows: Vec<(Vec<u8>, String)> =
            tx.rows(sql, (prekey.id, chunk[chunk.len() - 1], chunk[0]))?;
        for (&envelope, checked) in chunk.iter().zip(tx.party.check_all(rows, &prekey.id, now)) {
            match checked {
                Ok(entry)
                    if survivors.len() < capacity
                        && senders.insert(entry.sender().address().to_vec()) =>
                {
                    survivors.push((envelope, entry));
                }
                _ => drop(tx.run("DELETE FROM handshakes WHERE envelope = ?", (envelope,))?),
            }
        }
    }
    if prekey.opened_at.is_some() && survivors.len() != all.len() {
        // The checks must have changed since the batch was fixed. A second input is never tried.
        tx.run("DELETE FROM prekeys WHERE id = ?", (prekey.id,))?;
        return Ok(None);
    }
    let (envelopes, entries) = survivors.into_iter().rev().unzip();
    let Ok(batch) = Batch::new(entries) else {
        return Ok(None);
    };
    if prekey.opened_at.is_none() {
        tx.run("UPDATE prekeys SET opened_at = ? WHERE id = ?", (tx.now, prekey.id))?;
        tx.run("DELETE FROM reservations WHERE prekey = ?", (prekey.id,))?;
        tx.run("UPDATE device SET spent = spent + 1", ())?;
    }
    Ok(Some(Frozen { prekey, batch, envelopes }))
}

/// Spends the secret. After an abort no entry has a key, so each one's message fails and is reset:
/// all are treated alike, and nobody is blamed.
fn decapsulate(
    tx: &mut Tx<'_>,
    Frozen { prekey, batch, envelopes }: Frozen,
) -> Result<OpenedBatch> {
    tracing::debug!(
        prekey = hex::encode(prekey.id),
        input = describe(tx, &prekey.id).ok(),
        "opening a prekey"
    );
    let secret: Vec<u8> =
        tx.value("DELETE FROM prekeys WHERE id = ? RETURNING secret", (prekey.id,))?;
    let secret = tx.import(Sealed::Prekey, &secret, ReceiverPrekeySecret::import)?;
    let keys = tx.party.batch_receive(secret, batch);
    let opened =
        OpenedBatch { shared: prekey.shared, handshakes: envelopes.len(), aborted: keys.is_err() };
    for (envelope, key) in envelopes.into_iter().zip(keys.unwrap_or_default()) {
        let identity = key.peer().identity().clone();
        let state = tx.seal(Sealed::Session, &Session::new(key).export());
        tx.run("INSERT INTO agreed VALUES (?, ?, ?)", (envelope, identity.as_bytes(), state))?;
    }
    Ok(opened)
}

/// A digest of the batch's public input, with which a log can show that no secret met two.
fn describe(tx: &Tx<'_>, prekey: &PrekeyId) -> Result<String> {
    let sql = "SELECT bytes FROM handshakes WHERE prekey = ? ORDER BY envelope";
    let handshakes: Vec<Vec<u8>> = tx.column(sql, (prekey,))?;
    Ok(hex::encode(
        DOMAIN.digest("batch", &handshakes.iter().map(Vec::as_slice).collect::<Vec<_>>()),
    ))
}
