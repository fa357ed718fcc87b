use std::fmt;
use std::str::FromStr;

use kwaay_core::{Address, Name, Time};

use crate::Error;

/// A message for the app.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The sender's id for it. It is the same each time that the message is handed out.
    pub id: MessageId,
    /// The account that the keys prove it is from.
    pub from: Name,
    /// Which of that account's devices wrote it.
    pub device: u32,
    /// This account, or for a copy of what one of its other devices sent, the recipient.
    pub to: Name,
    /// When it was written, by the sender's clock.
    pub sent_at: Time,
    /// Its content, byte for byte.
    pub body: Vec<u8>,
}

impl Message {
    /// The body, if it is UTF-8.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.body).ok()
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} from {}, {} bytes)", self.id, self.from, self.body.len())
    }
}

/// 1 to 64 visible ASCII characters that name a message. It travels only inside the encryption.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(String);

impl MessageId {
    pub(crate) fn from_random(bytes: [u8; 16]) -> Self {
        Self(hex::encode(bytes))
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let valid = (1..=64).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_graphic());
        valid.then(|| Self(text.to_owned())).ok_or(Error::BadId)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A message that this device has accepted for sending.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outgoing {
    /// Its id.
    pub id: MessageId,
    /// Its recipient.
    pub to: Name,
    /// When it was accepted.
    pub sent_at: Time,
    /// The furthest that it has got with any of the recipient's devices.
    pub state: State,
    /// Why it is still queued, or why it failed.
    pub cause: Option<String>,
    /// How far it has got with each device, this account's other devices included.
    pub devices: Vec<(Address, State)>,
}

/// How far a message has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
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

impl State {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Sent => "sent",
            Self::Delivered => "delivered",
            Self::Unconfirmed => "unconfirmed",
            Self::Failed => "failed",
        }
    }
}

impl FromStr for State {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Queued, Self::Sent, Self::Delivered, Self::Unconfirmed, Self::Failed];
        all.into_iter().find(|state| state.as_str() == text).ok_or("not the state of a message")
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
