use kwaay_core::{LinkCode, Roster, Time};

use crate::error::Result;
use crate::store::Tx;

/// A device of this account.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// Its number, which [`Client::unlink`](crate::Client::unlink) takes.
    pub number: u32,
    /// The code that it showed to be linked.
    pub code: LinkCode,
    /// What the user calls it. Only this account's devices can read that.
    pub label: Option<String>,
    /// When it was linked, or founded the account. Not known for a device from release 0.1.0.
    pub linked_at: Option<Time>,
    /// The number of the device that linked it.
    pub linked_by: Option<u32>,
}

impl Device {
    /// `None` if the account never had it.
    pub(crate) fn load(tx: &Tx<'_>, own: &Roster, number: u32) -> Result<Option<Self>> {
        let sibling = tx.siblings().get(number)?;
        Ok(own.identity(number).or(own.former_identity(number)).map(|identity| Self {
            number,
            code: LinkCode::of(identity),
            label: Some(sibling.label).filter(|label| !label.is_empty()),
            linked_at: (sibling.linked_at != 0).then(|| Time::from_unix(sibling.linked_at)),
            linked_by: own.linked_by(number),
        }))
    }

    /// The active ones, by number.
    pub(crate) fn load_all(tx: &Tx<'_>, own: &Roster) -> Result<Vec<Self>> {
        own.devices().filter_map(|(number, _)| Self::load(tx, own, number).transpose()).collect()
    }
}
