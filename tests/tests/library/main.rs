//! The client library against the real server logic, on a virtual clock.

// Helpers outside `#[test]` functions may fail loudly too.
#![allow(clippy::unwrap_used, clippy::panic)]

mod crashes;
mod devices;
mod frozen;
mod hostile;
mod outbox;
mod prekeys;
mod recovery;
mod simulation;
mod store;
mod support;
mod trust;
