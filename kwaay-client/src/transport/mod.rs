//! How requests reach the prekey server.
//!
//! From the top: `http` makes a call and `answer` reads what comes back. `dial` opens a connection
//! for it, which is a `socket`, perhaps a `proxy`'s tunnel, and then `tls` or `kemtls`.
//!
//! The layers are those of hyper-util and rustls. They are stacked here, and not by a client such
//! as reqwest, because KEMTLS must pass the same proxies, and because only the socket shows whether
//! bytes still move.

mod answer;
mod dial;
mod error;
mod http;
#[cfg(feature = "kemtls")]
mod kemtls;
mod proxy;
mod settings;
mod socket;
mod tls;
mod url;

use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use kwaay_proto::{Answer, Token};

pub use self::error::{NetworkError, NetworkFault, Setting, SettingsError, TransportError};
pub(crate) use self::settings::Route;
pub use self::settings::connect;
pub(crate) use self::url::ServerUrl;

/// An answer on its way.
pub type Answering<'a, E = TransportError> =
    Pin<Box<dyn Future<Output = Result<Answer, E>> + Send + 'a>>;

/// A way to the prekey server, for an app that has its own. It need not be reliable: requests and
/// answers may be lost, repeated or late.
pub trait Transport: Send + Sync {
    /// Takes an encoded [`kwaay_proto::Request`] to the call `name`.
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a>;

    /// [`Transport::call`], for a transport that can tell why no answer came. The client then knows
    /// that some requests never left, so it must not repeat one by itself.
    fn attempt<'a>(
        &'a self,
        name: &'static str,
        token: &'a Token,
        request: Bytes,
    ) -> Answering<'a, NetworkError> {
        let lost = |TransportError(text)| NetworkError::new(NetworkFault::Lost, text);
        Box::pin(self.call(name, token, request).map_err(lost))
    }

    /// The longest that the server is asked to hold back the answer to a `wait`.
    fn longest_wait(&self) -> Duration {
        Duration::from_secs(25)
    }

    /// Which KEMTLS handshake opened its first connection, in words for the user.
    fn via(&self) -> Option<&str> {
        None
    }
}
