//! A Double Ratchet whose turns mix in X25519, and now and then ML-KEM.
//!
//! Turns are numbered from 0 and alternate, the handshake's sender taking the even ones. A side
//! starts its turn when it first sends after hearing the other's.

mod chain;
mod export;
mod header;
mod session;
mod skipped;

pub use chain::MAX_JUMP;
pub use header::SessionId;
pub use session::{DecryptError, EncryptError, MAX_PLAINTEXT, Session};
pub use skipped::SKIPPED_KEY_LIFE;
