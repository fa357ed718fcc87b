//! Asking the server for rosters.

use futures_util::future::join_all;
use kwaay_core::{MAX_LINKS, Name};
use kwaay_proto::{Code, Lookup, Roster};

use super::Engine;
use crate::error::{Error, Result};
use crate::rules::lookups::{self, Offer, Question};
use crate::store::Tx;

/// The longest roster comes in fewer pages.
const MAX_PAGES: usize = 32;

impl Engine {
    /// Looks accounts up and takes in what the server says. Gives what became of each.
    pub async fn look_up(&self, accounts: Vec<Name>) -> Result<Vec<Result<()>>> {
        let ask = move |tx: &mut Tx<'_>| {
            accounts.iter().map(|account| lookups::ask(tx, account)).collect()
        };
        let questions: Vec<Question> = self.store.read(ask).await?;
        let offers = join_all(questions.iter().map(|question| self.roster_for(question))).await;
        // What has come is committed, and only then does a missing answer count.
        let conclude = move |tx: &mut Tx<'_>| {
            let (mut outcomes, mut missing) = (Vec::new(), Ok(()));
            for (question, offer) in questions.iter().zip(offers) {
                match offer {
                    Err(error) if !is_about_the_account(&error) => missing = Err(error),
                    offer => outcomes.push(lookups::conclude(tx, question, offer)?),
                }
            }
            Ok(missing.map(|()| outcomes))
        };
        self.store.write(conclude).await?
    }

    /// The server's whole roster for an account.
    pub async fn roster_for(&self, question: &Question) -> Result<Offer> {
        self.complete(question, self.call(question.to_call()).await).await
    }

    /// Joins a first page to what is known, and to the pages that follow.
    pub(super) async fn complete(
        &self,
        question: &Question,
        mut page: Result<Roster>,
    ) -> Result<Offer> {
        let mut whole =
            question.known.as_ref().map(|known| known.as_proto().clone()).unwrap_or_default();
        for _ in 0..MAX_PAGES {
            let Roster { first, statements, continues, more, head, outdated } = match page {
                Err(error) if error.code() == Some(Code::UnknownAccount) => return Ok(None),
                page => page?,
            };
            if !continues {
                whole = Roster { first, ..Roster::default() };
            }
            whole.statements.extend(statements);
            if !more {
                return Ok(Some(Roster { outdated, ..whole }));
            }
            if whole.statements.len() > 2 * MAX_LINKS {
                break;
            }
            let (account, known) = (question.account.to_string(), whole.statements.len() as u32);
            page = self.call(Lookup { account, known, head }).await;
        }
        Err(Error::BadAnswer(format!("the devices of {} have no end", question.account)))
    }
}

/// Whether an error is the server's word on one account, and not a failure to reach it.
pub(super) fn is_about_the_account(error: &Error) -> bool {
    matches!(error, Error::Refused(_) | Error::BadAnswer(_))
}
