use std::collections::HashMap;
use std::time::SystemTime;

use kwaay_core::Name;
use kwaay_proto::Removal;

use super::time;
use crate::calls::delete_account;
use crate::db::params;
use crate::error::Error;
use crate::service::Service;

/// An account, as [`Service::accounts`] lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// Its name.
    pub name: String,
    /// When it was registered.
    pub created: SystemTime,
    /// The start of the last hour in which one of its devices called, unless none has since the
    /// server began to record that.
    pub last_seen: Option<SystemTime>,
    /// How many devices it has.
    pub devices: u64,
    /// How many one-time prekeys of theirs are unclaimed.
    pub one_time_prekeys: u64,
    /// How much waits in their mailboxes.
    pub mailbox_bytes: u64,
    /// How much that it sent waits in the mailboxes of other accounts.
    pub sent_bytes: u64,
}

impl Service {
    /// Up to `limit` accounts whose names come after `after`, in order. Start with `""`.
    pub async fn accounts(&self, after: &str, limit: usize) -> Result<Vec<Account>, Error> {
        let select = "SELECT name, created,
            (SELECT COALESCE(max(seen), 0) FROM devices WHERE account = name AND joining_until = 0),
            (SELECT count(*) FROM devices WHERE account = name AND joining_until = 0),
            (SELECT count(*) FROM devices AS d JOIN prekeys AS p ON p.device = d.id
                WHERE account = name AND holder = 0),
            (SELECT CAST(COALESCE(sum(bytes), 0) AS BIGINT) FROM devices JOIN shares ON device = id
                WHERE account = name AND alias = 0)
            FROM accounts WHERE name > $1 ORDER BY name LIMIT $2";
        let rows: Vec<(String, i64, i64, i64, i64, i64)> =
            self.0.db.read().all(select, params![after, limit]).await?;
        let sent = self.sent_bytes(rows.iter().map(|row| &*row.0).collect()).await?;
        let accounts =
            rows.into_iter().map(|(name, created, seen, devices, prekeys, bytes)| Account {
                created: time(created),
                last_seen: (seen > 0).then(|| time(seen)),
                devices: devices as u64,
                one_time_prekeys: prekeys as u64,
                mailbox_bytes: bytes as u64,
                sent_bytes: sent.get(&name).map_or(0, |&bytes| bytes as u64),
                name,
            });
        Ok(accounts.collect())
    }

    async fn sent_bytes(&self, names: Vec<&str>) -> Result<HashMap<String, i64>, Error> {
        let select = "SELECT column1, (SELECT CAST(COALESCE(sum(bytes), 0) AS BIGINT) FROM shares
                WHERE alias = column2 AND alias > 0
                AND device NOT IN (SELECT id FROM devices WHERE account = column1))
            FROM (VALUES {rows}) AS senders";
        let row =
            |name: &str| Ok(params![name, self.0.alias(&name.parse().map_err(Error::database)?)]);
        let rows = names.into_iter().map(row).collect::<Result<_, Error>>()?;
        Ok(self
            .0
            .db
            .read()
            .each::<(String, i64)>(select, params![], rows)
            .await?
            .into_iter()
            .collect())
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
}
