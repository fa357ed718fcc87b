use std::path::PathBuf;

use kwaay_core::{Name, NameError, RosterError, Suite};
use kwaay_proto::{Code, MAX_BODY, Refusal};

use crate::{KeyKind, MAX_POOL, MessageId, SettingsError, TransportError};

/// Why a call did nothing, or stopped early. The store is whole after every error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name or code is malformed.
    #[error(transparent)]
    Name(#[from] NameError),
    /// A message id is malformed.
    #[error("a message id has 1 to 64 ASCII letters, digits or punctuation marks")]
    BadId,
    /// The id was given to another message.
    #[error("the id {0} already belongs to another message; choose a new one")]
    IdInUse(MessageId),
    /// The message is over [`MAX_BODY`].
    #[error("the message is over the limit of 1 MiB ({MAX_BODY} bytes); split it")]
    TooLarge,
    /// The pool asked for is over [`MAX_POOL`].
    #[error("a device keeps at most {MAX_POOL} one-time prekeys")]
    PoolTooLarge,
    /// The server's address or authority cannot be used.
    #[error(transparent)]
    Settings(#[from] SettingsError),

    /// The folder holds a registered device already.
    #[error("this folder is already set up as {0}; use it as it is, or choose another folder")]
    AlreadyRegistered(Name),
    /// Someone else has the name.
    #[error(
        "the name is taken on this server; choose another, or link this device to that account"
    )]
    NameTaken,
    /// The server has forgotten or removed this device. The outbox is kept.
    #[error(
        "the server does not know this device; check its address, or register the same name again \
         from this folder"
    )]
    UnknownDevice,
    /// The account's other device has not approved this one.
    #[error("this device is not linked yet; approve its code on a device of the account")]
    NotLinked,
    /// A device cannot be linked or unlinked.
    #[error(transparent)]
    Roster(#[from] RosterError),

    /// The server has no such account.
    #[error("there is no account {0} on this server; check the spelling")]
    UnknownAccount(Name),
    /// The contact uses other algorithms.
    #[error(
        "{contact} uses the suite {theirs} and this device {ours}; both must be set up with the same"
    )]
    SuiteMismatch {
        /// The contact.
        contact: Name,
        /// This device's suite.
        ours: Suite,
        /// The contact's suite.
        theirs: Suite,
    },
    /// The contact is blocked.
    #[error("{0} is blocked; unblock them first")]
    Blocked(Name),
    /// This device's own account cannot be blocked or forgotten.
    #[error("that is this device's own account; to be rid of a device, unlink it")]
    OwnAccount,
    /// No conversation can start, because the server has not taken new sender prekeys. It is
    /// only ever the cause of a queued message.
    #[doc(hidden)]
    #[error("this device has no prekey to start a conversation with: {0}")]
    NoSenderPrekey(String),
    /// The identity to accept is not the one that the user saw.
    #[error("that is not the present safety number with {0}; compare it again")]
    WrongSafetyNumber(Name),

    /// No answer came. Try later.
    #[error(transparent)]
    Unreachable(#[from] TransportError),
    /// The server asks for a pause. Try later.
    #[error("the server says to try again in {seconds} s: {}", .reason.escape_debug())]
    Busy {
        /// How long to wait.
        seconds: u32,
        /// The server's words.
        reason: String,
    },
    /// The server refused for good.
    #[error("the server refused: {}", .0.message.escape_debug())]
    Refused(Refusal),
    /// The server's answer makes no sense.
    #[error("the server's answer is not valid: {0}")]
    BadAnswer(String),
    /// Expiry cannot be judged, so nothing was done.
    #[error(
        "this device's clock is {} hours {} the server's; set the date and time, then try again",
        .seconds.unsigned_abs() / 3600,
        if *.seconds > 0 { "ahead of" } else { "behind" }
    )]
    Clock {
        /// How far ahead this device is.
        seconds: i64,
    },
    /// The server has heard of prekeys that this store never spent, so it has dropped its prekeys
    /// and sessions. Once, that is a late request from before a restore. Try again.
    #[error(
        "another copy of this device has been in use; try again, and if this repeats, keep only \
         one copy and link further devices instead"
    )]
    Cloned,

    /// An earlier [`Unread`](crate::Unread) of this client is still held.
    #[error("messages are already being read; mark them read or drop them first")]
    AlreadyReading,
    /// The store cannot be opened, read or written.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// Whether the same call may well work later, with nothing changed.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Busy { .. } | Self::Cloned)
    }

    pub(crate) fn code(&self) -> Option<Code> {
        if let Self::Refused(refusal) = self { Code::try_from(refusal.code).ok() } else { None }
    }

    /// Whether it concerns one request only, so that other work can go on.
    pub(crate) fn is_the_servers(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_) | Self::Busy { .. } | Self::Refused(_) | Self::BadAnswer(_)
        )
    }
}

/// What is wrong with the store.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The folder holds no device.
    #[error("there is no device in {}; register one there first", .0.display())]
    Missing(PathBuf),
    /// The key or passphrase does not open it.
    #[error("the {0} does not open this store; use the one that it was set up with")]
    WrongKey(KeyKind),
    /// It is locked with another kind of key.
    #[error("this store is opened with a {expected}, not a {given}")]
    OtherKind {
        /// What it was set up with.
        expected: KeyKind,
        /// What was given.
        given: KeyKind,
    },
    /// An empty passphrase would protect nothing.
    #[error("the passphrase is empty; give one, or use a key file")]
    EmptyPassphrase,
    /// A later version wrote it. It is untouched.
    #[error(
        "the store has format version {found}, and this software knows up to {known}; upgrade it"
    )]
    Newer {
        /// The store's version.
        found: i32,
        /// The latest that this software reads.
        known: i32,
    },
    /// There is no room to write.
    #[error("the disk is full; free some space and try again (nothing was lost)")]
    DiskFull,
    /// Something in it does not decode.
    #[error("the store is damaged ({0}); restore it from a backup")]
    Damaged(String),
    /// A file cannot be used.
    #[error("cannot use {}: {source}", .path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// SQLite failed.
    #[error("the store cannot be read or written ({0}); check the disk and its free space")]
    Database(String),
}

impl StoreError {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| match source.kind() {
            std::io::ErrorKind::StorageFull => Self::DiskFull,
            _ => Self::File { path: path.into(), source },
        }
    }

    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, DiskFull, NotADatabase};
        Self::Store(match error.sqlite_error_code() {
            Some(DiskFull) => StoreError::DiskFull,
            Some(DatabaseCorrupt | NotADatabase) => StoreError::damaged(error),
            _ => StoreError::Database(error.to_string()),
        })
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
