//! Stored sessions.

use kwaay_core::{Address, Identity, Session, SessionId};

use crate::StoreError;
use crate::error::Result;
use crate::store::{Sealed, Tx};

/// How many sessions are kept with one device.
const KEPT: i64 = 8;

/// The session that `peer` calls `id`, and the identity at its other end.
pub(crate) fn find(
    tx: &Tx<'_>,
    peer: &Address,
    id: &SessionId,
) -> Result<Option<(Identity, Session)>> {
    let sql = "SELECT identity, state FROM sessions WHERE peer = ? AND id = ?";
    tx.row(sql, (peer.to_string(), id))?.map(|row| decode(tx, row)).transpose()
}

pub(crate) fn decode(
    tx: &Tx<'_>,
    (identity, state): (Vec<u8>, Vec<u8>),
) -> Result<(Identity, Session)> {
    let identity = Identity::from_bytes(&identity).map_err(StoreError::damaged)?;
    Ok((identity, tx.import(Sealed::Session, &state, Session::import)?))
}

/// The session to send on: the one most recently made or decrypted on. That is all it takes for
/// two sides that start at once to settle on one.
pub(crate) fn latest(
    tx: &Tx<'_>,
    peer: &Address,
    identity: &Identity,
) -> Result<Option<SessionId>> {
    let sql = "SELECT id FROM sessions WHERE peer = ? AND identity = ? ORDER BY used DESC";
    Ok(tx.row(sql, (peer.to_string(), identity.as_bytes()))?.map(|(id,)| id))
}

/// Stores `session` as the most recently used, and evicts the least.
pub(crate) fn save(
    tx: &mut Tx<'_>,
    peer: &Address,
    identity: &Identity,
    session: &Session,
) -> Result<()> {
    let (peer, state) = (peer.to_string(), tx.seal(Sealed::Session, &session.export()));
    tx.run(
        "INSERT INTO sessions SELECT ?1, ?2, ifnull(max(used), 0) + 1, ?3, ?4 FROM sessions WHERE peer = ?1
         ON CONFLICT DO UPDATE SET used = excluded.used, state = excluded.state",
        (&peer, session.id(), identity.as_bytes(), state),
    )?;
    tx.run(
        "DELETE FROM sessions WHERE rowid IN
         (SELECT rowid FROM sessions WHERE peer = ? ORDER BY used DESC LIMIT -1 OFFSET ?)",
        (&peer, KEPT),
    )?;
    Ok(())
}

/// Whether this device has the session, or envelopes from before it was evicted.
pub(crate) fn is_known(tx: &Tx<'_>, peer: &Address, id: &SessionId) -> Result<bool> {
    tx.exists(
        "SELECT 1 FROM sessions WHERE peer = ?1 AND id = ?2
         UNION ALL SELECT 1 FROM envelopes WHERE peer = ?1 AND session = ?2",
        (peer.to_string(), id),
    )
}

/// Drops a session and its envelopes, so that what is unconfirmed gets encrypted anew.
pub(crate) fn end(tx: &Tx<'_>, peer: &Address, id: &SessionId) -> Result<()> {
    tx.run("DELETE FROM sessions WHERE peer = ? AND id = ?", (peer.to_string(), id))?;
    tx.run("DELETE FROM envelopes WHERE peer = ? AND session = ?", (peer.to_string(), id))?;
    Ok(())
}
