use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use kwaay_core::{Name, NameError, RosterError, Suite};
use kwaay_proto::{Code, MAX_BODY, MAX_MEMBERS, Refusal};

use crate::format::MAX_ATTACHMENTS;
use crate::{KeyKind, MAX_POOL, MessageId, NetworkError, SettingsError};

/// Why a call did nothing, or stopped early. The store is whole after every error.
#[derive(Clone, Debug, thiserror::Error)]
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
    /// A part of a message, or a device's label, is malformed.
    #[error(transparent)]
    Input(#[from] InputError),
    /// An attachment cannot be read, fetched or saved.
    #[error(transparent)]
    File(#[from] FileError),
    /// There is no such message to cancel.
    #[error("this device has sent no message with the id {0}")]
    UnknownMessage(MessageId),
    /// Only a queued message can be cancelled.
    #[error("the message {0} is no longer queued, so it cannot be cancelled")]
    NotQueued(MessageId),
    /// The server's address, its authority, a client key or a proxy cannot be used.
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
    /// The server has forgotten this device. The outbox is kept.
    #[error(
        "the server does not know this device; check its address, or register the same name again \
         from this folder"
    )]
    UnknownDevice,
    /// The server has removed this device, and what it had queued has ended.
    #[error(transparent)]
    Removed(#[from] Removed),
    /// The server at a new address has not shown that it holds this device. It was given no
    /// token, and the address is not remembered.
    #[error("the server at {0} does not hold this device; check the address")]
    WrongServer(String),
    /// The server is from an earlier release.
    #[error("the server is too old for this version; ask its operator to upgrade it")]
    OldServer,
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
    /// The contact uses a suite of a later version.
    #[error("{0} uses a newer format than this version knows; upgrade it")]
    NewerFormat(Name),
    /// The contact is blocked.
    #[error("{0} is blocked; unblock them first")]
    Blocked(Name),
    /// This device's own account is no contact.
    #[error("that is this device's own account; to be rid of a device, unlink it")]
    OwnAccount,
    /// The identity to accept is not the one that the user saw.
    #[error("that is not the present safety number with {0}; compare it again")]
    WrongSafetyNumber(Name),
    /// The contact's identity has changed, and that is not accepted yet.
    #[error("the identity of {0} has changed; accept it first")]
    NotAccepted(Name),

    /// No answer came. Try later.
    #[error(transparent)]
    Unreachable(#[from] NetworkError),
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
        matches!(self, Self::Unreachable(_) | Self::Busy { .. })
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

/// What became of a device that the server no longer serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Removed {
    /// A device of its account removed it.
    #[error("this device was unlinked from its account; to use it again, link it in a new folder")]
    Unlinked,
    /// Its account was deleted.
    #[error("this device's account was deleted; register the name again to start anew")]
    AccountDeleted,
    /// The server's operator ended its account's access.
    #[error("this device's account is banned from the server")]
    Banned,
}

/// Which part of a call's input is malformed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The list of recipients is empty, or has only this account.
    #[error("the list of recipients names no other account")]
    NoRecipients,
    /// The list of recipients is too long.
    #[error("a message goes to at most {MAX_MEMBERS} accounts")]
    TooManyRecipients,
    /// The conversation's id.
    #[error("a conversation's id has 1 to 64 ASCII letters, digits or punctuation marks")]
    Conversation,
    /// The content type, or a file's media type.
    #[error("a content type has at most 127 printable ASCII characters")]
    ContentType,
    /// There are too many attachments.
    #[error("a message has at most {MAX_ATTACHMENTS} attachments")]
    TooManyFiles,
    /// A file's name.
    #[error("an attachment's name has at most 255 bytes")]
    FileName,
    /// An ephemeral message is too large, or has attachments.
    #[error("an ephemeral message has a body of at most 4 KiB, and no attachment")]
    Signal,
    /// A device's label.
    #[error("a device's label has at most 64 characters, and no control character")]
    Label,
    /// An attachment's handle.
    #[error("that is not the handle of an attachment; copy all of it")]
    Handle,
}

/// What is wrong with an attachment.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// A file or folder cannot be read or written.
    #[error("cannot use {path:?}: {source}")]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: Arc<io::Error>,
    },
    /// It is over [`MAX_FILE`](crate::MAX_FILE).
    #[error("{0:?} is over the limit of 1 GiB for an attachment")]
    TooLarge(PathBuf),
    /// It was written to while it was being read.
    #[error("{0:?} changed while it was being read; send it again once it is complete")]
    Changed(PathBuf),
    /// The server no longer has it.
    #[error("the attachment has expired, or was removed from the server; ask for it again")]
    Expired,
    /// What the server gave is not what was sent.
    #[error("the attachment is damaged, so nothing was saved; try again, or ask for it again")]
    Damaged,
}

impl FileError {
    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.into(), source: source.into() }
    }
}

/// What is wrong with the store.
#[derive(Clone, Debug, thiserror::Error)]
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
    /// Another process has been in the middle of a transaction for a minute.
    #[error("another process has held this store for a minute; resume it or end it")]
    Locked,
    /// Something in it does not decode.
    #[error("the store is damaged ({0}); restore it from a backup")]
    Damaged(String),
    /// A file cannot be used.
    #[error("cannot use {}: {source}", .path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: Arc<io::Error>,
    },
    /// SQLite failed.
    #[error("the store cannot be read or written ({0}); check the disk and its free space")]
    Database(String),
}

impl StoreError {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::StorageFull => Self::DiskFull,
            _ => Self::File { path: path.into(), source: source.into() },
        }
    }

    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseBusy, DatabaseCorrupt, DiskFull, NotADatabase};
        Self::Store(match error.sqlite_error_code() {
            Some(DiskFull) => StoreError::DiskFull,
            // The log's index could not grow.
            _ if error.sqlite_extended_error_code()
                == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) =>
            {
                StoreError::DiskFull
            }
            Some(DatabaseBusy) => StoreError::Locked,
            Some(DatabaseCorrupt | NotADatabase) => StoreError::damaged(error),
            _ => StoreError::Database(error.to_string()),
        })
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
