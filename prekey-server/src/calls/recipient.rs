//! The devices that a claim or a post is for.

use std::collections::{BTreeMap, BTreeSet};

use kwaay_core::{Address, Name};
use kwaay_proto::{self as proto, Code};

use crate::Error;
use crate::db::{Sql, Value, params};
use crate::error::{Fault, Outcome};

const SELECT: &str = "SELECT id, account, number, suite, fingerprint, protocol < 2,
        COALESCE((SELECT statements FROM accounts WHERE name = account), 0)
    FROM devices WHERE joining_until = 0";

type Row = (i64, String, i64, String, Vec<u8>, bool, i64);

/// A device as the caller knows it.
#[derive(Clone)]
pub(super) struct Named {
    pub address: Address,
    fingerprint: Vec<u8>,
    statements: u32,
}

/// A device as the server knows it.
pub(super) struct Recipient {
    pub id: i64,
    pub address: Address,
    pub suite: String,
    /// Whether it speaks protocol 1.
    pub outdated: bool,
    fingerprint: Vec<u8>,
    statements: u32,
}

impl Named {
    pub fn parse(named: Option<proto::Recipient>) -> Outcome<Self> {
        let named = named.ok_or_else(|| Fault::invalid("the request names no recipient"))?;
        let address = named.address.parse().map_err(Fault::invalid)?;
        Ok(Self { address, fingerprint: named.fingerprint.into(), statements: named.statements })
    }
}

impl Recipient {
    /// The active devices of an account, in order.
    pub async fn of_account(sql: &Sql, account: &Name) -> Outcome<Vec<Self>> {
        let select = format!("{SELECT} AND account = $1 ORDER BY number");
        sql.all(select, params![account]).await?.into_iter().map(Self::new).collect()
    }

    /// Reads a device without locking it.
    pub async fn find(sql: &Sql, address: &Address) -> Outcome<Self> {
        let select = format!("{SELECT} AND account = $1 AND number = $2");
        match sql.maybe(select, params![&address.account, address.device]).await? {
            Some(row) => Self::new(row),
            None => Err(missing(sql, address).await?),
        }
    }

    pub async fn lock(sql: &Sql, address: &Address) -> Outcome<Self> {
        match Self::lock_all(sql, &BTreeSet::from([address])).await?.remove(address) {
            Some(recipient) => Ok(recipient),
            None => Err(missing(sql, address).await?),
        }
    }

    /// Locks those that exist. One statement takes all the locks, so that they have one order.
    pub async fn lock_all(
        sql: &Sql,
        addresses: &BTreeSet<&Address>,
    ) -> Outcome<BTreeMap<Address, Self>> {
        let Some(last) = addresses.last() else { return Ok(BTreeMap::new()) };
        // Filled up to a power of two, so that few distinct statements are prepared.
        let count = addresses.len().next_power_of_two();
        let filled = || addresses.iter().chain(std::iter::repeat(last)).take(count);
        let accounts = filled().map(|address| Value::from(&address.account));
        let whole = filled().map(|address| Value::from(&*address.to_string()));
        let marks = |before: usize| -> String {
            (1..=count).map(|n| format!("${}", before + n)).collect::<Vec<_>>().join(", ")
        };
        let select = format!(
            "{SELECT} AND account IN ({}) AND account || '/' || number IN ({}) ORDER BY id",
            marks(0),
            marks(count)
        );
        let rows = sql.lock_all(select, accounts.chain(whole).collect()).await?;
        rows.into_iter().map(|row| Self::new(row).map(|to| (to.address.clone(), to))).collect()
    }

    fn new((id, account, number, suite, fingerprint, outdated, statements): Row) -> Outcome<Self> {
        let address = account.parse::<Name>().map_err(Fault::damaged)?.device(number as u32);
        Ok(Self { id, address, suite, outdated, fingerprint, statements: statements as u32 })
    }

    /// This device, whatever else becomes of its account.
    pub fn named(&self) -> Named {
        let (address, fingerprint) = (self.address.clone(), self.fingerprint.clone());
        Named { address, fingerprint, statements: u32::MAX }
    }

    /// Refuses a caller that does not know its identity, and all of its account's devices.
    pub fn check_known_as(&self, named: &Named) -> Outcome<()> {
        let known = self.fingerprint == named.fingerprint && self.statements <= named.statements;
        if known { Ok(()) } else { Err(roster_changed(&self.address.account)) }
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
