//! Moving envelopes from the mailbox into the store. They are acknowledged only once committed.

use kwaay_core::{Address, Handshake, Session, SessionId};
use kwaay_proto::envelope::Content;
use kwaay_proto::{Acknowledge, Delivery, ENVELOPE_VERSION, Envelope, Fetch, LetterId};
use prost::Message;

use super::{Work, open};
use crate::client::inbox_size;
use crate::error::Result;
use crate::store::{DOMAIN, Tx};
use crate::trust;

/// A sync stops fetching after this many pages, so that a flood of mail cannot keep it from sending.
const PAGES: usize = 16;

/// The same for a sealed batch. An honest server's mailbox has fewer.
const SEALED_PAGES: usize = 1024;

impl Work<'_> {
    /// Fetches until the mailbox is empty, the inbox is full, or enough has come for one sync.
    pub(super) async fn fetch(&mut self) -> Result<()> {
        self.room = self.client.inbox_limit - self.transact(|tx| used(tx)).await?;
        self.report.more = true;
        for _ in 0..PAGES {
            if self.report.more && self.room > 0 {
                self.fetch_page().await?;
            }
        }
        Ok(())
    }

    /// Fetches until all of `wanted` is stored. Those belong to a sealed batch, which would be
    /// opened without them, so they may overfill the inbox once over.
    pub(super) async fn fetch_sealed(&mut self, mut wanted: Vec<LetterId>) -> Result<()> {
        for _ in 0..SEALED_PAGES {
            if wanted.is_empty() || self.room <= -self.client.inbox_limit {
                break;
            }
            let stored = self.fetch_page().await?;
            wanted.retain(|id| self.report.more && !stored.contains(id));
        }
        Ok(())
    }

    async fn fetch_page(&mut self) -> Result<Vec<LetterId>> {
        let page = self.call(Fetch { ..Default::default() }).await?;
        self.report.more = page.more && !page.deliveries.is_empty();
        self.room -= page.encoded_len() as i64;
        let ids: Vec<_> =
            page.deliveries.iter().filter_map(|delivery| delivery.id.clone()).collect();
        if !ids.is_empty() {
            let keep = move |tx: &mut Tx<'_>| {
                page.deliveries.into_iter().try_for_each(|delivery| store(tx, delivery))?;
                open::open_page(tx)
            };
            self.transact(keep).await?;
            self.call(Acknowledge { ids: ids.clone() }).await?;
        }
        Ok(ids)
    }
}

/// The bytes of the inbox, and of the envelopes that wait for a batch.
fn used(tx: &Tx<'_>) -> Result<i64> {
    let sql = "SELECT (SELECT ifnull(sum(length(content)), 0) FROM incoming)
                    + (SELECT ifnull(sum(length(bytes)), 0) FROM handshakes)";
    Ok(inbox_size(tx)? + tx.value::<i64>(sql, ())?)
}

/// The session that an envelope is about, if it is well formed enough to be answered.
fn session_of(content: &Content) -> Option<SessionId> {
    match content {
        Content::Ciphertext(ciphertext) => Session::id_of(&ciphertext.message).ok(),
        Content::Reset(reset) => reset.session_id[..].try_into().ok(),
    }
}

/// What is dropped here gets no receipt. Its sender posts it again each day, and in the end learns
/// that it is unconfirmed.
fn store(tx: &Tx<'_>, delivery: Delivery) -> Result<()> {
    let Some(sender) = delivery.id.and_then(|id| id.sender.parse::<Address>().ok()) else {
        return Ok(());
    };
    if sender == *tx.address || trust::is_blocked(tx, &sender.account)? {
        return Ok(());
    }
    let Envelope { version, content } = Envelope::decode(delivery.envelope).unwrap_or_default();
    if version > ENVELOPE_VERSION {
        return open::note_newer(tx, &sender);
    }
    let content = content.filter(|_| version == ENVELOPE_VERSION);
    let Some((session, content)) = content.as_ref().and_then(session_of).zip(content) else {
        tracing::debug!("dropping a malformed envelope");
        return Ok(());
    };
    let (is_reset, content, handshake) = match content {
        Content::Ciphertext(ciphertext) => (false, ciphertext.message, ciphertext.handshake),
        Content::Reset(reset) => (true, reset.prekey, Default::default()),
    };
    let sender = sender.to_string();
    let digest = DOMAIN.digest("envelope", &[sender.as_bytes(), &session, &content]);
    let envelope = tx.insert(
        "INSERT OR IGNORE INTO incoming (sender, digest, session, is_reset, content) VALUES (?, ?, ?, ?, ?)",
        (&sender, digest, session, is_reset, &content[..]),
    )?;
    if let Some((envelope, prekey)) = envelope.zip(Handshake::peek_prekey_id(handshake.clone())) {
        // With any other prekey the handshake is left out. Its message then fails, and is reset.
        tx.run(
            "INSERT INTO handshakes SELECT ?1, ?2, id, ?4 FROM prekeys
             WHERE id = ?3 AND kind != 'sender' AND opened_at IS NULL AND ifnull(reserved_for, ?2) = ?2",
            (envelope, &sender, prekey, &handshake[..]),
        )?;
    }
    Ok(())
}
