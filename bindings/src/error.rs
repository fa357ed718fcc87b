use kwaay_client::{Error, StoreError};
use kwaay_core::{BatchError, DecodeError, DecryptError, EncryptError, VerifyError};

/// Why a call failed. The message is one sentence for the user, and the store is whole.
#[derive(Debug, thiserror::Error, uniffi::Error)]
#[uniffi(flat_error)]
pub enum KwaayError {
    /// A name, id, code, URL or setting cannot be used.
    #[error("{0}")]
    InvalidArgument(String),
    /// The message is over 1 MiB.
    #[error("{0}")]
    TooLarge(String),
    /// The folder holds no device.
    #[error("{0}")]
    NoDevice(String),
    /// The folder holds a registered device already.
    #[error("{0}")]
    AlreadyRegistered(String),
    /// The key or passphrase does not open the store.
    #[error("{0}")]
    WrongKey(String),
    /// The store cannot be read or written.
    #[error("{0}")]
    Store(String),
    /// Someone else has the name.
    #[error("{0}")]
    NameTaken(String),
    /// The server has no such account.
    #[error("{0}")]
    UnknownAccount(String),
    /// The server has forgotten or removed this device.
    #[error("{0}")]
    UnknownDevice(String),
    /// No device of the account has approved this one yet.
    #[error("{0}")]
    NotLinked(String),
    /// A device cannot be linked or unlinked.
    #[error("{0}")]
    Link(String),
    /// The other side uses other algorithms.
    #[error("{0}")]
    SuiteMismatch(String),
    /// The contact is blocked.
    #[error("{0}")]
    Blocked(String),
    /// The identity to accept is not the one that the user saw.
    #[error("{0}")]
    WrongSafetyNumber(String),
    /// The server cannot be reached, or asks for a pause.
    #[error("{0}")]
    TryLater(String),
    /// The server refused for good, or its answer makes no sense.
    #[error("{0}")]
    Refused(String),
    /// This device's clock is far from the server's.
    #[error("{0}")]
    Clock(String),
    /// A secret that works once was used again.
    #[error("{0}")]
    Spent(String),
    /// Bytes are malformed, or fail a public check. No secret was touched.
    #[error("{0}")]
    Rejected(String),
    /// The batch gave no keys, and its prekey is spent.
    #[error("{0}")]
    BatchFailed(String),
    /// A message did not decrypt. The session is as it was.
    #[error("{0}")]
    Decrypt(String),
    /// The call cannot be made in the present state.
    #[error("{0}")]
    InvalidState(String),
}

impl From<Error> for KwaayError {
    fn from(error: Error) -> Self {
        let kind = match &error {
            error if error.is_temporary() => Self::TryLater,
            Error::Name(_)
            | Error::BadId
            | Error::IdInUse(_)
            | Error::PoolTooLarge
            | Error::Settings(_)
            | Error::OwnAccount
            | Error::Store(StoreError::EmptyPassphrase) => Self::InvalidArgument,
            Error::TooLarge => Self::TooLarge,
            Error::Store(StoreError::Missing(_)) => Self::NoDevice,
            Error::AlreadyRegistered(_) => Self::AlreadyRegistered,
            Error::Store(StoreError::WrongKey(_) | StoreError::OtherKind { .. }) => Self::WrongKey,
            Error::Store(_) => Self::Store,
            Error::NameTaken => Self::NameTaken,
            Error::UnknownAccount(_) => Self::UnknownAccount,
            Error::UnknownDevice => Self::UnknownDevice,
            Error::NotLinked => Self::NotLinked,
            Error::Roster(_) => Self::Link,
            Error::SuiteMismatch { .. } => Self::SuiteMismatch,
            Error::Blocked(_) => Self::Blocked,
            Error::WrongSafetyNumber(_) => Self::WrongSafetyNumber,
            Error::Refused(_) | Error::BadAnswer(_) => Self::Refused,
            Error::Clock { .. } => Self::Clock,
            _ => Self::InvalidState,
        };
        kind(error.to_string())
    }
}

impl From<DecodeError> for KwaayError {
    fn from(error: DecodeError) -> Self {
        Self::Rejected(error.to_string())
    }
}

impl From<VerifyError> for KwaayError {
    fn from(error: VerifyError) -> Self {
        match error {
            VerifyError::SuiteMismatch { .. } => Self::SuiteMismatch(error.to_string()),
            _ => Self::Rejected(error.to_string()),
        }
    }
}

impl From<BatchError> for KwaayError {
    fn from(error: BatchError) -> Self {
        match error {
            BatchError::Empty | BatchError::TooLarge => Self::Rejected(error.to_string()),
            _ => Self::BatchFailed(error.to_string()),
        }
    }
}

impl From<EncryptError> for KwaayError {
    fn from(error: EncryptError) -> Self {
        match error {
            EncryptError::TooLarge => Self::TooLarge(error.to_string()),
            _ => Self::InvalidState(error.to_string()),
        }
    }
}

impl From<DecryptError> for KwaayError {
    fn from(error: DecryptError) -> Self {
        Self::Decrypt(error.to_string())
    }
}

pub(crate) type Result<T, E = KwaayError> = std::result::Result<T, E>;
