//! Starting sessions as the sender.
//!
//! Sender prekeys leave the store in the commit that raises the count of spends, and the request
//! that claims the receivers' prekeys carries that count. Until its answer they are in memory only.
//! Those that turn out not to be needed go back.

use kwaay_core::{
    Address, Name, PrekeyBatch, SenderPrekeySecret, Session, SignedPrekey, VerifiedPrekey,
    VerifyError,
};
use kwaay_proto::{Prekey as Framed, Wanted};

use super::lookups::{self, Question};
use super::{encrypt, posts, prekeys, resets, restores, sessions, trust};
use crate::Cause;
use crate::error::{Error, Result};
use crate::store::{Kind, Opening, Peer, Prekey, Tx};

/// Sender prekeys that are out of the store.
#[derive(Default)]
pub(crate) struct Purse {
    /// Each with its row, unless it never had one.
    secrets: Vec<(Option<Prekey>, SenderPrekeySecret)>,
    /// The count that the server must confirm before they are used, and the era that they are from.
    spend: i64,
    era: i64,
}

/// An account to start sessions with.
pub(crate) struct Introduction {
    pub question: Question,
    /// Its known devices that need none, and those that need no claim.
    settled: Vec<u32>,
    unclaimed: Vec<u32>,
}

/// A device that needs a session, and the prekey to start it on.
pub(crate) type Target = (Address, VerifiedPrekey);

/// Whether nothing can be encrypted for a device without a handshake.
pub(crate) fn is_needed(tx: &Tx<'_>, peer: &Peer) -> Result<bool> {
    // This drops a reset's prekey that can no longer be used.
    resets::offered_prekey(tx, &peer.address)?;
    Ok(peer.fingerprint.is_some() && encrypt::session_for(tx, peer)?.is_none())
}

