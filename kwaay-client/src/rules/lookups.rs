//! Asking for a roster, and what follows from the server's word.

use std::sync::Arc;

use kwaay_core::{DecodeError, Name, Roster, RosterError, Verdict};
use kwaay_proto::{self as proto, Lookup};

use super::{account, deliver, news, outbox, pins, trust};
use crate::Cause;
use crate::error::{Error, Result};
use crate::format::Judgement;
use crate::store::{NoticeKind, Tx};

/// How many seconds pass before a roster that could not be used is asked for again.
const RETRY: i64 = 60;

/// A look-up that is under way.
#[derive(Clone)]
pub(crate) struct Question {
    pub account: Name,
    pub known: Option<Arc<Roster>>,
    /// The answer settles only the doubts and arrivals from before it was asked for.
    doubts: i64,
    arrivals: i64,
}

/// The server's roster, or `None` if there is no such account.
pub(crate) type Offer = Option<proto::Roster>;

pub(crate) fn ask(tx: &Tx<'_>, account: &Name) -> Result<Question> {
    let doubts = tx.contacts().get(account)?.map_or(0, |contact| contact.doubts);
    Ok(Question {
        account: account.clone(),
        known: tx.contacts().roster(account)?,
        doubts,
        arrivals: tx.device.arrivals,
    })
}

impl Question {
    pub fn to_call(&self) -> Lookup {
        let known = self.known.as_ref().map_or(0, |roster| roster.statements());
        let head = self.known.as_ref().and_then(|roster| roster.head(known));
        Lookup {
            account: self.account.to_string(),
            known,
            head: head.map_or(vec![], Vec::from).into(),
        }
    }
}

/// Takes in the answer. The inner error says why it cannot be used, which is noted too.
pub(crate) fn conclude(
    tx: &mut Tx<'_>,
    question: &Question,
    offer: Result<Offer>,
) -> Result<Result<()>> {
    let account = &question.account;
    let outcome = offer.and_then(|offer| learn(tx, account, offer));
    if let Err(error @ Error::Store(_)) = outcome {
        return Err(error);
    }
    tx.held().looked_up(account, question.arrivals)?;
    deliver::review(tx)?;
    let contact = tx.contacts().get(account)?;
    let is_doubted = contact.as_ref().is_some_and(|contact| contact.lookup_at.is_some());
    let is_current = contact.is_none_or(|contact| contact.doubts == question.doubts);
    match &outcome {
        Ok(Some(cause)) => tx.contacts().set_lookup(account, Some((tx.now + RETRY, *cause)))?,
        Err(error) if account == tx.me() || !is_final(error) => {
            tx.remember_words(account, error);
            tx.contacts()
                .set_lookup(account, is_doubted.then(|| (tx.now + RETRY, error.into())))?;
        }
        _ if is_current => {
            tx.contacts().set_lookup(account, None)?;
            question_held(tx, account)?;
        }
        _ => {}
    }
    Ok(outcome.map(drop))
}

/// The server has taken this device's own link or removal, which leads to `roster`.
pub(crate) fn conclude_own_change(
    tx: &mut Tx<'_>,
    question: &Question,
    roster: &proto::Roster,
) -> Result<()> {
    let outdated = tx
        .peers()
        .of(tx.me())?
        .into_iter()
        .filter(|peer| peer.outdated)
        .map(|peer| peer.address.device)
        .collect();
    conclude(tx, question, Ok(Some(proto::Roster { outdated, ..roster.clone() })))?
}

/// Whether asking again would give the same, and what waited for the account has ended.
fn is_final(error: &Error) -> bool {
    matches!(error, Error::UnknownAccount(_) | Error::NewerFormat(_))
}

