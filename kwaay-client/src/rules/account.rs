//! This device's own account: changes to its roster, and the messages of a device that is removed.

use kwaay_core::{Address, Roster};

use super::{outbox, pins, trust};
use crate::error::{InputError, Result};
use crate::store::{Enrolment, MessageRow, NoticeKind, Owed, Peer, Recipient, Sibling, Tx};
use crate::{Cause, State};

/// Whether to follow the server to a roster with another first device. This account gets a copy of
/// all that is sent, so a stranger in it is never up for acceptance. It can start anew only from one
/// of its devices, which has registered again.
pub(crate) fn may_start_anew(tx: &Tx<'_>, known: &Roster, offered: &Roster) -> Result<bool> {
    let (founder, identity) = offered.first();
    // Signatures do not age, so it takes this device's own request too.
    let expected = if founder == tx.address.device { Enrolment::Found } else { Enrolment::Join };
    let is_asked = tx.device.asked_to == Some(expected)
        && offered.peer(tx.address.device).as_ref() == Some(tx.party.peer());
    for named in offered.devices().map(|(_, identity)| identity).chain(offered.removed()) {
        if tx.siblings().was_unlinked(named.fingerprint())? {
            return Ok(false);
        }
    }
    Ok(is_asked && known.identity(founder) == Some(identity))
}

/// Makes this the own account's roster.
pub(crate) fn adopt(tx: &mut Tx<'_>, roster: &Roster) -> Result<()> {
    let before = tx.contacts().roster(tx.me())?;
    if before.as_ref().is_some_and(|before| before.as_proto() == roster.as_proto()) {
        return Ok(());
    }
    tx.device.has_siblings = roster.devices().count() > 1;
    let is_lost_source = |peer: &Peer| {
        peer.whole != 0
            && peer.fingerprint.is_some()
            && roster.identity(peer.address.device).is_none()
    };
    let owed =
        if tx.peers().of(tx.me())?.iter().any(is_lost_source) { Owed::All } else { Owed::Recent };
    pins::adopt(tx, roster)?;
    for removed in roster.removed() {
        tx.siblings().note_unlinked(removed.fingerprint())?;
    }
    before.as_ref().map_or(Ok(()), |before| announce(tx, before, roster))?;
    // What a device was told by one that is gone, or before it knew of a new one, may have reached
    // only some. So each tells the others what it has lately heard, or all if it was given the whole
    // state by the one that is gone, as it cannot tell what was new in that.
    for sibling in tx.peers().of(tx.me())?.iter().filter(|_| before.is_some()) {
        tx.peers().update(&sibling.address, |peer| peer.owed = peer.owed.max(Some(owed)))?;
    }
    for message in tx.outbox().open_messages()? {
        let is_own = message.sender == tx.address.device && tx.device.has_siblings;
        if is_own && tx.files().of(message.seq)?.is_empty() {
            for recipient in tx.outbox().recipients(message.seq)? {
                outbox::add_copies(tx, &recipient)?;
                tx.outbox().save_recipient(&Recipient { untold: true, ..recipient })?;
            }
        }
        end_if_orphaned(tx, roster, &message)?;
    }
    Ok(())
}

/// Tells the app of each link and removal that another device has made.
fn announce(tx: &Tx<'_>, before: &Roster, roster: &Roster) -> Result<()> {
    let known = &before.as_proto().statements;
    let shared =
        known.iter().zip(&roster.as_proto().statements).take_while(|(a, b)| a == b).count();
    for statement in &roster.as_proto().statements[shared..] {
        let Some(device) =
            statement.device.as_ref().filter(|device| device.number != tx.address.device)
        else {
            continue;
        };
        if statement.signer != tx.address.device {
            let kind =
                if device.identity.is_empty() { NoticeKind::Unlinked } else { NoticeKind::Linked };
            tx.notices().add(kind, device.number)?;
        } else if !device.identity.is_empty() {
            welcome(tx, device.number)?;
        }
    }
    Ok(())
}

/// This device has linked another, and so owes it the account's state.
pub(crate) fn welcome(tx: &Tx<'_>, number: u32) -> Result<()> {
    let sibling = tx.siblings().get(number)?;
    if sibling.linked_at == 0 {
        tx.siblings().save(&Sibling { linked_at: tx.now, untold: true, ..sibling })?;
    }
    tx.peers().update(&tx.me().device(number), |peer| peer.owed = Some(Owed::All))
}

pub(crate) fn check_label(label: &str) -> Result<&str> {
    let is_valid = |label: &&str| label.chars().count() <= 64 && !label.contains(char::is_control);
    Ok(Some(label.trim()).filter(is_valid).ok_or(InputError::Label)?)
}

pub(crate) fn set_label(tx: &Tx<'_>, number: u32, label: &str) -> Result<()> {
    let sibling = tx.siblings().get(number)?;
    let (label, labelled_at) =
        (check_label(label)?.into(), tx.now.max(sibling.labelled_at.saturating_add(1)));
    tx.siblings().save(&Sibling { label, labelled_at, untold: true, ..sibling })
}

/// Ends a message whose sender has left the account. Contacts drop what comes from a removed
/// device, since a thief may have written it.
pub(crate) fn end_if_orphaned(tx: &Tx<'_>, own: &Roster, message: &MessageRow) -> Result<()> {
    if !own.is_removed(message.sender) {
        return Ok(());
    }
    for recipient in
        tx.outbox().recipients(message.seq)?.into_iter().filter(|r| r.state.is_under_way())
    {
        outbox::set_state(tx, recipient, State::Unconfirmed, Some(Cause::SenderUnlinked))?;
    }
    Ok(())
}

/// Takes over what a removed device left unconfirmed, to the identities that it was addressed to.
/// Gives the messages.
pub(crate) fn take_over(tx: &Tx<'_>, removed: &Address) -> Result<Vec<i64>> {
    let mut taken = Vec::new();
    for message in tx.outbox().open_messages()?.into_iter().filter(|m| m.sender == removed.device) {
        if tx.outbox().body(message.seq)?.is_none() {
            continue;
        }
        for recipient in tx.outbox().recipients(message.seq)? {
            let entry = trust::entry(tx, &recipient.account)?;
            let is_same =
                recipient.identity.is_some_and(|identity| entry.identity() == Some(&identity));
            if recipient.cause == Some(Cause::SenderUnlinked) && is_same && !entry.is_blocked() {
                let again = Recipient { exposures: 1, round: recipient.round + 1, ..recipient };
                outbox::set_state(tx, again, State::Queued, None)?;
                taken.push(message.seq);
            }
        }
        if taken.last() == Some(&message.seq) {
            tx.outbox().set_sender(message.seq, tx.address.device)?;
            outbox::address(tx, message.seq)?;
        }
    }
    taken.dedup();
    Ok(taken)
}
