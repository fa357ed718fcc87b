//! Accepting a message from the app, and taking one back.

use kwaay_core::Name;
use kwaay_primitives::Digest;
use kwaay_proto::payload::Content;
use kwaay_proto::{Payload, Text};
use prost::Message;
use zeroize::Zeroizing;

use super::{outbox, pins, trust};
use crate::error::{Error, InputError, Result};
use crate::format::text_of;
use crate::store::{FileId, FileRow, MessageRow, Recipient, Tx};
use crate::{Cause, MessageId, State};

pub(crate) struct Queued {
    pub message: i64,
    /// `false` if this very message was queued before.
    pub is_new: bool,
}

/// Queues a text for `to`. `contents` has a digest of each attachment's plaintext, if `id` is given.
pub(crate) fn queue(
    tx: &mut Tx<'_>,
    id: Option<MessageId>,
    to: Vec<Name>,
    mut text: Text,
    contents: &[Digest],
) -> Result<Queued> {
    let digest = id.as_ref().map(|_| digest(tx, &text, contents)).transpose()?;
    let id = id.unwrap_or_else(|| MessageId::from_random(tx.random()));
    if let Some(earlier) = tx.outbox().find(id.as_str(), tx.address.device)? {
        let is_same = digest.is_some() && digest == digest_of(tx, &earlier)?;
        return if is_same {
            Ok(Queued { message: earlier.seq, is_new: false })
        } else {
            Err(Error::IdInUse(id))
        };
    }
    let mut blocked = Vec::new();
    for account in &to {
        blocked.extend(tx.contacts().is_blocked(account)?.then_some(account));
    }
    if blocked.len() == to.len() {
        return Err(blocked
            .pop()
            .map_or(InputError::NoRecipients.into(), |name| Error::Blocked(name.clone())));
    }
    text.members.retain(|member| blocked.iter().all(|name| name.as_str() != member));
    (text.id, text.sent_at) = (id.to_string(), tx.now);

    let conversation = Some(text.conversation.clone()).filter(|id| !id.is_empty());
    let row = MessageRow { conversation, digest, ..outbox::new_message(tx, id) };
    let files: Vec<_> = text
        .attachments
        .iter()
        .filter_map(|file| Some((*file.file.as_array()?, file.length)))
        .collect();
    let is_plain =
        text.members.is_empty() && text.attachments.is_empty() && text.content_type.is_empty();
    let payload = Payload {
        content: Some(if is_plain { Content::Text(text) } else { Content::Rich(text) }),
        ..Payload::default()
    };
    let message = outbox::store(tx, &row, payload)?;
    for (id, length) in files {
        tx.files().add(&FileRow { id, message, length, retry_at: 0, cause: None })?;
    }
    for account in &to {
        let recipient = outbox::new_recipient(message, account.clone());
        if blocked.contains(&account) {
            outbox::set_state(tx, recipient, State::Failed, Some(Cause::Blocked))?;
            continue;
        }
        // It is bound to an identity from now on, though it may first have files to upload.
        let (identity, untold) =
            (trust::identity(tx, account)?, tx.device.has_siblings && row.conversation.is_some());
        tx.outbox().save_recipient(&Recipient { identity, untold, ..recipient })?;
        if account != tx.me() {
            pins::decide(tx, account, |entry, _| entry.set_written())?;
        }
    }
    release(tx, message).map(|()| Queued { message, is_new: true })
}

/// Lets a message go, unless it still has attachments to upload.
pub(crate) fn release(tx: &mut Tx<'_>, message: i64) -> Result<()> {
    outbox::address(tx, message)?;
    // A note to self needs no server to reach this device.
    if let Some(recipient) =
        tx.outbox().recipient(message, tx.me())?.filter(|to| to.state.is_under_way())
        && tx.files().of(message)?.is_empty()
        && let Some(body) = outbox::body(tx, message)?
        && let Some(text) = text_of(&body.payload)
    {
        tx.device.arrivals += 1;
        tx.inbox().add(
            tx.device.arrivals,
            tx.address,
            &text.id,
            &Zeroizing::new(body.payload.encode_to_vec()),
        )?;
        outbox::set_state(tx, recipient, State::Delivered, None)?;
        outbox::close_if_done(tx, message)?;
    }
    Ok(())
}

/// Tells one message from another under the same id, after its body has been erased.
fn digest(tx: &Tx<'_>, text: &Text, contents: &[Digest]) -> Result<Digest> {
    let members = text.members.join(",");
    let mut fields = vec![
        text.to.as_bytes(),
        text.conversation.as_bytes(),
        members.as_bytes(),
        text.content_type.as_bytes(),
        &text.body,
    ];
    for (file, content) in text.attachments.iter().zip(contents) {
        fields.extend([file.name.as_bytes(), file.media_type.as_bytes(), content]);
    }
    tx.settings().keyed_digest(&fields)
}

/// A message with neither a digest nor a body is taken for another: that is never a false "delivered".
fn digest_of(tx: &Tx<'_>, message: &MessageRow) -> Result<Option<Digest>> {
    if message.digest.is_some() {
        return Ok(message.digest);
    }
    let body = outbox::body(tx, message.seq)?;
    let text = body
        .as_ref()
        .and_then(|body| text_of(&body.payload))
        .filter(|text| text.attachments.is_empty());
    text.map(|text| digest(tx, text, &[])).transpose()
}

/// Ends a message for the recipients that it is still queued for. Gives it, and the files that it
/// will not need.
pub(crate) fn cancel(tx: &Tx<'_>, id: &MessageId) -> Result<(i64, Vec<FileId>)> {
    let found = tx
        .outbox()
        .with_id(id.as_str())?
        .into_iter()
        .find(|message| message.sender == tx.address.device);
    let message = found.ok_or(Error::UnknownMessage(id.clone()))?.seq;
    let (body, recipients) = (outbox::body(tx, message)?, tx.outbox().recipients(message)?);
    let queued: Vec<_> =
        recipients.iter().filter(|to| to.state == State::Queued).cloned().collect();
    if queued.is_empty() {
        return Err(Error::NotQueued(id.clone()));
    }
    queued.into_iter().try_for_each(|to| outbox::end(tx, to, Cause::Cancelled))?;
    if recipients.iter().all(|to| !matches!(to.state, State::Sent | State::Delivered)) {
        outbox::end_message(tx, message, Cause::Cancelled)?;
    }
    let is_unseen = recipients.iter().all(|to| to.exposures == 0 && to.state != State::Delivered);
    let text = body.as_ref().and_then(|body| text_of(&body.payload)).filter(|_| is_unseen);
    let files =
        text.iter().flat_map(|text| &text.attachments).filter_map(|file| file.file.as_array());
    Ok((message, files.copied().collect()))
}

/// Removes a message as if it had never been queued, if it cannot have arrived. Tells whether it did.
pub(crate) fn withdraw(tx: &Tx<'_>, message: i64) -> Result<bool> {
    let is_unseen = tx
        .outbox()
        .recipients(message)?
        .iter()
        .all(|to| to.exposures == 0 && to.state != State::Delivered);
    if is_unseen {
        outbox::end_message(tx, message, Cause::Cancelled)?;
        tx.outbox().remove(message)?;
    }
    Ok(is_unseen)
}
