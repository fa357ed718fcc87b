//! A message's way to each device.

use kwaay_core::{Address, Name};

use super::Tx;
use super::sql::record;
use crate::State;
use crate::error::Result;

record! {
    pub(crate) struct Delivery {
        pub message: i64,
        pub peer: Address,
        pub state: State,
        pub envelope: Option<i64>,
    }
}

pub(crate) struct Deliveries<'a>(pub(super) &'a Tx<'a>);

impl Deliveries<'_> {
    pub fn add(&self, message: i64, peer: &Address) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO deliveries (message, account, peer) VALUES (?, ?, ?)";
        self.0.sql.run(sql, &[&message, &peer.account, peer])
    }

    pub fn find(&self, message: i64, peer: &Address) -> Result<Option<Delivery>> {
        let sql = "SELECT {*} FROM deliveries WHERE message = ? AND account = ? AND peer = ?";
        self.0.sql.first(sql, &[&message, &peer.account, peer])
    }

    pub fn of(&self, message: i64) -> Result<Vec<Delivery>> {
        self.0.sql.all("SELECT {*} FROM deliveries WHERE message = ?", &[&message])
    }

    pub fn open_to_account(&self, message: i64, account: &Name) -> Result<Vec<Delivery>> {
        let sql = "SELECT {*} FROM deliveries
                   WHERE message = ? AND account = ? AND +state IN ('queued', 'sent')";
        self.0.sql.all(sql, &[&message, account])
    }

    pub fn any_open(&self, message: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM deliveries INDEXED BY deliveries_open
                   WHERE message = ? AND state IN ('queued', 'sent')";
        self.0.sql.exists(sql, &[&message])
    }

    /// A delivery that ends loses its envelope.
    pub fn set_state(&self, message: i64, peer: &Address, state: State) -> Result<()> {
        let sql = "UPDATE deliveries SET state = ? WHERE message = ? AND account = ? AND peer = ?";
        self.0.sql.run(sql, &[&state, &message, &peer.account, peer])
    }

    /// The oldest message for the device that has no envelope.
    pub fn next_to_encrypt(&self, peer: &Address) -> Result<Option<i64>> {
        self.0.sql.first(
            "SELECT message FROM unencrypted WHERE peer = ? ORDER BY message LIMIT 1",
            &[peer],
        )
    }

    /// Drops the open deliveries to a device, and gives their messages.
    pub fn drop_open(&self, peer: &Address) -> Result<Vec<i64>> {
        let sql = "DELETE FROM deliveries WHERE peer = ? AND state IN ('queued', 'sent') RETURNING message";
        self.0.sql.all(sql, &[peer])
    }

    pub fn drop_to_account(&self, message: i64, account: &Name) -> Result<()> {
        self.0
            .sql
            .run("DELETE FROM deliveries WHERE message = ? AND account = ?", &[&message, account])
    }
}
