//! The messages that this account sends, and how far each has got with each recipient.

use kwaay_core::{Fingerprint, Name};
use kwaay_primitives::Digest;
use zeroize::Zeroizing;

use super::Tx;
use super::sql::record;
use super::vault::Sealed;
use crate::error::Result;
use crate::{Cause, MessageId, State};

record! {
    /// A message of any of this account's devices. One with no recipient is news for one of them.
    #[derive(Clone)]
    pub(crate) struct MessageRow {
        pub seq: i64,
        pub id: MessageId,
        /// The device that wrote it, and the one that sends it now.
        pub author: u32,
        pub sender: u32,
        pub sent_at: i64,
        pub conversation: Option<String>,
        /// A keyed digest of its content, if the caller chose its id.
        pub digest: Option<Digest>,
        /// Set once the clock has been checked.
        pub expires: Option<i64>,
        /// Whether its body may still be needed.
        pub open: bool,
    }
}

record! {
    #[derive(Clone, PartialEq)]
    pub(crate) struct Recipient {
        pub message: i64,
        pub account: Name,
        pub state: State,
        /// Why it has ended.
        pub cause: Option<Cause>,
        /// The first device of the identity that it is addressed to.
        pub identity: Option<Fingerprint>,
        /// How many requests have carried it there that the server is not known to have refused.
        pub exposures: u32,
        /// How often it has started over. A state from a later round replaces one from an earlier.
        pub round: u32,
        /// Whether the account's other devices have yet to hear of this.
        pub untold: bool,
        pub dismissed: bool,
    }
}

record! {
    pub(crate) struct TickRow {
        pub seq: i64,
        pub message: i64,
        pub account: Name,
        pub state: State,
        pub cause: Option<Cause>,
    }
}

pub(crate) struct Outbox<'a>(pub(super) &'a Tx<'a>);

