//! What keeps the store bounded. It runs only after the clock has been checked.

use kwaay_core::DAY;

use super::deliver::SIGNAL_LIFE;
use super::policy::{HOUR, MEMORY, PATIENCE};
use super::{outbox, prekeys, sessions};
use crate::error::Result;
use crate::store::{Owed, SessionKey, Tx};
use crate::{Cause, State};

/// How long resets carry the same unused prekey. A device makes only one handshake to it, so if
/// that one is lost, progress needs another.
const RESERVATION: i64 = DAY;

/// How much longer a message lasts while its receipt may be in unfetched mail. Not much: a copy
/// that is posted too late would no longer be known as a duplicate.
const GRACE: i64 = PATIENCE / 2;

/// Whether the mailbox must be fetched before anything is posted, since a message may have expired.
pub(crate) fn is_overdue(tx: &Tx<'_>) -> Result<bool> {
    let last_upkeep = tx.device.upkeep_at - DAY;
    Ok(last_upkeep + HOUR <= tx.now && tx.outbox().has_overdue(tx.now - PATIENCE)?)
}

pub(crate) fn is_due(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.device.upkeep_at <= tx.now || tx.envelopes().has_checks_by(tx.now)? || is_overdue(tx)?)
}

/// The server has just agreed with the clock, so new messages get their expiry. One that may have
/// left counts from when it was written, if the clock then made sense.
pub(crate) fn clock_is_right(tx: &mut Tx<'_>) -> Result<()> {
    for message in tx.outbox().undated()? {
        let recipients = tx.outbox().recipients(message.seq)?;
        let may_have_left = message.sender != tx.address.device
            || recipients.is_empty()
            || recipients.iter().any(|to| to.exposures > 0);
        let start = if may_have_left {
            message.sent_at.max(tx.device.checked_at).min(tx.now)
        } else {
            tx.now
        };
        tx.outbox().set_expiry(message.seq, start + PATIENCE)?;
    }
    // Not each time, or every answer would be a write.
    if tx.device.checked_at.abs_diff(tx.now) > HOUR.unsigned_abs() {
        tx.device.checked_at = tx.now;
    }
    Ok(())
}

/// With `unfetched` mail a receipt may be waiting, so messages get longer.
pub(crate) fn expire(tx: &mut Tx<'_>, unfetched: bool) -> Result<()> {
    let now = tx.now;
    tx.device.upkeep_at = now + DAY;
    clock_is_right(tx)?;
    expire_messages(tx, unfetched)?;
    tx.outbox().remove_expired(now + PATIENCE - MEMORY)?;
    tx.outbox().remove_ticks_before(now - DAY)?;
    tx.incoming().forget_seen_before(now - MEMORY)?;
    tx.inbox().remove_signals_before(now - SIGNAL_LIFE)?;
    tx.envelopes().remove_stale(now - PATIENCE)?;
    tx.peers().drop_owed_before(now - PATIENCE)?;
    tx.prekeys().end_reservations_before(now - RESERVATION)?;
    for SessionKey { peer, id } in tx.sessions().superseded_by(now)? {
        sessions::retire(tx, &peer, &id)?;
    }
    for SessionKey { peer, id } in tx.sessions().with_keys_expired_by(now)? {
        tx.sessions()
            .find(&peer, &id)?
            .map_or(Ok(()), |(mut session, _)| tx.sessions().save(&peer, &mut session))?;
    }
    prekeys::expire(tx)
}

fn expire_messages(tx: &Tx<'_>, unfetched: bool) -> Result<()> {
    for message in tx.outbox().expiring_by(tx.now - if unfetched { GRACE } else { 0 })? {
        let recipients = tx.outbox().recipients(message.seq)?;
        if message.sender != tx.address.device {
            // Its sender has had its time, and more, to say how it ended.
            if message.expires.is_some_and(|expires| expires + GRACE + DAY <= tx.now) {
                for recipient in
                    recipients.into_iter().filter(|recipient| recipient.state.is_under_way())
                {
                    outbox::set_state(tx, recipient, State::Unconfirmed, Some(Cause::Expired))?;
                }
                tx.outbox().close(message.seq)?;
            }
            continue;
        }
        if recipients.is_empty() {
            // A device that has missed news is told everything.
            for delivery in tx.deliveries().open_to_account(message.seq, tx.me())? {
                tx.peers().update(&delivery.peer, |peer| peer.owed = Some(Owed::All))?;
            }
        }
        outbox::end_message(tx, message.seq, Cause::Expired)?;
    }
    Ok(())
}
