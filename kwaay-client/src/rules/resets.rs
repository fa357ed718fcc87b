//! Recovery (the second mitigation in K-Waay, section 5.2). Whatever does not open is answered
//! with a reset: the session's id, and a prekey reserved for that one device. No spoiler can join
//! that batch, and it needs no pool. A reset is not signed, and never causes another.

use kwaay_core::{Address, MAX_PREKEYS, PrekeyKind, SessionId, SignedPrekey, VerifiedPrekey};
use kwaay_proto::Reset;
use kwaay_proto::envelope::Content;
use prost::Message;

use super::policy::RESETS;
use super::{encrypt, prekeys, sessions, trust};
use crate::error::Result;
use crate::store::{Kind, Peer, Tx};

/// The most resets that wait for one device, unless they are for sessions that exist here. An honest
/// device never needs as many, and its daily repost would earn it another.
const BACKLOG: usize = 64;

/// Notes that an envelope from `sender` did not open.
pub(crate) fn owe(tx: &Tx<'_>, sender: &Address, session: &SessionId) -> Result<()> {
    let has_room = tx.peers().count_resets(sender)? < BACKLOG
        || tx.sessions().fingerprint(sender, session)?.is_some();
    if !has_room || tx.peers().has_reset(sender, session)? {
        return Ok(());
    }
    tx.peers().owe_reset(sender, session)?;
    let is_known = trust::pinned(tx, &sender.account)?
        .is_some_and(|roster| roster.identity(sender.device).is_some());
    if is_known { Ok(()) } else { tx.contacts().doubt(&sender.account) }
}

/// Makes a prekey for each of `peers` that is owed a reset and has none, under few signatures.
pub(crate) fn reserve<'a>(tx: &Tx<'_>, peers: impl Iterator<Item = &'a Peer>) -> Result<()> {
    let mut lacking = Vec::new();
    for peer in peers {
        lacking.extend(tx.prekeys().lacks_reservation(&peer.address)?.then_some(&peer.address));
    }
    for peers in lacking.chunks(MAX_PREKEYS) {
        for (peer, (id, prekey)) in
            peers.iter().zip(prekeys::make(tx, Kind::Reserved, peers.len(), false)?.prekeys())
        {
            tx.prekeys().reserve(peer, &id, &prekey.encode_to_vec())?;
        }
    }
    Ok(())
}

/// Puts into envelopes as many of the resets owed to `peer` as its allowance covers, once the
/// earlier ones have been posted. Tells how many.
pub(crate) fn enqueue_owed(tx: &Tx<'_>, peer: &Peer) -> Result<usize> {
    let owed = tx.peers().take_resets(&peer.address, RESETS.left(peer.resets_until, tx.now))?;
    let count = owed.len();
    for owed in owed {
        // Under the session's id, so that the mailbox too holds one reset for each session.
        let reset = Reset { session_id: owed.session.to_vec().into(), prekey: owed.public.into() };
        tx.envelopes().add(encrypt::wrap(&peer.address, owed.session, Content::Reset(reset)))?;
    }
    if count > 0 {
        tx.peers().update(&peer.address, |peer| {
            peer.resets_until = RESETS.used(peer.resets_until, tx.now, count)
        })?;
    }
    Ok(count)
}

/// Acts on a reset from `sender`, if its prekey is from the pinned identity.
pub(crate) fn obey(
    tx: &Tx<'_>,
    sender: &Address,
    session: &SessionId,
    prekey: &[u8],
) -> Result<()> {
    // Envelopes outlive a session that was evicted.
    let is_known = tx.sessions().fingerprint(sender, session)?.is_some()
        || tx.envelopes().any_on(sender, session)?;
    if !is_known || verify(tx, sender, prekey)?.is_none() {
        return Ok(());
    }
    sessions::end(tx, sender, session)?;
    tx.peers().set_reset_prekey(sender, prekey)?;
    tx.peers().update(sender, |peer| (peer.failures, peer.retry_at) = (0, 0))
}

/// The prekey from that device's last reset, unless it has expired or had its one handshake.
pub(crate) fn offered_prekey(tx: &Tx<'_>, peer: &Address) -> Result<Option<VerifiedPrekey>> {
    let Some(bytes) = tx.peers().reset_prekey(peer)? else { return Ok(None) };
    match verify(tx, peer, &bytes)? {
        Some(prekey) if !tx.incoming().has_seen(prekey.id())? => Ok(Some(prekey)),
        _ => tx.peers().drop_reset_prekey(peer).map(|()| None),
    }
}

/// Notes that a handshake has been made to `prekey`.
pub(crate) fn used(tx: &Tx<'_>, peer: &Address, prekey: &VerifiedPrekey) -> Result<()> {
    if prekey.kind() == PrekeyKind::OneTime {
        tx.incoming().note_seen(prekey.id(), None)?;
    }
    tx.peers().drop_reset_prekey(peer)
}

fn verify(tx: &Tx<'_>, peer: &Address, bytes: &[u8]) -> Result<Option<VerifiedPrekey>> {
    let owner = trust::pinned(tx, &peer.account)?.and_then(|roster| roster.peer(peer.device));
    let prekey =
        SignedPrekey::from_bytes(bytes).ok().filter(|prekey| prekey.kind() == PrekeyKind::OneTime);
    Ok(prekey.zip(owner).and_then(|(prekey, owner)| prekey.verify(&owner, tx.time()).ok()))
}
