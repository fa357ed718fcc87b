//! What users do with the library, and what must come of it, on a virtual clock.

// Helpers outside `#[test]` functions may fail loudly too.
#![allow(clippy::unwrap_used, clippy::panic)]

mod account;
mod attachments;
mod conditions;
mod devices;
mod following;
mod groups;
mod promises;
mod requests;
mod signals;
mod stage;
mod store;
#[allow(dead_code)]
#[path = "../library/support.rs"]
mod support;
mod tools;
