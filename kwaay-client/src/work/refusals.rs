//! What follows a refused claim or post. Backoff is kept for each device, so that one full mailbox
//! delays nobody else.

use kwaay_core::{Address, SessionId};
use kwaay_proto::Code;

use super::server::MAX_PAUSE;
use crate::error::{Error, Result};
use crate::store::Tx;
use crate::{State, outbox, sessions, trust};

/// How often a refusal that this device can mend is retried at once.
const QUICK_RETRIES: u32 = 3;

/// Drops an envelope that the server will never take. It may hold the handshake, so its session
/// ends with it, and the next try spends another sender prekey.
pub(super) fn give_up(
    tx: &Tx<'_>,
    peer: &Address,
    (envelope, session): (i64, Option<SessionId>),
    error: &Error,
) -> Result<()> {
    if error.code() == Some(Code::TooLarge) {
        for message in
            tx.column("SELECT message FROM deliveries WHERE envelope = ?", (envelope,))?
        {
            outbox::end(tx, message, State::Failed, Some(&error.to_string()))?;
        }
    }
    // Later messages are encrypted anew too, so that none overtakes it on another session.
    let sql =
        "DELETE FROM envelopes WHERE peer = ? AND (seq = ? OR post_at = 0 AND expires IS NULL)";
    tx.run(sql, (peer.to_string(), envelope))?;
    session.map_or(Ok(()), |session| sessions::end(tx, peer, &session))
}

pub(super) fn back_off(tx: &Tx<'_>, peer: &Address, error: Error) -> Result<()> {
    use Code::{Invalid, PrekeyClosed, RosterChanged, TooLarge, UnknownAccount};
    if matches!(error.code(), Some(RosterChanged | UnknownAccount)) {
        trust::doubt(tx, &peer.account)?;
    }
    let failures: u32 =
        tx.value("SELECT failures FROM peers WHERE address = ?", (peer.to_string(),))?;
    let mendable = matches!(
        error.code(),
        Some(RosterChanged | UnknownAccount | PrekeyClosed | Invalid | TooLarge)
    );
    let after = |asked: u32| tx.now + i64::from(asked.min(MAX_PAUSE).max(1 << failures.min(10)));
    let retry_at = match &error {
        _ if mendable && failures < QUICK_RETRIES => 0,
        Error::Refused(refusal) => after(refusal.retry_after),
        _ => after(0),
    };
    let sql = "UPDATE peers SET failures = failures + 1, retry_at = ?, cause = ? WHERE address = ?";
    tx.run(sql, (retry_at, error.to_string(), peer.to_string())).map(drop)
}
