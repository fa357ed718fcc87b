//! Posting what is due, to several devices at once and to each in order.

use std::collections::HashMap;

use futures_util::future::join_all;
use kwaay_core::{Address, Peer, SessionId, SignedPrekey};
use kwaay_proto::{Claim, Code, Letter, MAX_PAGE_BYTES, MAX_PAGE_ITEMS, Post, Recipient};

use super::encrypt::{Route, encrypt, has_plaintext};
use super::prekeys::SENDER_POOL;
use super::refusals::{back_off, give_up};
use super::rosters::doubted;
use super::{Work, prekeys, resets};
use crate::error::{Error, Result};
use crate::store::{Parsed, Tx};
use crate::{outbox, sessions, trust};

/// How many devices share a round of requests and commits.
const GROUP: usize = SENDER_POOL;

/// How often one sync tries to start a session with one device. A server that takes the first
/// envelope of each and refuses the second would otherwise keep it going for ever.
const MAX_HANDSHAKES: u32 = 8;

/// A device that something is due for.
struct Target {
    address: Address,
    peer: Peer,
    recipient: Recipient,
    /// Whether anything waits to be encrypted, and on what. `Some(None)` needs a claim.
    route: Option<Option<Route>>,
    /// Why there is no session, although one is needed.
    stuck: Option<Error>,
    /// The row and session of each envelope being posted.
    posting: Vec<(i64, Option<SessionId>)>,
}

impl Work<'_> {
    pub(super) async fn flush(&mut self) -> Result<()> {
        // Only what was due at the start, or a slow server could outlast every backoff.
        let (now, mut tries) = (self.client.store.now(), HashMap::new());
        loop {
            let (doubted, mut due) =
                self.transact(move |tx| Ok((doubted(tx, now)?, due(tx, now)?))).await?;
            due.retain(|peer| tries.get(peer).is_none_or(|&tries| tries < MAX_HANDSHAKES));
            if doubted.is_empty() && due.is_empty() {
                return Ok(());
            }
            for accounts in doubted.chunks(GROUP) {
                self.look_up(accounts).await?;
            }
            for peers in due.chunks(GROUP) {
                self.flush_group(peers.to_vec(), &mut tries).await?;
            }
        }
    }

    async fn flush_group(
        &mut self,
        peers: Vec<Address>,
        tries: &mut HashMap<Address, u32>,
    ) -> Result<()> {
        let (mut targets, ready) = self.transact(move |tx| plan(tx, &peers)).await?;
        let needs_handshake = |t: &&Target| matches!(t.route, Some(None | Some(Route::New(_))));
        let mut handshakes = 0;
        for target in targets.iter().filter(needs_handshake) {
            *tries.entry(target.address.clone()).or_default() += 1;
            handshakes += 1;
        }
        if handshakes > ready {
            self.need_sender_prekeys(handshakes).await?;
        }
        for claimed in join_all(targets.iter_mut().map(|target| self.claim(target))).await {
            claimed?;
        }

        let (posts, resets) = self.transact(move |tx| prepare(tx, targets)).await?;
        self.report.resets += resets;
        if handshakes > 0 {
            // Otherwise a post that is seen but never arrives would let a restored copy of this
            // store use the same sender prekey again.
            self.announce_spent().await?;
        }
        let work = &*self;
        let answers = join_all(posts.into_iter().map(|(target, post)| async move {
            let accepted = match post.letters.is_empty() {
                true => Ok(0),
                false => work.call(post).await.map(|posted| posted.accepted as usize),
            };
            (target, accepted)
        }));
        self.apply(answers.await, |tx, (target, accepted)| settle(tx, target, accepted)).await
    }

    async fn claim(&self, target: &mut Target) -> Result<()> {
        if !matches!(target.route, Some(None)) {
            return Ok(());
        }
        let claimed = self.call(Claim { recipient: Some(target.recipient.clone()) }).await;
        let now = kwaay_core::Time::from_unix(self.client.store.now());
        let verified = claimed.and_then(|prekey| {
            let verify = || SignedPrekey::from_proto(&prekey)?.verify(&target.peer, now);
            verify().map_err(|error: kwaay_core::VerifyError| Error::BadAnswer(error.to_string()))
        });
        match verified {
            Ok(prekey) => target.route = Some(Some(Route::New(prekey.into()))),
            Err(error @ (Error::Refused(_) | Error::BadAnswer(_))) => target.stuck = Some(error),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Commits what each answer says, and only then fails with the first that did not come.
    pub(super) async fn apply<T: Send + 'static>(
        &self,
        answers: Vec<T>,
        take: fn(&Tx<'_>, T) -> Result<()>,
    ) -> Result<()> {
        let apply_all = move |tx: &mut Tx<'_>| {
            let mut outcome = Ok(());
            for answer in answers {
                match take(tx, answer) {
                    Err(error @ Error::Store(_)) => return Err(error),
                    result => outcome = outcome.and(result),
                }
            }
            Ok(outcome)
        };
        self.transact(apply_all).await?
    }
}

/// Whether a sync has something to do even if the mailbox is empty.
pub(crate) fn has_due_work(tx: &Tx<'_>) -> Result<bool> {
    Ok(tx.exists("SELECT 1 FROM incoming", ())?
        || !doubted(tx, tx.now)?.is_empty()
        || !due(tx, tx.now)?.is_empty())
}

