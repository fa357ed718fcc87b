//! What an account's devices tell each other: pins and blocks, labels, and the states of messages.
//! News is a message like any other, so it has the same promise. Each entry in it can be merged in
//! any order, and any number of times.

use kwaay_core::{Address, DAY, Name};
use kwaay_proto::payload::Content;
use kwaay_proto::{DeviceEntry, MessageEntry, News, Payload, Text};
use prost::Message;

use super::policy::{MEMORY, PATIENCE};
use super::{account, outbox, pins, trust};
use crate::error::Result;
use crate::format::Body;
use crate::store::{MessageRow, Origin, Owed, Peer, Recipient, Sibling, Tx};
use crate::{Cause, MessageId, State};

/// News that is older has been confirmed, or has expired and is followed by all of the state.
const RECENT: i64 = PATIENCE + 5 * DAY;

/// About the most bytes in one part.
const PART_BYTES: usize = 512 << 10;

/// How many seconds a new device waits for the account's state before the user is told.
const GRACE: i64 = 60;

fn listeners(tx: &Tx<'_>) -> Result<Vec<Peer>> {
    let siblings = if tx.device.has_siblings { tx.peers().of(tx.me())? } else { Vec::new() };
    Ok(siblings.into_iter().filter(|peer| peer.fingerprint.is_some() && !peer.outdated).collect())
}

/// Whether this device may give the whole of the account's state: only if it has that itself.
fn owed(tx: &Tx<'_>, peer: &Peer) -> Option<Owed> {
    peer.owed.filter(|&owed| owed != Owed::All || tx.device.awaiting_since.is_none())
}

pub(crate) fn is_due(tx: &Tx<'_>) -> Result<bool> {
    let listeners = listeners(tx)?;
    Ok(!listeners.is_empty()
        && (listeners.iter().any(|peer| peer.asking || owed(tx, peer).is_some())
            || tx.contacts().has_untold()?
            || tx.siblings().has_untold()?
            || tx.outbox().has_untold()?))
}

/// Queues what the account's other devices have yet to hear.
pub(crate) fn compose(tx: &Tx<'_>) -> Result<()> {
    let Some(own) = trust::pinned(tx, tx.me())?.filter(|_| tx.device.has_siblings) else {
        return Ok(());
    };
    let mut messages = Vec::new();
    for recipient in tx.outbox().untold()? {
        messages.extend(
            tx.outbox().get(recipient.message)?.map(|message| describe(message, recipient)),
        );
    }
    let siblings =
        own.devices().map(|(number, _)| tx.siblings().get(number)).collect::<Result<Vec<_>>>()?;
    for peer in listeners(tx)? {
        let owed = owed(tx, &peer);
        let contacts = match owed {
            None => tx.contacts().untold_entries()?,
            Some(Owed::Recent) => tx.contacts().entries_since(tx.now - RECENT)?,
            Some(Owed::All) => tx.contacts().entries_since(i64::MIN)?,
        };
        let devices = siblings.iter().filter(|sibling| sibling.untold || owed.is_some());
        let devices =
            devices.cloned().map(|Sibling { number, label, labelled_at, linked_at, .. }| {
                DeviceEntry { number, label, labelled_at, linked_at }
            });
        let first = News { devices: devices.collect(), ask: peer.asking, ..News::default() };
        let mut parts = vec![(first, 0)];
        contacts.into_iter().for_each(|entry| next_part(&mut parts, &entry).contacts.push(entry));
        messages.iter().for_each(|entry| next_part(&mut parts, entry).messages.push(entry.clone()));
        let whole = (owed == Some(Owed::All)).then(|| (tx.random::<i64>() | 1, parts.len() as u32));
        for (part, _) in parts {
            let (whole, parts) = whole.unwrap_or_default();
            send(tx, &peer.address, News { whole, parts, ..part })?;
        }
        tx.peers().update(&peer.address, |peer| {
            (peer.asking, peer.owed) = (false, peer.owed.filter(|_| owed.is_none()))
        })?;
    }
    tx.contacts().mark_told()?;
    tx.siblings().mark_told()?;
    tx.outbox().mark_told()
}

/// The part that has room for `entry`. Each is kept with its size.
fn next_part<'a>(parts: &'a mut Vec<(News, usize)>, entry: &impl Message) -> &'a mut News {
    if parts.last().is_none_or(|(_, size)| *size > PART_BYTES) {
        parts.push(Default::default());
    }
    let last = parts.len() - 1;
    parts[last].1 += entry.encoded_len();
    &mut parts[last].0
}

