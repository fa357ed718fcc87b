//! Turning queued messages and owed receipts into stored envelopes. A retry posts those bytes
//! again: only a new session encrypts a message anew.

use std::mem;

use kwaay_core::{Address, Identity, Session, SessionId, VerifiedPrekey};
use kwaay_proto::envelope::Content;
use kwaay_proto::{
    Ciphertext, ENVELOPE_VERSION, Envelope, MAX_PAGE_BYTES, MAX_PAGE_ITEMS, Payload, Receipt,
    Stored, Text, payload,
};
use prost::Message;

use super::{prekeys, resets};
use crate::error::{Error, Result};
use crate::store::{Sealed, Tx};
use crate::{outbox, sessions};

/// The session that new envelopes for a device go on.
pub(super) enum Route {
    Existing(SessionId),
    New(Box<VerifiedPrekey>),
}

pub(super) fn has_plaintext(tx: &Tx<'_>, peer: &Address) -> Result<bool> {
    let sql = "SELECT 1 FROM unencrypted WHERE peer = ?1 UNION ALL SELECT 1 FROM receipts WHERE peer = ?1";
    tx.exists(sql, (peer.to_string(),))
}

/// Encrypts a page of what waits for `peer`. Gives the reason if there is no session to be had.
pub(super) fn encrypt(
    tx: &mut Tx<'_>,
    peer: &Address,
    identity: &Identity,
    route: Route,
) -> Result<Option<Error>> {
    let (mut session, mut handshake) = match route {
        Route::Existing(id) => match sessions::find(tx, peer, &id)? {
            Some((_, session)) => (session, Vec::new()),
            None => return Ok(None),
        },
        Route::New(prekey) => {
            let Some(secret) = prekeys::spend_sender_prekey(tx)? else {
                let cause: Option<String> = tx.value("SELECT refill_error FROM device", ())?;
                return Ok(Some(Error::NoSenderPrekey(cause.unwrap_or_default())));
            };
            resets::used(tx, peer, &prekey)?;
            match tx.party.send(secret, &prekey) {
                Ok((key, handshake)) => (Session::new(key), handshake.to_bytes()),
                Err(error) => return Ok(Some(Error::BadAnswer(error.to_string()))),
            }
        }
    };
    for (message, content) in plaintexts(tx, peer)? {
        let plaintext = Payload { content: Some(content), ..Default::default() }.encode_to_vec();
        let Ok(ciphertext) = session.encrypt(&plaintext, tx.time(), tx.rng) else {
            // Its counters have run out.
            return sessions::end(tx, peer, session.id()).map(|()| None);
        };
        let ciphertext =
            Ciphertext { handshake: mem::take(&mut handshake).into(), message: ciphertext.into() };
        let id = tx.random_id();
        enqueue(tx, peer, id, Some(session.id()), Content::Ciphertext(ciphertext), message)?;
    }
    sessions::save(tx, peer, identity, &session).map(|()| None)
}

/// The oldest messages that have no envelope, each with its row, and then the receipts.
fn plaintexts(tx: &Tx<'_>, peer: &Address) -> Result<Vec<(Option<i64>, payload::Content)>> {
    let params = (peer.to_string(), MAX_PAGE_ITEMS as i64);
    let sql = "SELECT seq, id, account, sent_at, body FROM unencrypted
               JOIN messages ON seq = unencrypted.message JOIN bodies ON bodies.message = seq
               WHERE peer = ? ORDER BY unencrypted.message LIMIT ?";
    let size = |row: &(_, _, _, _, Vec<u8>)| row.4.len();
    let mut plaintexts = Vec::new();
    for (message, id, to, sent_at, body) in tx.page(sql, params.clone(), MAX_PAGE_BYTES, size)? {
        let body = mem::take(&mut *tx.unseal(Sealed::Body, &body)?).into();
        plaintexts.push((
            Some(message),
            payload::Content::Text(Text { id, sent_at, to, body, ..Default::default() }),
        ));
    }
    let sql =
        "DELETE FROM receipts WHERE rowid IN (SELECT rowid FROM receipts WHERE peer = ? LIMIT ?)
               RETURNING id, sent_at";
    let stored = tx.rows(sql, params)?.into_iter().map(|(id, sent_at)| Stored { id, sent_at });
    let texts: Vec<_> = stored.collect();
    if !texts.is_empty() {
        plaintexts.push((None, payload::Content::Receipt(Receipt { texts })));
    }
    Ok(plaintexts)
}

/// Stores an envelope for posting. Without a `message` it is posted once and never confirmed.
pub(super) fn enqueue(
    tx: &Tx<'_>,
    peer: &Address,
    id: [u8; 16],
    session: Option<&SessionId>,
    content: Content,
    message: Option<i64>,
) -> Result<()> {
    let bytes = Envelope { version: ENVELOPE_VERSION, content: Some(content) }.encode_to_vec();
    let (peer, expires) =
        (peer.to_string(), message.is_none().then_some(tx.now + outbox::PATIENCE));
    let sql = "INSERT INTO envelopes (peer, id, session, expires, bytes) VALUES (?, ?, ?, ?, ?)";
    let envelope = tx.insert(sql, (&peer, id, session, expires, bytes))?;
    let sql = "UPDATE deliveries SET envelope = ? WHERE message = ? AND peer = ?";
    tx.run(sql, (envelope, message, &peer)).map(drop)
}
