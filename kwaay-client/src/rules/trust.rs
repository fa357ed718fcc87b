//! Whose identity is whose. A device counts only if a roster that the account's pin vouches for
//! has it. Nothing here changes anything.

use std::sync::Arc;

use kwaay_core::{Address, Fingerprint, Identity, Name, Roster};

use crate::error::Result;
use crate::format::{Entry, Judgement};
use crate::store::Tx;

/// The number of the device that founds an account. Any other has joined it.
pub(crate) const FIRST_DEVICE: u32 = 1;

/// What the pinned roster says of an identity at an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Trusted,
    Removed,
    Unknown,
}

pub(crate) fn entry(tx: &Tx<'_>, account: &Name) -> Result<Entry> {
    tx.contacts().entry(account).map(Entry::from)
}

/// The account's roster, if this device has one that it may go by.
pub(crate) fn pinned(tx: &Tx<'_>, account: &Name) -> Result<Option<Arc<Roster>>> {
    let Some(roster) = tx.contacts().roster(account)? else { return Ok(None) };
    let is_vouched = account == tx.me() || entry(tx, account)?.judge(&roster) == Judgement::Vouched;
    Ok(is_vouched.then_some(roster))
}

/// The fingerprint that stands for the whole of a pinned account: its first device's.
pub(crate) fn identity(tx: &Tx<'_>, account: &Name) -> Result<Option<Fingerprint>> {
    Ok(pinned(tx, account)?.map(|roster| *roster.first().1.fingerprint()))
}

pub(crate) fn standing(tx: &Tx<'_>, peer: &Address, fingerprint: &Fingerprint) -> Result<Standing> {
    let is_it = |identity: &Identity| identity.fingerprint() == fingerprint;
    Ok(match pinned(tx, &peer.account)? {
        Some(roster) if roster.identity(peer.device).is_some_and(is_it) => Standing::Trusted,
        Some(roster) if roster.removed().iter().any(is_it) => Standing::Removed,
        _ => Standing::Unknown,
    })
}

/// Whether anything may go to the account now.
pub(crate) fn is_reachable(tx: &Tx<'_>, account: &Name) -> Result<bool> {
    let is_settled =
        tx.contacts().get(account)?.is_some_and(|row| !row.blocked && row.lookup_at.is_none());
    Ok(is_settled && !tx.contacts().has_proposal(account)?)
}
