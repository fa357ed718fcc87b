//! K-Waay for Python, Kotlin and Swift. This code is unaudited.
//!
//! [`Client`] is a whole device, over `kwaay-client`. [`Party`] and [`Session`] are the handshake
//! and the ratchet alone, over `kwaay-core`. The doc comments in here become those of the
//! generated sources.
//!
//! Callers have a garbage collector and no ownership. So no object holds a lock between calls,
//! and what Rust would take by value is marked as spent.

mod bytes;
mod client;
mod draft;
mod error;
mod follow;
mod handshake;
mod meter;
mod records;
mod runtime;
mod session;
mod settings;
mod spendable;

pub use bytes::Bytes;
pub use client::Client;
pub use draft::{Draft, Upload};
pub use error::{Fault, KwaayError};
pub use follow::{Connection, Follower, News};
pub use handshake::{
    Incoming, Initiated, Party, Peer, ReceiverSecret, SenderSecret, SessionKey, safety_number,
};
pub use meter::{Meter, Progress};
pub use records::{
    Attachment, Cause, Contact, Delivery, Device, Event, Events, Member, Message, MessageKey,
    Outgoing, Pools, Status, Tick,
};
pub use runtime::before_exit;
pub use session::Session;
pub use settings::{Settings, Suite};

uniffi::setup_scaffolding!("kwaay");
