use crate::Suite;

/// Some bytes are not what they were taken for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The input ends early.
    #[error("the {0} is cut short")]
    Truncated(&'static str),
    /// The input goes on past its end, or past any valid size.
    #[error("the {0} is too long")]
    TooLong(&'static str),
    /// The input is in a format that this version does not know.
    #[error("the {what} has format version {found}, which this software does not know; upgrade it")]
    Version {
        /// What was being read.
        what: &'static str,
        /// Its version.
        found: u8,
    },
    /// The input is in a suite that this version does not know. That is a newer format too.
    #[error("the suite with code {0} is newer than this software; upgrade it")]
    UnknownSuite(u8),
    /// A field holds a value that it may not.
    #[error("the {0} is not valid")]
    Invalid(&'static str),
    /// A key is malformed.
    #[error(transparent)]
    Key(#[from] kwaay_primitives::Error),
    /// A split-KEM key or ciphertext is malformed.
    #[error("bad split-KEM data: {0}")]
    SplitKem(#[from] kwaay_split_kem::DecodeError),
}

/// A prekey or handshake failed a public check. No secret was touched.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// It is malformed.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// Suites are not negotiated.
    #[error("one side uses the suite {ours} and the other {theirs}; both must use the same")]
    SuiteMismatch {
        /// The suite that was expected.
        ours: Suite,
        /// The suite that was found.
        theirs: Suite,
    },
    /// It names another address or identity.
    #[error("the prekey belongs to someone else")]
    WrongOwner,
    /// The signature or the Merkle path is wrong.
    #[error("the prekey's signature does not verify")]
    BadSignature,
    /// Its batch is over 90 days old.
    #[error("the prekey has expired; get a fresh one, or check this device's clock")]
    Expired,
    /// Its batch claims to live longer than any may.
    #[error("the prekey comes from the future; check the clocks of both devices")]
    FromTheFuture,
    /// The handshake was made for another prekey.
    #[error("the handshake is for another prekey")]
    WrongPrekey,
}
