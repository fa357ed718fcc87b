//! The life of an outgoing message: queued, sent, and then delivered, unconfirmed or failed.

use kwaay_core::{Address, DAY, Name, Roster, Time};
use kwaay_proto::Stored;

use crate::error::{Error, Result};
use crate::store::{Parsed, Sealed, Tx};
use crate::{MessageId, Outgoing, State, trust};

/// How long a message is resent before it ends as unconfirmed.
pub(crate) const PATIENCE: i64 = 30 * DAY;

/// Whether this very message was queued before. Another one under the same id is an error.
pub(crate) fn has(tx: &Tx<'_>, id: &MessageId, to: &Name, body: &[u8]) -> Result<bool> {
    let sql = "SELECT account, body FROM messages LEFT JOIN bodies ON message = seq WHERE id = ?";
    let Some((account, sealed)): Option<(String, Option<Vec<u8>>)> = tx.row(sql, (id.as_str(),))?
    else {
        return Ok(false);
    };
    let earlier = sealed.map(|sealed| tx.unseal(Sealed::Body, &sealed)).transpose()?;
    if account != to.as_str() || earlier.is_some_and(|earlier| *earlier != body) {
        return Err(Error::IdInUse(id.clone()));
    }
    Ok(true)
}

/// Queues a message for each known device of `to`, and for this account's other devices.
pub(crate) fn queue(tx: &mut Tx<'_>, id: &MessageId, to: &Name, body: &[u8]) -> Result<i64> {
    let sql = "INSERT INTO messages (id, account, sent_at) VALUES (?, ?, ?) RETURNING seq";
    let message = tx.value(sql, (id.as_str(), to.as_str(), tx.now))?;
    let body = tx.seal(Sealed::Body, body);
    tx.run("INSERT INTO bodies VALUES (?, ?)", (message, body))?;
    for account in [to, &tx.address.account] {
        match trust::pinned(tx, account)? {
            Some(roster) if roster.suite() == tx.party.suite() => {
                address_to(tx, &[message], &roster)?
            }
            _ => trust::doubt(tx, account)?,
        }
    }
    Ok(message)
}

/// Brings the messages that are under way into line with a newly pinned roster.
pub(crate) fn fan_out(tx: &Tx<'_>, roster: &Roster) -> Result<()> {
    let (account, suite) = (roster.account(), tx.party.suite());
    if roster.suite() != suite {
        let (contact, theirs) = (account.clone(), roster.suite());
        return fail_all(
            tx,
            account,
            &Error::SuiteMismatch { contact, ours: suite, theirs }.to_string(),
        );
    }
    let messages = match *account == tx.address.account {
        true => tx.column("SELECT seq FROM messages WHERE state IN ('queued', 'sent')", ())?,
        false => under_way(tx, account)?,
    };
    address_to(tx, &messages, roster)
}

fn under_way(tx: &Tx<'_>, account: &Name) -> Result<Vec<i64>> {
    let sql = "SELECT seq FROM messages WHERE state IN ('queued', 'sent') AND dismissed = 0 AND account = ?";
    tx.column(sql, (account.as_str(),))
}

fn address_to(tx: &Tx<'_>, messages: &[i64], roster: &Roster) -> Result<()> {
    let devices = roster.devices().map(|(number, _)| roster.account().device(number));
    for peer in devices.filter(|peer| peer != tx.address) {
        trust::meet(tx, &peer)?;
        for message in messages {
            let sql = "INSERT OR IGNORE INTO deliveries (message, peer) VALUES (?, ?)";
            tx.run(sql, (message, peer.to_string()))?;
        }
    }
    Ok(())
}

/// The server has taken an envelope. That of a message is posted again each day until its receipt
/// comes, in case the server or the recipient goes back to a backup.
pub(crate) fn posted(tx: &Tx<'_>, peer: &Address, envelope: i64) -> Result<()> {
    let sql = "UPDATE deliveries SET state = 'sent' WHERE envelope = ? RETURNING message";
    if let Some((message,)) = tx.row::<(i64,)>(sql, (envelope,))? {
        tx.run("UPDATE envelopes SET post_at = ? WHERE seq = ?", (tx.now + DAY, envelope))?;
        let sql =
            "UPDATE messages SET state = 'sent' WHERE seq = ? AND account = ? AND state = 'queued'";
        tx.run(sql, (message, peer.account.as_str()))?;
    } else {
        tx.run("DELETE FROM envelopes WHERE seq = ?", (envelope,))?;
    }
    Ok(())
}

