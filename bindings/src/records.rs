//! What a client hands out: plain data, with nothing to close.

use std::fmt;
use std::time::SystemTime;

use kwaay_client::{self as client, State};

/// A message for the app.
#[derive(uniffi::Record)]
#[uniffi::export(Debug, Display)]
pub struct Message {
    /// The sender's id for it. It is the same each time that the message is handed out.
    pub id: String,
    /// The account that the keys prove it is from.
    pub sender: String,
    /// Which of that account's devices wrote it.
    pub device: u32,
    /// This account, or for a copy of what one of its other devices sent, the recipient.
    pub recipient: String,
    /// When it was written, by the sender's clock.
    pub sent_at: SystemTime,
    /// Its content, byte for byte.
    pub body: Vec<u8>,
    /// The body, if it is UTF-8.
    pub text: Option<String>,
}

impl From<&client::Message> for Message {
    fn from(message: &client::Message) -> Self {
        Self {
            id: message.id.to_string(),
            sender: message.from.to_string(),
            device: message.device,
            recipient: message.to.to_string(),
            sent_at: message.sent_at.into(),
            body: message.body.clone(),
            text: message.text().map(Into::into),
        }
    }
}

/// Keeps the content out of logs.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} from {}, {} bytes)", self.id, self.sender, self.body.len())
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A message that this device has accepted for sending.
#[derive(Debug, uniffi::Record)]
#[uniffi::export(Debug)]
pub struct Outgoing {
    /// Its id.
    pub id: String,
    /// Its recipient.
    pub recipient: String,
    /// When it was accepted.
    pub sent_at: SystemTime,
    /// The furthest that it has got with any of the recipient's devices.
    pub state: Delivery,
    /// Why it is still queued, or why it failed.
    pub cause: Option<String>,
}

impl From<client::Outgoing> for Outgoing {
    fn from(message: client::Outgoing) -> Self {
        Self {
            id: message.id.to_string(),
            recipient: message.to.to_string(),
            sent_at: message.sent_at.into(),
            state: match message.state {
                State::Queued => Delivery::Queued,
                State::Sent => Delivery::Sent,
                State::Delivered => Delivery::Delivered,
                State::Unconfirmed => Delivery::Unconfirmed,
                State::Failed => Delivery::Failed,
            },
            cause: message.cause,
        }
    }
}

/// How far a message has got.
#[derive(Debug, uniffi::Enum)]
pub enum Delivery {
    /// It is safe in the outbox, and the next sync tries again.
    Queued,
    /// The server has it.
    Sent,
    /// The recipient has stored it and said so, end to end.
    Delivered,
    /// No receipt came in 30 days. It may or may not have arrived.
    Unconfirmed,
    /// It was refused for good.
    Failed,
}

/// An account that this device has written to, heard from or blocked.
#[derive(Debug, uniffi::Record)]
#[uniffi::export(Debug)]
pub struct Contact {
    /// Its name.
    pub name: String,
    /// The 60 digits to compare with its owner: those of the new identity, if it has changed.
    pub safety_number: Option<String>,
    /// The numbers of its devices.
    pub devices: Vec<u32>,
    /// Whether it has a new identity that is not accepted yet. Nothing is sent to it until then.
    pub changed: bool,
    /// How many of its messages wait for that.
    pub held: u32,
    /// Whether it is blocked.
    pub blocked: bool,
}

impl From<client::Contact> for Contact {
    fn from(contact: client::Contact) -> Self {
        let client::Contact { name, safety_number, devices, changed, held, blocked, .. } = contact;
        let safety_number = safety_number.map(|number| number.to_string());
        Self { name: name.to_string(), safety_number, devices, changed, held, blocked }
    }
}

/// Something that the user must know or decide. It is listed until that is done.
#[derive(Debug, uniffi::Enum)]
#[uniffi::export(Debug)]
pub enum Event {
    /// A contact has a new identity. Compare the safety number, then accept or block.
    IdentityChanged {
        /// The contact.
        contact: Contact,
    },
    /// A message has failed or is unconfirmed. Tell the user, then dismiss it.
    Undelivered {
        /// The message.
        message: Outgoing,
    },
    /// The store was found to be an old copy, and has started afresh.
    Restored,
    /// Fetching is paused until messages are read, or held ones accepted or dropped.
    InboxFull,
    /// The last upload of prekeys failed. Each sync tries again.
    RefillFailed {
        /// Why.
        cause: String,
    },
    /// An account wrote in a later version's format. The message arrives after an upgrade.
    NewerFormat {
        /// The account.
        sender: String,
    },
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
            other => Self::Other { description: format!("{other:?}") },
        }
    }
}

/// A device of this account.
#[derive(Debug, uniffi::Record)]
#[uniffi::export(Debug)]
pub struct Device {
    /// Its number, for unlinking it.
    pub number: u32,
    /// The code that it showed to be linked.
    pub code: String,
}

impl From<client::Device> for Device {
    fn from(device: client::Device) -> Self {
        Self { number: device.number, code: device.code.to_string() }
    }
}

/// A device's state, as its store has it.
#[derive(Debug, uniffi::Record)]
#[uniffi::export(Debug)]
pub struct Status {
    /// The server's address.
    pub server: Option<String>,
    /// This account's half of every safety number. All its devices show the same.
    pub account_code: Option<String>,
    /// This account's devices.
    pub devices: Vec<Device>,
    /// How many messages are unread.
    pub unread: u32,
    /// The messages that are not delivered, but for dismissed ones.
    pub undelivered: Vec<Outgoing>,
}

impl From<client::Status> for Status {
    fn from(status: client::Status) -> Self {
        Self {
            server: status.server,
            account_code: status.account_code.map(|code| code.to_string()),
            devices: each(status.devices),
            unread: status.unread,
            undelivered: each(status.undelivered),
        }
    }
}

/// The prekeys that are ready for use.
#[derive(Debug, uniffi::Record)]
#[uniffi::export(Debug)]
pub struct Pools {
    /// One-time prekeys on the server.
    pub one_time: u32,
    /// Shared prekeys on the server.
    pub shared: u32,
    /// Published sender prekeys that are not spent.
    pub sender: u32,
}

impl From<client::Pools> for Pools {
    fn from(pools: client::Pools) -> Self {
        let [one_time, shared, sender] =
            [pools.one_time, pools.shared, pools.sender].map(|count| count as u32);
        Self { one_time, shared, sender }
    }
}

pub(crate) fn each<A, B: From<A>>(items: impl IntoIterator<Item = A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}
