use std::time::SystemTime;

use kwaay_client::{self as client, State};

use super::each;

/// A message that one of this account's devices has accepted for sending.
#[derive(uniffi::Record)]
pub struct Outgoing {
    /// Its id.
    pub id: String,
    /// Its recipient. Of several, the first that `state` is true of.
    pub recipient: String,
    /// When it was accepted.
    pub sent_at: SystemTime,
    /// The furthest that it has got with any of the recipient's devices. For several recipients,
    /// the least among those for whom it has not failed.
    pub state: Delivery,
    /// Why it is still queued or has ended undelivered, as a sentence.
    pub cause: Option<String>,
    /// The same, to match on.
    pub reason: Option<Cause>,
    /// The number of the device that wrote it.
    pub author: u32,
    /// For a message to many, its conversation.
    pub conversation: Option<String>,
    /// How far it has got with each recipient, by name.
    pub members: Vec<Member>,
}

impl From<client::Outgoing> for Outgoing {
    fn from(message: client::Outgoing) -> Self {
        Self {
            id: message.id.to_string(),
            recipient: message.to.to_string(),
            sent_at: message.sent_at.into(),
            state: message.state.into(),
            cause: message.cause,
            reason: message.reason.map(Into::into),
            author: message.author,
            conversation: message.conversation,
            members: each(message.members),
        }
    }
}

/// One recipient of a message.
#[derive(uniffi::Record)]
pub struct Member {
    /// Its account.
    pub name: String,
    /// The furthest that the message has got with any of its devices.
    pub state: Delivery,
    /// Why it is still queued or has ended undelivered.
    pub reason: Option<Cause>,
    /// Its half of the safety number, of the identity that the message is addressed to.
    pub code: Option<String>,
}

impl From<client::Member> for Member {
    fn from(member: client::Member) -> Self {
        Self {
            name: member.name.to_string(),
            state: member.state.into(),
            reason: member.reason.map(Into::into),
            code: member.code.map(|code| code.to_string()),
        }
    }
}

/// A change of a message's state for one recipient.
#[derive(uniffi::Record)]
pub struct Tick {
    /// The message.
    pub id: String,
    /// The number of the device that wrote it.
    pub author: u32,
    /// Its conversation, if it went to many.
    pub conversation: Option<String>,
    /// The recipient.
    pub recipient: String,
    /// The new state.
    pub state: Delivery,
    /// Why it has ended undelivered.
    pub reason: Option<Cause>,
}

impl From<client::Tick> for Tick {
    fn from(tick: client::Tick) -> Self {
        Self {
            id: tick.id.to_string(),
            author: tick.author,
            conversation: tick.conversation,
            recipient: tick.to.to_string(),
            state: tick.state.into(),
            reason: tick.reason.map(Into::into),
        }
    }
}

/// How far a message has got.
#[derive(uniffi::Enum)]
pub enum Delivery {
    /// It is safe in the outbox, and the next sync tries again.
    Queued,
    /// The server has it.
    Sent,
    /// The recipient has stored it and said so, end to end.
    Delivered,
    /// It has ended with no receipt. It may or may not have arrived.
    Unconfirmed,
    /// It has ended, and did not arrive.
    Failed,
}

impl From<State> for Delivery {
    fn from(state: State) -> Self {
        match state {
            State::Queued => Self::Queued,
            State::Sent => Self::Sent,
            State::Delivered => Self::Delivered,
            State::Unconfirmed => Self::Unconfirmed,
            State::Failed => Self::Failed,
        }
    }
}

/// Defines the client's causes anew, under the same names.
macro_rules! causes {
    ($(#[doc = $why:literal] $cause:ident,)+) => {
        /// Why a message waits, has failed or is unconfirmed, or why prekeys were not published.
        #[derive(uniffi::Enum)]
        pub enum Cause {
            $(#[doc = $why] $cause,)+
            /// One that these bindings have no name for.
            Other,
        }

        impl From<client::Cause> for Cause {
            fn from(cause: client::Cause) -> Self {
                match cause {
                    $(client::Cause::$cause => Self::$cause,)+
                    _ => Self::Other,
                }
            }
        }
    };
}

causes! {
    /// The server has no account of that name.
    UnknownAccount,
    /// The recipient's account was there, and is gone.
    AccountDeleted,
    /// The recipient uses another suite.
    SuiteMismatch,
    /// The recipient uses a suite of a later version.
    NewerFormat,
    /// The recipient's identity has changed.
    IdentityChanged,
    /// The server lists a device of the recipient that is known to be removed.
    StaleDevices,
    /// The recipient was blocked.
    Blocked,
    /// The recipient was forgotten.
    Forgotten,
    /// It was cancelled.
    Cancelled,
    /// The server does not take one so large.
    TooLarge,
    /// Its 30 days are over.
    Expired,
    /// The device that was sending it was removed from the account.
    SenderUnlinked,
    /// This account was deleted or banned.
    SenderDeleted,
    /// This device does not have its account's pins yet.
    AwaitingAccount,
    /// Its attachments are not whole on the server yet.
    Uploading,
    /// This account has as many files on the server as it may.
    OverQuota,
    /// The recipient's mailbox is full.
    MailboxFull,
    /// The recipient has no prekey on offer.
    NoPrekeys,
    /// This account has claimed too many of the recipient's prekeys.
    TooManyClaims,
    /// The server did not take the prekey that a new conversation needs.
    NoSenderPrekey,
    /// No answer came from the server.
    Unreachable,
    /// The server asks for a pause.
    Busy,
    /// The server does not know this device.
    UnknownDevice,
    /// This device is not linked yet.
    NotLinked,
    /// This device's clock is far off.
    Clock,
    /// The server refused for another reason.
    Refused,
    /// The server's answer makes no sense.
    BadAnswer,
    /// The store or a file cannot be read or written.
    Store,
}
