//! Accounts and their rosters.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use kwaay_core::{Name, Roster};
use kwaay_primitives::Digest;
use kwaay_proto::ContactEntry;
use prost::Message;

use super::Tx;
use super::sql::record;
use crate::error::Result;
use crate::{Cause, StoreError};

/// Rosters by their last digest. A long one is slow to read, and is asked for again and again.
pub(super) type RosterCache = RefCell<HashMap<Digest, Arc<Roster>>>;

const CACHED_ROSTERS: usize = 2048;

record! {
    pub(crate) struct ContactRow {
        pub blocked: bool,
        /// When to ask the server for the roster, if it is unknown or in doubt.
        pub lookup_at: Option<i64>,
        /// How often it has been in doubt. A look-up settles only the doubts from before it.
        pub doubts: i64,
        pub lookup_failure: Option<Cause>,
        /// The limit on skipped keys: the time up to which its allowance is used.
        pub skips_until: i64,
        /// The count of arrivals when its identity last changed.
        pub renewed: i64,
    }
}

record! {
    struct EntryRow {
        account: Name,
        entry: Bytes,
    }
}

/// Where a change of an entry comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// This device, which has yet to tell the account's others.
    Here,
    /// Another device's news, which may not have reached all.
    News,
    /// The whole of the account's state, which is no news to the others.
    Whole,
}

pub(crate) struct Contacts<'a>(pub(super) &'a Tx<'a>);

