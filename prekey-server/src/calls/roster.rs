//! An account's roster as it is stored.

use kwaay_core::{Name, Roster, RosterError};
use kwaay_proto::{self as proto, Code};
use prost::Message;

use crate::db::{Sql, params};
use crate::error::{Error, Fault, Outcome};

pub(super) async fn lock_roster(sql: &Sql, account: &Name) -> Outcome<Roster> {
    let found = sql.lock("SELECT roster FROM accounts WHERE name = $1", params![account]).await?;
    let (roster,): (Vec<u8>,) = found.ok_or_else(|| Fault::unknown_account(account))?;
    Roster::import(account, &roster).map_err(Fault::damaged)
}

pub(super) fn refuse_change(error: RosterError) -> Fault {
    let taken = matches!(error, RosterError::NumberTaken(_));
    Fault::new(if taken { Code::DeviceTaken } else { Code::Invalid }, error)
}

/// Stores the parts that a locked account's roster has gained.
pub(super) async fn store_parts(sql: &Sql, roster: &Roster) -> Result<(), Error> {
    let (account, whole) = (roster.account(), roster.as_proto());
    let select = "SELECT COALESCE(max(seq), -1) + 1 FROM roster_parts WHERE account = $1";
    let (stored,): (i64,) = sql.one(select, params![account]).await?;
    let rows = (stored as u32..).map_while(|seq| {
        let (head, mut part) = (roster.head(seq)?, proto::Roster::default());
        match seq.checked_sub(1) {
            None => part.first = whole.first.clone(),
            Some(index) => part.statements.push(whole.statements[index as usize].clone()),
        }
        Some(params![account, seq, head, part.encode_to_vec()])
    });
    sql.insert("roster_parts", rows.collect()).await
}
