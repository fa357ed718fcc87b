use std::sync::OnceLock;

use super::schema::VERSION;
use crate::error::Error;

/// Remembers that a later program has migrated the database, so that nothing more runs on it.
pub(super) struct VersionGuard {
    location: String,
    newer: OnceLock<Error>,
}

impl VersionGuard {
    pub fn new(location: String) -> Self {
        Self { location, newer: OnceLock::new() }
    }

    /// Takes note of the version that the database has now.
    pub fn saw(&self, found: i64) -> Result<(), Error> {
        if found > VERSION {
            let location = self.location.clone();
            _ = self.newer.set(Error::Newer { location, found, known: VERSION });
        }
        self.check()
    }

    /// The error for a database that has no version yet, and is not to get one.
    pub fn unused(&self) -> Error {
        Error::Unused(self.location.clone())
    }

    pub fn check(&self) -> Result<(), Error> {
        self.newer.get().cloned().map_or(Ok(()), Err)
    }
}
