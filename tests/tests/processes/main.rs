//! The real `kwaay` and `kwaay-server`, driven as people and scripts drive them.
//!
//! Build the binaries first: `cargo build -p kwaay -p kwaay-server -p kwaay-tests`.
//! `KWAAY_TEST_LONG=1` gives the long forms: 200 senders in each suite, and 1,000 kills.

#![allow(clippy::unwrap_used, clippy::panic)]

mod contacts;
mod content;
mod crashes;
mod demo;
mod devices;
mod kemtls;
mod mistakes;
mod secrets;
mod servers;
mod sharing;
mod support;
