//! Payloads from an identity that is not trusted.

use kwaay_core::{Address, Fingerprint, Identity, Name};
use kwaay_primitives::Digest;
use zeroize::Zeroizing;

use super::Tx;
use super::sql::record;
use super::vault::Sealed;
use crate::StoreError;
use crate::error::Result;

record! {
    /// A device that has payloads held.
    pub(crate) struct Writer {
        pub account: Name,
        pub device: u32,
        pub fingerprint: Fingerprint,
    }
}

record! {
    pub(crate) struct HeldPayload {
        /// Its place in the order of arrival.
        pub seq: i64,
        /// The digest of its envelope.
        pub envelope: Digest,
    }
}

record! {
    struct LastWriter {
        device: u32,
        identity: Vec<u8>,
    }
}

pub(crate) struct Held<'a>(pub(super) &'a Tx<'a>);

impl Held<'_> {
    pub fn add(
        &self,
        held: &HeldPayload,
        sender: &Address,
        identity: &Identity,
        payload: &[u8],
    ) -> Result<()> {
        let Sealed { slot, sealed } = self.0.seal(payload)?;
        let (bytes, now) = (identity.as_bytes(), self.0.now);
        let size = sealed.len() + bytes.len();
        self.0.sql.run(
            "INSERT INTO held VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            &[
                &held.seq,
                &sender.account,
                &sender.device,
                identity.fingerprint(),
                &held.envelope,
                &size,
                &now,
                &bytes,
                &slot,
                &sealed,
            ],
        )
    }

    pub fn writers(&self) -> Result<Vec<Writer>> {
        self.0.sql.all("SELECT DISTINCT {*} FROM held INDEXED BY held_by_writer", &[])
    }

    /// What a device wrote, in order.
    pub fn by(&self, Writer { account, device, fingerprint }: &Writer) -> Result<Vec<HeldPayload>> {
        let sql = "SELECT {*} FROM held WHERE account = ? AND device = ? AND fingerprint = ? ORDER BY seq";
        self.0.sql.all(sql, &[account, device, fingerprint])
    }

    pub fn of(&self, account: &Name) -> Result<Vec<HeldPayload>> {
        self.0.sql.all("SELECT {*} FROM held WHERE account = ?", &[account])
    }

    /// The number and identity of the device that wrote the account's newest.
    pub fn last_writer(&self, account: &Name) -> Result<Option<(u32, Identity)>> {
        let sql = "SELECT {*} FROM held WHERE seq = (SELECT max(seq) FROM held WHERE account = ?)";
        let decode = |LastWriter { device, identity }| {
            Ok((device, Identity::from_bytes(&identity).map_err(StoreError::damaged)?))
        };
        self.0.sql.first(sql, &[account])?.map(decode).transpose()
    }

    pub fn count(&self, account: &Name) -> Result<u32> {
        self.0.sql.one("SELECT count(*) FROM held WHERE account = ?", &[account])
    }

    pub fn bytes_from(&self, account: &Name) -> Result<usize> {
        self.0.sql.one("SELECT ifnull(sum(size), 0) FROM held WHERE account = ?", &[account])
    }

    pub fn bytes(&self) -> Result<usize> {
        self.0.sql.one("SELECT ifnull(sum(size), 0) FROM held INDEXED BY held_by_writer", &[])
    }

    /// The account that has the most bytes held.
    pub fn largest_account(&self) -> Result<Option<Name>> {
        self.0
            .sql
            .first("SELECT account FROM held GROUP BY account ORDER BY sum(size) DESC LIMIT 1", &[])
    }

    /// The account's payloads wait for a look-up from now on.
    pub fn look_again(&self, account: &Name) -> Result<()> {
        self.0
            .sql
            .run("UPDATE held SET looking_since = ? WHERE account = ?", &[&self.0.now, account])
    }

    /// Those that came up to the place `seq` have had theirs.
    pub fn looked_up(&self, account: &Name, seq: i64) -> Result<()> {
        let sql = "UPDATE held SET looking_since = NULL
                   WHERE account = ? AND seq <= ? AND looking_since IS NOT NULL";
        self.0.sql.run(sql, &[account, &seq])
    }

    pub fn payload(&self, seq: i64) -> Result<Zeroizing<Vec<u8>>> {
        let Sealed { slot, sealed } =
            self.0.sql.one("SELECT {*} FROM held WHERE seq = ?", &[&seq])?;
        self.0.unseal(slot, &sealed)
    }

    pub fn remove(&self, seq: i64) -> Result<()> {
        self.0.sql.run("DELETE FROM held WHERE seq = ?", &[&seq])
    }
}
