//! What becomes of a payload that has decrypted: it is taken if its sender is trusted, and
//! otherwise held, unseen and unconfirmed.

use kwaay_core::{Address, Fingerprint, Identity, Roster};
use kwaay_proto::payload::Content;
use kwaay_proto::{MAX_PAGE_ITEMS, PROTOCOL, Payload};
use prost::Message;
use zeroize::Zeroizing;

use super::trust::{self, Standing};
use super::{news, outbox, pins};
use crate::StoreError;
use crate::error::Result;
use crate::format::text_of;
use crate::store::{Confirmable, DOMAIN, HeldPayload, Tx};

/// The most bytes that are held from one account, and from all. What does not fit is dropped, and
/// its sender posts it again each day.
const HELD_FROM_ONE: usize = 16 << 20;
const HELD_FROM_ALL: usize = 256 << 20;

/// How many seconds messages wait for an earlier one that needs the server.
const ORDERING: i64 = 60;

/// How many seconds an ephemeral message is worth showing.
pub(crate) const SIGNAL_LIFE: i64 = 30;

/// The place in the order of arrival before which messages are handed out. A handshake or a new
/// device takes a round trip to check, and the app should not get an answer before its question.
pub(crate) fn horizon(tx: &Tx<'_>) -> Result<i64> {
    Ok(tx.inbox().first_unsettled(tx.now - ORDERING)?.unwrap_or(i64::MAX))
}

/// Acts on a well-formed payload from a trusted device. Gives what a repeat is to be confirmed as.
pub(crate) fn take(
    tx: &mut Tx<'_>,
    seq: i64,
    sender: &Address,
    fingerprint: &Fingerprint,
    payload: Payload,
) -> Result<Option<Confirmable>> {
    let (id, sent_at) = match &payload.content {
        Some(Content::Text(text) | Content::Rich(text)) => (text.id.clone(), text.sent_at),
        Some(Content::News(news)) if sender.account == *tx.me() => (news.id.clone(), news.sent_at),
        Some(Content::Receipt(receipt)) => {
            let mut texts = receipt.texts.iter().take(MAX_PAGE_ITEMS);
            return texts.try_for_each(|text| outbox::confirmed(tx, sender, text)).map(|()| None);
        }
        Some(Content::Signal(_)) => {
            return tx.inbox().add_signal(seq, sender, &encode(&payload)).map(|()| None);
        }
        _ => return Ok(None),
    };
    // What is sent anew for a removed device is the same message as what that device sent.
    let roster = if payload.author == 0 { None } else { trust::pinned(tx, &sender.account)? };
    let identity = |roster: &Roster| {
        roster
            .former_identity(payload.author)
            .or(roster.identity(payload.author))
            .map(|id| *id.fingerprint())
    };
    let (author, writer) = roster
        .as_deref()
        .and_then(identity)
        .map_or((sender.device, *fingerprint), |id| (payload.author, id));
    // The time is part of it, so that an id which a restored sender uses again is not lost.
    let message = DOMAIN.digest("message", &[&writer, id.as_bytes(), &sent_at.to_be_bytes()]);
    if !tx.incoming().has_seen_message(&message)? {
        if let Some(text) = text_of(&payload) {
            tx.inbox().add(seq, sender, &id, &encode(&payload))?;
            if sender.account == *tx.me() && payload.protocol >= PROTOCOL {
                news::follow_copy(tx, sender, author, &payload, text)?;
            }
        } else if let Some(Content::News(news)) = payload.content {
            news::take(tx, sender, news)?;
        }
    }
    tx.peers().owe_receipt(sender, &id, sent_at)?;
    Ok(Some(Confirmable { message, fingerprint: *fingerprint, id, sent_at }))
}

fn encode(payload: &Payload) -> Zeroizing<Vec<u8>> {
    payload.encode_to_vec().into()
}

/// Holds a payload if its account has room, and tells whether it did. A flood costs only its source.
pub(crate) fn hold(
    tx: &Tx<'_>,
    held: &HeldPayload,
    sender: &Address,
    identity: &Identity,
    payload: &Payload,
) -> Result<bool> {
    let has_room = tx.held().bytes_from(&sender.account)? < HELD_FROM_ONE;
    if has_room {
        tx.held().add(held, sender, identity, &encode(payload))?;
    }
    Ok(has_room)
}

/// Takes the held payloads whose senders have come to be trusted, and drops those whose senders
/// never will be. Call it after any change of trust.
pub(crate) fn review(tx: &mut Tx<'_>) -> Result<()> {
    // News among them can change more.
    while release(tx)? {}
    while tx.held().bytes()? > HELD_FROM_ALL
        && let Some(account) = tx.held().largest_account()?
    {
        tx.held().of(&account)?.iter().try_for_each(|held| pins::drop_held(tx, held))?;
    }
    Ok(())
}

fn release(tx: &mut Tx<'_>) -> Result<bool> {
    let mut released = false;
    for writer in tx.held().writers()? {
        let sender = writer.account.device(writer.device);
        let standing = trust::standing(tx, &sender, &writer.fingerprint)?;
        let renewed = tx.contacts().get(&writer.account)?.map_or(0, |contact| contact.renewed);
        if standing == Standing::Unknown && renewed == 0 {
            continue;
        }
        for held in tx.held().by(&writer)? {
            match standing {
                Standing::Trusted => {
                    let payload = Payload::decode(&tx.held().payload(held.seq)?[..])
                        .map_err(StoreError::damaged)?;
                    tx.held().remove(held.seq)?;
                    let stored = take(tx, held.seq, &sender, &writer.fingerprint, payload)?;
                    tx.incoming().note_seen(&held.envelope, stored.as_ref())?;
                    released = true;
                }
                Standing::Removed => tx.held().remove(held.seq)?,
                // It is from an identity that came and went before the one that was accepted.
                Standing::Unknown if held.seq <= renewed => pins::drop_held(tx, &held)?,
                Standing::Unknown => {}
            }
        }
    }
    Ok(released)
}
