//! Opening stored envelopes, in the order in which each sender posted them. A session's new state,
//! the plaintext, and the receipt or reset that is owed all commit together.

use kwaay_core::{Address, Identity, Name, SessionId};
use kwaay_primitives::Digest;
use kwaay_proto::payload::Content;
use kwaay_proto::{MAX_PAGE_BYTES, MAX_PAGE_ITEMS, Payload, Text};
use prost::Message;

use super::resets;
use crate::error::Result;
use crate::store::{DOMAIN, Parsed, Sealed, Tx};
use crate::trust::{self, Standing};
use crate::{MessageId, outbox, sessions};

struct Incoming {
    seq: i64,
    sender: Address,
    digest: Digest,
    session: SessionId,
    content: Vec<u8>,
}

/// Opens a page of envelopes, and tells whether there were any. An envelope waits only while it,
/// or an earlier one from its sender, has a handshake in an unopened batch.
pub(super) fn open_page(tx: &mut Tx<'_>) -> Result<bool> {
    let sql =
        "SELECT seq, sender, digest, session, is_reset, content FROM incoming WHERE NOT EXISTS
               (SELECT 1 FROM handshakes WHERE sender = incoming.sender AND envelope <= seq)
               ORDER BY seq LIMIT ?";
    let size = |row: &(_, _, _, _, _, Vec<u8>)| row.5.len();
    let page = tx.page(sql, (MAX_PAGE_ITEMS as i64,), MAX_PAGE_BYTES, size)?;
    let any = !page.is_empty();
    for (seq, Parsed::<Address>(sender), digest, session, is_reset, content) in page {
        if !trust::is_blocked(tx, &sender.account)? {
            match is_reset {
                true => resets::obey(tx, &sender, &session, &content)?,
                false => open(tx, &Incoming { seq, sender, digest, session, content })?,
            }
        }
        tx.run("DELETE FROM incoming WHERE seq = ?", (seq,))?;
    }
    Ok(any)
}

fn open(tx: &mut Tx<'_>, envelope: &Incoming) -> Result<()> {
    let Incoming { sender, digest, .. } = envelope;
    trust::meet(tx, sender)?;
    if tx.exists("SELECT 1 FROM seen WHERE digest = ?", (digest,))? {
        return confirm_again(tx, sender, digest);
    }
    let Some((identity, plaintext)) = decrypt(tx, envelope)? else {
        return resets::owe(tx, sender, &envelope.session);
    };
    let standing = trust::judge(tx, sender, &identity)?;
    let payload = Payload::decode(&plaintext[..]).ok();
    if payload.as_ref().is_some_and(|payload| payload.content.is_none()) {
        // Its key is gone. Since it is not noted as seen, its repost earns a reset and it is
        // encrypted anew, each day until this device can read it.
        return note_newer(tx, sender);
    }
    tx.run("INSERT INTO seen (digest, seen_at) VALUES (?, ?)", (digest, tx.now))?;
    match payload.and_then(|payload| payload.content) {
        Some(Content::Text(text)) if standing != Standing::Removed && is_valid(&text) => {
            let held = (standing == Standing::Unknown).then_some(&identity);
            // The time is part of it, so that an id which a restored sender uses again is not lost.
            let (fingerprint, time) = (identity.fingerprint(), text.sent_at.to_be_bytes());
            let message = DOMAIN.digest("message", &[fingerprint, text.id.as_bytes(), &time]);
            if !tx.exists("SELECT 1 FROM seen WHERE message = ?", (message,))? {
                store_message(tx, sender, &text, &message, held)?;
            }
            let sql = "UPDATE seen SET message = ?, fingerprint = ?, id = ?, sent_at = ?
                       WHERE digest = ?";
            tx.run(sql, (message, fingerprint, &text.id, text.sent_at, digest))?;
            match held {
                None => trust::owe_receipt(tx, sender, &text.id, text.sent_at),
                Some(_) => Ok(()),
            }
        }
        Some(Content::Receipt(receipt)) if standing == Standing::Trusted => {
            let mut texts = receipt.texts.iter().take(MAX_PAGE_ITEMS);
            texts.try_for_each(|text| outbox::confirmed(tx, sender, text))
        }
        _ => Ok(()),
    }
}

/// Tells the app that `sender` wrote in a format that this version does not know.
pub(super) fn note_newer(tx: &Tx<'_>, sender: &Address) -> Result<()> {
    tx.run("UPDATE device SET newer_from = ?", (sender.account.as_str(),)).map(drop)
}

/// A session is stored only once a message has decrypted on it.
fn decrypt(tx: &mut Tx<'_>, envelope: &Incoming) -> Result<Option<(Identity, Vec<u8>)>> {
    let Incoming { seq, sender, session, content, .. } = envelope;
    let found = match tx.row("SELECT identity, state FROM agreed WHERE envelope = ?", (seq,))? {
        Some(row) => Some(sessions::decode(tx, row)?),
        // A try can cost 50,000 chain steps, and the reset will have these messages sent again.
        None if resets::is_pending(tx, sender, session)? => None,
        None => sessions::find(tx, sender, session)?,
    };
    let Some((identity, mut session)) = found else {
        return Ok(None);
    };
    let Ok(plaintext) = session.decrypt(content) else {
        return Ok(None);
    };
    sessions::save(tx, sender, &identity, &session)?;
    Ok(Some((identity, plaintext)))
}

/// A repeated message means that its receipt was lost.
fn confirm_again(tx: &Tx<'_>, sender: &Address, envelope: &Digest) -> Result<()> {
    let sql = "SELECT fingerprint, id, sent_at FROM seen WHERE digest = ? AND message IS NOT NULL";
    let Some((fingerprint, id, sent_at)) = tx.row::<(_, String, _)>(sql, (envelope,))? else {
        return Ok(());
    };
    let pinned = trust::pinned(tx, &sender.account)?;
    match Standing::of(pinned.as_ref(), sender.device, &fingerprint) {
        Standing::Trusted => trust::owe_receipt(tx, sender, &id, sent_at),
        // The contact was forgotten. A later repeat is confirmed once it is pinned again.
        _ if pinned.is_none() => trust::doubt(tx, &sender.account),
        _ => Ok(()),
    }
}

fn is_valid(text: &Text) -> bool {
    text.id.parse::<MessageId>().is_ok_and(|id| id.as_str() == text.id)
        && text.to.parse::<Name>().is_ok()
}

/// Puts a message into the inbox, held back if an untrusted identity is given.
pub(crate) fn store_message(
    tx: &mut Tx<'_>,
    sender: &Address,
    text: &Text,
    message: &Digest,
    held: Option<&Identity>,
) -> Result<()> {
    // Only this account's own devices send copies of what they wrote to others.
    let own = &tx.address.account;
    let to = if sender.account == *own { &text.to } else { own.as_str() };
    let body = tx.seal(Sealed::Body, &text.body);
    let (size, held) = (body.len() as i64, held.map(Identity::as_bytes));
    tx.run(
        "INSERT INTO inbox VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            sender.account.as_str(),
            sender.device,
            &text.id,
            to,
            text.sent_at,
            message,
            size,
            held,
            body,
        ),
    )
    .map(drop)
}
