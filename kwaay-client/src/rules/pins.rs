//! Changes to what is trusted. The first roster that any of the account's devices sees for a
//! contact is pinned. Any other identity waits for the user's word.

use kwaay_core::{Address, Identity, Name, Roster};
use kwaay_proto::ContactEntry;

use super::outbox;
use super::trust::{self, FIRST_DEVICE};
use crate::Cause;
use crate::error::Result;
use crate::format::{Entry, Judgement};
use crate::store::{HeldPayload, Origin, Tx};

/// Changes a contact's entry, for all of the account's devices.
pub(crate) fn decide(
    tx: &Tx<'_>,
    account: &Name,
    change: impl FnOnce(&mut Entry, (u32, i64)),
) -> Result<()> {
    let before = trust::entry(tx, account)?;
    let mut entry = before.clone();
    change(&mut entry, (tx.address.device, tx.now));
    apply(tx, account, &before, entry, Origin::Here)
}

/// Takes in what another of the account's devices has decided.
pub(crate) fn merge(
    tx: &Tx<'_>,
    account: &Name,
    theirs: ContactEntry,
    origin: Origin,
) -> Result<()> {
    let before = trust::entry(tx, account)?;
    let mut entry = before.clone();
    entry.merge(theirs);
    apply(tx, account, &before, entry, origin)?;
    let entry = trust::entry(tx, account)?;
    let is_vouched = |roster: &&Roster| entry.judge(roster) == Judgement::Vouched;
    if let Some(accepted) = tx.contacts().proposal(account)?.as_deref().filter(is_vouched) {
        tx.contacts().drop_proposal(account)?;
        adopt(tx, accepted)?;
        return tx.contacts().doubt(account);
    }
    // Where devices disagree, the look-up raises the question on each.
    let is_in_use = tx.contacts().roster(account)?.is_some() || entry.identity().is_none();
    if entry.is_pinned() && is_in_use && trust::pinned(tx, account)?.is_none() {
        tx.contacts().doubt(account)?;
    }
    Ok(())
}

fn apply(tx: &Tx<'_>, account: &Name, before: &Entry, entry: Entry, origin: Origin) -> Result<()> {
    if entry == *before {
        return Ok(());
    }
    let (is_blocked, is_pinned) = (entry.is_blocked(), entry.is_pinned());
    tx.contacts().set_entry(account, &entry.into_stored(), is_blocked, origin)?;
    if is_blocked && !before.is_blocked() {
        part_with(tx, account, Cause::Blocked)?;
    }
    if !is_pinned && before.is_pinned() {
        forget(tx, account)?;
    }
    Ok(())
}

/// Drops a contact's rosters, sessions and held messages, and ends what is under way to it.
pub(crate) fn forget(tx: &Tx<'_>, account: &Name) -> Result<()> {
    part_with(tx, account, Cause::Forgotten)?;
    tx.contacts().drop_devices(account)?;
    tx.contacts().set_lookup(account, None)
}

fn part_with(tx: &Tx<'_>, account: &Name, cause: Cause) -> Result<()> {
    outbox::stop_sending(tx, account, cause)?;
    tx.contacts().drop_proposal(account)?;
    tx.held().of(account)?.iter().try_for_each(|held| drop_held(tx, held))
}

/// Drops a held payload as if it had never come, so that a later copy is not taken for a duplicate.
pub(crate) fn drop_held(tx: &Tx<'_>, held: &HeldPayload) -> Result<()> {
    tx.held().remove(held.seq)?;
    tx.incoming().forget_seen(&held.envelope)
}

/// Takes in a contact's roster that the server gives, and that nothing stored speaks against.
/// Tells how the account's pin then stands to it.
pub(crate) fn see(tx: &Tx<'_>, roster: &Roster) -> Result<Judgement> {
    let (account, entry) = (roster.account(), trust::entry(tx, roster.account())?);
    match entry.judge(roster) {
        Judgement::Unpinned if tx.device.awaiting_since.is_none() => {
            decide(tx, account, |entry, stamp| entry.pin_to(stamp, roster, false))?;
        }
        Judgement::Vouched if entry.lags(roster) => {
            decide(tx, account, |entry, stamp| entry.pin_to(stamp, roster, entry.is_verified()))?;
        }
        Judgement::Vouched => {}
        other => return Ok(other),
    }
    tx.contacts().drop_proposal(account)?;
    adopt(tx, roster).map(|()| Judgement::Vouched)
}

/// An identity that has just proved itself at `sender` is not in a pinned roster. A first device
/// is a roster by itself, and anything else needs a look-up.
pub(crate) fn meet(tx: &Tx<'_>, sender: &Address, identity: &Identity) -> Result<()> {
    let is_first = sender.device == FIRST_DEVICE
        && sender.account != *tx.me()
        && tx.contacts().roster(&sender.account)?.is_none();
    if is_first && see(tx, &Roster::new(sender.clone(), identity.clone()))? == Judgement::Vouched {
        return Ok(());
    }
    tx.contacts().doubt(&sender.account)
}

/// Pins a roster on the user's word.
pub(crate) fn accept(tx: &Tx<'_>, roster: &Roster, verified: bool) -> Result<()> {
    decide(tx, roster.account(), |entry, stamp| entry.pin_to(stamp, roster, verified))?;
    tx.contacts().drop_proposal(roster.account())?;
    adopt(tx, roster)
}

/// Makes this the roster to go by, and brings all that waits for the account into line with it.
pub(crate) fn adopt(tx: &Tx<'_>, roster: &Roster) -> Result<()> {
    let account = roster.account();
    if tx.contacts().roster(account)?.is_some_and(|before| before.first() != roster.first()) {
        tx.contacts().note_renewed(account)?;
    }
    tx.contacts().set_roster(roster)?;
    for (number, _) in roster.devices().filter(|(number, _)| account.device(*number) != *tx.address)
    {
        tx.peers().meet(&account.device(number))?;
    }
    for peer in tx.peers().of(account)? {
        let fingerprint =
            roster.identity(peer.address.device).map(|identity| *identity.fingerprint());
        // A device that was never in a roster may yet turn out to be linked.
        if let Some(old) = peer.fingerprint.filter(|&old| Some(old) != fingerprint) {
            tx.sessions().remove_with(&peer.address, &old)?;
            tx.peers().drop_reset_prekey(&peer.address)?;
            outbox::drop_device(tx, &peer.address)?;
        }
        if peer.fingerprint != fingerprint {
            tx.peers().update(&peer.address, |peer| {
                (peer.fingerprint, peer.failures, peer.retry_at, peer.cause) =
                    (fingerprint, 0, 0, None);
            })?;
        }
    }
    outbox::fan_out(tx, roster)
}
