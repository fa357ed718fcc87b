//! Rosters and the devices in them. An account's row is locked before any of its devices' rows.

use kwaay_core::{Address, Identity, Name, Roster, RosterError};
use kwaay_proto::{self as proto, Code, Done};
use prost::Message;

use super::Caller;
use crate::Error;
use crate::db::{DEVICE_TABLES, Sql, params};
use crate::error::{Fault, Outcome};

const SELECT_ROSTER: &str = "SELECT roster FROM accounts WHERE name = $1";

/// The device that a claim or a post is for, locked.
pub(super) struct Recipient {
    pub id: i64,
    pub address: Address,
    pub suite: String,
    /// Whether the caller knows its identity, and all of its account's devices.
    current: bool,
}

impl Recipient {
    pub async fn lock(sql: &Sql, named: Option<proto::Recipient>) -> Outcome<Self> {
        let named = named.ok_or_else(|| Fault::invalid("the request names no recipient"))?;
        let address: Address = named.address.parse().map_err(Fault::invalid)?;
        let select = "SELECT id, suite,
                fingerprint = $3 AND (SELECT statements FROM accounts WHERE name = $1) <= $4
            FROM devices WHERE account = $1 AND number = $2 AND joining_until = 0";
        let with = params![&address.account, address.device, &named.fingerprint, named.statements];
        match sql.lock(select, with).await? {
            Some((id, suite, current)) => Ok(Self { id, address, suite, current }),
            None => Err(missing(sql, &address).await?),
        }
    }

    pub fn check_current(&self) -> Outcome<()> {
        if self.current { Ok(()) } else { Err(roster_changed(&self.address.account)) }
    }
}

/// The refusal for an address at which there is no device.
pub(super) async fn missing(sql: &Sql, address: &Address) -> Result<Fault, Error> {
    let select = "SELECT 1 FROM accounts WHERE name = $1";
    Ok(match sql.maybe(select, params![&address.account]).await? {
        Some(()) => roster_changed(&address.account),
        None => Fault::unknown_account(&address.account),
    })
}

fn roster_changed(account: &Name) -> Fault {
    let why = format!("the devices or the identity of {account} have changed; look it up again");
    Fault::new(Code::RosterChanged, why)
}

impl Caller {
    pub(super) async fn lookup(self, call: proto::Lookup) -> Outcome<proto::Roster> {
        let name: Name = call.account.parse().map_err(Fault::invalid)?;
        let found = self.read().maybe(SELECT_ROSTER, params![&name]).await?;
        let (roster,): (Vec<u8>,) = found.ok_or_else(|| Fault::unknown_account(name))?;
        proto::Roster::decode(bytes::Bytes::from(roster)).map_err(Fault::damaged)
    }

    pub(super) async fn joining(self, call: proto::Joining) -> Outcome<proto::Device> {
        let select = "SELECT number, encoded FROM devices JOIN identities ON device = id
            WHERE account = $1 AND joining_until > $2 AND substr(fingerprint, 1, 16) = $3";
        let with = params![&self.address.account, self.state.now(), &call.code];
        let found = self.read().maybe(select, with).await?;
        let (number, identity): (i64, Vec<u8>) = found.ok_or_else(unknown_link_code)?;
        Ok(proto::Device { number: number as u32, identity: identity.into() })
    }

    pub(super) async fn link(self, call: proto::Link) -> Outcome<Done> {
        let statement =
            call.statement.ok_or_else(|| Fault::invalid("the link has no statement"))?;
        let removed = self
            .write(move |me, sql| async move { me.append(&sql, statement, call.replay).await })
            .await?;
        removed.into_iter().for_each(|device| self.state.ring(device));
        Ok(Done {})
    }

    /// Returns the device that the statement removed, if any.
    async fn append(
        &self,
        sql: &Sql,
        statement: proto::Statement,
        replay: bool,
    ) -> Outcome<Option<i64>> {
        let account = &self.address.account;
        let mut roster = self.lock_account(sql).await?;
        // A repeated link still admits its device, which may have come back only after a replay.
        let repeated = roster.as_proto().statements.contains(&statement);
        if !repeated {
            roster.append(&statement).map_err(refuse_change)?;
            let update = "UPDATE accounts SET statements = $2, roster = $3 WHERE name = $1";
            sql.run(update, params![account, roster.statements(), roster.export()]).await?;
        }

        let number = statement.device.unwrap_or_default().number;
        if let Some(fingerprint) = roster.identity(number).map(Identity::fingerprint) {
            let admit = "UPDATE devices SET joining_until = 0
                WHERE account = $1 AND number = $2 AND fingerprint = $3 AND joining_until > $4
                RETURNING id";
            let with = params![account, number, fingerprint, self.state.now()];
            let admitted = sql.maybe::<()>(admit, with).await?.is_some();
            return if admitted || replay || repeated {
                Ok(None)
            } else {
                Err(unknown_link_code())
            };
        }
        let select =
            "SELECT id FROM devices WHERE account = $1 AND number = $2 AND joining_until = 0";
        let Some((device,)) = sql.maybe(select, params![account, number]).await? else {
            return Ok(None);
        };
        delete_device(sql, device).await?;
        Ok(Some(device))
    }

    pub(super) async fn delete_account(self, _: proto::DeleteAccount) -> Outcome<Done> {
        let removed = self.write(|me, sql| async move {
            me.lock_account(&sql).await?;
            Ok(delete_account(&sql, &me.address.account).await?)
        });
        removed.await?.into_iter().for_each(|device| self.state.ring(device));
        Ok(Done {})
    }

    async fn lock_account(&self, sql: &Sql) -> Outcome<Roster> {
        let roster = lock_roster(sql, &self.address.account).await;
        // An account that is gone is, to its own device, an unknown token.
        if !matches!(roster, Err(Fault::Failed(_))) {
            self.lock(sql).await?;
        }
        roster
    }
}

pub(super) async fn lock_roster(sql: &Sql, account: &Name) -> Outcome<Roster> {
    let found = sql.lock(SELECT_ROSTER, params![account]).await?;
    let (roster,): (Vec<u8>,) = found.ok_or_else(|| Fault::unknown_account(account))?;
    Roster::import(account, &roster).map_err(Fault::damaged)
}

/// Returns its devices, of which there are none if there was no such account.
pub(crate) async fn delete_account(sql: &Sql, account: &Name) -> Result<Vec<i64>, Error> {
    sql.run("DELETE FROM accounts WHERE name = $1", params![account]).await?;
    let devices = sql.all("SELECT id FROM devices WHERE account = $1", params![account]).await?;
    let devices: Vec<i64> = devices.into_iter().map(|(id,)| id).collect();
    for &device in &devices {
        delete_device(sql, device).await?;
    }
    Ok(devices)
}

pub(crate) async fn delete_device(sql: &Sql, device: i64) -> Result<(), Error> {
    // First, because this takes the device's lock.
    sql.run("DELETE FROM devices WHERE id = $1", params![device]).await?;
    for table in &DEVICE_TABLES {
        sql.run(format!("DELETE FROM {table} WHERE device = $1"), params![device]).await?;
    }
    Ok(())
}

pub(super) fn refuse_change(error: RosterError) -> Fault {
    let taken = matches!(error, RosterError::NumberTaken(_));
    Fault::new(if taken { Code::DeviceTaken } else { Code::Invalid }, error)
}

fn unknown_link_code() -> Fault {
    let why = "no device is waiting under this link code; check it, or ask to join again";
    Fault::new(Code::UnknownLinkCode, why)
}
