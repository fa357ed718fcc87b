use std::path::PathBuf;
use std::{fmt, io};

use x509_cert::der;

/// Why a connection failed. All but [`Error::InvalidName`] and [`Error::NotWritable`] end it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The caller's server name cannot be in a certificate.
    #[error("{0:?} is neither a DNS name nor an IP address")]
    InvalidName(String),
    /// The caller wrote too early or too late.
    #[error("cannot send before the handshake allows it, or after closing")]
    NotWritable,
    /// The peer speaks another protocol.
    #[error("the peer does not speak KEMTLS; check the address and port")]
    NotKemtls,
    /// The peer's hello is in a format that this version does not know.
    #[error("the peer speaks KEMTLS version {0}, and this software knows version 1; upgrade it")]
    Version(u8),
    /// A record or message does not decode.
    #[error("the peer sent a malformed {0}")]
    Malformed(&'static str),
    /// A record or message is out of place.
    #[error("the peer sent an unexpected {0}")]
    Unexpected(&'static str),
    /// A record is longer than RFC 8446 allows.
    #[error("the peer sent an oversized record")]
    RecordTooLong,
    /// A handshake message is longer than the configuration allows.
    #[error("the peer's handshake message has {len} bytes, and the limit is {limit}")]
    MessageTooLong {
        /// The announced length.
        len: usize,
        /// The configured limit.
        limit: usize,
    },
    /// The client chose a key exchange that the server does not accept.
    #[error("the key exchange {0:?} is not accepted")]
    UnsupportedKem(String),
    /// A KEM public key or ciphertext is invalid.
    #[error("the peer's key share is invalid: {0}")]
    KeyShare(#[from] kwaay_primitives::Error),
    /// The peer's certificate was refused.
    #[error("the peer's certificate {0}")]
    Certificate(#[from] CertificateError),
    /// The server wants a client certificate, and the client has none.
    #[error("the server requires a client certificate")]
    CertificateRequired,
    /// A record does not authenticate.
    #[error("a record does not decrypt: it was changed, or one side lacks its secret key")]
    BadRecord,
    /// The peer's Finished message does not match.
    #[error("the handshake was changed on the way, or one side lacks its secret key")]
    BadFinished,
    /// The peer gave up. During a handshake, anyone on the path can forge this.
    #[error("the peer ended the connection: {0}")]
    Alert(Alert),
    /// The transport ended without close_notify.
    #[error("the connection was cut without close_notify; data may be missing")]
    Truncated,
    /// The handshake took too long.
    #[error("the handshake timed out")]
    TimedOut,
}

impl Error {
    /// The alert that tells the peer about this error, if it should hear of it.
    pub fn alert(&self) -> Option<Alert> {
        Some(match self {
            Self::InvalidName(_) | Self::NotWritable | Self::Alert(_) => return None,
            Self::NotKemtls | Self::Version(_) => Alert::PROTOCOL_VERSION,
            Self::Malformed(_) | Self::Truncated => Alert::DECODE_ERROR,
            Self::Unexpected(_) => Alert::UNEXPECTED_MESSAGE,
            Self::RecordTooLong => Alert::RECORD_OVERFLOW,
            Self::MessageTooLong { .. } | Self::KeyShare(_) => Alert::ILLEGAL_PARAMETER,
            Self::UnsupportedKem(_) => Alert::HANDSHAKE_FAILURE,
            Self::Certificate(CertificateError::Untrusted) => Alert::UNKNOWN_CA,
            Self::Certificate(CertificateError::Expired | CertificateError::NotYetValid) => {
                Alert::CERTIFICATE_EXPIRED
            }
            Self::Certificate(_) => Alert::BAD_CERTIFICATE,
            Self::CertificateRequired => Alert::CERTIFICATE_REQUIRED,
            Self::BadRecord => Alert::BAD_RECORD_MAC,
            Self::BadFinished => Alert::DECRYPT_ERROR,
            Self::TimedOut => Alert::USER_CANCELED,
        })
    }
}

/// The [`Error`] stays reachable through [`io::Error::downcast`].
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::InvalidName(_) => io::ErrorKind::InvalidInput,
            Error::NotWritable => io::ErrorKind::BrokenPipe,
            Error::Truncated => io::ErrorKind::UnexpectedEof,
            Error::TimedOut => io::ErrorKind::TimedOut,
            _ => io::ErrorKind::InvalidData,
        };
        Self::new(kind, error)
    }
}

/// An alert description of RFC 8446, section 6.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alert(pub u8);

macro_rules! alerts {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Alert {
            $(#[doc = concat!("Shown as \"", $text, "\".")] pub const $name: Self = Self($code);)*
        }

        impl fmt::Display for Alert {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($code => f.write_str($text),)*
                    code => write!(f, "alert {code}"),
                }
            }
        }
    };
}

alerts! {
    CLOSE_NOTIFY = 0, "closed";
    UNEXPECTED_MESSAGE = 10, "unexpected message";
    BAD_RECORD_MAC = 20, "a record did not decrypt";
    RECORD_OVERFLOW = 22, "oversized record";
    HANDSHAKE_FAILURE = 40, "key exchange not accepted";
    BAD_CERTIFICATE = 42, "certificate refused";
    CERTIFICATE_EXPIRED = 45, "certificate expired or not yet valid";
    ILLEGAL_PARAMETER = 47, "invalid key share or oversized message";
    UNKNOWN_CA = 48, "certificate from an untrusted authority";
    DECODE_ERROR = 50, "malformed or cut message";
    DECRYPT_ERROR = 51, "the handshake did not verify";
    PROTOCOL_VERSION = 70, "unsupported protocol or version";
    USER_CANCELED = 90, "handshake timed out";
    CERTIFICATE_REQUIRED = 116, "client certificate required";
}

/// What is wrong with a certificate. The text continues "the certificate ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CertificateError {
    /// No trusted authority signed it.
    #[error("is not signed by a trusted authority")]
    Untrusted,
    /// Its validity has ended.
    #[error("has expired; renew it, or check this machine's clock")]
    Expired,
    /// Its validity has not begun.
    #[error("is not valid yet; check this machine's clock")]
    NotYetValid,
    /// It does not list the name that the client asked for.
    #[error("is not valid for {0}")]
    WrongName(String),
    /// It is a client's where a server's is needed, or the reverse.
    #[error("was issued for the other role (client or server)")]
    WrongRole,
    /// Its subject key is not a valid key of a KEM in this build.
    #[error("does not hold a key of a supported KEM")]
    UnsupportedKey,
    /// It does not decode, or breaks a rule of RFC 5280.
    #[error("is malformed: {0}")]
    Malformed(String),
}

#[doc(hidden)]
impl From<der::Error> for CertificateError {
    fn from(error: der::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Why a key or certificate could not be made, read or saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A name, algorithm or period cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The text lacks an intact PEM block with this label.
    #[error("found no intact PEM block labelled {0}")]
    Pem(&'static str),
    /// A certificate was refused.
    #[error("the certificate {0}")]
    Certificate(#[from] CertificateError),
    /// The secret key is damaged or belongs to another certificate.
    #[error("the secret key does not belong to the certificate")]
    KeyMismatch,
    /// The operating system refused a file.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// One of the above, in a file.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What went wrong with it.
        cause: Box<SetupError>,
    },
}

#[doc(hidden)]
impl From<der::Error> for SetupError {
    fn from(error: der::Error) -> Self {
        Self::Certificate(error.into())
    }
}
