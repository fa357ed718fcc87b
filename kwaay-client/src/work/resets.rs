//! Recovery (the second mitigation in K-Waay, section 5.2). Whatever does not open is answered
//! with a reset: the session's id, and a prekey reserved for that one device. No spoiler can join
//! that batch, and it needs no pool. A reset is not signed, and never causes another.

use kwaay_core::{Address, Peer, PrekeyKind, SessionId, SignedPrekey, VerifiedPrekey};
use kwaay_proto::Reset;
use kwaay_proto::envelope::Content;
use prost::Message;

use super::encrypt::enqueue;
use super::prekeys::{Kind, make_batch};
use crate::error::Result;
use crate::store::Tx;
use crate::{sessions, trust};

/// One device gets this many resets at once, and then one a minute: each costs 28 KB, and takes
/// only a few bytes to provoke.
const BURST: i64 = 16;
pub(super) const INTERVAL: i64 = 60;

/// The most resets that wait for one device, unless they are for sessions that exist here. An honest
/// device never needs as many, and its daily repost would earn it another.
const BACKLOG: i64 = 64;

/// Notes that an envelope from `sender` did not open.
pub(super) fn owe(tx: &Tx<'_>, sender: &Address, session: &SessionId) -> Result<()> {
    if is_pending(tx, sender, session)? {
        return Ok(());
    }
    let sql = "INSERT INTO resets SELECT ?1, ?2, ?3
               WHERE (SELECT count(*) FROM resets WHERE peer = ?1) < ?4
               OR EXISTS (SELECT 1 FROM sessions WHERE peer = ?1 AND id = ?2)";
    if tx.run(sql, (sender.to_string(), session, tx.now, BACKLOG))?
        && trust::pinned(tx, &sender.account)?
            .is_none_or(|roster| roster.identity(sender.device).is_none())
    {
        trust::doubt(tx, &sender.account)?;
    }
    Ok(())
}

/// Whether a reset of this session waits to be posted.
pub(super) fn is_pending(tx: &Tx<'_>, peer: &Address, session: &SessionId) -> Result<bool> {
    let sql = "SELECT 1 FROM resets WHERE peer = ?1 AND session = ?2
               UNION ALL SELECT 1 FROM envelopes WHERE peer = ?1 AND id = ?2 AND session IS NULL";
    tx.exists(sql, (peer.to_string(), session))
}

/// Makes a prekey for each of `peers` that is owed a reset and has none, under one signature.
pub(super) fn reserve(tx: &mut Tx<'_>, peers: &[Address]) -> Result<()> {
    let mut lacking = Vec::new();
    for peer in peers.iter().map(Address::to_string) {
        let sql =
            "SELECT 1 FROM resets WHERE peer = ?1 AND ?1 NOT IN (SELECT peer FROM reservations)";
        if tx.exists(sql, (&peer,))? {
            lacking.push(peer);
        }
    }
    if lacking.is_empty() {
        return Ok(());
    }
    for (peer, (id, prekey)) in
        lacking.iter().zip(make_batch(tx, Kind::Reserved, lacking.len())?.prekeys())
    {
        tx.run("UPDATE prekeys SET reserved_for = ? WHERE id = ?", (peer, id))?;
        tx.run(
            "INSERT INTO reservations VALUES (?, ?, ?, ?)",
            (peer, id, tx.now, prekey.encode_to_vec()),
        )?;
    }
    Ok(())
}

/// Puts into envelopes as many of the resets owed to `peer` as its allowance covers, once the
/// earlier ones have been posted.
pub(super) fn enqueue_owed(tx: &mut Tx<'_>, peer: &Address) -> Result<usize> {
    let address = peer.to_string();
    let until: i64 = tx.value("SELECT resets_until FROM peers WHERE address = ?", (&address,))?;
    let until = until.max(tx.now - BURST * INTERVAL);
    let sql = "SELECT session, public FROM resets JOIN reservations USING (peer)
               WHERE peer = ?1
               AND NOT EXISTS (SELECT 1 FROM envelopes WHERE peer = ?1 AND session IS NULL)
               ORDER BY resets.rowid LIMIT ?2";
    let owed: Vec<(SessionId, Vec<u8>)> =
        tx.rows(sql, (&address, (tx.now - until).max(0) / INTERVAL))?;
    let count = owed.len();
    for (sent, (session, prekey)) in (1..).zip(owed) {
        // Under the session's id, so that the mailbox too holds one reset for each session.
        let reset = Reset { session_id: session.to_vec().into(), prekey: prekey.into() };
        enqueue(tx, peer, session, None, Content::Reset(reset), None)?;
        tx.run("DELETE FROM resets WHERE peer = ? AND session = ?", (&address, session))?;
        tx.run(
            "UPDATE peers SET resets_until = ? WHERE address = ?",
            (until + sent * INTERVAL, &address),
        )?;
    }
    Ok(count)
}

/// Acts on a reset from `sender`, if its prekey is from the pinned identity.
pub(super) fn obey(
    tx: &Tx<'_>,
    sender: &Address,
    session: &SessionId,
    prekey: &[u8],
) -> Result<()> {
    let owner = trust::pinned(tx, &sender.account)?.and_then(|roster| roster.peer(sender.device));
    if !sessions::is_known(tx, sender, session)?
        || owner.and_then(|o| verify(tx, prekey, &o)).is_none()
    {
        return Ok(());
    }
    sessions::end(tx, sender, session)?;
    let sql = "UPDATE peers SET reset_prekey = ?, failures = 0, retry_at = 0 WHERE address = ?";
    tx.run(sql, (prekey, sender.to_string())).map(drop)
}

/// The prekey from that device's last reset, unless it has expired or had its one handshake.
pub(super) fn offered_prekey(
    tx: &Tx<'_>,
    peer: &Address,
    owner: &Peer,
) -> Result<Option<VerifiedPrekey>> {
    let sql = "SELECT reset_prekey FROM peers WHERE address = ?";
    let bytes: Option<Vec<u8>> = tx.value(sql, (peer.to_string(),))?;
    match bytes.and_then(|bytes| verify(tx, &bytes, owner)) {
        Some(prekey) if !tx.exists("SELECT 1 FROM seen WHERE digest = ?", (prekey.id(),))? => {
            Ok(Some(prekey))
        }
        _ => forget_prekey(tx, peer).map(|()| None),
    }
}

/// Notes that a handshake has been made to `prekey`.
pub(super) fn used(tx: &Tx<'_>, peer: &Address, prekey: &VerifiedPrekey) -> Result<()> {
    if prekey.kind() == PrekeyKind::OneTime {
        tx.run("REPLACE INTO seen (digest, seen_at) VALUES (?, ?)", (prekey.id(), tx.now))?;
    }
    forget_prekey(tx, peer)
}

fn forget_prekey(tx: &Tx<'_>, peer: &Address) -> Result<()> {
    let sql = "UPDATE peers SET reset_prekey = NULL WHERE address = ? AND reset_prekey IS NOT NULL";
    tx.run(sql, (peer.to_string(),)).map(drop)
}

fn verify(tx: &Tx<'_>, bytes: &[u8], owner: &Peer) -> Option<VerifiedPrekey> {
    let prekey =
        SignedPrekey::from_bytes(bytes).ok().filter(|p| p.kind() == PrekeyKind::OneTime)?;
    prekey.verify(owner, tx.time()).ok()
}
