//! What the end-to-end tests share: the real server logic on a virtual clock, an account that
//! spoils batches, and the fault simulation.

pub mod logs;
pub mod simulation;
pub mod story;

mod host;
mod spoiler;

pub use host::{DAY, Host, count_rows};
pub use spoiler::Spoiler;
