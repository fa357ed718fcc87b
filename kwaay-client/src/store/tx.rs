use std::cell::{RefCell, RefMut};
use std::collections::HashMap;

use kwaay_core::{Address, Name, Party, Time};
use rand::RngExt;
use rand::distr::{Distribution, StandardUniform};

use super::Rng;
use super::contacts::{Contacts, RosterCache};
use super::deliveries::Deliveries;
use super::device::{Device, Settings};
use super::envelopes::Envelopes;
use super::files::Files;
use super::held::Held;
use super::inbox::Inbox;
use super::incoming::Incoming;
use super::notices::Notices;
use super::outbox::Outbox;
use super::peers::Peers;
use super::prekeys::Prekeys;
use super::sessions::Sessions;
use super::siblings::Siblings;
use super::sql::Sql;
use crate::{Cause, Error};

/// The last error about each of a few accounts. The store keeps only its kind.
pub(super) type Words = RefCell<HashMap<Name, Error>>;

const REMEMBERED: usize = 64;

/// One transaction, with all that the rules inside it need.
pub(crate) struct Tx<'a> {
    pub(super) sql: Sql<'a>,
    pub(super) rng: &'a RefCell<Rng>,
    pub(super) rosters: &'a RosterCache,
    pub(super) words: &'a Words,
    pub party: &'a Party,
    pub address: &'a Address,
    /// Seconds since 1970.
    pub now: i64,
    /// Changes to it are written when the transaction ends.
    pub device: Device,
}

macro_rules! subjects {
    ($($name:ident: $subject:ident,)*) => {$(
        pub fn $name(&self) -> $subject<'_> {
            $subject(self)
        }
    )*};
}

impl<'a> Tx<'a> {
    subjects! {
        contacts: Contacts,
        deliveries: Deliveries,
        envelopes: Envelopes,
        files: Files,
        held: Held,
        inbox: Inbox,
        incoming: Incoming,
        notices: Notices,
        outbox: Outbox,
        peers: Peers,
        prekeys: Prekeys,
        sessions: Sessions,
        settings: Settings,
        siblings: Siblings,
    }

    /// This device's account.
    pub fn me(&self) -> &'a Name {
        &self.address.account
    }

    /// Keeps an error for as long as this process runs, since it says more than its cause.
    pub fn remember_words(&self, account: &Name, error: &Error) {
        let mut words = self.words.borrow_mut();
        if words.len() == REMEMBERED {
            words.clear();
        }
        words.insert(account.clone(), error.clone());
    }

    /// A sentence for a cause that concerns `account`, with the server's words if it is vague.
    pub fn describe(&self, cause: Cause, account: &Name) -> String {
        match (cause, self.words.borrow().get(account)) {
            (Cause::NoSenderPrekey, Some(error)) => format!("{}: {error}", cause.describe(account)),
            (Cause::Refused | Cause::BadAnswer, Some(error)) if Cause::from(error) == cause => {
                error.to_string()
            }
            _ => cause.describe(account),
        }
    }

    pub fn time(&self) -> Time {
        Time::from_unix(self.now)
    }

    pub fn rng(&self) -> RefMut<'a, Rng> {
        self.rng.borrow_mut()
    }

    pub fn random<T>(&self) -> T
    where
        StandardUniform: Distribution<T>,
    {
        self.rng().random()
    }
}
