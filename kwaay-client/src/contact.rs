use kwaay_core::{AccountCode, Name, SafetyNumber};

use crate::error::Result;
use crate::rules::trust;
use crate::store::Tx;

/// An account that this one has written to, heard from or blocked, on any of its devices.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contact {
    /// Its name.
    pub name: Name,
    /// The number to compare with its owner: that of the new identity, if it has changed. Linking
    /// a device does not change it. `None` while either identity is not known yet.
    pub safety_number: Option<SafetyNumber>,
    /// The numbers of its devices, once this device has had to do with it.
    pub devices: Vec<u32>,
    /// Whether it has a new identity that is not accepted yet. Nothing is sent to it until then.
    pub changed: bool,
    /// How many of its messages wait for that.
    pub held: u32,
    /// How many of this device's messages would go to the new identity once it is accepted. The
    /// server never took those. All others end as delivered or unconfirmed.
    pub waiting: u32,
    /// Whether it is blocked.
    pub blocked: bool,
    /// Whether the user has compared its present safety number.
    pub verified: bool,
    /// Whether the user had compared the number that it had before the change.
    pub was_verified: bool,
    /// Whether this account has ever written to it. If not, it is a stranger.
    pub written: bool,
}

impl Contact {
    pub(crate) fn load(tx: &Tx<'_>, name: Name) -> Result<Self> {
        let (entry, proposal) = (trust::entry(tx, &name)?, tx.contacts().proposal(&name)?);
        let changed = proposal.is_some();
        let roster = proposal.or(trust::pinned(tx, &name)?);
        let of_pin = |first| AccountCode::of_fingerprint(name.as_str(), tx.party.suite(), first);
        let pinned = entry.identity().and_then(<[u8]>::as_array).map(of_pin);
        let theirs = roster.as_ref().map(|roster| roster.code()).or(pinned);
        let own = trust::pinned(tx, tx.me())?.map(|own| own.code());
        let under_way = if changed { tx.outbox().under_way_to(&name)? } else { Vec::new() };
        Ok(Self {
            safety_number: own.zip(theirs).map(|(own, theirs)| SafetyNumber::new(own, theirs)),
            devices: roster
                .iter()
                .flat_map(|roster| roster.devices())
                .map(|(number, _)| number)
                .collect(),
            changed,
            held: tx.held().count(&name)?,
            waiting: under_way.iter().filter(|recipient| recipient.exposures == 0).count() as u32,
            blocked: entry.is_blocked(),
            verified: entry.is_verified() && !changed && pinned.is_some(),
            was_verified: entry.is_verified() && changed,
            written: entry.is_written(),
            name,
        })
    }
}
