//! The real `kwaay` and `kwaay-server`, driven as people and scripts drive them.
//!
//! Build the binaries first: `cargo build -p kwaay -p kwaay-server -p kwaay-tests`.
//! `KWAAY_TEST_LONG=1` gives the long forms: 200 senders in each suite, 1,000 kills, and one at
//! every write of a migration. `KWAAY_TEST_BIN=DIR` runs the binaries in that folder instead.

#![allow(clippy::unwrap_used, clippy::panic)]

mod contacts;
mod content;
mod crashes;
mod demo;
mod devices;
mod disks;
mod failover;
mod files;
mod groups;
mod kemtls;
mod migration;
mod mistakes;
mod network;
mod pipes;
mod secrets;
mod servers;
mod sharing;
mod support;
mod tools;
mod trust;