impl Contacts<'_> {
    pub fn get(&self, account: &Name) -> Result<Option<ContactRow>> {
        self.0.sql.first("SELECT {*} FROM contacts WHERE account = ?", &[account])
    }

    pub fn meet(&self, account: &Name) -> Result<()> {
        self.0.sql.run("INSERT OR IGNORE INTO contacts (account) VALUES (?)", &[account])
    }

    pub fn is_blocked(&self, account: &Name) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM contacts WHERE account = ? AND blocked", &[account])
    }

    /// Every account that has an entry or a changed identity, by name.
    pub fn names(&self) -> Result<Vec<Name>> {
        let sql = "SELECT account FROM contacts WHERE entry != x''
                   UNION SELECT account FROM rosters WHERE proposed ORDER BY account";
        self.0.sql.all(sql, &[])
    }

    /// Has the roster looked up before anything more goes to this account.
    pub fn doubt(&self, account: &Name) -> Result<()> {
        let sql = "INSERT INTO contacts (account, lookup_at, doubts) VALUES (?, 0, 1)
                   ON CONFLICT DO UPDATE SET lookup_at = ifnull(lookup_at, 0), doubts = doubts + 1";
        self.0.sql.run(sql, &[account])
    }

    /// Ends the doubt, or puts the next look-up off for a cause.
    pub fn set_lookup(&self, account: &Name, retry: Option<(i64, Cause)>) -> Result<()> {
        let (at, cause) = retry.unzip();
        let sql = "UPDATE contacts SET lookup_at = ?1, lookup_failure = ?2
                   WHERE account = ?3 AND (lookup_at, lookup_failure) IS NOT (?1, ?2)";
        self.0.sql.run(sql, &[&at, &cause, account])
    }

    /// The accounts whose look-up is due.
    pub fn doubted(&self, now: i64) -> Result<Vec<Name>> {
        let sql = "SELECT account FROM contacts INDEXED BY contacts_in_doubt
                   WHERE lookup_at <= ? AND NOT blocked";
        self.0.sql.all(sql, &[&now])
    }

    pub fn set_skips_until(&self, account: &Name, until: i64) -> Result<()> {
        self.0.sql.run("UPDATE contacts SET skips_until = ? WHERE account = ?", &[&until, account])
    }

    pub fn note_renewed(&self, account: &Name) -> Result<()> {
        let sql = "UPDATE contacts SET renewed = ? WHERE account = ?";
        self.0.sql.run(sql, &[&self.0.device.arrivals, account])
    }

    /// What this account has decided about a contact.
    pub fn entry(&self, account: &Name) -> Result<ContactEntry> {
        let stored =
            self.0.sql.first("SELECT entry FROM contacts WHERE account = ?", &[account])?;
        decode(EntryRow { account: account.clone(), entry: stored.unwrap_or_default() })
    }

    pub fn set_entry(
        &self,
        account: &Name,
        entry: &ContactEntry,
        blocked: bool,
        origin: Origin,
    ) -> Result<()> {
        let sql = "INSERT INTO contacts (account, entry, blocked, changed_at, untold)
                   VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
                   SET entry = ?2, blocked = ?3, changed_at = max(changed_at, ?4), untold = untold OR ?5";
        let untold = origin == Origin::Here && self.0.device.has_siblings;
        let changed_at = if origin == Origin::Whole { 0 } else { self.0.now };
        self.0.sql.run(sql, &[account, &entry.encode_to_vec(), &blocked, &changed_at, &untold])
    }

    pub fn entries_since(&self, since: i64) -> Result<Vec<ContactEntry>> {
        let sql = "SELECT {*} FROM contacts WHERE entry != x'' AND (changed_at >= ? OR untold)";
        self.0.sql.all(sql, &[&since])?.into_iter().map(decode).collect()
    }

    pub fn untold_entries(&self) -> Result<Vec<ContactEntry>> {
        self.0
            .sql
            .all("SELECT {*} FROM contacts WHERE untold", &[])?
            .into_iter()
            .map(decode)
            .collect()
    }

    pub fn has_untold(&self) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM contacts WHERE untold", &[])
    }

    pub fn mark_told(&self) -> Result<()> {
        self.0.sql.run("UPDATE contacts SET untold = 0 WHERE untold", &[])
    }

    /// The roster that was adopted last. The account's pin may since have moved on.
    pub fn roster(&self, account: &Name) -> Result<Option<Arc<Roster>>> {
        self.load(account, false)
    }

    /// The changed identity that waits to be accepted.
    pub fn proposal(&self, account: &Name) -> Result<Option<Arc<Roster>>> {
        self.load(account, true)
    }

    pub fn has_proposal(&self, account: &Name) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM rosters WHERE account = ? AND proposed = 1", &[account])
    }

    pub fn with_proposals(&self) -> Result<Vec<Name>> {
        self.0.sql.all("SELECT account FROM rosters WHERE proposed ORDER BY account", &[])
    }

    pub fn set_roster(&self, roster: &Roster) -> Result<()> {
        self.save(roster, false)
    }

    pub fn propose(&self, roster: &Roster) -> Result<()> {
        self.save(roster, true)
    }

    pub fn drop_proposal(&self, account: &Name) -> Result<()> {
        self.0.sql.run("DELETE FROM rosters WHERE account = ? AND proposed = 1", &[account])
    }

    /// Drops the account's rosters and devices, and all that hangs from those.
    pub fn drop_devices(&self, account: &Name) -> Result<()> {
        self.0.sql.run("DELETE FROM rosters WHERE account = ?", &[account])?;
        self.0.sql.run("DELETE FROM peers WHERE account = ?", &[account])
    }

    fn head(&self, account: &Name, proposed: bool) -> Result<Option<Digest>> {
        let sql = "SELECT head FROM rosters WHERE account = ? AND proposed = ?";
        self.0.sql.first(sql, &[account, &proposed])
    }

    fn load(&self, account: &Name, proposed: bool) -> Result<Option<Arc<Roster>>> {
        let Some(head) = self.head(account, proposed)? else { return Ok(None) };
        let mut cache = self.0.rosters.borrow_mut();
        if let Some(cached) = cache.get(&head) {
            return Ok(Some(Arc::clone(cached)));
        }
        let sql = "SELECT roster FROM rosters WHERE account = ? AND proposed = ?";
        let bytes: Vec<u8> = self.0.sql.one(sql, &[account, &proposed])?;
        let roster = Arc::new(Roster::import(account, &bytes).map_err(StoreError::damaged)?);
        if last_head(&roster) != Some(head) {
            return Err(StoreError::damaged("a roster has another digest").into());
        }
        if cache.len() == CACHED_ROSTERS {
            cache.clear();
        }
        cache.insert(head, Arc::clone(&roster));
        Ok(Some(roster))
    }

    fn save(&self, roster: &Roster, proposed: bool) -> Result<()> {
        let (account, head, old) =
            (roster.account(), last_head(roster), self.head(roster.account(), proposed)?);
        if head == old {
            return Ok(());
        }
        old.and_then(|old| self.0.rosters.borrow_mut().remove(&old));
        self.meet(account)?;
        let sql = "REPLACE INTO rosters VALUES (?, ?, ?, ?)";
        self.0.sql.run(sql, &[account, &proposed, &head, &roster.export()])
    }
}

fn last_head(roster: &Roster) -> Option<Digest> {
    roster.head(roster.statements()).copied()
}

fn decode(EntryRow { account, entry }: EntryRow) -> Result<ContactEntry> {
    let entry = ContactEntry::decode(entry).map_err(StoreError::damaged)?;
    Ok(ContactEntry { name: account.to_string(), ..entry })
}
