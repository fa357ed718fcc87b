//! What a device does once a day.

use kwaay_core::DAY;
use kwaay_proto::{Holds, Letter, MAX_PAGE_ITEMS, Parcel, Verdict};

use super::{Engine, spool};
use crate::error::{Error, Result};
use crate::rules::policy::{self, HOUR};
use crate::rules::{expire, posts};
use crate::store::{Posted, Tx};

impl Engine {
    /// Takes stock, expires what is old, and finds what the server has lost. With `unfetched` mail
    /// a receipt may be waiting.
    pub(super) async fn upkeep(&self, unfetched: bool) -> Result<()> {
        if !self.store.read(|tx| expire::is_due(tx)).await? {
            return Ok(());
        }
        let taken = self.take_stock().await?;
        let (time, folder) = (taken.time, self.store.folder.clone());
        let expire = move |tx: &mut Tx<'_>| {
            // The device may have slept since that answer, and then nothing vouches for its clock.
            if policy::skew(tx.now, tx.now, time).is_some() {
                return Ok(Vec::new());
            }
            expire::expire(tx, unfetched)?;
            spool::remove_unused(tx, &folder)?;
            // The server's notice of a link or a removal expires like any letter.
            tx.contacts().doubt(tx.me())?;
            // Those of the last hour are likely on their way.
            tx.envelopes().checks_by(tx.now + DAY - HOUR)
        };
        for posted in self.store.write(expire).await?.chunks(MAX_PAGE_ITEMS) {
            self.check_on(posted.to_vec()).await?;
        }
        self.retire(taken).await
    }

    /// A repost starts with ids. Only what the server no longer holds is uploaded again.
    async fn check_on(&self, posted: Vec<Posted>) -> Result<()> {
        let ask = move |tx: &mut Tx<'_>| {
            let mut parcels = Vec::new();
            for posted in posted.chunk_by(|one, other| one.peer == other.peer) {
                let letters = posted
                    .iter()
                    .map(|posted| Letter { id: posted.id.to_vec().into(), ..Letter::default() });
                let recipient = posts::recipient(tx, &posted[0].peer)?;
                parcels.push((Parcel { recipient, letters: letters.collect() }, posted.to_vec()));
            }
            Ok(parcels.into_iter().partition(|(parcel, _)| parcel.recipient.is_some()))
        };
        let (asked, unpinned): (Vec<_>, Vec<_>) = self.store.read(ask).await?;
        let verdicts = match self
            .call(Holds { parcels: asked.iter().map(|(parcel, _)| parcel.clone()).collect() })
            .await
        {
            Err(Error::Refused(_) | Error::BadAnswer(_)) => Vec::new(),
            answer => answer?.verdicts,
        };
        let settle = move |tx: &mut Tx<'_>| {
            let mut verdicts = verdicts.into_iter();
            for (_, posted) in asked.iter().chain(&unpinned) {
                // With no clear word they are posted again, and that answer says what is wrong.
                let held = verdicts.next().filter(|verdict| verdict.refusal.is_none());
                for (place, envelope) in (0..).zip(posted) {
                    let is_held = held
                        .as_ref()
                        .is_some_and(|Verdict { missing, .. }| !missing.contains(&place));
                    tx.envelopes().set_check(envelope.seq, is_held.then_some(tx.now + DAY))?;
                }
            }
            Ok(())
        };
        self.store.note(settle).await
    }
}
