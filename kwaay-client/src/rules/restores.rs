//! Keeping a copy of the store from using a secret that the original has used.
//!
//! Each commit that spends prekeys raises a count and draws a tag for it. The secrets are used only
//! once the server has moved to that count and tag, which it does only from the one before. So of
//! two copies at most one can spend, and the other finds out.

use kwaay_proto::TAG_LEN;

use super::sessions;
use crate::error::Result;
use crate::store::{Device, NoticeKind, Recipient, SessionKey, Tx};

/// With this many spends unconfirmed, a device takes no more secrets out of its store.
const UNCONFIRMED: usize = 16;

/// Raises the count, and gives it.
pub(crate) fn spend(tx: &mut Tx<'_>) -> i64 {
    let tag: [u8; TAG_LEN] = tx.random();
    tx.device.tags.extend(tag);
    tx.device.spent += 1;
    tx.device.spent
}

pub(crate) fn may_spend(tx: &Tx<'_>) -> bool {
    tx.device.tags.len() < UNCONFIRMED * TAG_LEN
}

/// Takes in the server's count and tag.
pub(crate) fn hear(tx: &mut Tx<'_>, spent: i64, tag: [u8; TAG_LEN]) -> Result<()> {
    if confirm(&mut tx.device, spent, tag) {
        return Ok(());
    }
    (tx.device.spent, tx.device.confirmed, tx.device.tags) = (spent, spent, tag.to_vec());
    restored(tx)
}

/// Whether the server's count is one that this store has made.
fn confirm(device: &mut Device, spent: i64, tag: [u8; TAG_LEN]) -> bool {
    let tags = device.tags.as_chunks().0;
    // An answer that a later one has overtaken is below them all.
    let Ok(place) = usize::try_from(spent - (device.spent + 1 - tags.len() as i64)) else {
        return true;
    };
    let is_own = tags.get(place) == Some(&tag);
    if is_own {
        device.tags.drain(..place * TAG_LEN);
        device.confirmed = spent;
    }
    is_own
}

/// This store is a copy, so any of its secrets may have been used, and any of its messages sent.
pub(crate) fn restored(tx: &mut Tx<'_>) -> Result<()> {
    tracing::warn!("the store is a copy: dropping its prekeys and sessions");
    tx.notices().add(NoticeKind::Restored, "")?;
    start_afresh(tx)
}

/// Drops every prekey secret and session. Unconfirmed messages are then encrypted anew, and the
/// next stocktaking retires the prekeys on the server.
pub(crate) fn start_afresh(tx: &mut Tx<'_>) -> Result<()> {
    tx.prekeys().remove_all()?;
    tx.incoming().drop_agreed()?;
    for SessionKey { peer, id } in tx.sessions().all()? {
        sessions::retire(tx, &peer, &id)?;
    }
    tx.envelopes().remove_all()?;
    tx.peers().drop_reset_prekeys()?;
    (tx.device.era, tx.device.stock_taken, tx.device.refill_at) = (tx.device.era + 1, None, 0);
    // It may have missed what the account's other devices said, and what it told them itself.
    for message in tx.outbox().open_messages()? {
        let again = u32::from(message.sender == tx.address.device);
        for recipient in
            tx.outbox().recipients(message.seq)?.into_iter().filter(|r| r.state.is_under_way())
        {
            let (exposures, round) = (recipient.exposures + again, recipient.round + again);
            tx.outbox().save_recipient(&Recipient {
                exposures,
                round,
                untold: tx.device.has_siblings,
                ..recipient
            })?;
        }
    }
    for sibling in tx.peers().of(tx.me())? {
        tx.peers().update(&sibling.address, |sibling| sibling.asking = true)?;
    }
    Ok(())
}
