//! The calls of `server.proto`: who is calling, what they ask, and the rules for each.
//!
//! A transaction locks an account's row before any device's, and devices in the order of their ids.

mod accounts;
mod admission;
mod bodies;
mod caller;
mod claim;
mod context;
mod count;
mod files;
mod letters;
mod lookup;
mod mailbox;
mod pieces;
mod post;
mod posting;
mod prekeys;
mod recipient;
mod refusals;
mod register;
mod removal;
mod roster;
mod wait;

pub(crate) use admission::{delete_invites, invite_hash};
pub(crate) use bodies::collect_body;
pub(crate) use caller::Reply;
pub(crate) use context::Context;
pub(crate) use letters::{lock_device, remove_letters};
pub(crate) use prekeys::remove_prekeys;
pub(crate) use refusals::no_such_call;
pub(crate) use register::{Verdict, Vetting};
pub(crate) use removal::{Aftermath, delete_account, delete_device};
