//! The long poll.

use std::sync::Arc;
use std::time::Duration;

use kwaay_proto::{self as proto, Room, Verdict, Waited};
use prost::Message;
use tokio::time::{Instant, sleep_until};

use super::caller::{Caller, Reply, Standing};
use super::mailbox::{LIVE, page};
use super::removal::gone;
use crate::db::params;
use crate::error::{Fault, Outcome};
use crate::state::State;

/// All that is kept of a `wait` while it waits.
pub(crate) struct LongPoll {
    state: Arc<State>,
    device: i64,
    patience: Duration,
    room: Option<Room>,
    verdicts: Vec<Verdict>,
}

impl Caller {
    pub(super) async fn wait(self, call: proto::Wait) -> Outcome<LongPoll> {
        let post = call.post.unwrap_or_default();
        if post.recipient.is_some() || !post.letters.is_empty() {
            return Err(Fault::invalid("a wait posts its letters as parcels"));
        }
        let verdicts = self.post_parcels(post.parcels, post.bodies).await?;
        self.settle().await?;
        let refused = verdicts.iter().any(|verdict| verdict.refusal.is_some());
        let seconds = if refused { 0 } else { call.seconds.into() };
        let patience = Duration::from_secs(seconds).min(self.limits().long_poll);
        Ok(LongPoll { state: self.state, device: self.id, patience, room: call.room, verdicts })
    }
}

impl LongPoll {
    pub(super) async fn finish(self) -> Outcome<Reply> {
        let deadline = Instant::now() + self.patience;
        let mut waiter = self.state.waiters.enrol(self.device);
        let mut over = self.patience.is_zero();
        let (standing, mail) = loop {
            let (standing, mail) = Box::pin(self.look()).await?;
            if mail || over {
                break (standing, mail);
            }
            tokio::select! {
                biased;
                () = self.state.closing.cancelled() => break (standing, mail),
                () = sleep_until(deadline) => over = true,
                () = waiter.woken() => {}
            }
        };
        let page = match self.room {
            Some(_) if mail => Some(Box::pin(page(&self.state, self.device, self.room)).await?),
            room => room.map(|_| proto::Page::default()),
        };
        let result = Waited { mail, page, verdicts: self.verdicts }.encode_to_vec().into();
        Ok(Reply { standing, result })
    }

    /// The device's standing now, and whether it has mail.
    async fn look(&self) -> Outcome<(Standing, bool)> {
        let sql = self.state.db.read();
        let select = format!(
            "SELECT spent, tag, protocol, stock, EXISTS (SELECT 1 {LIVE}) FROM devices WHERE id = $1"
        );
        match sql.maybe(select, params![self.device, self.state.now()]).await? {
            Some((spent, tag, protocol, stock, mail)) => {
                Ok((Standing::new(spent, tag, protocol, stock), mail))
            }
            None => Err(gone(sql, self.device).await?),
        }
    }
}
