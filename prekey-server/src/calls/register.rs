use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kwaay_core::{Address, Identity, Name, Peer, PrekeyKind, Roster, RosterError, VerifiedBatch};
use kwaay_proto::{Code, Register};

use super::admission::{check_bans, use_invite};
use super::caller::{Standing, hour, restock};
use super::count::{Count, Report};
use super::letters::lock_device;
use super::prekeys::{store_batch, verify_batch};
use super::refusals::not_linked;
use super::removal::delete_device;
use super::roster::{lock_roster, refuse_change, store_parts};
use crate::db::{Sql, params};
use crate::error::{Fault, Outcome};
use crate::state::{State, positive};

const MAX_BATCHES: usize = 16;

/// How long a device waits to be linked, in seconds.
const JOINING: i64 = 60 * 60;

/// Who decides whether a new account may be made.
pub(crate) enum Vetting {
    /// The service, by its invites.
    Own,
    /// The app around it, which is given the name and the invite.
    App(Box<dyn FnOnce(Name, String) -> Verdict + Send>),
}

/// An app's consent, or its reason to refuse.
pub(crate) type Verdict = BoxFuture<'static, Result<(), String>>;

/// A registration whose keys have been verified.
struct Newcomer {
    state: Arc<State>,
    id: i64,
    token_hash: [u8; 32],
    address: Address,
    identity: Identity,
    batches: Vec<VerifiedBatch>,
    count: Count,
    join: bool,
    /// Whether its token was known, so that it was neither vetted nor counted.
    repeated: bool,
    /// The invite to use up, if one is needed.
    invite: Option<String>,
}

/// `repeated` says that the token is known already.
pub(super) async fn register(
    state: Arc<State>,
    (token_hash, repeated): ([u8; 32], bool),
    call: Register,
    report: Report,
    vetting: Vetting,
) -> Outcome<Standing> {
    let account: Name = call.account.parse().map_err(Fault::invalid)?;
    let device = call.device.ok_or_else(|| Fault::invalid("the registration has no device"))?;
    let identity = Identity::from_bytes(&device.identity).map_err(Fault::invalid)?;
    let address = account.device(device.number);
    let owner = Peer::new(address.to_string(), identity.clone()).map_err(Fault::invalid)?;
    check_proof(&owner, &token_hash, &call.proof)?;
    let join = call.join;
    let invite = match vetting {
        _ if join || repeated => None,
        Vetting::Own => state.options.require_invite.then_some(call.invite),
        Vetting::App(vet) => {
            let verdict = vet(account.clone(), call.invite).await;
            verdict.map(|()| None).map_err(|why| Fault::new(Code::InviteRequired, why))?
        }
    };
    let newcomer = Newcomer {
        batches: verify_batches(&state, &call.batches, &owner, join)?,
        state: state.clone(),
        id: positive(&token_hash),
        token_hash,
        address,
        identity,
        count: report.applied_to(Count::NEW),
        join,
        repeated,
        invite,
    };
    let entered = state.db.write(|sql| async move {
        newcomer.enter(&sql).await?;
        let select = "SELECT spent, tag, protocol, stock FROM devices WHERE id = $1";
        let (spent, tag, protocol, stock) = sql.one(select, params![newcomer.id]).await?;
        Ok(Standing::new(spent, tag, protocol, stock))
    });
    entered.await
}

/// An identity and its batches are public, so they alone would let anyone register them.
fn check_proof(owner: &Peer, token_hash: &[u8; 32], proof: &[u8]) -> Outcome<()> {
    if proof.is_empty() {
        return Err(Fault::invalid(
            "this server needs a proof of the device's key to register; upgrade the client",
        ));
    }
    if !owner.verify_registration(token_hash, proof) {
        return Err(Fault::invalid("the proof is not this device's signature on its token"));
    }
    Ok(())
}

fn verify_batches(
    state: &State,
    batches: &[Bytes],
    owner: &Peer,
    join: bool,
) -> Outcome<Vec<VerifiedBatch>> {
    if !(1..=MAX_BATCHES).contains(&batches.len()) {
        return Err(Fault::invalid(format!("a device brings 1 to {MAX_BATCHES} prekey batches")));
    }
    let batches = batches.iter().map(|batch| verify_batch(state, batch, owner));
    let batches = batches.collect::<Outcome<Vec<_>>>()?;
    let lone =
        |batch: &VerifiedBatch| batch.kind() == PrekeyKind::Shared && batch.prekeys().len() == 1;
    // A joiner has no invite, so it may store next to nothing.
    if join && !matches!(&batches[..], [batch] if lone(batch)) {
        return Err(Fault::invalid("a joining device brings one batch of one shared prekey"));
    }
    Ok(batches)
}

