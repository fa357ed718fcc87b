//! What an operator does, with the server running or not.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kwaay_core::Name;
use kwaay_proto::Removal;

use crate::calls::{delete_account, invite_hash};
use crate::db::{self, params};
use crate::{Error, Location, Service};

/// An account, as [`Service::accounts`] lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// Its name.
    pub name: String,
    /// When it was registered.
    pub created: SystemTime,
    /// How many devices it has.
    pub devices: u64,
    /// How many one-time prekeys of theirs are unclaimed.
    pub one_time_prekeys: u64,
    /// How much waits in their mailboxes.
    pub mailbox_bytes: u64,
}

impl Service {
    /// Makes a code with which `uses` accounts can register within `lifetime`. Only its hash is
    /// stored.
    pub async fn invite(&self, uses: u32, lifetime: Duration) -> Result<String, Error> {
        let code = rand::random::<[[u8; 4]; 4]>().map(hex::encode).join("-");
        let expires = self.0.now().saturating_add_unsigned(lifetime.as_secs());
        let invite = params![&invite_hash(&code), uses, expires];
        self.0.db.write(|sql| async move { sql.insert("invites", vec![invite]).await }).await?;
        Ok(code)
    }

    /// Up to `limit` accounts whose names come after `after`, in order. Start with `""`.
    pub async fn accounts(&self, after: &str, limit: usize) -> Result<Vec<Account>, Error> {
        let select = "SELECT name, created,
            (SELECT count(*) FROM devices WHERE account = name AND joining_until = 0),
            (SELECT count(*) FROM devices AS d JOIN prekeys AS p ON p.device = d.id
                WHERE account = name AND holder = 0),
            (SELECT CAST(COALESCE(sum(bytes), 0) AS BIGINT) FROM devices JOIN shares ON device = id
                WHERE account = name AND alias = 0)
            FROM accounts WHERE name > $1 ORDER BY name LIMIT $2";
        let rows: Vec<(_, i64, i64, i64, i64)> =
            self.0.db.read().all(select, params![after, limit]).await?;
        let accounts = rows.into_iter().map(|(name, created, devices, prekeys, bytes)| Account {
            name,
            created: UNIX_EPOCH + Duration::from_secs(created as u64),
            devices: devices as u64,
            one_time_prekeys: prekeys as u64,
            mailbox_bytes: bytes as u64,
        });
        Ok(accounts.collect())
    }

    /// Deletes an account as its owner could. Returns whether there was one.
    pub async fn delete(&self, account: &Name) -> Result<bool, Error> {
        let (state, account) = (self.0.clone(), account.clone());
        let deleted = self.0.db.write(|sql| async move {
            delete_account(&state, &sql, &account, Removal::AccountDeleted).await
        });
        let aftermath = deleted.await?;
        let existed = aftermath.removed_any();
        aftermath.finish(&self.0).await;
        Ok(existed)
    }

    /// Copies the database as it is at one moment to one without accounts, all or nothing, and
    /// returns the number of accounts. Calls go on meanwhile. A copy to a file is a backup.
    pub async fn copy_to(&self, target: impl Into<Location>) -> Result<u64, Error> {
        db::copy(&self.0.db, &target.into()).await
    }
}
