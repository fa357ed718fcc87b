use std::time::SystemTime;

use futures_util::future::try_join_all;
use kwaay_core::Name;
use kwaay_proto::Removal;

use super::{invites, time};
use crate::calls::{Aftermath, delete_account, delete_invites, lock_device, remove_letters};
use crate::db::{Sql, params};
use crate::error::Error;
use crate::service::Service;
use crate::state::State;

/// The most envelopes that one transaction of a purge removes.
const STEP: usize = 512;

/// How many mailboxes are purged at once. On SQLite they share a commit.
const AT_ONCE: usize = 8;

/// A name that is banned.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ban {
    /// The name.
    pub name: String,
    /// When it was first banned.
    pub since: SystemTime,
}

/// What [`Service::ban`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Banned {
    /// Whether the name had an account. It is banned either way.
    pub had_account: bool,
    /// The ids of the invites that had let it in and could still be used. They are revoked.
    pub revoked_invites: Vec<String>,
}

impl Service {
    /// Deletes an account, and keeps its name and its devices' identities from registering again.
    /// What it has sent stays until [`Self::purge`].
    pub async fn ban(&self, account: &Name) -> Result<Banned, Error> {
        let (state, account) = (self.0.clone(), account.clone());
        let banned = self.0.db.write(|sql| async move { ban(&state, &sql, &account).await });
        let (aftermath, revoked_invites) = banned.await?;
        let had_account = aftermath.removed_any();
        aftermath.finish(&self.0).await;
        Ok(Banned { had_account, revoked_invites })
    }

    /// Lets a name and its identities register again, and returns whether it was banned. The
    /// account itself does not come back.
    pub async fn unban(&self, account: &Name) -> Result<bool, Error> {
        let with = params![account];
        let lifted = self.0.db.write(|sql| async move {
            sql.run("DELETE FROM banned_identities WHERE account = $1", with.clone()).await?;
            sql.maybe::<()>("DELETE FROM bans WHERE name = $1 RETURNING since", with).await
        });
        Ok(lifted.await?.is_some())
    }

    /// Up to `limit` banned names that come after `after`, in order. Start with `""`.
    pub async fn bans(&self, after: &str, limit: usize) -> Result<Vec<Ban>, Error> {
        let select = "SELECT name, since FROM bans WHERE name > $1 ORDER BY name LIMIT $2";
        let rows = self.0.db.read().all(select, params![after, limit]).await?;
        Ok(rows.into_iter().map(|(name, since)| Ban { name, since: time(since) }).collect())
    }

    /// Removes all that a name has sent and that still waits, and returns the number of envelopes.
    /// It works a mailbox at a time, and can be repeated if it is interrupted. Ban the name first,
    /// or it may send more.
    pub async fn purge(&self, account: &Name) -> Result<u64, Error> {
        let (db, alias, mut purged) = (&self.0.db, self.0.alias(account), 0);
        loop {
            let select = "SELECT device FROM shares WHERE alias = $1 AND alias > 0 LIMIT $2";
            let devices: Vec<(i64,)> = db.read().all(select, params![alias, AT_ONCE]).await?;
            let purge = |(device,)| db.write(move |sql| purge_mailbox(sql, device, alias));
            let removed: u64 = try_join_all(devices.into_iter().map(purge)).await?.iter().sum();
            if removed == 0 && db.read().all::<()>(select, params![alias, 1i64]).await?.is_empty() {
                break;
            }
            purged += removed;
        }
        self.sweep_bodies().await?;
        Ok(purged)
    }
}

async fn ban(state: &State, sql: &Sql, account: &Name) -> Result<(Aftermath, Vec<String>), Error> {
    // This locks the name even if it is free. A registration then either is over, or sees the ban.
    let lock = "INSERT INTO accounts VALUES ($1, 0, 0, $2)
        ON CONFLICT (name) DO UPDATE SET created = accounts.created";
    sql.run(lock, params![account, Vec::new()]).await?;
    let insert = "INSERT INTO bans VALUES ($1, $2) ON CONFLICT DO NOTHING";
    sql.run(insert, params![account, state.now()]).await?;
    // Not those that wait to join: anyone may ask to.
    let insert = "INSERT INTO banned_identities SELECT fingerprint, account FROM devices
        WHERE account = $1 AND joining_until = 0 ON CONFLICT DO NOTHING";
    sql.run(insert, params![account]).await?;
    let aftermath = delete_account(state, sql, account, Removal::Banned).await?;

    let select = "SELECT hash FROM invitees JOIN invites ON hash = invite
        WHERE alias = $1 AND uses > 0 AND expires > $2";
    let used = sql.all(select, params![state.alias(account), state.now()]).await?;
    let revoked = delete_invites(sql, used).await?;
    Ok((aftermath, revoked.iter().map(|hash| invites::id(hash)).collect()))
}

async fn purge_mailbox(sql: Sql, device: i64, alias: i64) -> Result<u64, Error> {
    lock_device(&sql, device).await?;
    let select = "SELECT seq FROM letters WHERE device = $1 AND alias = $2 AND alias > 0 LIMIT $3";
    let seqs: Vec<(i64,)> = sql.all(select, params![device, alias, STEP]).await?;
    let count = seqs.len() as u64;
    remove_letters(&sql, device, seqs.into_iter().map(|(seq,)| seq).collect()).await?;
    if count < STEP as u64 {
        // It is gone already, unless it was miscounted. The purge would then never end.
        sql.run("DELETE FROM shares WHERE device = $1 AND alias = $2", params![device, alias])
            .await?;
    }
    Ok(count)
}
