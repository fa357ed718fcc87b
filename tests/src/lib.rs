//! What the end-to-end tests share: the real server logic on a virtual clock, an account that
//! breaks the rules, and the fault simulation.

pub mod logs;
pub mod simulation;
pub mod story;

mod host;
mod puppet;

pub use host::{DAY, Host, count_rows};
pub use puppet::Puppet;

/// The guide's Rust blocks are doctests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/integration.md")]
struct IntegrationGuide;

/// And so is the README's.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
