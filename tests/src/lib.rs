//! What the end-to-end tests share: the real server logic on a virtual clock, an account that
//! breaks the rules, a relay that stands for a slow line, the fault simulation, and
//! the fixtures of each format version.

pub mod fixtures;
pub mod logs;
pub mod simulation;
pub mod story;

mod host;
mod inside;
mod link;
mod puppet;
mod relay;
mod tap;

pub use host::{Host, START, copy_folder};
pub use inside::{Backup, count_rows, decrypt_pages, open_store};
pub use kwaay_core::DAY;
pub use link::Link;
pub use puppet::Puppet;
pub use relay::{Relay, Traffic, Turn};
pub use tap::{Fault, Seen, Tap};

/// The guide's Rust blocks are doctests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/integration.md")]
struct IntegrationGuide;

/// And so is the README's.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
