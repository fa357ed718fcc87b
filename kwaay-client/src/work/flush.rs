//! Posting what is due, to several devices at once and to each in order. Backoff is kept for each
//! device, so that one full mailbox delays nobody else.

use futures_util::future::join_all;
use kwaay_core::{Address, Name, Peer, SessionId, SignedPrekey};
use kwaay_proto::{
    self as proto, Claim, Code, Letter, Lookup, MAX_PAGE_BYTES, MAX_PAGE_ITEMS, Post, Recipient,
};

use super::encrypt::{Route, encrypt, has_plaintext};
use super::prekeys::SENDER_POOL;
use super::server::MAX_PAUSE;
use super::{Work, prekeys, resets};
use crate::error::{Error, Result};
use crate::store::{Parsed, Tx};
use crate::{State, outbox, sessions, trust};

/// How many devices share a round of requests and commits.
const GROUP: usize = SENDER_POOL;

/// How often a refusal that this device can mend is retried at once.
const QUICK_RETRIES: u32 = 3;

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
        loop {
            let (doubted, due) = self.transact(|tx| Ok((doubted(tx)?, due(tx)?))).await?;
            if doubted.is_empty() && due.is_empty() {
                return Ok(());
            }
            for accounts in doubted.chunks(GROUP) {
                self.look_up(accounts).await?;
            }
            for peers in due.chunks(GROUP) {
                self.flush_group(peers.to_vec()).await?;
            }
        }
    }

    /// An account's roster, or `None` if there is no such account.
    pub async fn roster_of(&self, account: &Name) -> Result<Option<proto::Roster>> {
        match self.call_after_restore(Lookup { account: account.to_string() }).await {
            Err(error) if error.code() == Some(Code::UnknownAccount) => Ok(None),
            result => result.map(Some),
        }
    }

    async fn look_up(&self, accounts: &[Name]) -> Result<()> {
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

    async fn flush_group(&mut self, peers: Vec<Address>) -> Result<()> {
        let (mut targets, ready) = self.transact(move |tx| plan(tx, &peers)).await?;
        let needs_handshake = |t: &&Target| matches!(t.route, Some(None | Some(Route::New(_))));
        let handshakes = targets.iter().filter(needs_handshake).count();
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
    async fn apply<T: Send + 'static>(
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
    Ok(tx.exists("SELECT 1 FROM incoming", ())? || !doubted(tx)?.is_empty() || !due(tx)?.is_empty())
}

fn doubted(tx: &Tx<'_>) -> Result<Vec<Name>> {
    let sql = "SELECT account FROM contacts INDEXED BY contacts_in_doubt
               WHERE lookup_at <= ? AND proposed IS NULL AND NOT blocked";
    Ok(tx.column(sql, (tx.now,))?.into_iter().map(|Parsed(account)| account).collect())
}

fn due(tx: &Tx<'_>) -> Result<Vec<Address>> {
    let sql = "SELECT address FROM (
                   SELECT DISTINCT peer FROM unencrypted UNION SELECT DISTINCT peer FROM receipts
                   UNION SELECT peer FROM envelopes INDEXED BY envelopes_due WHERE post_at <= ?1
                   UNION SELECT peer FROM resets CROSS JOIN peers ON address = peer
                         WHERE resets_until <= ?1 - ?2
               ) CROSS JOIN peers ON address = peer CROSS JOIN contacts USING (account)
               WHERE retry_at <= ?1 AND lookup_at IS NULL AND proposed IS NULL AND NOT blocked
               ORDER BY address";
    Ok(tx.column(sql, (tx.now, resets::INTERVAL))?.into_iter().map(|Parsed(peer)| peer).collect())
}

/// What each device needs, and how many sender prekeys are ready.
fn plan(tx: &Tx<'_>, peers: &[Address]) -> Result<(Vec<Target>, usize)> {
    let mut targets = Vec::new();
    for address in peers {
        let roster = trust::pinned(tx, &address.account)?;
        let Some((peer, roster)) =
            roster.and_then(|roster| Some((roster.peer(address.device)?, roster)))
        else {
            trust::drop_device(tx, address)?;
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
            ((row, session), Letter { id: id.into(), envelope: bytes.into() })
        };
        let letters;
        (target.posting, letters) = page.into_iter().map(letter).unzip();
        let post = Post { recipient: Some(target.recipient.clone()), letters };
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

/// Drops an envelope that the server will never take. It may hold the handshake, so its session
/// ends with it, and the next try spends another sender prekey.
fn give_up(
    tx: &Tx<'_>,
    peer: &Address,
    (envelope, session): (i64, Option<SessionId>),
    error: &Error,
) -> Result<()> {
    if error.code() == Some(Code::TooLarge) {
        for message in
            tx.column("SELECT message FROM deliveries WHERE envelope = ?", (envelope,))?
        {
            outbox::end(tx, message, State::Failed, Some(error))?;
        }
    }
    // Later messages are encrypted anew too, so that none overtakes it on another session.
    let sql =
        "DELETE FROM envelopes WHERE peer = ? AND (seq = ? OR post_at = 0 AND expires IS NULL)";
    tx.run(sql, (peer.to_string(), envelope))?;
    session.map_or(Ok(()), |session| sessions::end(tx, peer, &session))
}

fn back_off(tx: &Tx<'_>, peer: &Address, error: Error) -> Result<()> {
    use Code::{Invalid, PrekeyClosed, RosterChanged, TooLarge, UnknownAccount};
    if matches!(error.code(), Some(RosterChanged | UnknownAccount)) {
        trust::doubt(tx, &peer.account)?;
    }
    let failures: u32 =
        tx.value("SELECT failures FROM peers WHERE address = ?", (peer.to_string(),))?;
    let mendable = matches!(
        error.code(),
        Some(RosterChanged | UnknownAccount | PrekeyClosed | Invalid | TooLarge)
    );
    let wait = match &error {
        _ if mendable && failures < QUICK_RETRIES => 0,
        Error::Refused(refusal) => refusal.retry_after.min(MAX_PAUSE).max(1 << failures.min(10)),
        _ => 1 << failures.min(10),
    };
    let sql = "UPDATE peers SET failures = failures + 1, retry_at = ?, cause = ? WHERE address = ?";
    tx.run(sql, (tx.now + i64::from(wait), error.to_string(), peer.to_string())).map(drop)
}
