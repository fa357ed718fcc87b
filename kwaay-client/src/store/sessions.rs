//! Ratchet sessions.

use kwaay_core::{Address, Fingerprint, Identity, PrekeyId, Session, SessionId};
use kwaay_proto::Replaced;

use super::sql::record;
use super::vault::Sealed;
use super::{MAILBOX, Tx};
use crate::StoreError;
use crate::error::Result;

/// How many ended sessions are named to one device.
const NAMED: usize = 8;

record! {
    /// Names a session.
    pub(crate) struct SessionKey {
        pub peer: Address,
        pub id: SessionId,
    }
}

record! {
    struct State {
        fingerprint: Fingerprint,
        slot: i64,
        sealed: Vec<u8>,
    }
}

record! {
    struct Ended {
        id: SessionId,
        prekey: Option<PrekeyId>,
    }
}

/// How a session that this device begins is to open.
pub(crate) struct Opening {
    pub prekey: PrekeyId,
    pub handshake: Vec<u8>,
}

pub(crate) struct Sessions<'a>(pub(super) &'a Tx<'a>);

impl Sessions<'_> {
    /// A session, and the fingerprint of the identity at its other end.
    pub fn find(&self, peer: &Address, id: &SessionId) -> Result<Option<(Session, Fingerprint)>> {
        let sql = "SELECT {*} FROM sessions WHERE peer = ? AND id = ?";
        let import = |State { fingerprint, slot, sealed }| {
            Ok((self.0.import(&Sealed { slot, sealed }, Session::import)?, fingerprint))
        };
        self.0.sql.first(sql, &[peer, id])?.map(import).transpose()
    }

    pub fn fingerprint(&self, peer: &Address, id: &SessionId) -> Result<Option<Fingerprint>> {
        self.0.sql.first("SELECT fingerprint FROM sessions WHERE peer = ? AND id = ?", &[peer, id])
    }

    pub fn identity(&self, peer: &Address, id: &SessionId) -> Result<Identity> {
        let sql = "SELECT identity FROM openings WHERE peer = ? AND id = ?";
        let bytes: Vec<u8> = self.0.sql.one(sql, &[peer, id])?;
        Ok(Identity::from_bytes(&bytes).map_err(StoreError::damaged)?)
    }

    /// The one most recently made or decrypted on, with this identity.
    pub fn latest(&self, peer: &Address, identity: &Fingerprint) -> Result<Option<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE peer = ? AND fingerprint = ? ORDER BY used DESC";
        self.0.sql.first(sql, &[peer, identity])
    }

    /// All of a device's sessions but the `kept` most recently used.
    pub fn beyond(&self, peer: &Address, kept: usize) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE peer = ? ORDER BY used DESC LIMIT -1 OFFSET ?";
        self.0.sql.all(sql, &[peer, &kept])
    }

    pub fn all(&self) -> Result<Vec<SessionKey>> {
        self.0.sql.all("SELECT {*} FROM sessions", &[])
    }

    /// Stores a new session as the most recently used.
    pub fn add(
        &self,
        peer: &Address,
        identity: &Identity,
        session: &mut Session,
        opening: Option<Opening>,
    ) -> Result<()> {
        let (prekey, handshake) =
            opening.map(|opening| (opening.prekey, opening.handshake)).unzip();
        let keys_expire = session.expire(self.0.time()).map(|time| time.unix());
        let Sealed { slot, sealed } = self.0.seal(&session.export())?;
        self.0.sql.run(
            "INSERT INTO sessions VALUES (?, ?, 0, ?, ?, NULL, ?, ?, ?)",
            &[peer, session.id(), identity.fingerprint(), &prekey, &keys_expire, &slot, &sealed],
        )?;
        let sql = "INSERT INTO openings VALUES (?, ?, ?, ?)";
        self.0.sql.run(sql, &[peer, session.id(), &identity.as_bytes(), &handshake])?;
        self.touch(peer, session.id())
    }

    /// Stores a session's new state, without its skipped keys that have expired.
    pub fn save(&self, peer: &Address, session: &mut Session) -> Result<()> {
        let sql = "SELECT slot FROM sessions WHERE peer = ? AND id = ?";
        let Some(slot) = self.0.sql.first(sql, &[peer, session.id()])? else { return Ok(()) };
        let keys_expire = session.expire(self.0.time()).map(|time| time.unix());
        let Sealed { sealed, .. } = self.0.reseal(slot, &session.export())?;
        let sql = "UPDATE sessions SET keys_expire = ?, sealed = ? WHERE peer = ? AND id = ?";
        self.0.sql.run(sql, &[&keys_expire, &sealed, peer, session.id()])
    }

    /// Makes a session the most recently used. The others with its identity are superseded.
    pub fn touch(&self, peer: &Address, id: &SessionId) -> Result<()> {
        let sql = "UPDATE sessions SET expires = NULL,
                   used = (SELECT max(used) + 1 FROM sessions WHERE peer = ?1)
                   WHERE peer = ?1 AND id = ?2
                   AND EXISTS (SELECT 1 FROM sessions WHERE peer = ?1 AND id != ?2)";
        self.0.sql.run(sql, &[peer, id])?;
        let sql = "UPDATE sessions SET expires = ?3 WHERE peer = ?1 AND id != ?2 AND expires IS NULL
                   AND fingerprint = (SELECT fingerprint FROM sessions WHERE peer = ?1 AND id = ?2)";
        self.0.sql.run(sql, &[peer, id, &(self.0.now + MAILBOX)])
    }

    /// The handshake that the session's first message must carry, if that is yet to be made.
    pub fn handshake(&self, peer: &Address, id: &SessionId) -> Result<Option<Vec<u8>>> {
        let sql =
            "SELECT handshake FROM openings WHERE peer = ? AND id = ? AND handshake IS NOT NULL";
        self.0.sql.first(sql, &[peer, id])
    }

    pub fn drop_handshake(&self, peer: &Address, id: &SessionId) -> Result<()> {
        self.0
            .sql
            .run("UPDATE openings SET handshake = NULL WHERE peer = ? AND id = ?", &[peer, id])
    }

    pub fn superseded_by(&self, now: i64) -> Result<Vec<SessionKey>> {
        self.0.sql.all("SELECT {*} FROM sessions WHERE expires <= ?", &[&now])
    }

    pub fn with_keys_expired_by(&self, now: i64) -> Result<Vec<SessionKey>> {
        self.0.sql.all("SELECT {*} FROM sessions WHERE keys_expire <= ?", &[&now])
    }

    pub fn remove(&self, peer: &Address, id: &SessionId) -> Result<()> {
        self.0.sql.run("DELETE FROM sessions WHERE peer = ? AND id = ?", &[peer, id])
    }

    pub fn remove_with(&self, peer: &Address, identity: &Fingerprint) -> Result<()> {
        self.0.sql.run("DELETE FROM sessions WHERE peer = ? AND fingerprint = ?", &[peer, identity])
    }

    /// Notes that the peer is to be told of this session's end. Call it before removing it.
    pub fn note_ended(&self, peer: &Address, id: &SessionId) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO ended SELECT peer, id, prekey,
                   ifnull((SELECT seq FROM sqlite_sequence WHERE name = 'envelopes'), 0)
                   FROM sessions WHERE peer = ? AND id = ?";
        self.0.sql.run(sql, &[peer, id])?;
        let trim = "DELETE FROM ended WHERE rowid IN
            (SELECT rowid FROM ended WHERE peer = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
        self.0.sql.run(trim, &[peer, &NAMED])
    }

    /// The ended sessions that the peer may still have.
    pub fn ended(&self, peer: &Address) -> Result<Vec<Replaced>> {
        let ended = self.0.sql.all("SELECT {*} FROM ended WHERE peer = ?", &[peer])?;
        let frame = |Ended { id, prekey }| Replaced {
            session_id: id.to_vec().into(),
            prekey_id: prekey.map(Vec::from).unwrap_or_default().into(),
        };
        Ok(ended.into_iter().map(frame).collect())
    }

    /// The peer has read `envelope`, and with it the names of the sessions that ended before.
    pub fn forget_ended(&self, peer: &Address, envelope: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM ended WHERE peer = ? AND after < ?", &[peer, &envelope])
    }
}
