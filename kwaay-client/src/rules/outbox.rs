//! The life of an outgoing message: queued, sent, and then delivered, unconfirmed or failed.
//!
//! Two rules hold on every path. A message has *failed* only if the server never took it. And what
//! the server may have taken for one identity is never addressed to another.

use kwaay_core::{Address, Name, Roster};
use kwaay_proto::{Payload, Stored};

use super::{sessions, trust};
use crate::error::Result;
use crate::format::Body;
use crate::store::{MessageRow, Recipient, Tx};
use crate::{Cause, MessageId, State};

/// A message that this device writes now.
pub(crate) fn new_message(tx: &Tx<'_>, id: MessageId) -> MessageRow {
    let (me, sent_at) = (tx.address.device, tx.now);
    MessageRow {
        seq: 0,
        id,
        author: me,
        sender: me,
        sent_at,
        conversation: None,
        digest: None,
        expires: None,
        open: true,
    }
}

/// Stores a message with its body, and gives its `seq`.
pub(crate) fn store(tx: &Tx<'_>, message: &MessageRow, payload: Payload) -> Result<i64> {
    let seq = tx.outbox().add(message)?;
    tx.outbox().set_body(seq, &Body::new(tx.random(), payload).to_bytes()).map(|()| seq)
}

pub(crate) fn body(tx: &Tx<'_>, message: i64) -> Result<Option<Body>> {
    Ok(tx.outbox().body(message)?.map(Body::from_bytes).transpose()?)
}

pub(crate) fn new_recipient(message: i64, account: Name) -> Recipient {
    let state = State::Queued;
    Recipient {
        message,
        account,
        state,
        cause: None,
        identity: None,
        exposures: 0,
        round: 0,
        untold: false,
        dismissed: false,
    }
}

/// Records a change that this device has found, for the app and for the account's other devices.
pub(crate) fn set_state(
    tx: &Tx<'_>,
    recipient: Recipient,
    state: State,
    cause: Option<Cause>,
) -> Result<()> {
    // The user needs no telling of their own decision.
    let dismissed = cause == Some(Cause::Cancelled);
    let changed =
        Recipient { state, cause, dismissed, untold: tx.device.has_siblings, ..recipient };
    tx.outbox().add_tick(&changed)?;
    tx.outbox().save_recipient(&changed)
}

/// Addresses a message to each known device of its recipients, once its attachments are uploaded.
pub(crate) fn address(tx: &Tx<'_>, message: i64) -> Result<()> {
    if !tx.files().of(message)?.is_empty() {
        return Ok(());
    }
    for recipient in tx.outbox().recipients(message)?.into_iter().filter(|r| r.state.is_under_way())
    {
        match trust::pinned(tx, &recipient.account)? {
            Some(roster) => address_to(tx, recipient, &roster)?,
            None => tx.contacts().doubt(&recipient.account)?,
        }
    }
    Ok(())
}

/// Brings what is under way into line with a newly pinned roster.
pub(crate) fn fan_out(tx: &Tx<'_>, roster: &Roster) -> Result<()> {
    for recipient in tx.outbox().under_way_to(roster.account())? {
        if tx.files().of(recipient.message)?.is_empty() {
            address_to(tx, recipient, roster)?;
        }
    }
    Ok(())
}

fn address_to(tx: &Tx<'_>, mut recipient: Recipient, roster: &Roster) -> Result<()> {
    let (message, identity) = (recipient.message, Some(*roster.first().1.fingerprint()));
    if roster.suite() != tx.party.suite() {
        return end(tx, recipient, Cause::SuiteMismatch);
    }
    if recipient.identity != identity {
        if recipient.identity.is_some() && recipient.exposures > 0 {
            return end(tx, recipient, Cause::IdentityChanged);
        }
        tx.deliveries().drop_to_account(message, roster.account())?;
        // A copy names the identity of a single recipient only, as it was at first.
        let is_to_many = tx.outbox().get(message)?.is_some_and(|row| row.conversation.is_some());
        recipient.untold |= tx.device.has_siblings && (is_to_many || recipient.identity.is_some());
        recipient.identity = identity;
        tx.outbox().save_recipient(&recipient)?;
    }
    add_deliveries(tx, message, roster)?;
    add_copies(tx, &recipient)
}

/// Addresses a message to this account's other devices. A copy says which identity the message goes
/// to, so it waits until that is settled for a recipient.
pub(crate) fn add_copies(tx: &Tx<'_>, recipient: &Recipient) -> Result<()> {
    let is_settled = recipient.identity.is_some() && !recipient.state.is_undelivered();
    if !tx.device.has_siblings || !is_settled || tx.contacts().has_proposal(&recipient.account)? {
        return Ok(());
    }
    trust::pinned(tx, tx.me())?.map_or(Ok(()), |own| add_deliveries(tx, recipient.message, &own))
}

fn add_deliveries(tx: &Tx<'_>, message: i64, roster: &Roster) -> Result<()> {
    let devices = roster.devices().map(|(number, _)| roster.account().device(number));
    devices
        .filter(|peer| peer != tx.address)
        .try_for_each(|peer| tx.deliveries().add(message, &peer))
}

