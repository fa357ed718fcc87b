//! What a client hands out: plain data, with nothing to close.

mod account;
mod event;
mod message;
mod outgoing;

pub use account::{Contact, Device, Pools, Status};
pub use event::{Event, Events};
pub use message::{Attachment, Message, MessageKey};
pub use outgoing::{Cause, Delivery, Member, Outgoing, Tick};

pub(crate) fn each<A, B: From<A>>(items: impl IntoIterator<Item = A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}
