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
//! While the app is online, [`Client::follow`] brings messages and whatever else is new. Without
//! it the client does nothing between calls: call [`Client::receive`] or [`Client::sync`] now and
//! then, and [`Client::events`] for what the user must know or decide. Every future is `Send`,
//! needs a tokio runtime, and may be dropped at any point without harm.

mod attachment;
mod builder;
mod cause;
mod client;
mod contact;
mod delay;
mod device;
mod draft;
mod error;
mod event;
mod format;
mod id;
mod message;
mod outgoing;
mod platform;
mod report;
mod rules;
mod state;
mod store;
mod transport;
mod work;

pub use attachment::{Attachment, Progress};
pub use builder::{Builder, DEFAULT_POOL, DEFAULT_SERVER};
pub use bytes::Bytes;
pub use cause::Cause;
pub use client::{Client, Connection, Follower, Pools, Status, Unread, Update};
pub use contact::Contact;
pub use delay::Delay;
pub use device::Device;
pub use draft::Draft;
pub use error::{Error, FileError, InputError, Removed, StoreError};
pub use event::{Event, Events};
pub use id::MessageId;
pub use kwaay_core::{
    AccountCode, Address, Kernel, LinkCode, Name, NameError, RosterError, SafetyNumber, Suite,
    Threads, Time,
};
pub use kwaay_proto::{Answer, Code, MAX_BODY, MAX_FILE, MAX_MEMBERS, MAX_POOL, Refusal, Token};
pub use message::Message;
pub use outgoing::{Member, Outgoing, Tick};
pub use report::{OpenedBatch, Report};
pub use state::State;
pub use store::{KeyKind, StoreKey};
pub use transport::{
    Answering, NetworkError, NetworkFault, Setting, SettingsError, Transport, TransportError,
    connect,
};
