//! Other devices, and the receipts and resets that they are owed.

use kwaay_core::{Address, Fingerprint, Name, SessionId};
use kwaay_proto::{MAX_PAGE_ITEMS, Stored};

use super::Tx;
use super::sql::{as_text, record};
use crate::Cause;
use crate::error::Result;

record! {
    #[derive(Clone, PartialEq)]
    pub(crate) struct Peer {
        pub address: Address,
        /// The identity that an adopted roster gives it, which all its envelopes are for.
        pub fingerprint: Option<Fingerprint>,
        /// Whether it speaks protocol 1.
        pub outdated: bool,
        pub failures: u32,
        pub retry_at: i64,
        /// Why its last letters did not leave.
        pub cause: Option<Cause>,
        /// Some process is posting to it, and others need not before this time.
        pub leased_until: i64,
        /// The limit on resets: the time up to which its allowance is used.
        pub resets_until: i64,
        /// For a device of this account: what it is to be told, and whether to ask it for all.
        pub owed: Option<Owed>,
        pub asking: bool,
        /// Which whole of the account's state it is sending, and how many parts have come.
        pub whole: i64,
        pub parts: u32,
    }
}

/// How much of the account's state a device is to be told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Owed {
    Recent,
    All,
}

as_text!(Owed);

record! {
    struct Receipt {
        id: String,
        sent_at: i64,
    }
}

record! {
    /// A reset that is ready to go.
    pub(crate) struct OwedReset {
        pub session: SessionId,
        /// The reserved prekey.
        pub public: Vec<u8>,
    }
}

pub(crate) struct Peers<'a>(pub(super) &'a Tx<'a>);

