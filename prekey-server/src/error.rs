use std::fmt::Display;
use std::time::Duration;

use kwaay_proto::{Code, Refusal};

/// Why the server could not do what its operator asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The database cannot be reached or read.
    #[error("cannot open the database {location}: {cause}")]
    Open {
        /// The database, without its password.
        location: String,
        /// What went wrong.
        cause: String,
    },
    /// A later version of the server has migrated the database.
    #[error(
        "the database {location} has schema version {found}, newer than this kwaay-server's \
         {known}; it was left untouched, so upgrade kwaay-server"
    )]
    Newer {
        /// The database, without its password.
        location: String,
        /// Its version.
        found: i64,
        /// The latest that this version knows.
        known: i64,
    },
    /// The database is missing or has none of the server's tables, and `Options::create` is off.
    #[error("no server has run on the database {0}; give the --database that `serve` has")]
    Unused(String),
    /// Another process serves the SQLite file.
    #[error(
        "another server is running on {0}; stop it first, or move to PostgreSQL to run several"
    )]
    InUse(String),
    /// The disk has no room for an envelope.
    #[error("the database's disk is nearly full")]
    Full,
    /// A copy never overwrites or merges.
    #[error("{0} already holds data; choose a new or empty database")]
    NotEmpty(String),
    /// A statement or a commit failed.
    #[error("the database failed: {0}")]
    Database(String),
    /// The S3-compatible storage for files cannot be used.
    #[error("the bucket for files failed: {0}")]
    Bucket(String),
    /// A certificate, key or URL cannot be used.
    #[error("{0}")]
    Setup(String),
}

impl Error {
    pub(crate) fn database(cause: impl Display) -> Self {
        Self::Database(cause.to_string())
    }
}

#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.to_string())
    }
}

/// Why a call did nothing.
#[derive(Debug)]
pub(crate) enum Fault {
    Refused(Refusal),
    Failed(Error),
}

pub(crate) type Outcome<T> = Result<T, Fault>;

impl Fault {
    /// A refusal that waiting will not change.
    pub fn new(code: Code, message: impl Display) -> Self {
        Self::Refused(Refusal {
            code: code.into(),
            message: message.to_string(),
            retry_after: 0,
            ..Default::default()
        })
    }

    /// A refusal that says when to try again.
    pub fn later(code: Code, wait: Duration, message: impl Display) -> Self {
        let retry_after = (wait.as_secs_f64().ceil() as u32).max(1);
        Self::Refused(Refusal {
            code: code.into(),
            message: message.to_string(),
            retry_after,
            ..Default::default()
        })
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Code::Invalid, message)
    }

    /// Something that was checked on its way into the database does not decode on its way out.
    pub fn damaged(cause: impl Display) -> Self {
        Self::Failed(Error::Database(format!("it holds damaged data: {cause}")))
    }

    pub fn unknown_token() -> Self {
        Self::new(Code::UnknownToken, "the server knows no device with this token")
    }

    pub fn unknown_account(name: impl Display) -> Self {
        Self::new(Code::UnknownAccount, format!("there is no account named {name}"))
    }

    /// What the caller is told. The cause of a failure goes to the log instead.
    pub fn into_refusal(self) -> Refusal {
        match self {
            Self::Refused(refusal) => refusal,
            Self::Failed(error) => {
                tracing::error!(%error, "a call failed");
                let message = "the server's database failed; try again later".into();
                Refusal {
                    code: Code::Internal.into(),
                    message,
                    retry_after: 1,
                    ..Default::default()
                }
            }
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
