//! Why the server cannot be reached.

use std::error::Error;
use std::io;

/// No answer came. The request may or may not have arrived.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TransportError(pub String);

/// No answer came, for a known reason.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
#[non_exhaustive]
pub struct NetworkError {
    /// The reason, to match on.
    pub fault: NetworkFault,
    /// A sentence for the user.
    pub text: String,
}

impl NetworkError {
    /// An error of this kind.
    pub fn new(fault: NetworkFault, text: impl Into<String>) -> Self {
        Self { fault, text: text.into() }
    }
}

/// What kept an answer from coming.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NetworkFault {
    /// No connection could be made.
    Connect,
    /// The proxy could not be reached, or refused to connect.
    Proxy,
    /// The server's certificate is not from an authority that this device trusts, or not valid.
    Certificate,
    /// The server wants a client certificate, or another one.
    ClientKey,
    /// The connection was closed before the whole answer had come.
    Closed,
    /// Nothing moved for too long.
    Stalled,
    /// Something answered that is no K-Waay server.
    Foreign,
    /// The transport cannot tell.
    Lost,
}

impl NetworkFault {
    /// Whether the server surely did not get the request.
    pub fn never_left(self) -> bool {
        matches!(self, Self::Connect | Self::Proxy | Self::Certificate | Self::ClientKey)
    }
}

/// A setting cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
#[non_exhaustive]
pub struct SettingsError {
    /// Which one.
    pub setting: Setting,
    /// A sentence for the user.
    pub text: String,
}

impl SettingsError {
    /// An error in this setting.
    pub fn new(setting: Setting, text: impl Into<String>) -> Self {
        Self { setting, text: text.into() }
    }
}

/// A part of the way to the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    /// [`Builder::server`](crate::Builder::server).
    Server,
    /// [`Builder::authority`](crate::Builder::authority).
    Authority,
    /// [`Builder::client_key`](crate::Builder::client_key).
    ClientKey,
    /// The proxy, from the app or from the environment.
    Proxy,
}

/// An error and its causes, those too that an [`io::Error`] wraps and leaves out of its sources.
pub(super) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// The words of an error's first cause, which say the most.
pub(super) fn innermost(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
