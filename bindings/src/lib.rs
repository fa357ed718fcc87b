//! K-Waay for Python, Kotlin and Swift. This code is unaudited.
//!
//! [`Client`] is a whole device, over `kwaay-client`. [`Party`] and [`Session`] are the handshake
//! and the ratchet alone, over `kwaay-core`. The doc comments in here become those of the
//! generated sources.
//!
//! Callers have a garbage collector and no ownership. So no object holds a lock between calls,
//! and what Rust would take by value is marked as spent.

mod client;
mod error;
mod follow;
mod handshake;

mod records;
mod runtime;
mod session;
mod settings;
mod spendable;

pub use client::Client;
pub use error::KwaayError;
pub use follow::{Follower, Update};
pub use handshake::{
    Incoming, Initiated, Party, Peer, ReceiverSecret, SenderSecret, SessionKey, safety_number,
};
pub use records::{Contact, Delivery, Device, Event, Message, Outgoing, Pools, Status};
pub use runtime::before_exit;
pub use session::Session;
pub use settings::{Settings, Suite};

uniffi::setup_scaffolding!("kwaay");
