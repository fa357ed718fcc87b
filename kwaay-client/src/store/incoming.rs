//! Envelopes that have come: those to acknowledge, those that wait for a handshake, and the
//! memory of those that have opened.

use bytes::Bytes;
use kwaay_core::{Address, Fingerprint, Identity, PrekeyId, Session, SessionId};
use kwaay_primitives::Digest;
use kwaay_proto::{Acknowledge, LetterId, MAX_PAGE_BYTES, MAX_PAGE_ITEMS};
use prost::Message;

use super::Tx;
use super::prekeys::Prekey;
use super::sql::{as_text, record};
use super::vault::Sealed;
use crate::StoreError;
use crate::error::Result;

record! {
    /// An envelope that is well formed enough to be answered.
    pub(crate) struct Arrival {
        /// Its place in the order of arrival.
        pub seq: i64,
        pub sender: Address,
        pub digest: Digest,
        pub session: SessionId,
        pub kind: ArrivalKind,
        pub arrived_at: i64,
        /// A ratchet message, or a reset's prekey.
        pub content: Bytes,
        /// The shared body that came with it.
        pub body: Bytes,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum ArrivalKind {
    Ciphertext,
    Ephemeral,
    Reset,
}

as_text!(ArrivalKind);

record! {
    pub(crate) struct WaitingHandshake {
        pub envelope: i64,
        pub sender: String,
        pub bytes: Vec<u8>,
    }
}

record! {
    /// A message that has been stored, and so is confirmed each time that it comes.
    pub(crate) struct Confirmable {
        /// A digest of its author, id and time.
        pub message: Digest,
        /// Its sender's.
        pub fingerprint: Fingerprint,
        pub id: String,
        pub sent_at: i64,
    }
}

record! {
    struct Page {
        seq: i64,
        ids: Bytes,
    }
}

record! {
    struct Agreed {
        identity: Vec<u8>,
        slot: i64,
        sealed: Vec<u8>,
    }
}

/// What one request acknowledges.
#[derive(Default)]
pub(crate) struct Acknowledgements {
    pub pages: Vec<i64>,
    pub ids: Vec<LetterId>,
}

pub(crate) struct Incoming<'a>(pub(super) &'a Tx<'a>);

impl Incoming<'_> {
    /// Notes the ids of a page, whose last arrival has the place `seq`.
    pub fn owe_acknowledgement(&self, seq: i64, ids: Vec<LetterId>) -> Result<()> {
        self.0
            .sql
            .run("INSERT INTO pages VALUES (?, ?)", &[&seq, &Acknowledge { ids }.encode_to_vec()])
    }

    pub fn has_unacknowledged(&self) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM pages", &[])
    }

    /// As many as one request holds. The newest come first, as a page that came twice is in both.
    pub fn unacknowledged(&self) -> Result<Acknowledgements> {
        let mut taken = Acknowledgements::default();
        for Page { seq, ids } in
            self.0.sql.all("SELECT {*} FROM pages ORDER BY seq DESC LIMIT 64", &[])?
        {
            let ids = Acknowledge::decode(ids).map_err(StoreError::damaged)?.ids;
            if taken.ids.len() + ids.len() > MAX_PAGE_ITEMS {
                break;
            }
            taken.pages.push(seq);
            taken.ids.extend(ids);
        }
        Ok(taken)
    }

    pub fn acknowledged(&self, pages: &[i64]) -> Result<()> {
        pages.iter().try_for_each(|seq| self.0.sql.run("DELETE FROM pages WHERE seq = ?", &[seq]))
    }

    /// Keeps an envelope and its handshake for later, unless it is here already.
    pub fn keep(&self, arrival: &Arrival, handshake: Option<(PrekeyId, Bytes)>) -> Result<()> {
        if self.0.sql.exists("SELECT 1 FROM incoming WHERE digest = ?", &[&arrival.digest])? {
            return Ok(());
        }
        self.0.sql.put("INSERT INTO incoming ({*}) VALUES ({?})", arrival)?;
        let Some((prekey, bytes)) = handshake else { return Ok(()) };
        let sql = "INSERT INTO handshakes VALUES (?, ?, ?, ?)";
        self.0.sql.run(sql, &[&arrival.seq, &arrival.sender, &prekey, &bytes])
    }

