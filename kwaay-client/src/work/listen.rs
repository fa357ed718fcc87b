//! The long poll. It takes acknowledgements and receipts along, and its answer brings the mail.

use std::time::Duration;

use kwaay_proto::Wait;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Engine, Line};
use crate::error::Result;
use crate::rules::posts::{self, Load};
use crate::store::Tx;

/// A poll that brings nothing takes at least this long, whatever the server does.
const SHORTEST: Duration = Duration::from_millis(250);

impl Engine {
    /// Returns once mail is stored, or after `patience`.
    pub async fn listen(&self, patience: Duration) -> Result<()> {
        let Some(room) = self.room().await? else {
            // Nothing would be fetched, however much mail there is.
            self.store.note(|tx| tx.envelopes().dismount()).await?;
            self.acknowledge().await?;
            sleep(SHORTEST).await;
            return Ok(());
        };
        let mount = |tx: &mut Tx<'_>| {
            posts::mount_receipts(tx)?;
            posts::riders(tx, Line::of(&tx.device).budget())
        };
        let (Load { post, tickets, .. }, started) =
            (self.store.write(mount).await?, Instant::now());
        let post = Some(post).filter(|_| !tickets.is_empty());
        let waited =
            self.call(Wait { seconds: patience.as_secs() as u32, room: Some(room), post }).await;
        let is_empty = waited
            .as_ref()
            .is_ok_and(|waited| waited.page.iter().all(|page| page.deliveries.is_empty()));
        let is_stuck = is_empty && waited.as_ref().is_ok_and(|waited| waited.mail);
        let answer = waited.map(|waited| (waited.verdicts, waited.page));
        // The receipts commit with their messages, so the next poll needs no sync of its own.
        self.settle(tickets, answer, posts::mount_receipts).await?;
        if is_stuck {
            self.is_left_for_later(room).await?;
        }
        if is_empty && !patience.is_zero() {
            sleep_until(started + SHORTEST).await;
        }
        Ok(())
    }
}