/// Changes how many requests may have brought a message to a device of `account`.
pub(crate) fn expose(tx: &Tx<'_>, message: i64, account: &Name, change: i32) -> Result<()> {
    let Some(mut recipient) = tx.outbox().recipient(message, account)? else { return Ok(()) };
    recipient.exposures = recipient.exposures.saturating_add_signed(change);
    tx.outbox().save_recipient(&recipient)
}

/// The server has taken a message for `peer`.
pub(crate) fn posted(tx: &Tx<'_>, message: i64, peer: &Address) -> Result<()> {
    if tx.deliveries().find(message, peer)?.is_some_and(|way| way.state == State::Queued) {
        tx.deliveries().set_state(message, peer, State::Sent)?;
    }
    match tx.outbox().recipient(message, &peer.account)? {
        Some(recipient) if recipient.state == State::Queued => {
            set_state(tx, recipient, State::Sent, None)
        }
        _ => Ok(()),
    }
}

/// `peer` has sent a receipt. A late one still counts, unless it is from a later identity.
pub(crate) fn confirmed(tx: &Tx<'_>, peer: &Address, stored: &Stored) -> Result<()> {
    for message in
        tx.outbox().with_id(&stored.id)?.into_iter().filter(|m| m.sent_at == stored.sent_at)
    {
        let Some(delivery) = tx.deliveries().find(message.seq, peer)? else { continue };
        if let Some(recipient) = tx.outbox().recipient(message.seq, &peer.account)?
            && recipient.state != State::Delivered
        {
            if recipient.identity != trust::identity(tx, &peer.account)? {
                continue;
            }
            set_state(tx, recipient, State::Delivered, None)?;
        }
        delivery.envelope.map_or(Ok(()), |envelope| tx.sessions().forget_ended(peer, envelope))?;
        tx.deliveries().set_state(message.seq, peer, State::Delivered)?;
        close_if_done(tx, message.seq)?;
    }
    Ok(())
}

/// Stops sending a message to a recipient that it is under way to.
pub(crate) fn end(tx: &Tx<'_>, recipient: Recipient, cause: Cause) -> Result<()> {
    let (message, account) = (recipient.message, recipient.account.clone());
    let state = if recipient.exposures == 0 { State::Failed } else { State::Unconfirmed };
    set_state(tx, recipient, state, Some(cause))?;
    end_deliveries(tx, message, &account, state)?;
    close_if_done(tx, message)
}

/// Stops sending a message to anyone.
pub(crate) fn end_message(tx: &Tx<'_>, message: i64, cause: Cause) -> Result<()> {
    for recipient in tx.outbox().recipients(message)? {
        match recipient.state.is_under_way() {
            true => end(tx, recipient, cause)?,
            false => end_deliveries(tx, message, &recipient.account, State::Unconfirmed)?,
        }
    }
    end_deliveries(tx, message, tx.me(), State::Unconfirmed)?;
    tx.outbox().close(message)
}

pub(crate) fn end_deliveries(
    tx: &Tx<'_>,
    message: i64,
    account: &Name,
    state: State,
) -> Result<()> {
    for delivery in tx.deliveries().open_to_account(message, account)? {
        let envelope = delivery.envelope.map(|envelope| tx.envelopes().unopened_session(envelope));
        // The later messages of a session cannot open without the first one's handshake.
        if let Some(session) = envelope.transpose()?.flatten() {
            sessions::end(tx, &delivery.peer, &session)?;
        }
        tx.deliveries().set_state(message, &delivery.peer, state)?;
    }
    Ok(())
}

/// Erases the body once nothing waits for it.
pub(crate) fn close_if_done(tx: &Tx<'_>, message: i64) -> Result<()> {
    if tx.deliveries().any_open(message)? || tx.outbox().is_wanted(message)? {
        return Ok(());
    }
    tx.outbox().close(message)
}

/// Drops all that waits to go to a device.
pub(crate) fn drop_device(tx: &Tx<'_>, peer: &Address) -> Result<()> {
    for message in tx.deliveries().drop_open(peer)? {
        close_if_done(tx, message)?;
    }
    tx.envelopes().remove_to(peer)?;
    tx.peers().drop_owed(peer)
}

/// Ends what is under way to `account`, and drops all else that waits to go there.
pub(crate) fn stop_sending(tx: &Tx<'_>, account: &Name, cause: Cause) -> Result<()> {
    tx.outbox()
        .under_way_to(account)?
        .into_iter()
        .try_for_each(|recipient| end(tx, recipient, cause))?;
    tx.peers().of(account)?.iter().try_for_each(|peer| drop_device(tx, &peer.address))
}

/// Ends all that this device is sending.
pub(crate) fn stop_all(tx: &Tx<'_>, cause: Cause) -> Result<()> {
    let own = tx.outbox().open_messages()?.into_iter().filter(|m| m.sender == tx.address.device);
    own.into_iter().try_for_each(|message| end_message(tx, message.seq, cause))
}

/// Stops listing a message that has ended undelivered, and tells whether it has.
pub(crate) fn dismiss(tx: &Tx<'_>, message: i64) -> Result<bool> {
    let found = tx.outbox().dismiss(message)?;
    close_if_done(tx, message).map(|()| found)
}