/// Prepares to start sessions with the devices of `accounts` that `wants` picks, and with any that
/// are not known yet.
pub(crate) fn prepare(
    tx: &mut Tx<'_>,
    accounts: &[Name],
    wants: impl Fn(&Tx<'_>, &Peer) -> Result<bool>,
) -> Result<(Vec<Introduction>, Purse)> {
    let (mut introductions, mut count) = (Vec::new(), 0);
    for account in accounts {
        let (mut settled, mut unclaimed) = (Vec::new(), Vec::new());
        for peer in tx.peers().of(account)?.iter().filter(|peer| peer.fingerprint.is_some()) {
            if !wants(tx, peer)? || !is_needed(tx, peer)? {
                settled.push(peer.address.device);
                continue;
            }
            count += 1;
            unclaimed.extend(tx.peers().reset_prekey(&peer.address)?.map(|_| peer.address.device));
        }
        if trust::pinned(tx, account)?.is_none() {
            (count, settled, unclaimed) = (count + kwaay_core::MAX_DEVICES, vec![], vec![]);
        }
        introductions.push(Introduction {
            question: lookups::ask(tx, account)?,
            settled,
            unclaimed,
        });
    }
    let mut purse = Purse { era: tx.device.era, ..Purse::default() };
    if restores::may_spend(tx) {
        for prekey in prekeys::ready(tx, Kind::Sender)?.into_iter().take(count).rev() {
            purse.secrets.push((Some(prekey), tx.prekeys().take_sender(&prekey.id)?));
        }
    }
    if !purse.secrets.is_empty() {
        purse.spend = restores::spend(tx);
    }
    Ok((introductions, purse))
}

impl Introduction {
    pub fn to_call(&self) -> Wanted {
        Wanted {
            lookup: Some(self.question.to_call()),
            except: [&self.settled[..], &self.unclaimed].concat(),
        }
    }

    /// The devices that still need a session once the roster has been taken in. One that `claim`
    /// has no sound prekey for backs off.
    pub fn targets(
        &self,
        tx: &Tx<'_>,
        claim: impl Fn(u32) -> Result<Framed>,
    ) -> Result<Vec<Target>> {
        let (account, mut targets) = (&self.question.account, Vec::new());
        let roster =
            trust::pinned(tx, account)?.filter(|roster| roster.suite() == tx.party.suite());
        let is_changed = tx.contacts().has_proposal(account)?;
        let Some(roster) = roster.filter(|_| !is_changed) else { return Ok(targets) };
        for peer in tx
            .peers()
            .of(account)?
            .iter()
            .filter(|peer| !self.settled.contains(&peer.address.device))
        {
            let Some(owner) = roster.peer(peer.address.device) else { continue };
            if !is_needed(tx, peer)? {
                continue;
            }
            let verify =
                |framed: Framed| SignedPrekey::from_proto(&framed)?.verify(&owner, tx.time());
            let claimed = || {
                verify(claim(peer.address.device)?)
                    .map_err(|error: VerifyError| Error::BadAnswer(error.to_string()))
            };
            match resets::offered_prekey(tx, &peer.address)?.map_or_else(claimed, Ok) {
                Ok(prekey) => targets.push((peer.address.clone(), prekey)),
                Err(error) => posts::back_off(tx, &peer.address, &error, (&error).into())?,
            }
        }
        Ok(targets)
    }
}

impl Purse {
    /// Fresh sender prekeys for a pool that was too small. They are never stored, so no copy of the
    /// store can use them, and they need no spend. The batch must be published first.
    pub fn fresh(tx: &mut Tx<'_>, count: usize) -> (Self, PrekeyBatch) {
        prekeys::lacked_senders(tx, count);
        let (secrets, batch) = tx.party.sender_prekeys(count, tx.time(), &mut *tx.rng());
        let secrets = secrets.into_iter().map(|secret| (None, secret)).collect();
        (Self { secrets, spend: i64::MIN, era: tx.device.era }, batch)
    }

    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    /// Drops those whose signed batch the server no longer shows.
    pub fn keep_published(&mut self, batches: &[bytes::Bytes]) {
        self.secrets.retain(|(row, _)| {
            row.is_none_or(|row| batches.iter().any(|batch| batch[..] == row.batch))
        });
    }

    /// Starts as many sessions as it has secrets for, and gives the targets that are left.
    pub fn spend_on(mut self, tx: &Tx<'_>, targets: Vec<Target>) -> Result<Vec<Target>> {
        let (is_usable, mut left) =
            (self.era == tx.device.era && self.spend <= tx.device.confirmed, Vec::new());
        for (address, prekey) in targets {
            // The roster may have changed, or another process may have been quicker.
            let peer = tx.peers().find(&address)?.filter(|peer| {
                peer.fingerprint.as_ref() == Some(prekey.owner().identity().fingerprint())
            });
            if !peer.map_or(Ok(false), |peer| is_needed(tx, &peer))? {
                continue;
            }
            let Some((_, secret)) = self.secrets.pop_if(|_| is_usable) else {
                left.push((address, prekey));
                continue;
            };
            resets::used(tx, &address, &prekey)?;
            match tx.party.send(secret, &prekey) {
                Ok((key, handshake)) => {
                    let opening = Opening { prekey: *prekey.id(), handshake: handshake.to_bytes() };
                    sessions::start(
                        tx,
                        &address,
                        prekey.owner().identity(),
                        &mut Session::new(key),
                        Some(opening),
                    )?;
                }
                Err(error) => posts::back_off(
                    tx,
                    &address,
                    &Error::BadAnswer(error.to_string()),
                    Cause::BadAnswer,
                )?,
            }
        }
        self.put_back(tx).map(|()| left)
    }

    /// Returns the unused secrets to the store, unless that has started afresh.
    pub fn put_back(self, tx: &Tx<'_>) -> Result<()> {
        for (row, secret) in self.secrets.into_iter().filter(|_| self.era == tx.device.era) {
            row.map_or(Ok(()), |row| tx.prekeys().add(&row, &secret.export()))?;
        }
        Ok(())
    }
}
