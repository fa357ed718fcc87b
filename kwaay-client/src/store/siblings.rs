//! The devices of this device's own account.

use kwaay_core::Fingerprint;

use super::Tx;
use super::sql::record;
use crate::error::Result;

record! {
    #[derive(Clone, Default, PartialEq)]
    pub(crate) struct Sibling {
        pub number: u32,
        pub label: String,
        pub labelled_at: i64,
        /// 0 if it is not known.
        pub linked_at: i64,
        /// Whether the other devices have yet to hear of a change.
        pub untold: bool,
    }
}

pub(crate) struct Siblings<'a>(pub(super) &'a Tx<'a>);

impl Siblings<'_> {
    pub fn get(&self, number: u32) -> Result<Sibling> {
        let found = self.0.sql.first("SELECT {*} FROM siblings WHERE number = ?", &[&number])?;
        Ok(found.unwrap_or(Sibling { number, ..Sibling::default() }))
    }

    pub fn save(&self, sibling: &Sibling) -> Result<()> {
        self.0.sql.put("REPLACE INTO siblings ({*}) VALUES ({?})", sibling)
    }

    pub fn has_untold(&self) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM siblings WHERE untold", &[])
    }

    pub fn mark_told(&self) -> Result<()> {
        self.0.sql.run("UPDATE siblings SET untold = 0 WHERE untold", &[])
    }

    pub fn note_unlinked(&self, device: &Fingerprint) -> Result<()> {
        self.0.sql.run("INSERT OR IGNORE INTO unlinked VALUES (?)", &[device])
    }

    pub fn was_unlinked(&self, device: &Fingerprint) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM unlinked WHERE fingerprint = ?", &[device])
    }
}
