//! The version of each layout. It is the layout's first byte, and changes for that layout alone.

/// A layout's name in errors, and the version that is written. Every version from 1 on is read.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub what: &'static str,
    pub version: u8,
}

/// This version enters every fingerprint, and so every safety number.
pub(crate) const IDENTITY: Layout = Layout { what: "identity", version: 1 };
pub(crate) const PREKEY_HEADER: Layout = Layout { what: "prekey header", version: 1 };
pub(crate) const MESSAGE: Layout = Layout { what: "ratchet message", version: 1 };

// No peer sees the rest.

pub(crate) const PARTY: Layout = Layout { what: "identity secret", version: 1 };
pub(crate) const RECEIVER_SECRET: Layout = Layout { what: "receiver prekey secret", version: 1 };
pub(crate) const SENDER_SECRET: Layout = Layout { what: "sender prekey secret", version: 1 };
/// In version 1 a skipped key has no time.
pub(crate) const SESSION: Layout = Layout { what: "session", version: 2 };
