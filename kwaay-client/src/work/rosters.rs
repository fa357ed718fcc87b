//! Asking the server for rosters.

use futures_util::future::join_all;
use kwaay_core::Name;
use kwaay_proto::{self as proto, Code, Lookup};

use super::Work;
use crate::error::{Error, Result};
use crate::store::{Parsed, Tx};
use crate::trust;

impl Work<'_> {
    /// An account's roster, or `None` if there is no such account.
    pub async fn roster_of(&self, account: &Name) -> Result<Option<proto::Roster>> {
        match self
            .call_after_restore(Lookup { account: account.to_string(), ..Default::default() })
            .await
        {
            Err(error) if error.code() == Some(Code::UnknownAccount) => Ok(None),
            result => result.map(Some),
        }
    }

    pub(super) async fn look_up(&self, accounts: &[Name]) -> Result<()> {
        let rosters = join_all(accounts.iter().map(|account| self.roster_of(account))).await;
        let answers: Vec<_> = accounts.iter().cloned().zip(rosters).collect();
        self.apply(answers, |tx, (account, roster)| {
            match roster.and_then(|roster| trust::learn(tx, &account, roster.as_ref())) {
                Err(Error::BadAnswer(_) | Error::Refused(_)) => {
                    let sql = "UPDATE contacts SET lookup_at = ? WHERE account = ?";
                    tx.run(sql, (tx.now + 60, account.as_str())).map(drop)
                }
                result => result,
            }
        })
        .await
    }
}

/// The accounts whose rosters are due to be looked up.
pub(super) fn doubted(tx: &Tx<'_>, now: i64) -> Result<Vec<Name>> {
    let sql = "SELECT account FROM contacts INDEXED BY contacts_in_doubt
               WHERE lookup_at <= ? AND proposed IS NULL AND NOT blocked";
    Ok(tx.column(sql, (now,))?.into_iter().map(|Parsed(account)| account).collect())
}
