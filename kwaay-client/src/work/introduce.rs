//! The requests that start sessions.

use futures_util::future::try_join_all;
use kwaay_core::Name;
use kwaay_proto::{Claimed, Introduce, MAX_WANTED, Prekey, Upload};

use super::rosters::is_about_the_account;
use super::server::refused;
use super::{Engine, Line};
use crate::Cause;
use crate::error::{Error, Result};
use crate::rules::handshakes::{self, Introduction, Purse, Target};
use crate::rules::lookups::{self, Offer};
use crate::rules::{encrypt, posts, prekeys};
use crate::store::{Peer, Tx};

/// The most fresh sender prekeys at once. The server shows only a device's newest 256.
const WAVE: usize = 240;

/// What the server says of one account.
struct Reply {
    offer: Result<Offer>,
    claims: Vec<Claimed>,
}

impl Engine {
    /// Looks accounts up, and starts sessions with their devices: with `all` that have none, or
    /// else with those that something waits for. Gives what became of each look-up.
    pub async fn introduce(&self, accounts: Vec<Name>, all: bool) -> Result<Vec<Result<()>>> {
        let prepare = move |tx: &mut Tx<'_>| {
            let wants = |tx: &Tx<'_>, peer: &Peer| {
                Ok(all || (peer.retry_at <= tx.now && encrypt::has_plaintext(tx, &peer.address)?))
            };
            handshakes::prepare(tx, &accounts, wants)
        };
        let (introductions, mut purse) = self.store.write(prepare).await?;
        let replies = match self.claim(&introductions, &mut purse).await {
            Ok(replies) => replies,
            Err(error) => {
                return self.store.note(move |tx| purse.put_back(tx).map(|()| Err(error))).await?;
            }
        };
        let start = move |tx: &mut Tx<'_>| {
            let (mut outcomes, mut targets) = (Vec::new(), Vec::new());
            for (introduction, Reply { offer, claims }) in introductions.iter().zip(replies) {
                let outcome = lookups::conclude(tx, &introduction.question, offer)?;
                if outcome.is_ok() {
                    targets.extend(introduction.targets(tx, |device| prekey_of(&claims, device))?);
                }
                outcomes.push(outcome);
            }
            Ok((
                outcomes,
                purse.spend_on(tx, targets)?,
                prekeys::per_upload(Line::of(&tx.device).budget()),
            ))
        };
        // Nothing leaves before the commit that encrypts a first message, which syncs this one too.
        let (outcomes, mut left, per_upload) = self.store.note(start).await?;
        while !left.is_empty() {
            let mut wave = left.split_off(left.len().saturating_sub(WAVE.min(8 * per_upload)));
            let parts = std::iter::from_fn(|| {
                Some(wave.split_off(wave.len().checked_sub(1)? / per_upload * per_upload))
            });
            try_join_all(
                parts.map(|targets| self.start_on_fresh_prekeys(targets)).collect::<Vec<_>>(),
            )
            .await?;
        }
        Ok(outcomes)
    }

    async fn claim(&self, introductions: &[Introduction], purse: &mut Purse) -> Result<Vec<Reply>> {
        let replies =
            try_join_all(introductions.chunks(MAX_WANTED).map(|some| self.claim_some(some)))
                .await?;
        if !purse.is_empty() && !self.store.read(|tx| Ok(prekeys::is_stock_known(tx))).await? {
            // The server may have gone back to before they were published.
            purse.keep_published(&self.take_stock().await?.sender_batches);
        }
        Ok(replies.into_iter().flatten().collect())
    }

    async fn claim_some(&self, introductions: &[Introduction]) -> Result<Vec<Reply>> {
        let answer = self
            .call(Introduce { accounts: introductions.iter().map(Introduction::to_call).collect() })
            .await;
        let mut replies = Vec::new();
        for (place, introduction) in introductions.iter().enumerate() {
            let given = answer
                .as_ref()
                .map_err(Error::clone)
                .map(|answer| answer.accounts.get(place).cloned().unwrap_or_default());
            let claims = given.as_ref().map(|given| given.claims.clone()).unwrap_or_default();
            let page = given.and_then(|given| or_refusal(given.roster, given.refusal));
            match self.complete(&introduction.question, page).await {
                Err(error) if !is_about_the_account(&error) => return Err(error),
                offer => replies.push(Reply { offer, claims }),
            }
        }
        Ok(replies)
    }

    async fn start_on_fresh_prekeys(&self, targets: Vec<Target>) -> Result<()> {
        let count = targets.len();
        let (purse, batch) = self.store.note(move |tx| Ok(Purse::fresh(tx, count))).await?;
        match self.restock(Upload { batch: batch.to_bytes().into() }, Some(batch.id())).await {
            Ok(_) => self.store.note(move |tx| purse.spend_on(tx, targets).map(drop)).await,
            Err(error) if is_about_the_account(&error) => {
                let back_off = move |tx: &mut Tx<'_>| {
                    targets.iter().try_for_each(|(peer, _)| {
                        posts::back_off(tx, peer, &error, Cause::NoSenderPrekey)
                    })
                };
                self.store.note(back_off).await
            }
            Err(error) => Err(error),
        }
    }
}

fn prekey_of(claims: &[Claimed], device: u32) -> Result<Prekey> {
    let claimed =
        claims.iter().find(|claimed| claimed.device == device).cloned().unwrap_or_default();
    or_refusal(claimed.prekey, claimed.refusal)
}

fn or_refusal<T>(given: Option<T>, refusal: Option<kwaay_proto::Refusal>) -> Result<T> {
    match refusal {
        Some(refusal) => Err(refused(refusal)),
        None => given.ok_or(Error::BadAnswer("it leaves out an account or a device".into())),
    }
}