fn send(tx: &Tx<'_>, peer: &Address, news: News) -> Result<()> {
    if news == News::default() {
        return Ok(());
    }
    let message = outbox::new_message(tx, MessageId::from_random(tx.random()));
    let content =
        Some(Content::News(News { id: message.id.to_string(), sent_at: message.sent_at, ..news }));
    tx.deliveries()
        .add(outbox::store(tx, &message, Payload { content, ..Payload::default() })?, peer)
}

fn describe(message: MessageRow, recipient: Recipient) -> MessageEntry {
    MessageEntry {
        author: message.author,
        id: message.id.to_string(),
        sent_at: message.sent_at,
        to: recipient.account.to_string(),
        state: recipient.state.to_string(),
        cause: recipient.cause.map(|cause| cause.to_string()).unwrap_or_default(),
        identity: recipient.identity.map(Vec::from).unwrap_or_default().into(),
        sender: message.sender,
        round: recipient.round,
        conversation: message.conversation.unwrap_or_default(),
    }
}

/// Takes in news from another of the account's devices. An entry that makes no sense is passed over.
pub(crate) fn take(tx: &mut Tx<'_>, sender: &Address, news: News) -> Result<()> {
    for entry in news.contacts {
        if let Some(name) = entry.name.parse::<Name>().ok().filter(|name| name != tx.me()) {
            pins::merge(
                tx,
                &name,
                entry,
                if news.whole == 0 { Origin::News } else { Origin::Whole },
            )?;
        }
    }
    news.devices.into_iter().try_for_each(|entry| merge_device(tx, entry))?;
    news.messages.into_iter().try_for_each(|entry| merge_message(tx, entry))?;
    let mut is_whole = false;
    tx.peers().update(sender, |peer| {
        peer.owed = peer.owed.max(news.ask.then_some(Owed::All));
        if news.whole != 0 {
            (peer.whole, peer.parts) =
                (news.whole, if peer.whole == news.whole { peer.parts + 1 } else { 1 });
            is_whole = peer.parts >= news.parts;
        }
    })?;
    if is_whole { stop_waiting(tx) } else { Ok(()) }
}

/// From now on this device trusts the first identity that it sees for a contact with no pin.
pub(crate) fn stop_waiting(tx: &mut Tx<'_>) -> Result<()> {
    if tx.device.awaiting_since.take().is_none() {
        return Ok(());
    }
    let writers = tx.held().writers()?.into_iter().map(|writer| writer.account);
    for account in
        writers.chain(tx.outbox().awaited_accounts()?).filter(|account| account != tx.me())
    {
        tx.contacts().doubt(&account)?;
        tx.held().look_again(&account)?;
    }
    Ok(())
}

/// Whether the user should know that this device still waits for the account's state.
pub(crate) fn is_overdue(tx: &Tx<'_>) -> Result<bool> {
    let Some((since, own)) = tx.device.awaiting_since.zip(trust::pinned(tx, tx.me())?) else {
        return Ok(false);
    };
    let approver = own.linked_by(tx.address.device).map(|number| tx.me().device(number));
    let approver = approver.map(|approver| tx.peers().find(&approver)).transpose()?.flatten();
    Ok(tx.now - since >= GRACE
        || approver.is_none_or(|peer| peer.fingerprint.is_none() || peer.outdated))
}

/// A device that waits for the account's state asks the others, once its approver is gone.
pub(crate) fn ask_if_orphaned(tx: &Tx<'_>) -> Result<()> {
    if !is_overdue(tx)? {
        return Ok(());
    }
    listeners(tx)?
        .iter()
        .try_for_each(|peer| tx.peers().update(&peer.address, |peer| peer.asking = true))
}

/// Notes which protocol a device speaks. One of this account that is newly upgraded has heard nothing.
pub(crate) fn note_protocol(tx: &Tx<'_>, address: &Address, outdated: bool) -> Result<()> {
    tx.peers().update(address, |peer| {
        if peer.outdated && !outdated && address.account == *tx.me() {
            peer.owed = Some(Owed::All);
        }
        peer.outdated = outdated;
    })
}

fn merge_device(tx: &Tx<'_>, entry: DeviceEntry) -> Result<()> {
    let mut sibling = tx.siblings().get(entry.number)?;
    if (entry.labelled_at, &entry.label) > (sibling.labelled_at, &sibling.label)
        && account::check_label(&entry.label).is_ok()
    {
        (sibling.labelled_at, sibling.label) = (entry.labelled_at, entry.label);
    }
    sibling.linked_at = sibling.linked_at.max(entry.linked_at);
    tx.siblings().save(&sibling)
}

