//! Posting what is due, to many accounts at once and to each device in order.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kwaay_proto::{Page, Post, Verdict};

use super::plan::{Planner, Task};
use super::server::{refused, was_closed};
use super::traffic::Occupied;
use super::{Engine, Scope};
use crate::error::{Error, Result};
use crate::rules::posts::{self, Load, Ticket};
use crate::rules::{open, policy};
use crate::store::Tx;

/// The most tasks that a `send` takes on after its own. Under steady traffic there are always more.
const AFTER_SENDING: usize = 8;

/// The most bytes of mail that the answer to a post brings along, so that it is not held up.
const ALONG: usize = 32 << 10;

impl Engine {
    /// Tells how many resets it made. It never sleeps on a backoff.
    pub async fn flush(&self, scope: Scope) -> Result<usize> {
        let (mut planner, mut running) =
            (Planner::new(scope, self.traffic.clone()), FuturesUnordered::new());
        let mut traffic = self.traffic.watch();
        let failures = traffic.borrow().failures;
        let (mut outcome, mut resets, mut done, mut has_repeated) = (Ok(()), 0, 0, false);
        loop {
            if outcome.is_ok() && !(scope == Scope::AfterSending && done >= AFTER_SENDING) {
                traffic.mark_unchanged();
                let tasks;
                (planner, tasks) = self
                    .store
                    .write(move |tx| planner.plan(tx).map(|tasks| (planner, tasks)))
                    .await?;
                running.extend(
                    tasks.into_iter().map(|(task, occupied)| self.run(task, occupied, scope)),
                );
            }
            let Some((was_introducing, result)) = running.next().await else {
                // What it waited for has failed in another call, and would fail here too.
                if outcome.is_err()
                    || !planner.is_waiting
                    || traffic.changed().await.is_err()
                    || traffic.borrow().failures != failures
                {
                    return outcome.map(|()| resets);
                }
                continue;
            };
            (planner.running, done) = (planner.running - 1, done + 1);
            planner.introducing &= !was_introducing;
            match result {
                Ok(made) => resets += made,
                // The server may have closed a connection that was kept for this.
                Err(error) if was_closed(&error) && !has_repeated => has_repeated = true,
                Err(error) => {
                    self.traffic.note_failure();
                    outcome = outcome.and(Err(error));
                }
            }
        }
    }

    async fn run(&self, task: Task, _occupied: Occupied, scope: Scope) -> (bool, Result<usize>) {
        match task {
            Task::LookUp(accounts) => (false, self.look_up(accounts).await.map(|_| 0)),
            Task::Introduce(accounts) => (true, self.introduce(accounts, false).await.map(|_| 0)),
            Task::Post(load) => {
                // Otherwise a device that only sends would never see its receipts.
                let fetches =
                    matches!(scope, Scope::Message(_)) && self.followers.load(Relaxed) == 0;
                let resets = load.resets;
                (false, self.post(*load, fetches).await.map(|()| resets))
            }
        }
    }

    async fn post(&self, load: Load, fetches: bool) -> Result<()> {
        let room = if fetches { self.room().await.ok().flatten() } else { None };
        let small = |bytes: u32| bytes.min(ALONG as u32);
        let room = room
            .map(|room| kwaay_proto::Room { page: small(room.page), single: small(room.single) });
        let posted = self.attempt(&Post { room, ..load.post }).await;
        let answer = posted
            .map(|posted| (posted.result.verdicts, posted.result.page.filter(|_| room.is_some())));
        match self.settle(load.tickets, answer, |_| Ok(())).await {
            // It concerns these devices only, which have backed off.
            Err(Error::Refused(_) | Error::BadAnswer(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Takes in the verdicts on a post and the mail that came with them, and then runs `then` in
    /// the same commit.
    pub(super) async fn settle(
        &self,
        tickets: Vec<Ticket>,
        answer: Result<(Vec<Verdict>, Option<Page>)>,
        then: fn(&Tx<'_>) -> Result<()>,
    ) -> Result<()> {
        let (verdicts, page) = match answer {
            Ok(answer) => answer,
            Err(error) => {
                return self
                    .store
                    .note(move |tx| fail(tx, &tickets, &error).map(|()| Err(error)))
                    .await?;
            }
        };
        let page = page.filter(|page| !page.deliveries.is_empty());
        let has_mail = page.is_some();
        let settle = move |tx: &mut Tx<'_>| {
            for (ticket, mut verdict) in tickets
                .iter()
                .zip(verdicts.into_iter().chain(std::iter::repeat_with(Verdict::default)))
            {
                let refusal = verdict.refusal.take().map(refused);
                posts::settle(tx, ticket, &verdict, refusal)?;
            }
            page.map_or(Ok(()), |page| open::take_page(tx, page).and_then(|()| then(tx)))
        };
        // A post that is repeated after a power cut is harmless, but mail is acknowledged.
        if has_mail { self.store.write(settle).await } else { self.store.note(settle).await }
    }
}

fn fail(tx: &Tx<'_>, tickets: &[Ticket], error: &Error) -> Result<()> {
    let never_taken = match error {
        Error::Unreachable(error) => error.fault.never_left(),
        Error::Removed(_) | Error::WrongServer(_) => true,
        _ => policy::is_final(error.code()),
    };
    let backs_off = matches!(error, Error::Refused(_) | Error::BadAnswer(_));
    tickets.iter().try_for_each(|ticket| posts::fail(tx, ticket, error, never_taken, backs_off))
}
