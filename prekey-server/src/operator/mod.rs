//! What an operator does, with the server running or not.

mod accounts;
mod bans;
mod invites;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use accounts::Account;
pub use bans::{Ban, Banned};
pub use invites::Invite;

use crate::db::{self, Location};
use crate::error::Error;
use crate::service::Service;

impl Service {
    /// Copies the database as it is at one moment to one without accounts, all or nothing, and
    /// returns the number of accounts. Calls go on meanwhile. A copy to a file is a backup.
    pub async fn copy_to(&self, target: impl Into<Location>) -> Result<u64, Error> {
        db::copy(&self.0.db, &target.into()).await
    }
}

/// A stored time. One past the year 9999 cannot be printed, and an invite's can be.
fn time(seconds: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds.clamp(0, 253_402_300_799) as u64)
}
