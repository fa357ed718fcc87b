//! Other people's libraries, run as their users would run them.

mod libsignal;
pub mod olm;

pub use libsignal::Libsignal;

/// A library that is not built in.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    /// Signal's npm package. It needs Node and npm
    Libsignal,
}