fn due(tx: &Tx<'_>, now: i64) -> Result<Vec<Address>> {
    let sql = "SELECT address FROM (
                   SELECT DISTINCT peer FROM unencrypted UNION SELECT DISTINCT peer FROM receipts
                   UNION SELECT peer FROM envelopes INDEXED BY envelopes_due WHERE post_at <= ?1
                   UNION SELECT peer FROM resets CROSS JOIN peers ON address = peer
                         WHERE resets_until <= ?1 - ?2
               ) CROSS JOIN peers ON address = peer CROSS JOIN contacts USING (account)
               WHERE retry_at <= ?1 AND lookup_at IS NULL AND proposed IS NULL AND NOT blocked
               ORDER BY address";
    Ok(tx.column(sql, (now, resets::INTERVAL))?.into_iter().map(|Parsed(peer)| peer).collect())
}

/// What each device needs, and how many sender prekeys are ready.
fn plan(tx: &Tx<'_>, peers: &[Address]) -> Result<(Vec<Target>, usize)> {
    let mut targets = Vec::new();
    for address in peers {
        let roster = trust::pinned(tx, &address.account)?;
        let Some((peer, roster)) =
            roster.and_then(|roster| Some((roster.peer(address.device)?, roster)))
        else {
            outbox::drop_device(tx, address)?;
            continue;
        };
        let route = match has_plaintext(tx, address)? {
            false => None,
            // After a reset the other sessions are in doubt too, and its prekey is sure to work.
            true => Some(match resets::offered_prekey(tx, address, &peer)? {
                Some(prekey) => Some(Route::New(prekey.into())),
                None => sessions::latest(tx, address, peer.identity())?.map(Route::Existing),
            }),
        };
        let recipient = Recipient {
            address: address.to_string(),
            fingerprint: peer.identity().fingerprint().to_vec().into(),
            statements: roster.statements(),
        };
        targets.push(Target {
            address: address.clone(),
            peer,
            recipient,
            route,
            stuck: None,
            posting: vec![],
        });
    }
    Ok((targets, prekeys::sender_prekeys(tx)?.len()))
}

/// Makes the new envelopes, and gives each device's next page and the number of new resets.
fn prepare(tx: &mut Tx<'_>, targets: Vec<Target>) -> Result<(Vec<(Target, Post)>, usize)> {
    resets::reserve(tx, &targets.iter().map(|target| target.address.clone()).collect::<Vec<_>>())?;
    let (mut posts, mut resets) = (Vec::new(), 0);
    for mut target in targets {
        resets += resets::enqueue_owed(tx, &target.address)?;
        if let Some(route) = target.route.take().flatten() {
            target.stuck = encrypt(tx, &target.address, target.peer.identity(), route)?;
        }
        // After a failure they go one by one, so that a refusal is surely about that envelope.
        let sql = "SELECT seq, session, id, bytes FROM envelopes WHERE seq IN (
                       SELECT seq FROM envelopes WHERE peer = ?1 AND post_at <= ?2 ORDER BY seq
                       LIMIT (SELECT iif(failures, 1, ?3) FROM peers WHERE address = ?1)
                   ) ORDER BY seq";
        let params = (&target.recipient.address, tx.now, MAX_PAGE_ITEMS as i64);
        let page =
            tx.page(sql, params, MAX_PAGE_BYTES, |row: &(_, _, Vec<u8>, Vec<u8>)| row.3.len())?;
        let letter = |(row, session, id, bytes): (_, _, Vec<u8>, Vec<u8>)| {
            ((row, session), Letter { id: id.into(), envelope: bytes.into(), ..Default::default() })
        };
        let letters;
        (target.posting, letters) = page.into_iter().map(letter).unzip();
        let post =
            Post { recipient: Some(target.recipient.clone()), letters, ..Default::default() };
        posts.push((target, post));
    }
    Ok((posts, resets))
}

/// Takes in the answer to a post.
fn settle(tx: &Tx<'_>, target: Target, accepted: Result<usize>) -> Result<()> {
    let Target { address, posting, stuck, .. } = target;
    match accepted {
        Ok(0) if !posting.is_empty() => {
            back_off(tx, &address, Error::BadAnswer("it took no envelope".into()))
        }
        Ok(accepted) => {
            for &(envelope, _) in posting.iter().take(accepted) {
                outbox::posted(tx, &address, envelope)?;
            }
            let sql = "UPDATE peers SET failures = 0, cause = NULL WHERE address = ? AND cause IS NOT NULL";
            match stuck {
                Some(error) => back_off(tx, &address, error),
                None => tx.run(sql, (address.to_string(),)).map(drop),
            }
        }
        Err(error @ (Error::Refused(_) | Error::BadAnswer(_))) => {
            let is_final = match error.code() {
                Some(Code::TooLarge) => posting.len() == 1,
                code => matches!(code, Some(Code::PrekeyClosed | Code::Invalid)),
            };
            if is_final {
                give_up(tx, &address, posting[0], &error)?;
            }
            back_off(tx, &address, error)
        }
        Err(error) => Err(error),
    }
}
