use kwaay_core::Name;
use kwaay_proto::Code;

use crate::Error;

/// Why a message waits, has failed or is unconfirmed, or why prekeys were not published.
///
/// Its `Display` is a stable name such as `mailbox-full`, and [`Cause::describe`] is a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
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

impl Cause {
    /// A sentence for the user, about a message to `to`.
    pub fn describe(self, to: &Name) -> String {
        match self {
            Self::UnknownAccount => Error::UnknownAccount(to.clone()).to_string(),
            Self::AccountDeleted => format!("the account {to} has been deleted"),
            Self::SuiteMismatch => {
                format!("{to} uses another suite; both must be set up with the same")
            }
            Self::NewerFormat => Error::NewerFormat(to.clone()).to_string(),
            Self::IdentityChanged => format!("the identity of {to} has changed"),
            Self::StaleDevices => format!(
                "the server still lists a device that {to} has removed; {to} must unlink it again"
            ),
            Self::Blocked => format!("{to} was blocked"),
            Self::Forgotten => format!("{to} was removed from the contacts"),
            Self::Cancelled => "it was cancelled".into(),
            Self::TooLarge => "it is larger than the server allows".into(),
            Self::Expired => "no receipt came in 30 days".into(),
            Self::SenderUnlinked => "the device that wrote it was unlinked".into(),
            Self::SenderDeleted => "this account was removed from the server".into(),
            Self::AwaitingAccount => "this device has not got the account's contacts yet".into(),
            Self::Uploading => "its attachments are not uploaded yet".into(),
            Self::OverQuota => "this account has as many files on the server as it may".into(),
            Self::MailboxFull => format!("the mailbox of {to} is full"),
            Self::NoPrekeys => format!("{to} has no prekeys left until it comes online"),
            Self::TooManyClaims => format!("this account has claimed too many prekeys of {to}"),
            Self::NoSenderPrekey => "this device has no prekey to start a conversation with".into(),
            Self::Unreachable => "the server cannot be reached".into(),
            Self::Busy => "the server asks for a pause".into(),
            Self::UnknownDevice => "the server does not know this device".into(),
            Self::NotLinked => Error::NotLinked.to_string(),
            Self::Clock => {
                "this device's clock is far from the server's; set the date and time".into()
            }
            Self::Refused => "the server refused".into(),
            Self::BadAnswer => "the server's answer is not valid".into(),
            Self::Store => "the store cannot be read or written".into(),
        }
    }
}

impl From<&Error> for Cause {
    fn from(error: &Error) -> Self {
        match (error, error.code()) {
            (_, Some(Code::TooLarge)) => Self::TooLarge,
            (_, Some(Code::OverQuota)) => Self::OverQuota,
            (_, Some(Code::MailboxFull)) => Self::MailboxFull,
            (_, Some(Code::NoPrekeys)) => Self::NoPrekeys,
            (_, Some(Code::TooManyClaims)) => Self::TooManyClaims,
            (Error::UnknownAccount(_), _) | (_, Some(Code::UnknownAccount)) => Self::UnknownAccount,
            (Error::SuiteMismatch { .. }, _) => Self::SuiteMismatch,
            (Error::NewerFormat(_), _) => Self::NewerFormat,
            (Error::Unreachable(_) | Error::Settings(_), _) => Self::Unreachable,
            (Error::Busy { .. }, _) => Self::Busy,
            (Error::Removed(crate::Removed::Unlinked), _) => Self::SenderUnlinked,
            (Error::Removed(_), _) => Self::SenderDeleted,
            (Error::UnknownDevice | Error::WrongServer(_), _) => Self::UnknownDevice,
            (Error::NotLinked, _) => Self::NotLinked,
            (Error::Clock { .. }, _) => Self::Clock,
            (Error::BadAnswer(_) | Error::OldServer, _) => Self::BadAnswer,
            (Error::Store(_) | Error::File(_), _) => Self::Store,
            _ => Self::Refused,
        }
    }
}