impl Outbox<'_> {
    /// Stores a new message under the next `seq`, and gives that.
    pub fn add(&self, message: &MessageRow) -> Result<i64> {
        let MessageRow { id, author, sender, sent_at, conversation, digest, .. } = message;
        let sql = "INSERT INTO messages (id, author, sender, sent_at, conversation, digest)
                   VALUES (?, ?, ?, ?, ?, ?)";
        self.0.sql.run(sql, &[id, author, sender, sent_at, conversation, digest])?;
        Ok(self.0.sql.last_row())
    }

    pub fn get(&self, seq: i64) -> Result<Option<MessageRow>> {
        self.0.sql.first("SELECT {*} FROM messages WHERE seq = ?", &[&seq])
    }

    pub fn find(&self, id: &str, author: u32) -> Result<Option<MessageRow>> {
        self.0.sql.first("SELECT {*} FROM messages WHERE id = ? AND author = ?", &[&id, &author])
    }

    /// The messages with this id, this device's own first.
    pub fn with_id(&self, id: &str) -> Result<Vec<MessageRow>> {
        let sql = "SELECT {*} FROM messages WHERE id = ? ORDER BY author != ?, seq DESC";
        self.0.sql.all(sql, &[&id, &self.0.address.device])
    }

    pub fn open_messages(&self) -> Result<Vec<MessageRow>> {
        self.0.sql.all("SELECT {*} FROM messages WHERE open = 1 ORDER BY seq", &[])
    }

    pub fn undated(&self) -> Result<Vec<MessageRow>> {
        self.0.sql.all("SELECT {*} FROM messages WHERE open IN (0, 1) AND expires IS NULL", &[])
    }

    /// The open messages that expire by `time`.
    pub fn expiring_by(&self, time: i64) -> Result<Vec<MessageRow>> {
        self.0.sql.all("SELECT {*} FROM messages WHERE open = 1 AND expires <= ?", &[&time])
    }

    /// Whether an open message has expired, or is undated and was written before `written`.
    pub fn has_overdue(&self, written: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM messages WHERE open = 1 AND expires <= ?1 AND sender = ?3
                   UNION ALL SELECT 1 FROM messages WHERE open = 1 AND expires IS NULL AND sent_at <= ?2";
        self.0.sql.exists(sql, &[&self.0.now, &written, &self.0.address.device])
    }

    pub fn set_expiry(&self, seq: i64, expires: i64) -> Result<()> {
        self.0.sql.run("UPDATE messages SET expires = ? WHERE seq = ?", &[&expires, &seq])
    }

    pub fn set_sender(&self, seq: i64, sender: u32) -> Result<()> {
        self.0.sql.run("UPDATE messages SET sender = ?, open = 1 WHERE seq = ?", &[&sender, &seq])
    }

    /// Erases a message's body.
    pub fn close(&self, seq: i64) -> Result<()> {
        self.0.sql.run("UPDATE messages SET open = 0 WHERE seq = ? AND open", &[&seq])
    }

    pub fn remove(&self, seq: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM messages WHERE seq = ?", &[&seq])
    }

    /// Drops the closed messages that expired before `time`, unless the user has yet to see one.
    pub fn remove_expired(&self, time: i64) -> Result<()> {
        let sql = "DELETE FROM messages WHERE open = 0 AND expires < ? AND NOT EXISTS (
            SELECT 1 FROM recipients WHERE message = seq AND state != 'delivered' AND NOT dismissed)";
        self.0.sql.run(sql, &[&time])
    }

    pub fn set_body(&self, seq: i64, body: &[u8]) -> Result<()> {
        self.0.sql.run("DELETE FROM bodies WHERE message = ?", &[&seq])?;
        let Sealed { slot, sealed } = self.0.seal(body)?;
        self.0.sql.run("INSERT INTO bodies VALUES (?, ?, ?)", &[&seq, &slot, &sealed])
    }

    pub fn body(&self, seq: i64) -> Result<Option<Zeroizing<Vec<u8>>>> {
        let sealed = self.0.sql.first("SELECT {*} FROM bodies WHERE message = ?", &[&seq])?;
        sealed.map(|Sealed { slot, sealed }| self.0.unseal(slot, &sealed)).transpose()
    }

    pub fn recipient(&self, message: i64, account: &Name) -> Result<Option<Recipient>> {
        let sql = "SELECT {*} FROM recipients WHERE message = ? AND account = ?";
        self.0.sql.first(sql, &[&message, account])
    }

    pub fn recipients(&self, message: i64) -> Result<Vec<Recipient>> {
        self.0.sql.all("SELECT {*} FROM recipients WHERE message = ?", &[&message])
    }

    pub fn save_recipient(&self, recipient: &Recipient) -> Result<()> {
        self.0.sql.put("REPLACE INTO recipients ({*}) VALUES ({?})", recipient)
    }

    /// What this device has queued or sent to `account`, the oldest first.
    pub fn under_way_to(&self, account: &Name) -> Result<Vec<Recipient>> {
        let sql = "SELECT {*} FROM recipients INDEXED BY recipients_under_way
                   CROSS JOIN messages ON seq = message
                   WHERE account = ? AND state IN ('queued', 'sent') AND sender = ? ORDER BY message";
        self.0.sql.all(sql, &[account, &self.0.address.device])
    }

    /// Every account that something is under way to.
    pub fn awaited_accounts(&self) -> Result<Vec<Name>> {
        self.0
            .sql
            .all("SELECT DISTINCT account FROM recipients WHERE state IN ('queued', 'sent')", &[])
    }

    /// Whether a recipient waits for the message, or the user may yet have it sent anew.
    pub fn is_wanted(&self, message: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM recipients WHERE message = ?
                   AND (state IN ('queued', 'sent') OR cause = ? AND NOT dismissed)";
        self.0.sql.exists(sql, &[&message, &Cause::SenderUnlinked])
    }

    /// The messages that have failed or are unconfirmed and are not dismissed, the newest first.
    pub fn undelivered(&self, most: usize) -> Result<Vec<i64>> {
        let sql = "SELECT DISTINCT message FROM recipients INDEXED BY recipients_undelivered
                   WHERE state IN ('unconfirmed', 'failed') AND NOT dismissed
                   ORDER BY message DESC LIMIT ?";
        self.0.sql.all(sql, &[&most.min(i64::MAX as usize)])
    }

    pub fn count_undelivered(&self) -> Result<usize> {
        let sql = "SELECT count(DISTINCT message) FROM recipients INDEXED BY recipients_undelivered
                   WHERE state IN ('unconfirmed', 'failed') AND NOT dismissed";
        self.0.sql.one(sql, &[])
    }

    /// Those, and the ones under way, the oldest first.
    pub fn not_delivered(&self) -> Result<Vec<i64>> {
        let sql = "SELECT message FROM recipients WHERE state IN ('queued', 'sent') UNION
                   SELECT message FROM recipients WHERE state IN ('unconfirmed', 'failed') AND NOT dismissed
                   ORDER BY message";
        self.0.sql.all(sql, &[])
    }

    /// Tells whether the message has failed or is unconfirmed for anyone.
    pub fn dismiss(&self, message: i64) -> Result<bool> {
        let sql = "UPDATE recipients SET dismissed = 1
                   WHERE message = ? AND state IN ('unconfirmed', 'failed')";
        Ok(self.0.sql.count(sql, &[&message])? > 0)
    }

    pub fn untold(&self) -> Result<Vec<Recipient>> {
        self.0.sql.all("SELECT {*} FROM recipients WHERE untold", &[])
    }

    pub fn has_untold(&self) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM recipients WHERE untold", &[])
    }

    pub fn mark_told(&self) -> Result<()> {
        self.0.sql.run("UPDATE recipients SET untold = 0 WHERE untold", &[])
    }

    pub fn add_tick(&self, recipient: &Recipient) -> Result<()> {
        let Recipient { message, account, state, cause, .. } = recipient;
        let sql = "INSERT INTO ticks VALUES (NULL, ?, ?, ?, ?, ?)";
        self.0.sql.run(sql, &[message, account, state, cause, &self.0.now])
    }

    pub fn last_tick(&self) -> Result<i64> {
        self.0.sql.one("SELECT ifnull(max(seq), 0) FROM ticks", &[])
    }

    pub fn ticks_after(&self, seq: i64) -> Result<Vec<TickRow>> {
        self.0.sql.all("SELECT {*} FROM ticks WHERE seq > ? ORDER BY seq", &[&seq])
    }

    pub fn remove_ticks_before(&self, time: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM ticks WHERE at < ?", &[&time])
    }
}