impl Peers<'_> {
    pub fn find(&self, address: &Address) -> Result<Option<Peer>> {
        self.0.sql.first("SELECT {*} FROM peers WHERE address = ?", &[address])
    }

    /// The device's row, which everything else about it hangs from. It is made if need be.
    pub fn meet(&self, address: &Address) -> Result<Peer> {
        if let Some(peer) = self.find(address)? {
            return Ok(peer);
        }
        self.0.contacts().meet(&address.account)?;
        let sql = "INSERT INTO peers (address, account) VALUES (?, ?) RETURNING {*}";
        self.0.sql.one(sql, &[address, &address.account])
    }

    /// Changes a device's row, if it has one.
    pub fn update(&self, address: &Address, change: impl FnOnce(&mut Peer)) -> Result<()> {
        let Some(before) = self.find(address)? else { return Ok(()) };
        let mut peer = before.clone();
        change(&mut peer);
        if peer == before {
            return Ok(());
        }
        let sql = "UPDATE peers SET (fingerprint, outdated, failures, retry_at, cause, leased_until,
                   resets_until, owed, asking, whole, parts) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
                   WHERE address = ?1";
        self.0.sql.put(sql, &peer)
    }

    pub fn of(&self, account: &Name) -> Result<Vec<Peer>> {
        self.0.sql.all("SELECT {*} FROM peers WHERE account = ? ORDER BY address", &[account])
    }

    /// The devices that something waits for and may go to at `now`, by account. A reset is due
    /// once the device's allowance was last used before `resets_before`.
    pub fn due(&self, now: i64, resets_before: i64) -> Result<Vec<Peer>> {
        // From one device to the next in the index, however many messages wait for each.
        let sql = "WITH RECURSIVE waiting (peer) AS (
                SELECT '' UNION ALL SELECT (SELECT peer FROM unencrypted
                    WHERE peer > waiting.peer ORDER BY peer LIMIT 1) FROM waiting WHERE peer IS NOT NULL
            ) SELECT {*} FROM (
                SELECT peer FROM waiting UNION SELECT DISTINCT peer FROM receipts
                UNION SELECT DISTINCT peer FROM envelopes INDEXED BY envelopes_unposted
                      WHERE check_at IS NULL AND riding = 0
                UNION SELECT peer FROM resets CROSS JOIN peers ON address = peer WHERE resets_until <= ?2
            ) CROSS JOIN peers ON address = peer CROSS JOIN contacts USING (account)
            WHERE retry_at <= ?1 AND lookup_at IS NULL AND NOT blocked
            AND NOT EXISTS (SELECT 1 FROM rosters WHERE account = peers.account AND proposed = 1)
            ORDER BY account, address";
        self.0.sql.all(sql, &[&now, &resets_before])
    }

    /// Why the letters for some device of the account did not leave.
    pub fn cause(&self, account: &Name) -> Result<Option<Cause>> {
        let sql = "SELECT cause FROM peers WHERE account = ? AND cause IS NOT NULL
                   AND fingerprint IS NOT NULL";
        self.0.sql.first(sql, &[account])
    }

    pub fn owe_receipt(&self, peer: &Address, id: &str, sent_at: i64) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?)";
        self.0.sql.run(sql, &[peer, &id, &sent_at, &self.0.now])
    }

    pub fn is_owed_receipts(&self, peer: &Address) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM receipts WHERE peer = ?", &[peer])
    }

    /// Takes as many owed receipts as one payload holds.
    pub fn take_receipts(&self, peer: &Address) -> Result<Vec<Stored>> {
        let sql = "SELECT {*} FROM receipts WHERE peer = ? ORDER BY id, sent_at LIMIT ?";
        let taken: Vec<Receipt> = self.0.sql.all(sql, &[peer, &MAX_PAGE_ITEMS])?;
        if let Some(Receipt { id, sent_at }) = taken.last() {
            let sql = "DELETE FROM receipts WHERE peer = ? AND (id, sent_at) <= (?, ?)";
            self.0.sql.run(sql, &[peer, id, sent_at])?;
        }
        Ok(taken.into_iter().map(|Receipt { id, sent_at }| Stored { id, sent_at }).collect())
    }

    pub fn owe_reset(&self, peer: &Address, session: &SessionId) -> Result<()> {
        self.0.sql.run("INSERT INTO resets VALUES (?, ?, ?)", &[peer, session, &self.0.now])
    }

    pub fn count_resets(&self, peer: &Address) -> Result<usize> {
        self.0.sql.one("SELECT count(*) FROM resets WHERE peer = ?", &[peer])
    }

    /// Whether a reset of this session is owed, or waits to be posted.
    pub fn has_reset(&self, peer: &Address, session: &SessionId) -> Result<bool> {
        let sql = "SELECT 1 FROM resets WHERE peer = ?1 AND session = ?2 UNION ALL
                   SELECT 1 FROM envelopes WHERE peer = ?1 AND session IS NULL AND id = ?2";
        self.0.sql.exists(sql, &[peer, session])
    }

    /// Takes the oldest owed resets, if the device has a reserved prekey and no reset waits.
    pub fn take_resets(&self, peer: &Address, most: usize) -> Result<Vec<OwedReset>> {
        let sql = "SELECT {*} FROM resets JOIN reservations USING (peer) WHERE peer = ?1
                   AND NOT EXISTS (SELECT 1 FROM envelopes WHERE peer = ?1 AND session IS NULL)
                   ORDER BY resets.rowid LIMIT ?2";
        let taken: Vec<OwedReset> = self.0.sql.all(sql, &[peer, &most])?;
        for reset in &taken {
            let sql = "DELETE FROM resets WHERE peer = ? AND session = ?";
            self.0.sql.run(sql, &[peer, &reset.session])?;
        }
        Ok(taken)
    }

    /// Drops the receipts and resets that a device is owed.
    pub fn drop_owed(&self, peer: &Address) -> Result<()> {
        self.0.sql.run("DELETE FROM receipts WHERE peer = ?", &[peer])?;
        self.0.sql.run("DELETE FROM resets WHERE peer = ?", &[peer])
    }

    pub fn drop_owed_before(&self, time: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM receipts WHERE owed_at < ?", &[&time])?;
        self.0.sql.run("DELETE FROM resets WHERE owed_at < ?", &[&time])
    }

    /// The prekey from the device's last reset.
    pub fn reset_prekey(&self, peer: &Address) -> Result<Option<Vec<u8>>> {
        self.0.sql.first("SELECT prekey FROM reset_prekeys WHERE peer = ?", &[peer])
    }

    pub fn set_reset_prekey(&self, peer: &Address, prekey: &[u8]) -> Result<()> {
        self.0.sql.run("REPLACE INTO reset_prekeys VALUES (?, ?)", &[peer, &prekey])
    }

    pub fn drop_reset_prekey(&self, peer: &Address) -> Result<()> {
        self.0.sql.run("DELETE FROM reset_prekeys WHERE peer = ?", &[peer])
    }

    pub fn drop_reset_prekeys(&self) -> Result<()> {
        self.0.sql.run("DELETE FROM reset_prekeys", &[])
    }
}