    pub fn any(&self) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM incoming", &[])
    }

    pub fn any_from(&self, sender: &Address) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM incoming WHERE sender = ?", &[sender])
    }

    pub fn bytes(&self) -> Result<usize> {
        let sql = "SELECT (SELECT ifnull(sum(length(content) + length(body)), 0) FROM incoming)
                        + (SELECT ifnull(sum(length(bytes)), 0) FROM handshakes)";
        self.0.sql.one(sql, &[])
    }

    /// A page of the kept envelopes that neither have a handshake waiting nor follow one that has.
    pub fn ready(&self) -> Result<Vec<Arrival>> {
        let sql = "SELECT {*} FROM incoming WHERE NOT EXISTS
                   (SELECT 1 FROM handshakes WHERE sender = incoming.sender AND envelope <= seq)
                   ORDER BY seq LIMIT ?";
        let size = |arrival: &Arrival| arrival.content.len() + arrival.body.len();
        self.0.sql.page(sql, &[&MAX_PAGE_ITEMS], MAX_PAGE_BYTES, size)
    }

    pub fn remove(&self, seq: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM incoming WHERE seq = ?", &[&seq])
    }

    /// The prekeys that have handshakes waiting, the one that has waited longest last.
    pub fn waiting_prekeys(&self) -> Result<Vec<Prekey>> {
        let sql = "SELECT {*} FROM (SELECT prekey, min(envelope) AS first FROM handshakes GROUP BY prekey)
                   CROSS JOIN prekeys ON id = prekey ORDER BY first DESC";
        self.0.sql.all(sql, &[])
    }

    /// The newest handshakes for a prekey among those that came before the place `before`.
    pub fn handshakes(
        &self,
        prekey: &PrekeyId,
        before: i64,
        most: usize,
    ) -> Result<Vec<WaitingHandshake>> {
        let sql = "SELECT {*} FROM handshakes WHERE prekey = ? AND envelope < ?
                   ORDER BY envelope DESC LIMIT ?";
        self.0.sql.all(sql, &[prekey, &before, &most])
    }

    pub fn drop_handshake(&self, envelope: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM handshakes WHERE envelope = ?", &[&envelope])
    }

    /// Keeps what an envelope's handshake gave.
    pub fn agree(&self, envelope: i64, identity: &Identity, session: &Session) -> Result<()> {
        let Sealed { slot, sealed } = self.0.seal(&session.export())?;
        let sql = "INSERT INTO agreed VALUES (?, ?, ?, ?)";
        self.0.sql.run(sql, &[&envelope, &identity.as_bytes(), &slot, &sealed])
    }

    pub fn agreed(&self, envelope: i64) -> Result<Option<(Identity, Session)>> {
        let import = |Agreed { identity, slot, sealed }| {
            let identity = Identity::from_bytes(&identity).map_err(StoreError::damaged)?;
            Ok((identity, self.0.import(&Sealed { slot, sealed }, Session::import)?))
        };
        let sql = "SELECT {*} FROM agreed WHERE envelope = ?";
        self.0.sql.first(sql, &[&envelope])?.map(import).transpose()
    }

    pub fn drop_agreed(&self) -> Result<()> {
        self.0.sql.run("DELETE FROM agreed", &[])
    }

    /// Whether this envelope has opened before, or this reset prekey has been used.
    pub fn has_seen(&self, digest: &Digest) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM seen WHERE digest = ?", &[digest])
    }

    pub fn has_seen_message(&self, message: &Digest) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM seen WHERE message = ?", &[message])
    }

    pub fn confirmable(&self, envelope: &Digest) -> Result<Option<Confirmable>> {
        self.0
            .sql
            .first("SELECT {*} FROM seen WHERE digest = ? AND message IS NOT NULL", &[envelope])
    }

    pub fn note_seen(&self, digest: &Digest, stored: Option<&Confirmable>) -> Result<()> {
        let (sql, now) = (self.0.sql, &self.0.now);
        match stored {
            None => sql.run("REPLACE INTO seen (digest, seen_at) VALUES (?, ?)", &[digest, now]),
            Some(Confirmable { message, fingerprint, id, sent_at }) => sql.run(
                "REPLACE INTO seen VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                &[digest, now, message, fingerprint, id, sent_at],
            ),
        }
    }

    pub fn forget_seen(&self, digest: &Digest) -> Result<()> {
        self.0.sql.run("DELETE FROM seen WHERE digest = ?", &[digest])
    }

    pub fn forget_seen_before(&self, time: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM seen WHERE seen_at < ?", &[&time])
    }
}
