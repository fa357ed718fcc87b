//! This device's prekeys and their secrets.

use bytes::Bytes;
use kwaay_core::{Address, PrekeyBatch, PrekeyId, ReceiverPrekeySecret, SenderPrekeySecret};
use kwaay_primitives::Digest;

use super::Tx;
use super::sql::{as_text, record};
use super::vault::Sealed;
use crate::error::Result;

/// The pools that a device keeps.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Kind {
    OneTime,
    Shared,
    Sender,
    /// One-time prekeys for resets, which the server never sees.
    Reserved,
}

as_text!(Kind);

record! {
    #[derive(Clone, Copy)]
    pub(crate) struct Prekey {
        pub id: PrekeyId,
        pub kind: Kind,
        /// The signed batch that it was published in.
        pub batch: Digest,
        pub expires: i64,
        /// Whether the server hands it out, or will once it has that.
        pub offered: bool,
        /// The device's count of uploads when the server took it. `None` until then.
        pub uploaded: Option<i64>,
        /// Set in the commit that fixes its only batch of handshakes.
        pub opened_at: Option<i64>,
    }
}

record! {
    /// A signed batch that the server has not confirmed.
    pub(crate) struct Upload {
        pub id: Digest,
        pub batch: Bytes,
    }
}

pub(crate) struct Prekeys<'a>(pub(super) &'a Tx<'a>);

impl Prekeys<'_> {
    pub fn add(&self, prekey: &Prekey, secret: &[u8]) -> Result<()> {
        let Prekey { id, kind, batch, expires, offered, uploaded, .. } = prekey;
        let Sealed { slot, sealed } = self.0.seal(secret)?;
        let sql = "INSERT INTO prekeys (id, kind, batch, expires, offered, uploaded, slot, sealed)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        self.0.sql.run(sql, &[id, kind, batch, expires, offered, uploaded, &slot, &sealed])
    }

    pub fn find(&self, id: &[u8]) -> Result<Option<Prekey>> {
        self.0.sql.first("SELECT {*} FROM prekeys WHERE id = ?", &[&id])
    }

    /// All of one kind, the oldest first.
    pub fn of(&self, kind: Kind) -> Result<Vec<Prekey>> {
        self.0.sql.all("SELECT {*} FROM prekeys WHERE kind = ? ORDER BY expires, rowid", &[&kind])
    }

    /// How many of one kind are on offer, or about to be, and last until `until`.
    pub fn count_offered(&self, kind: Kind, until: i64) -> Result<usize> {
        let sql = "SELECT count(*) FROM prekeys WHERE kind = ? AND offered = 1 AND expires >= ?";
        self.0.sql.one(sql, &[&kind, &until])
    }

    pub fn set_offered(&self, id: &PrekeyId, offered: bool) -> Result<()> {
        self.0.sql.run("UPDATE prekeys SET offered = ? WHERE id = ?", &[&offered, id])
    }

    /// Fixes a prekey's batch of handshakes, under this count of spends.
    pub fn freeze(&self, id: &PrekeyId, spend: i64) -> Result<()> {
        let sql = "UPDATE prekeys SET opened_at = ?, spend = ?, offered = 0 WHERE id = ?";
        self.0.sql.run(sql, &[&self.0.now, &spend, id])?;
        self.0.sql.run("DELETE FROM reservations WHERE prekey = ?", &[id])
    }

    /// Takes the secret of a frozen prekey out of the store, if the server has confirmed its spend.
    pub fn take_frozen(&self, id: &PrekeyId) -> Result<Option<ReceiverPrekeySecret>> {
        let sql = "SELECT {*} FROM prekeys WHERE id = ? AND spend <= ?";
        let Some(sealed) = self.0.sql.first(sql, &[id, &self.0.device.confirmed])? else {
            return Ok(None);
        };
        let secret = self.0.import(&sealed, ReceiverPrekeySecret::import)?;
        self.remove(id).map(|()| Some(secret))
    }

    pub fn take_sender(&self, id: &PrekeyId) -> Result<SenderPrekeySecret> {
        let sealed = self.0.sql.one("SELECT {*} FROM prekeys WHERE id = ?", &[id])?;
        let secret = self.0.import(&sealed, SenderPrekeySecret::import)?;
        self.remove(id).map(|()| secret)
    }

    pub fn remove(&self, id: &PrekeyId) -> Result<()> {
        self.0.sql.run("DELETE FROM prekeys WHERE id = ?", &[id])
    }

    /// Tells how many there were.
    pub fn remove_expiring(&self, kind: Kind, before: i64) -> Result<usize> {
        self.0.sql.count("DELETE FROM prekeys WHERE kind = ? AND expires < ?", &[&kind, &before])
    }

    pub fn remove_all(&self) -> Result<()> {
        self.0.sql.run("DELETE FROM prekeys", &[])?;
        self.0.sql.run("DELETE FROM uploads", &[])
    }

    pub fn add_upload(&self, batch: &PrekeyBatch) -> Result<()> {
        self.0.sql.run("INSERT INTO uploads VALUES (?, ?)", &[&batch.id(), &batch.to_bytes()])
    }

    pub fn next_upload(&self) -> Result<Option<Upload>> {
        self.0.sql.first("SELECT {*} FROM uploads ORDER BY rowid LIMIT 1", &[])
    }

    pub fn has_uploads(&self) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM uploads", &[])
    }

    /// The server has taken a signed batch, as the device's upload number `count`.
    pub fn uploaded(&self, batch: &Digest, count: i64) -> Result<()> {
        let sql = "UPDATE prekeys SET uploaded = ? WHERE batch = ? AND uploaded IS NULL";
        self.0.sql.run(sql, &[&count, batch])?;
        self.0.sql.run("DELETE FROM uploads WHERE id = ?", &[batch])
    }

    /// The server will not take a signed batch.
    pub fn refused(&self, batch: &Digest) -> Result<()> {
        self.0.sql.run("DELETE FROM prekeys WHERE batch = ? AND uploaded IS NULL", &[batch])?;
        self.0.sql.run("DELETE FROM uploads WHERE id = ?", &[batch])
    }

    /// Whether a device is owed a reset, and has no prekey reserved for it.
    pub fn lacks_reservation(&self, peer: &Address) -> Result<bool> {
        let sql = "SELECT 1 FROM resets WHERE peer = ?1
                   AND NOT EXISTS (SELECT 1 FROM reservations WHERE peer = ?1)";
        self.0.sql.exists(sql, &[peer])
    }

    pub fn reserve(&self, peer: &Address, id: &PrekeyId, public: &[u8]) -> Result<()> {
        self.0.sql.run("UPDATE prekeys SET reserved_for = ? WHERE id = ?", &[peer, id])?;
        let sql = "INSERT INTO reservations VALUES (?, ?, ?, ?)";
        self.0.sql.run(sql, &[peer, id, &self.0.now, &public])
    }

    pub fn end_reservations_before(&self, time: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM reservations WHERE made_at < ?", &[&time])
    }

    /// Whether `sender` may still add a handshake to this prekey.
    pub fn is_open_to(&self, id: &PrekeyId, sender: &Address) -> Result<bool> {
        let sql = "SELECT 1 FROM prekeys WHERE id = ?1 AND kind != 'sender' AND opened_at IS NULL
                   AND ifnull(reserved_for, ?2) = ?2";
        self.0.sql.exists(sql, &[id, sender])
    }
}
