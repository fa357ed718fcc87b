//! Ciphertexts that wait to be posted, or to be confirmed.

use bytes::Bytes;
use kwaay_core::{Address, SessionId};

use super::Tx;
use super::sql::record;
use crate::error::Result;

record! {
    #[derive(Clone)]
    pub(crate) struct Envelope {
        pub seq: i64,
        pub peer: Address,
        pub id: [u8; 16],
        /// `None` for a reset.
        pub session: Option<SessionId>,
        /// `None` for a receipt or a reset, which is posted once and never confirmed.
        pub message: Option<i64>,
        /// Whether the message's shared body goes with it.
        pub shared: bool,
        /// Whether it holds its session's handshake.
        pub opens: bool,
        /// Whether it is left to a long poll.
        pub riding: bool,
        pub bytes: Bytes,
    }
}

record! {
    /// An envelope that the server took.
    #[derive(Clone)]
    pub(crate) struct Posted {
        pub seq: i64,
        pub peer: Address,
        pub id: [u8; 16],
    }
}

pub(crate) struct Envelopes<'a>(pub(super) &'a Tx<'a>);

impl Envelopes<'_> {
    /// Stores it under the next `seq`, as the envelope of its delivery if it has one.
    pub fn add(&self, mut envelope: Envelope) -> Result<Envelope> {
        let Envelope { peer, id, session, message, shared, opens, riding, bytes, .. } = &envelope;
        let sql = "INSERT INTO envelopes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)";
        self.0
            .sql
            .run(sql, &[peer, id, session, message, shared, opens, riding, &self.0.now, bytes])?;
        let seq = self.0.sql.last_row();
        if message.is_some() {
            let sql =
                "UPDATE deliveries SET envelope = ? WHERE message = ? AND account = ? AND peer = ?";
            self.0.sql.run(sql, &[&seq, message, &peer.account, peer])?;
        }
        envelope.seq = seq;
        Ok(envelope)
    }

    /// The device's next envelope after `seq` that waits to be posted.
    pub fn next_unposted(&self, peer: &Address, seq: i64) -> Result<Option<Envelope>> {
        let sql = "SELECT {*} FROM envelopes INDEXED BY envelopes_unposted
                   WHERE check_at IS NULL AND riding = 0 AND peer = ? AND seq > ? ORDER BY seq LIMIT 1";
        self.0.sql.first(sql, &[peer, &seq])
    }

    /// The session of an envelope, if that holds its handshake and the server has not taken it.
    pub fn unopened_session(&self, seq: i64) -> Result<Option<SessionId>> {
        let sql = "SELECT session FROM envelopes WHERE seq = ? AND opens AND check_at IS NULL";
        self.0.sql.first(sql, &[&seq])
    }

    /// Those that are left to a long poll, by device.
    pub fn riding(&self, most: usize) -> Result<Vec<Envelope>> {
        let sql = "SELECT {*} FROM envelopes INDEXED BY envelopes_unposted
                   WHERE check_at IS NULL AND riding = 1 ORDER BY peer, seq LIMIT ?";
        self.0.sql.all(sql, &[&most])
    }

    /// Has those posted like any other.
    pub fn dismount(&self) -> Result<()> {
        let sql = "UPDATE envelopes INDEXED BY envelopes_unposted SET riding = 0
                   WHERE check_at IS NULL AND riding = 1";
        self.0.sql.run(sql, &[])
    }

    /// Has an envelope checked on at that time, or with `None` posted again.
    pub fn set_check(&self, seq: i64, at: Option<i64>) -> Result<()> {
        self.0.sql.run("UPDATE envelopes SET check_at = ?, riding = 0 WHERE seq = ?", &[&at, &seq])
    }

    pub fn has_checks_by(&self, time: i64) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM envelopes WHERE check_at <= ?", &[&time])
    }

    /// The posted envelopes to check on by `time`, by device.
    pub fn checks_by(&self, time: i64) -> Result<Vec<Posted>> {
        let sql = "SELECT {*} FROM envelopes INDEXED BY envelopes_posted
                   WHERE check_at <= ? ORDER BY peer, seq";
        self.0.sql.all(sql, &[&time])
    }

    pub fn any_on(&self, peer: &Address, session: &SessionId) -> Result<bool> {
        self.0
            .sql
            .exists("SELECT 1 FROM envelopes WHERE peer = ? AND session = ?", &[peer, session])
    }

    pub fn remove(&self, seq: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM envelopes WHERE seq = ?", &[&seq])
    }

    pub fn remove_on(&self, peer: &Address, session: &SessionId) -> Result<()> {
        self.0.sql.run("DELETE FROM envelopes WHERE peer = ? AND session = ?", &[peer, session])
    }

    /// Drops the unposted envelopes of messages to a device.
    pub fn remove_unposted(&self, peer: &Address) -> Result<()> {
        let sql =
            "DELETE FROM envelopes WHERE peer = ? AND check_at IS NULL AND message IS NOT NULL";
        self.0.sql.run(sql, &[peer])
    }

    pub fn remove_to(&self, peer: &Address) -> Result<()> {
        self.0.sql.run("DELETE FROM envelopes WHERE peer = ?", &[peer])
    }

    /// Drops the receipts and resets from before `time`.
    pub fn remove_stale(&self, time: i64) -> Result<()> {
        let sql =
            "DELETE FROM envelopes WHERE check_at IS NULL AND message IS NULL AND made_at < ?";
        self.0.sql.run(sql, &[&time])
    }

    pub fn remove_all(&self) -> Result<()> {
        self.0.sql.run("DELETE FROM envelopes", &[])
    }
}
