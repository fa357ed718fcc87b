//! The key exchange (K-Waay, Figure 7, `Send` and `BatchReceive`).

mod key;
mod message;
mod receive;
mod send;

pub use key::SessionKey;
pub use message::{CheckedHandshake, Handshake};
pub use receive::{Batch, BatchError};
pub use send::Simulation;
