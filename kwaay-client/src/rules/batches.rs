//! Opening prekeys. A prekey secret meets one set of handshakes, whatever the server does and
//! wherever the process dies: the set is committed first, and a rerun uses exactly that set.

use std::collections::HashSet;

use kwaay_core::{Batch, MAX_BATCH, PrekeyId, Session, Time};

use super::{prekeys, restores};
use crate::OpenedBatch;
use crate::error::Result;
use crate::store::{DOMAIN, Kind, Tx};

/// How many handshakes are read from the store, or gathered for one commit, at a time.
const CHUNK: usize = 128;

/// A prekey's only batch, and the envelope of each entry.
pub(crate) struct Frozen {
    prekey: PrekeyId,
    shared: bool,
    batch: Batch,
    envelopes: Vec<i64>,
}

/// Freezes prekeys from the end of the list until their entries fill a chunk.
pub(crate) fn freeze_some(tx: &mut Tx<'_>, prekeys: &mut Vec<PrekeyId>) -> Result<Vec<Frozen>> {
    let (mut frozen, mut spend): (Vec<Frozen>, _) = (Vec::new(), None);
    while frozen.iter().map(|frozen| frozen.envelopes.len()).sum::<usize>() < CHUNK
        && let Some(prekey) = prekeys.pop()
    {
        frozen.extend(freeze(tx, &prekey, &mut spend)?);
    }
    Ok(frozen)
}

/// Runs the public checks and leaves only the survivors in the store. If there are none, the
/// prekey has not been touched and is not spent.
fn freeze(tx: &mut Tx<'_>, id: &PrekeyId, spend: &mut Option<i64>) -> Result<Option<Frozen>> {
    // Another process may have opened it meanwhile.
    let Some(prekey) = tx.prekeys().find(id)? else { return Ok(None) };
    let (shared, now) =
        (prekey.kind == Kind::Shared, Time::from_unix(prekey.opened_at.unwrap_or(tx.now)));
    let capacity = if shared { MAX_BATCH } else { 1 };
    let (mut survivors, mut senders, mut dropped) = (Vec::new(), HashSet::new(), false);
    // Newest first, since of one sender's entries the last stays.
    let mut chunk = tx.incoming().handshakes(id, i64::MAX, CHUNK)?;
    while let Some(oldest) = chunk.last().map(|handshake| handshake.envelope) {
        let (envelopes, entries): (Vec<_>, Vec<_>) =
            chunk.into_iter().map(|h| (h.envelope, (h.bytes, h.sender))).unzip();
        for (envelope, checked) in envelopes.into_iter().zip(tx.party.check_all(entries, id, now)) {
            match checked {
                Ok(entry)
                    if survivors.len() < capacity
                        && senders.insert(entry.sender().address().to_vec()) =>
                {
                    survivors.push((envelope, entry));
                }
                _ => dropped = tx.incoming().drop_handshake(envelope).map(|()| true)?,
            }
        }
        chunk = tx.incoming().handshakes(id, oldest, CHUNK)?;
    }
    if prekey.opened_at.is_some() && dropped {
        // The checks must have changed since the batch was fixed. A second input is never tried.
        return tx.prekeys().remove(id).map(|()| None);
    }
    let (envelopes, entries) = survivors.into_iter().rev().unzip();
    let Ok(batch) = Batch::new(entries) else { return Ok(None) };
    if prekey.opened_at.is_none() {
        let spend = *spend.get_or_insert_with(|| restores::spend(tx));
        tx.prekeys().freeze(id, spend)?;
        if prekey.kind == Kind::OneTime && prekey.offered {
            prekeys::grow_if_dry(tx)?;
        }
    }
    Ok(Some(Frozen { prekey: *id, shared, batch, envelopes }))
}

/// Spends the secret, if it is still here and the server has confirmed the spend. After an abort no
/// entry has a key, so each one's message fails and is reset: all are treated alike.
pub(crate) fn decapsulate(
    tx: &Tx<'_>,
    Frozen { prekey, shared, batch, envelopes }: Frozen,
) -> Result<Option<OpenedBatch>> {
    let input = tracing::event_enabled!(tracing::Level::DEBUG)
        .then(|| describe(tx, &prekey))
        .transpose()?;
    let Some(secret) = tx.prekeys().take_frozen(&prekey)? else { return Ok(None) };
    tracing::debug!(prekey = hex::encode(prekey), input, "opening a prekey");
    let keys = tx.party.batch_receive(secret, batch);
    let opened = OpenedBatch { shared, handshakes: envelopes.len(), aborted: keys.is_err() };
    for (envelope, key) in envelopes.into_iter().zip(keys.unwrap_or_default()) {
        let identity = key.peer().identity().clone();
        tx.incoming().agree(envelope, &identity, &Session::new(key))?;
    }
    Ok(Some(opened))
}

/// A digest of the batch's public input, with which a log can show that no secret met two.
fn describe(tx: &Tx<'_>, prekey: &PrekeyId) -> Result<String> {
    let handshakes = tx.incoming().handshakes(prekey, i64::MAX, MAX_BATCH)?;
    let fields: Vec<_> = handshakes.iter().map(|handshake| &handshake.bytes[..]).collect();
    Ok(hex::encode(DOMAIN.digest("batch", &fields)))
}
