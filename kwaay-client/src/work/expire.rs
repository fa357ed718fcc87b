//! What keeps the store bounded. It runs only after the clock has been checked.

use kwaay_core::{DAY, MIN_PREKEY_LIFE};

use crate::State;
use crate::error::Result;
use crate::outbox::{self, PATIENCE};
use crate::store::Tx;

/// How long a duplicate is recognised: longer than a message is resent and then waits in a mailbox.
const MEMORY: i64 = 90 * DAY;

/// How long a handshake can wait in a mailbox after its prekey has expired.
const MAILBOX: i64 = 30 * DAY;

/// How long resets carry the same unused prekey. A device makes only one handshake to it, so if
/// that one is lost, progress needs another.
const RESERVATION: i64 = DAY;

/// With `unfetched` mail a receipt may be waiting, so messages get longer. Not much: a copy that
/// is posted too late would no longer be known as a duplicate.
pub(super) fn expire(tx: &Tx<'_>, unfetched: bool) -> Result<()> {
    let due = tx.now - if unfetched { PATIENCE / 2 } else { 0 };
    for message in tx.column("SELECT seq FROM messages WHERE open = 1 AND expires <= ?", (due,))? {
        outbox::end(tx, message, State::Unconfirmed, None)?;
    }
    let after = |sql, seconds: i64| tx.run(sql, (tx.now + seconds,)).map(drop);
    after("UPDATE messages SET expires = ? WHERE open IN (0, 1) AND expires IS NULL", PATIENCE)?;
    after(
        "DELETE FROM messages WHERE open = 0 AND expires < ? AND (state = 'delivered' OR dismissed)",
        PATIENCE - MEMORY,
    )?;
    after("DELETE FROM seen WHERE seen_at < ?", -MEMORY)?;
    after("DELETE FROM envelopes WHERE expires < ?", 0)?;
    after("DELETE FROM receipts WHERE owed_at < ?", -PATIENCE)?;
    after("DELETE FROM resets WHERE owed_at < ?", -PATIENCE)?;
    after("DELETE FROM reservations WHERE made_at < ?", -RESERVATION)?;
    after("DELETE FROM prekeys WHERE kind = 'sender' AND expires < ?", MIN_PREKEY_LIFE)?;
    after(
        "DELETE FROM prekeys WHERE kind IN ('one-time', 'shared', 'reserved') AND expires < ?",
        -MAILBOX,
    )
}