/// Gives the cause if the roster is sound, but must be asked for again.
fn learn(tx: &mut Tx<'_>, account: &Name, offer: Offer) -> Result<Option<Cause>> {
    let stored = tx.contacts().roster(account)?;
    let Some(offered) = offer else {
        let was_there = trust::entry(tx, account)?.is_pinned();
        outbox::stop_sending(
            tx,
            account,
            if was_there { Cause::AccountDeleted } else { Cause::UnknownAccount },
        )?;
        tx.contacts().drop_proposal(account)?;
        return Err(Error::UnknownAccount(account.clone()));
    };
    let first = proto::Roster { first: offered.first.clone(), ..proto::Roster::default() };
    let known = stored.clone().map_or_else(|| Roster::verify(account, &first).map(Arc::new), Ok);
    let verdict = match known.and_then(|known| known.reconcile(&offered)) {
        Ok(verdict) => verdict,
        Err(RosterError::Decode(DecodeError::UnknownSuite(_) | DecodeError::Version { .. })) => {
            tx.notices().add(NoticeKind::NewerFormat, account)?;
            outbox::stop_sending(tx, account, Cause::NewerFormat)?;
            return Err(Error::NewerFormat(account.clone()));
        }
        Err(error) => return Err(bad_roster(account, &error)),
    };
    let retry = if account == tx.me() {
        learn_own(tx, stored, verdict).map(|()| None)?
    } else {
        learn_contact(tx, verdict)?
    };
    for peer in tx.peers().of(account)?.iter().filter(|peer| peer.fingerprint.is_some()) {
        news::note_protocol(tx, &peer.address, offered.outdated.contains(&peer.address.device))?;
    }
    Ok(retry)
}

fn learn_contact(tx: &Tx<'_>, verdict: Verdict) -> Result<Option<Cause>> {
    let is_change = matches!(verdict, Verdict::Changed(_));
    let (Verdict::Trusted(roster) | Verdict::Changed(roster)) = verdict;
    let entry = trust::entry(tx, roster.account())?;
    // A change is no first sight, but another of the account's devices may have accepted it.
    let judgement =
        if is_change && !entry.is_pinned() { Judgement::Other } else { pins::see(tx, &roster)? };
    if judgement == Judgement::Other && !entry.is_blocked() {
        // The proposal follows the server, so that it never shows an identity that is gone.
        tx.contacts().propose(&roster)?;
    }
    Ok((judgement == Judgement::Stale).then_some(Cause::StaleDevices))
}

fn learn_own(tx: &mut Tx<'_>, stored: Option<Arc<Roster>>, verdict: Verdict) -> Result<()> {
    let roster = match (verdict, &stored) {
        (Verdict::Trusted(roster), _) => roster,
        (Verdict::Changed(roster), Some(known)) if account::may_start_anew(tx, known, &roster)? => {
            roster
        }
        _ => {
            tx.held().of(tx.me())?.iter().try_for_each(|held| pins::drop_held(tx, held))?;
            return Err(bad_roster(tx.me(), &RosterError::Unendorsed));
        }
    };
    tx.device.asked_to = None;
    if stored.is_none() {
        tx.device.awaiting_since = tx.device.awaiting_since.map(|_| tx.now);
    }
    account::adopt(tx, &roster)?;
    deliver::review(tx)?;
    news::ask_if_orphaned(tx)
}

fn bad_roster(account: &Name, error: &RosterError) -> Error {
    Error::BadAnswer(format!("the devices of {account}: {error}"))
}

/// Makes an identity change of held messages that the server's roster did not explain. A stranger
/// in the own account is never up for acceptance.
fn question_held(tx: &Tx<'_>, account: &Name) -> Result<()> {
    if account == tx.me() {
        return tx.held().of(account)?.iter().try_for_each(|held| pins::drop_held(tx, held));
    }
    let is_waiting = tx.device.awaiting_since.is_some() && !trust::entry(tx, account)?.is_pinned();
    match tx.held().last_writer(account)? {
        Some((device, identity)) if !is_waiting && !tx.contacts().has_proposal(account)? => {
            tx.contacts().propose(&Roster::new(account.device(device), identity))
        }
        _ => Ok(()),
    }
}
