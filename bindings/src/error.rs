use kwaay_client::{
    Code, Error, FileError, InputError, NetworkFault, Removed, RosterError, Setting, StoreError,
};
use kwaay_core::{BatchError, DecodeError, DecryptError, EncryptError, VerifyError};

/// Defines the classes of error, and the faults that each of them covers.
macro_rules! errors {
    ($(#[doc = $about:literal] $class:ident { $(#[doc = $why:literal] $fault:ident,)+ })+) => {
        /// Why a call failed. The store is whole.
        #[derive(Debug, thiserror::Error, uniffi::Error)]
        pub enum KwaayError {
            $(
                #[doc = $about]
                #[error("{message}")]
                $class {
                    /// One sentence for the user.
                    message: String,
                    /// The exact cause, to match on.
                    fault: Fault,
                },
            )+
        }

        /// The exact cause of an error.
        #[derive(Clone, Copy, Debug, uniffi::Enum)]
        pub enum Fault {
            $($(#[doc = $why] $fault,)+)+
        }

        impl Fault {
            /// The error of this fault's class.
            pub(crate) fn error(self, message: impl ToString) -> KwaayError {
                let (message, fault) = (message.to_string(), self);
                match self {
                    $($(Self::$fault)|+ => KwaayError::$class { message, fault },)+
                }
            }
        }
    };
}

errors! {
    /// A name, id, code, URL or setting cannot be used.
    InvalidArgument {
        /// A name or a link code is malformed.
        BadName,
        /// A message's id is malformed.
        BadId,
        /// The id belongs to another message.
        IdInUse,
        /// This device has sent no message with the id.
        UnknownMessage,
        /// The list of recipients names no other account.
        NoRecipients,
        /// There are over 1,000 recipients.
        TooManyRecipients,
        /// A conversation's id is malformed or missing.
        BadConversation,
        /// A content type or media type is malformed.
        BadContentType,
        /// There are over 32 attachments.
        TooManyFiles,
        /// An attachment's name is too long.
        BadFileName,
        /// An attachment's handle is malformed.
        BadHandle,
        /// A signal is over 4 KiB, or has attachments.
        BadSignal,
        /// A device's label is malformed.
        BadLabel,
        /// The folder's path is empty.
        BadFolder,
        /// The store's key is not 32 bytes, its passphrase is empty, or both were given.
        BadKey,
        /// The server's URL cannot be used.
        BadServer,
        /// The authority's certificate cannot be used.
        BadAuthority,
        /// The proxy's URL cannot be used.
        BadProxy,
        /// Too many prekeys were asked for.
        PoolTooLarge,
        /// The device's own account is no contact.
        OwnAccount,
    }
    /// The message is over 1 MiB, or an attachment over 1 GiB.
    TooLarge {
        /// The message is over 1 MiB.
        BodyTooLarge,
        /// An attachment is over 1 GiB.
        FileTooLarge,
    }
    /// The folder holds no device.
    NoDevice {
        /// The folder holds no device.
        NoDevice,
    }
    /// The folder holds a registered device already.
    AlreadyRegistered {
        /// The folder holds a registered device already.
        AlreadyRegistered,
    }
    /// The key or passphrase does not open the store.
    WrongKey {
        /// It is of the right kind, but another one.
        WrongKey,
        /// The store opens with another kind of key.
        OtherKindOfKey,
    }
    /// The store cannot be read or written.
    Store {
        /// A later version wrote the store.
        NewerStore,
        /// There is no room to write.
        DiskFull,
        /// Another process has held the store for a minute.
        StoreLocked,
        /// The store is damaged.
        StoreDamaged,
        /// The system refuses the store's files.
        StoreUnusable,
    }
    /// Someone else has the name.
    NameTaken {
        /// Someone else has the name.
        NameTaken,
    }
    /// The server has no such account.
    UnknownAccount {
        /// The server has no such account.
        UnknownAccount,
    }
    /// The server has forgotten or removed this device.
    UnknownDevice {
        /// The server has forgotten this device.
        UnknownDevice,
        /// The server at a new address does not hold this device.
        WrongServer,
        /// Another device removed this one.
        Unlinked,
        /// This device's account was deleted.
        AccountDeleted,
        /// This device's account is banned.
        Banned,
    }
    /// No device of the account has approved this one yet.
    NotLinked {
        /// No device of the account has approved this one yet.
        NotLinked,
    }
    /// A device cannot be linked or unlinked.
    Link {
        /// The account has no device with the number.
        NoSuchDevice,
        /// The last device cannot be unlinked.
        LastDevice,
        /// The account has, or has had, as many devices as it may.
        TooManyDevices,
        /// The new device has another suite than the account.
        DeviceOfOtherSuite,
        /// The change does not fit the account's list of devices.
        BadLink,
    }
    /// The other side uses other algorithms.
    SuiteMismatch {
        /// It has another suite.
        SuiteMismatch,
        /// It has a suite of a later version.
        NewerFormat,
    }
    /// The contact is blocked.
    Blocked {
        /// The contact is blocked.
        Blocked,
    }
    /// The identity to accept is not the one that the user saw.
    WrongSafetyNumber {
        /// That is not the contact's present safety number.
        WrongSafetyNumber,
    }
    /// The server cannot be reached, or asks for a pause.
    TryLater {
        /// No connection could be made.
        CannotConnect,
        /// The proxy could not be reached, or refused to connect.
        Proxy,
        /// The server's certificate is not trusted.
        Certificate,
        /// The server wants a client certificate.
        ClientKey,
        /// The connection broke.
        ConnectionLost,
        /// Nothing moved for too long.
        Stalled,
        /// Something answered that is no K-Waay server.
        ForeignServer,
        /// The server asks for a pause.
        Busy,
    }
    /// The server refused for good, or its answer makes no sense.
    Refused {
        /// The server wants an invite, or another one.
        InviteRequired,
        /// No device waits to be linked with the code.
        UnknownLinkCode,
        /// The server refused for another reason.
        Refused,
        /// The server is from an earlier release.
        OldServer,
        /// The server's answer makes no sense.
        BadAnswer,
    }
    /// This device's clock is far from the server's.
    Clock {
        /// This device's clock is far from the server's.
        Clock,
    }
    /// An attachment cannot be read, fetched or saved.
    File {
        /// The system refuses a file or folder, or it is missing.
        FileUnusable,
        /// The file changed while it was being read.
        FileChanged,
        /// The server no longer has the file.
        FileExpired,
        /// What the server gave is not what was sent.
        FileDamaged,
    }
    /// A secret that works once was used again.
    Spent {
        /// A secret that works once was used again.
        Spent,
    }
    /// Bytes are malformed, or fail a public check. No secret was touched.
    Rejected {
        /// Bytes are malformed, or fail a public check.
        Rejected,
    }
    /// The batch gave no keys, and its prekey is spent.
    BatchFailed {
        /// The batch gave no keys.
        BatchFailed,
    }
    /// A message did not decrypt. The session is as it was.
    Decrypt {
        /// A message did not decrypt.
        Decrypt,
    }
    /// The call cannot be made in the present state.
    InvalidState {
        /// The message to cancel is no longer queued.
        NotQueued,
        /// The contact's changed identity must be accepted first.
        NotAccepted,
        /// The client was opened before a fork.
        Forked,
        /// Anything else.
        Other,
    }
}

impl From<&Error> for Fault {
    fn from(error: &Error) -> Self {
        match error {
            Error::Name(_) => Self::BadName,
            Error::BadId => Self::BadId,
            Error::IdInUse(_) => Self::IdInUse,
            Error::TooLarge => Self::BodyTooLarge,
            Error::PoolTooLarge => Self::PoolTooLarge,
            Error::Input(InputError::NoRecipients) => Self::NoRecipients,
            Error::Input(InputError::TooManyRecipients) => Self::TooManyRecipients,
            Error::Input(InputError::Conversation) => Self::BadConversation,
            Error::Input(InputError::ContentType) => Self::BadContentType,
            Error::Input(InputError::TooManyFiles) => Self::TooManyFiles,
            Error::Input(InputError::FileName) => Self::BadFileName,
            Error::Input(InputError::Signal) => Self::BadSignal,
            Error::Input(InputError::Label) => Self::BadLabel,
            Error::Input(InputError::Handle) => Self::BadHandle,
            Error::File(FileError::TooLarge(_)) => Self::FileTooLarge,
            Error::File(FileError::Changed(_)) => Self::FileChanged,
            Error::File(FileError::Expired) => Self::FileExpired,
            Error::File(FileError::Damaged) => Self::FileDamaged,
            Error::File(_) => Self::FileUnusable,
            Error::UnknownMessage(_) => Self::UnknownMessage,
            Error::NotQueued(_) => Self::NotQueued,
            Error::Settings(error) => match error.setting {
                Setting::Authority => Self::BadAuthority,
                Setting::Proxy => Self::BadProxy,
                _ => Self::BadServer,
            },
            Error::AlreadyRegistered(_) => Self::AlreadyRegistered,
            Error::NameTaken => Self::NameTaken,
            Error::Removed(Removed::Unlinked) => Self::Unlinked,
            Error::Removed(Removed::AccountDeleted) => Self::AccountDeleted,
            Error::Removed(Removed::Banned) => Self::Banned,
            Error::UnknownDevice | Error::Removed(_) => Self::UnknownDevice,
            Error::WrongServer(_) => Self::WrongServer,
            Error::OldServer => Self::OldServer,
            Error::NotLinked => Self::NotLinked,
            Error::Roster(RosterError::UnknownDevice(_)) => Self::NoSuchDevice,
            Error::Roster(RosterError::LastDevice) => Self::LastDevice,
            Error::Roster(RosterError::TooMany | RosterError::Exhausted) => Self::TooManyDevices,
            Error::Roster(RosterError::Suite(_)) => Self::DeviceOfOtherSuite,
            Error::Roster(_) => Self::BadLink,
            Error::UnknownAccount(_) => Self::UnknownAccount,
            Error::SuiteMismatch { .. } => Self::SuiteMismatch,
            Error::NewerFormat(_) => Self::NewerFormat,
            Error::Blocked(_) => Self::Blocked,
            Error::OwnAccount => Self::OwnAccount,
            Error::WrongSafetyNumber(_) => Self::WrongSafetyNumber,
            Error::NotAccepted(_) => Self::NotAccepted,
            Error::Unreachable(error) => match error.fault {
                NetworkFault::Connect => Self::CannotConnect,
                NetworkFault::Proxy => Self::Proxy,
                NetworkFault::Certificate => Self::Certificate,
                NetworkFault::ClientKey => Self::ClientKey,
                NetworkFault::Stalled => Self::Stalled,
                NetworkFault::Foreign => Self::ForeignServer,
                _ => Self::ConnectionLost,
            },
            Error::Busy { .. } => Self::Busy,
            Error::Refused(refusal) => match refusal.code() {
                Code::InviteRequired => Self::InviteRequired,
                Code::UnknownLinkCode => Self::UnknownLinkCode,
                _ => Self::Refused,
            },
            Error::BadAnswer(_) => Self::BadAnswer,
            Error::Clock { .. } => Self::Clock,
            Error::Store(StoreError::Missing(_)) => Self::NoDevice,
            Error::Store(StoreError::WrongKey(_)) => Self::WrongKey,
            Error::Store(StoreError::OtherKind { .. }) => Self::OtherKindOfKey,
            Error::Store(StoreError::EmptyPassphrase) => Self::BadKey,
            Error::Store(StoreError::Newer { .. }) => Self::NewerStore,
            Error::Store(StoreError::DiskFull) => Self::DiskFull,
            Error::Store(StoreError::Locked) => Self::StoreLocked,
            Error::Store(StoreError::Damaged(_)) => Self::StoreDamaged,
            Error::Store(_) => Self::StoreUnusable,
            _ => Self::Other,
        }
    }
}

impl From<Error> for KwaayError {
    fn from(error: Error) -> Self {
        Fault::from(&error).error(error)
    }
}

impl From<DecodeError> for KwaayError {
    fn from(error: DecodeError) -> Self {
        Fault::Rejected.error(error)
    }
}

impl From<VerifyError> for KwaayError {
    fn from(error: VerifyError) -> Self {
        match error {
            VerifyError::SuiteMismatch { .. } => Fault::SuiteMismatch.error(error),
            _ => Fault::Rejected.error(error),
        }
    }
}

impl From<BatchError> for KwaayError {
    fn from(error: BatchError) -> Self {
        match error {
            BatchError::Empty | BatchError::TooLarge => Fault::Rejected.error(error),
            _ => Fault::BatchFailed.error(error),
        }
    }
}

impl From<EncryptError> for KwaayError {
    fn from(error: EncryptError) -> Self {
        match error {
            EncryptError::TooLarge => Fault::BodyTooLarge.error(error),
            _ => Fault::Other.error(error),
        }
    }
}

impl From<DecryptError> for KwaayError {
    fn from(error: DecryptError) -> Self {
        Fault::Decrypt.error(error)
    }
}

pub(crate) type Result<T, E = KwaayError> = std::result::Result<T, E>;
