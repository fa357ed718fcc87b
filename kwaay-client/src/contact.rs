use kwaay_core::{Name, SafetyNumber};

use crate::error::Result;
use crate::store::Tx;
use crate::trust;

/// An account that this device has written to, heard from or blocked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contact {
    /// Its name.
    pub name: Name,
    /// The number to compare with its owner: that of the new identity, if it has changed. Linking
    /// a device does not change it. `None` while either identity is not known yet.
    pub safety_number: Option<SafetyNumber>,
    /// The numbers of its devices.
    pub devices: Vec<u32>,
    /// Whether it has a new identity that is not accepted yet. Nothing is sent to it until then.
    pub changed: bool,
    /// How many of its messages wait for that.
    pub held: u32,
    /// Whether it is blocked.
    pub blocked: bool,
}

impl Contact {
    pub(crate) fn load(tx: &Tx<'_>, name: Name) -> Result<Self> {
        let proposed = trust::proposed(tx, &name)?;
        let changed = proposed.is_some();
        let roster = proposed.or(trust::pinned(tx, &name)?);
        let own = trust::pinned(tx, &tx.address.account)?;
        let held = "SELECT count(*) FROM inbox WHERE account = ? AND held IS NOT NULL";
        Ok(Self {
            devices: roster
                .iter()
                .flat_map(|roster| roster.devices())
                .map(|(number, _)| number)
                .collect(),
            safety_number: own
                .zip(roster)
                .map(|(own, theirs)| SafetyNumber::new(own.code(), theirs.code())),
            changed,
            held: tx.value(held, (name.as_str(),))?,
            blocked: trust::is_blocked(tx, &name)?,
            name,
        })
    }
}
