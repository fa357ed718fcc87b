//! Starting and ending sessions.

use kwaay_core::{Address, Fingerprint, Identity, Session, SessionId};
use kwaay_proto::Replaced;

use crate::error::Result;
use crate::store::{Kind, Opening, Tx};

/// How many sessions are kept with one device.
const KEPT: usize = 8;

/// Stores a session as the one to send on. That is all it takes for two sides that start at once
/// to settle on one.
pub(crate) fn start(
    tx: &Tx<'_>,
    peer: &Address,
    identity: &Identity,
    session: &mut Session,
    opening: Option<Opening>,
) -> Result<()> {
    tx.sessions().remove(peer, session.id())?;
    tx.sessions().add(peer, identity, session, opening)?;
    tx.sessions().beyond(peer, KEPT)?.iter().try_for_each(|id| retire(tx, peer, id))
}

/// Erases a session, and has the peer told to. Otherwise the peer's half would go on opening
/// copies of its messages that the server has withheld.
pub(crate) fn retire(tx: &Tx<'_>, peer: &Address, id: &SessionId) -> Result<()> {
    tx.sessions().note_ended(peer, id)?;
    tx.sessions().remove(peer, id)
}

/// The same for a session that no longer works, so that what is unconfirmed is encrypted anew.
pub(crate) fn end(tx: &Tx<'_>, peer: &Address, id: &SessionId) -> Result<()> {
    retire(tx, peer, id)?;
    tx.envelopes().remove_on(peer, id)
}

/// Erases this device's half of a session that `peer` has ended. If its handshake never came,
/// that half is the prekey that it was made for.
pub(crate) fn erase_replaced(
    tx: &mut Tx<'_>,
    peer: &Address,
    writer: &Fingerprint,
    replaced: &Replaced,
) -> Result<()> {
    if let Some(id) = replaced.session_id.as_array()
        && tx.sessions().fingerprint(peer, id)?.as_ref() == Some(writer)
    {
        tx.sessions().remove(peer, id)?;
        tx.envelopes().remove_on(peer, id)?;
    }
    // One that has handshakes waiting is about to be spent anyway.
    if let Some(prekey) = tx.prekeys().find(&replaced.prekey_id)?
        && tx.prekeys().is_open_to(&prekey.id, peer)?
        && tx.incoming().handshakes(&prekey.id, i64::MAX, 1)?.is_empty()
    {
        tx.prekeys().remove(&prekey.id)?;
        if prekey.kind != Kind::Reserved {
            tx.device.stock_taken = None;
        }
    }
    Ok(())
}
