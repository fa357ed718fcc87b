//! One device of a K-Waay messenger: its keys, its encrypted store, and all that it takes not to
//! lose a message. This code is unaudited.
//!
//! ```no_run
//! use kwaay_client::{Client, StoreKey};
//!
//! # async fn example() -> Result<(), kwaay_client::Error> {
//! let device = |folder| Client::builder(folder, StoreKey::KeyFile).server("http://127.0.0.1:8470");
//! let alice = device("alice").register("alice").await?;
//! let bob = device("bob").register("bob").await?;
//!
//! alice.send("bob", "hello").await?;
//!
//! let unread = bob.receive().await?;
//! for message in unread.iter() {
//!     println!("{}: {:?}", message.from, message.text());
//! }
//! unread.mark_read().await?;
//! # Ok(()) }
//! ```
//!
//! **The promise**, while both devices' stores survive: a message that [`Client::send`] accepted
//! reaches the recipient's app under one id, and never again once it is marked read; or else the
//! sender gets an [`Event::Undelivered`].
//!
//! The client has no background task. Call [`Client::receive`] or [`Client::sync`] when the app
//! comes online, and again whenever [`Client::wait`] returns. [`Client::events`] lists what the
//! user must know or decide. Every future is `Send`, needs a tokio runtime, and may be dropped at
//! any point without harm.

mod builder;
mod client;
mod contact;
mod error;
mod held;
mod message;
mod outbox;
mod sessions;
mod store;
mod transport;
mod trust;
mod work;

pub use builder::{Builder, DEFAULT_POOL, DEFAULT_SERVER};
pub use bytes::Bytes;
pub use client::{Client, Device, Event, Pools, Status, Unread};
pub use contact::Contact;
pub use error::{Error, StoreError};
pub use kwaay_core::{
    AccountCode, Address, Kernel, LinkCode, Name, NameError, RosterError, SafetyNumber, Suite,
    Threads, Time,
};
pub use kwaay_proto::{Answer, Code, MAX_BODY, MAX_POOL, Refusal, Token};
pub use message::{Message, MessageId, Outgoing, State};
pub use store::{KeyKind, StoreKey};
pub use transport::{
    Answering, NetworkError, NetworkFault, Setting, SettingsError, Transport, TransportError,
    connect,
};
pub use work::{OpenedBatch, Report};
