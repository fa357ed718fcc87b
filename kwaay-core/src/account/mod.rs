//! Accounts and their devices, as the client and the server both see them. The handshake and the
//! ratchet need none of this.

mod codes;
mod name;
mod roster;

pub use codes::{AccountCode, LinkCode, SafetyNumber};
pub use name::{Address, Name, NameError};
pub use roster::{MAX_DEVICES, MAX_LINKS, Roster, RosterError, Verdict};