/// `peer` has sent a receipt. A late one still counts.
pub(crate) fn confirmed(tx: &Tx<'_>, peer: &Address, text: &Stored) -> Result<()> {
    let sql = "UPDATE deliveries SET state = 'delivered' WHERE peer = ? AND message =
               (SELECT seq FROM messages WHERE id = ? AND sent_at = ?) RETURNING message";
    match tx.row(sql, (peer.to_string(), &text.id, text.sent_at))? {
        Some((message,)) => arrived(tx, message, &peer.account),
        None => Ok(()),
    }
}

/// A device of `account` has the message.
pub(crate) fn arrived(tx: &Tx<'_>, message: i64, account: &Name) -> Result<()> {
    let sql = "UPDATE messages SET state = 'delivered', cause = NULL WHERE seq = ? AND account = ?";
    tx.run(sql, (message, account.as_str()))?;
    close_if_done(tx, message)
}

/// Erases the body of a delivered message once no device waits for it.
pub(crate) fn close_if_done(tx: &Tx<'_>, message: i64) -> Result<()> {
    tx.run(
        "UPDATE messages SET open = 0 WHERE seq = ?1 AND state = 'delivered' AND NOT EXISTS
         (SELECT 1 FROM deliveries WHERE message = ?1 AND state IN ('queued', 'sent'))",
        (message,),
    )?;
    Ok(())
}

/// Stops sending a message, and gives `state` to whatever has no receipt.
pub(crate) fn end(tx: &Tx<'_>, message: i64, state: State, cause: Option<&str>) -> Result<()> {
    let state = state.as_str();
    let sql = "UPDATE deliveries SET state = ? WHERE message = ? AND state IN ('queued', 'sent')";
    tx.run(sql, (state, message))?;
    let sql =
        "UPDATE messages SET state = ?, cause = ? WHERE seq = ? AND state IN ('queued', 'sent')";
    tx.run(sql, (state, cause, message))?;
    tx.run("UPDATE messages SET open = 0 WHERE seq = ?", (message,))?;
    Ok(())
}

/// Fails every message that is under way to `account`.
fn fail_all(tx: &Tx<'_>, account: &Name, cause: &str) -> Result<()> {
    let fail = |message| end(tx, message, State::Failed, Some(cause));
    under_way(tx, account)?.into_iter().try_for_each(fail)
}

/// Drops all that waits to go to a device.
pub(crate) fn drop_device(tx: &Tx<'_>, peer: &Address) -> Result<()> {
    let sql = "DELETE FROM deliveries WHERE peer = ? AND state IN ('queued', 'sent')
               RETURNING message";
    for message in tx.column(sql, (peer.to_string(),))? {
        close_if_done(tx, message)?;
    }
    for sql in [
        "DELETE FROM envelopes WHERE peer = ?",
        "DELETE FROM receipts WHERE peer = ?",
        "DELETE FROM resets WHERE peer = ?",
    ] {
        tx.run(sql, (peer.to_string(),))?;
    }
    Ok(())
}

/// Fails what is under way to `account`, and drops all else that waits to go there.
pub(crate) fn stop_sending(tx: &Tx<'_>, account: &Name, cause: &str) -> Result<()> {
    fail_all(tx, account, cause)?;
    let peers = tx.column("SELECT address FROM peers WHERE account = ?", (account.as_str(),))?;
    peers.into_iter().try_for_each(|Parsed(peer)| drop_device(tx, &peer))
}

/// The messages that match `condition`, oldest first.
pub(crate) fn list(
    tx: &Tx<'_>,
    condition: &str,
    params: impl rusqlite::Params,
) -> Result<Vec<Outgoing>> {
    let sql =
        format!("SELECT seq, id, account, sent_at, state, cause FROM messages WHERE {condition}");
    let mut rows: Vec<(i64, _, _, _, _, _)> = tx.rows(&sql, params)?;
    rows.sort_by_key(|row| row.0);
    let describe = |(message, Parsed(id), Parsed(to), sent_at, Parsed(state), mut cause)| {
        let devices =
            tx.rows("SELECT peer, state FROM deliveries WHERE message = ?", (message,))?;
        let devices =
            devices.into_iter().map(|(Parsed(peer), Parsed(state))| (peer, state)).collect();
        if state == State::Queued {
            cause = why_waiting(tx, &to)?;
        }
        Ok(Outgoing { id, to, sent_at: Time::from_unix(sent_at), state, cause, devices })
    };
    rows.into_iter().map(describe).collect()
}

fn why_waiting(tx: &Tx<'_>, account: &Name) -> Result<Option<String>> {
    if trust::proposed(tx, account)?.is_some() {
        return Ok(Some(format!("the identity of {account} has changed and is not accepted yet")));
    }
    let sql = "SELECT cause FROM peers WHERE account = ? AND cause IS NOT NULL";
    Ok(tx.row(sql, (account.as_str(),))?.map(|(cause,)| cause))
}
