//! Messages for the app, each as an encoded payload.

use bytes::Bytes;
use kwaay_core::Address;
use kwaay_proto::MAX_PAGE_ITEMS;

use super::Tx;
use super::sql::record;
use super::vault::Sealed;
use crate::MessageId;
use crate::error::Result;

/// What a row counts for besides its bytes, so that empty messages fill the inbox too.
const OVERHEAD: usize = 256;

/// The most ephemeral messages that wait.
const SIGNALS: usize = 256;

/// A stored message.
pub(crate) struct Item {
    /// Its place in the order of arrival.
    pub seq: i64,
    pub sender: Address,
    pub payload: Bytes,
}

record! {
    struct SealedItem {
        seq: i64,
        sender: Address,
        slot: i64,
        sealed: Vec<u8>,
    }
}

pub(crate) struct Inbox<'a>(pub(super) &'a Tx<'a>);

impl Inbox<'_> {
    pub fn add(&self, seq: i64, sender: &Address, id: &str, payload: &[u8]) -> Result<()> {
        let Sealed { slot, sealed } = self.0.seal(payload)?;
        let sql = "INSERT INTO inbox VALUES (?, ?, ?, ?, ?, ?)";
        self.0.sql.run(sql, &[&seq, sender, &id, &(sealed.len() + OVERHEAD), &slot, &sealed])
    }

    /// The place of the first arrival that has been waiting for the server since `since` or later.
    pub fn first_unsettled(&self, since: i64) -> Result<Option<i64>> {
        let sql = "SELECT min(seq) FROM (SELECT min(seq) AS seq FROM incoming WHERE arrived_at >= ?1
                   UNION ALL SELECT min(+seq) FROM held INDEXED BY held_looking WHERE looking_since >= ?1)";
        self.0.sql.one(sql, &[&since])
    }

    pub fn any_before(&self, seq: i64) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM inbox WHERE seq < ?", &[&seq])
    }

    /// The oldest before the place `seq`, up to `bytes` of them.
    pub fn page_before(&self, seq: i64, bytes: usize) -> Result<Vec<Item>> {
        let sql = "SELECT {*} FROM inbox WHERE seq < ? ORDER BY seq LIMIT ?";
        let size = |item: &SealedItem| item.sealed.len();
        self.open(self.0.sql.page(sql, &[&seq, &MAX_PAGE_ITEMS], bytes, size)?)
    }

    pub fn count(&self) -> Result<u32> {
        self.0.sql.one("SELECT count(*) FROM inbox", &[])
    }

    pub fn bytes(&self) -> Result<usize> {
        self.0.sql.one("SELECT ifnull(sum(size), 0) FROM inbox", &[])
    }

    pub fn remove(&self, seq: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM inbox WHERE seq = ?", &[&seq])
    }

    /// Removes the oldest from this device with this id.
    pub fn remove_named(&self, sender: &Address, id: &MessageId) -> Result<()> {
        let sql = "DELETE FROM inbox WHERE seq =
                   (SELECT seq FROM inbox WHERE sender = ? AND id = ? ORDER BY seq LIMIT 1)";
        self.0.sql.run(sql, &[sender, id])
    }

    pub fn add_signal(&self, seq: i64, sender: &Address, payload: &[u8]) -> Result<()> {
        let Sealed { slot, sealed } = self.0.seal(payload)?;
        let sql = "INSERT INTO signals VALUES (?, ?, ?, ?, ?)";
        self.0.sql.run(sql, &[&seq, sender, &self.0.now, &slot, &sealed])?;
        let trim = "DELETE FROM signals WHERE seq IN
                    (SELECT seq FROM signals ORDER BY seq DESC LIMIT -1 OFFSET ?)";
        self.0.sql.run(trim, &[&SIGNALS])
    }

    pub fn has_signals(&self) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM signals", &[])
    }

    /// Removes all ephemeral messages, and gives those that came at `since` or later.
    pub fn take_signals(&self, since: i64) -> Result<Vec<Item>> {
        let sql = "SELECT {*} FROM signals WHERE arrived_at >= ? ORDER BY seq";
        let fresh = self.open(self.0.sql.all(sql, &[&since])?)?;
        self.remove_signals_before(i64::MAX).map(|()| fresh)
    }

    pub fn remove_signals_before(&self, time: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM signals WHERE arrived_at < ?", &[&time])
    }

    fn open(&self, items: Vec<SealedItem>) -> Result<Vec<Item>> {
        let open = |SealedItem { seq, sender, slot, sealed }| {
            Ok(Item { seq, sender, payload: Bytes::from_owner(self.0.unseal(slot, &sealed)?) })
        };
        items.into_iter().map(open).collect()
    }
}