impl Newcomer {
    async fn enter(&self, sql: &Sql) -> Outcome<()> {
        let (account, now) = (&self.address.account, self.state.now());
        let founded = !self.join && {
            let roster = Roster::new(self.address.clone(), self.identity.clone());
            let insert = "INSERT INTO accounts VALUES ($1, $2, 0, $3)
                ON CONFLICT DO NOTHING RETURNING statements";
            sql.maybe::<()>(insert, params![account, now, roster.export()]).await?.is_some()
        };
        let roster = lock_roster(sql, account).await?;
        check_bans(sql, account, &self.identity).await?;
        if founded {
            store_parts(sql, &roster).await?;
        }

        match self.known(sql, now).await? {
            Some(0) => return self.repeat(sql).await,
            Some(_) if !self.join => return Err(not_linked()),
            Some(_) => {
                let renew = "UPDATE devices SET joining_until = $2 WHERE id = $1";
                let until = self.queue_up(sql, &roster, now).await?;
                return Ok(sql.run(renew, params![self.id, until]).await?);
            }
            None if self.repeated => return Err(Fault::unknown_token()),
            None if self.join || founded => {}
            None => {
                return Err(Fault::new(Code::NameTaken, format!("the name {account} is taken")));
            }
        }
        if let Some(invite) = &self.invite {
            use_invite(&self.state, sql, invite, account).await?;
        }
        let until = if self.join { self.queue_up(sql, &roster, now).await? } else { 0 };
        let (number, identity) = (self.address.device, &self.identity);
        let (suite, fingerprint) = (identity.suite().name(), identity.fingerprint());
        let device = params![
            self.id,
            &self.token_hash,
            account,
            number,
            suite,
            fingerprint,
            self.count.spent,
            until,
            self.count.tag,
            0i64,
            self.count.protocol,
            hour(now)
        ];
        sql.insert("devices", vec![device]).await?;
        sql.run("DELETE FROM removals WHERE device = $1", params![self.id]).await?;
        sql.insert("identities", vec![params![self.id, identity.as_bytes()]]).await?;
        for batch in &self.batches {
            self.store(sql, batch).await?;
        }
        Ok(())
    }

    async fn store(&self, sql: &Sql, batch: &VerifiedBatch) -> Outcome<()> {
        if store_batch(&self.state, sql, self.id, batch).await? {
            restock(&self.state, sql, self.id, &batch.id()).await?;
        }
        Ok(())
    }

    /// The `joining_until` of this very device, if it has registered before.
    async fn known(&self, sql: &Sql, now: i64) -> Outcome<Option<i64>> {
        let select = "SELECT joining_until, token_hash = $2 AND account = $3 AND number = $4
            AND fingerprint = $5 FROM devices WHERE id = $1";
        let Address { account, device } = &self.address;
        let with =
            params![self.id, &self.token_hash, account, *device, self.identity.fingerprint()];
        match sql.lock(select, with).await? {
            None => Ok(None),
            Some((until, _)) if (1..=now).contains(&until) => {
                Ok(delete_device(sql, self.id).await.map(|()| None)?)
            }
            Some((until, true)) => Ok(Some(until)),
            Some((_, false)) => Err(Fault::invalid("this token belongs to another device")),
        }
    }

    /// A device that repeats its registration may bring other batches. Those that fit are kept.
    async fn repeat(&self, sql: &Sql) -> Outcome<()> {
        lock_device(sql, self.id).await?;
        for batch in &self.batches {
            match self.store(sql, batch).await {
                Err(Fault::Refused(refusal)) if refusal.code() == Code::TooManyPrekeys => {}
                stored => stored?,
            }
        }
        Ok(())
    }

    /// Makes room among the account's joiners, and says until when this one waits. Anyone may ask
    /// to join, so a full queue drops its oldest rather than shut the owner out.
    async fn queue_up(&self, sql: &Sql, roster: &Roster, now: i64) -> Outcome<i64> {
        let number = self.address.device;
        // After a restore, a link can have been replayed while its device was not here.
        let select =
            "SELECT 1 FROM devices WHERE account = $1 AND number = $2 AND joining_until = 0";
        let taken = match roster.identity(number) {
            Some(linked) if *linked == self.identity => {
                sql.maybe::<()>(select, params![&self.address.account, number]).await?.is_some()
            }
            other => other.is_some() || roster.is_removed(number),
        };
        if taken {
            return Err(refuse_change(RosterError::NumberTaken(number)));
        }
        if roster.suite() != self.identity.suite() {
            return Err(refuse_change(RosterError::Suite(roster.suite())));
        }
        let select = "SELECT id, joining_until, fingerprint = $3 FROM devices
            WHERE account = $1 AND joining_until > 0 AND id <> $2 ORDER BY joining_until DESC";
        let with = params![&self.address.account, self.id, self.identity.fingerprint()];
        let others: Vec<(i64, i64, bool)> = sql.all(select, with).await?;
        if others.iter().any(|&(_, until, twin)| twin && until > now) {
            let why = "a device with this identity is already waiting to be linked";
            return Err(Fault::new(Code::DeviceTaken, why));
        }
        for &(oldest, ..) in others.iter().skip(self.state.options.limits.joiners.max(1) - 1) {
            delete_device(sql, oldest).await?;
        }
        // No two wait until the same second, so there is always one oldest.
        Ok(others.first().map_or(0, |&(_, latest, _)| latest + 1).max(now + JOINING))
    }
}
