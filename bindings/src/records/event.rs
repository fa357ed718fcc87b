use kwaay_client as client;

use super::{Contact, Device, Outgoing, each};

/// Something that the user must know or decide. It is listed until that is done.
#[derive(uniffi::Enum)]
pub enum Event {
    /// A contact has a new identity. Compare the safety number, then accept or block.
    IdentityChanged {
        /// The contact.
        contact: Contact,
    },
    /// A message has failed or is unconfirmed, for at least one recipient. Tell the user, then
    /// dismiss it.
    Undelivered {
        /// The message.
        message: Outgoing,
    },
    /// The store was found to be a copy, and has started afresh.
    Restored,
    /// Fetching is paused until messages are read.
    InboxFull,
    /// The last upload of prekeys failed. Each sync tries again.
    RefillFailed {
        /// Why, as a sentence. The device's status has the cause to match on.
        cause: String,
    },
    /// An account wrote in a later version's format. The message arrives after an upgrade.
    NewerFormat {
        /// The account.
        sender: String,
    },
    /// An account wrote something that breaks the protocol's rules, and it was dropped.
    Malformed {
        /// The account.
        sender: String,
    },
    /// Another device has added one to the account. If the user did not, they should unlink both.
    DeviceLinked {
        /// The new device.
        device: Device,
    },
    /// Another device has removed one from the account.
    DeviceUnlinked {
        /// The device that is gone.
        device: Device,
    },
    /// This device is linked, but the account's pins and blocks have not come, so it holds mail.
    /// Bring the device that approved it online, or else proceed without the account.
    AwaitingAccount,
    /// An event that these bindings have no type for.
    Other {
        /// What it is.
        description: String,
    },
}

impl From<client::Event> for Event {
    fn from(event: client::Event) -> Self {
        match event {
            client::Event::IdentityChanged(who) => Self::IdentityChanged { contact: who.into() },
            client::Event::Undelivered(message) => Self::Undelivered { message: message.into() },
            client::Event::Restored => Self::Restored,
            client::Event::InboxFull => Self::InboxFull,
            client::Event::RefillFailed(cause) => Self::RefillFailed { cause },
            client::Event::NewerFormat(name) => Self::NewerFormat { sender: name.to_string() },
            client::Event::Malformed(name) => Self::Malformed { sender: name.to_string() },
            client::Event::DeviceLinked(new) => Self::DeviceLinked { device: new.into() },
            client::Event::DeviceUnlinked(gone) => Self::DeviceUnlinked { device: gone.into() },
            client::Event::AwaitingAccount => Self::AwaitingAccount,
            other => Self::Other { description: format!("{other:?}") },
        }
    }
}

/// The present events, with a bound on their number.
#[derive(uniffi::Record)]
pub struct Events {
    /// All of them, but of the undelivered messages only the newest.
    pub events: Vec<Event>,
    /// How many undelivered messages are left out.
    pub omitted: u32,
}

impl From<client::Events> for Events {
    fn from(list: client::Events) -> Self {
        Self { events: each(list.events), omitted: list.omitted as u32 }
    }
}