/// This device's record of another's message, which is made if need be. `None` for one that this
/// device has written and forgotten, or that is too old to be kept.
fn record(tx: &Tx<'_>, theirs: MessageRow) -> Result<Option<MessageRow>> {
    let found = tx.outbox().find(theirs.id.as_str(), theirs.author)?;
    let is_new = found.as_ref().is_none_or(|known| known.sent_at < theirs.sent_at);
    if !is_new
        || theirs.author == tx.address.device
        || theirs.sent_at < tx.now - (MEMORY - PATIENCE)
    {
        return Ok(found.filter(|known| known.sent_at == theirs.sent_at));
    }
    // A restored device can use an id again.
    found.map_or(Ok(()), |known| tx.outbox().remove(known.seq))?;
    Ok(Some(MessageRow { seq: tx.outbox().add(&theirs)?, ..theirs }))
}

fn header(
    tx: &Tx<'_>,
    id: &str,
    sent_at: i64,
    conversation: &str,
    (author, sender): (u32, u32),
) -> Option<MessageRow> {
    let conversation = conversation.parse::<MessageId>().ok().map(|id| id.to_string());
    Some(MessageRow {
        author,
        sender,
        sent_at,
        conversation,
        ..outbox::new_message(tx, id.parse().ok()?)
    })
}

/// Follows a message that another of the account's devices is sending, from its copy. The body is
/// kept for as long as that device keeps it, in case it is removed.
pub(crate) fn follow_copy(
    tx: &Tx<'_>,
    sender: &Address,
    author: u32,
    payload: &Payload,
    text: &Text,
) -> Result<()> {
    let Some(theirs) =
        header(tx, &text.id, text.sent_at, &text.conversation, (author, sender.device))
    else {
        return Ok(());
    };
    let Some(message) = record(tx, theirs)?.filter(|message| message.sender != tx.address.device)
    else {
        return Ok(());
    };
    let names =
        if text.members.is_empty() { std::slice::from_ref(&text.to) } else { &text.members };
    for name in names {
        let mut recipient = outbox::new_recipient(message.seq, name.parse()?);
        if tx.outbox().recipient(message.seq, &recipient.account)?.is_none() {
            recipient.identity =
                payload.to_identity.as_array().copied().filter(|_| names.len() == 1);
            tx.outbox().save_recipient(&recipient)?;
        }
    }
    if tx.outbox().is_wanted(message.seq)? {
        let content = Payload { content: payload.content.clone(), ..Payload::default() };
        tx.outbox().set_sender(message.seq, message.sender)?;
        tx.outbox().set_body(message.seq, &Body::new(tx.random(), content).to_bytes())?;
    }
    Ok(())
}

fn merge_message(tx: &Tx<'_>, entry: MessageEntry) -> Result<()> {
    let theirs =
        header(tx, &entry.id, entry.sent_at, &entry.conversation, (entry.author, entry.sender));
    let (Some(theirs), Ok(account), Ok(state)) =
        (theirs, entry.to.parse::<Name>(), entry.state.parse::<State>())
    else {
        return Ok(());
    };
    let Some(mut message) = record(tx, theirs)? else { return Ok(()) };
    let mut own = tx
        .outbox()
        .recipient(message.seq, &account)?
        .unwrap_or(outbox::new_recipient(message.seq, account));
    let order = |state: State, round: u32| (state == State::Delivered, round, state.rank());
    if order(state, entry.round) < order(own.state, own.round) {
        // The other device is behind.
        own.untold = true;
        return tx.outbox().save_recipient(&own);
    }
    // A restored device does not take over again what it has forgotten taking over.
    if entry.round > own.round && state.is_under_way() && entry.sender != tx.address.device {
        message.sender = entry.sender;
        tx.outbox().set_sender(message.seq, entry.sender)?;
    }
    let is_sending = message.sender == tx.address.device;
    let identity =
        if is_sending { own.identity } else { entry.identity.as_array().copied().or(own.identity) };
    // A later round may follow requests that this device has forgotten.
    let exposures = own
        .exposures
        .max(u32::from(state != State::Failed && (state != own.state || entry.round > own.round)));
    let merged = Recipient {
        state,
        cause: entry.cause.parse().ok(),
        identity,
        round: entry.round,
        exposures,
        ..own.clone()
    };
    if state != own.state {
        tx.outbox().add_tick(&merged)?;
    }
    let dismissed =
        (own.dismissed && !state.is_under_way()) || merged.cause == Some(Cause::Cancelled);
    tx.outbox().save_recipient(&Recipient { dismissed, ..merged })?;
    if state.is_undelivered() {
        outbox::end_deliveries(tx, message.seq, &own.account, state)?;
    }
    trust::pinned(tx, tx.me())?
        .map_or(Ok(()), |roster| account::end_if_orphaned(tx, &roster, &message))?;
    outbox::close_if_done(tx, message.seq)
}
