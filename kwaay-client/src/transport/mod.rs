//! How requests reach the prekey server.

mod http;
#[cfg(feature = "kemtls")]
mod kemtls;
mod settings;
mod url;

use std::pin::Pin;

use bytes::Bytes;
use kwaay_proto::{Answer, Token};

pub use self::http::connect;
pub(crate) use self::settings::{Given, Settings};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An answer on its way.
pub type Answering<'a> = Pin<Box<dyn Future<Output = Result<Answer, TransportError>> + Send + 'a>>;

/// A way to the prekey server, for an app that has its own. It need not be reliable: requests and
/// answers may be lost, repeated or late.
pub trait Transport: Send + Sync {
    /// Takes an encoded [`kwaay_proto::Request`] to the call `name`.
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a>;

    /// Which KEMTLS handshake opened its first connection, in words for the user.
    fn via(&self) -> Option<&str> {
        None
    }
}

/// No answer came. The request may or may not have arrived.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TransportError(pub String);
