//! Prekeys (K-Waay, Figure 7, `Init`).
//!
//! Deviation: one signature covers a header and the root of a Merkle tree over a whole batch. It
//! is the optimisation of the paper's section 5.2, without having to download the batch. A batch
//! of one is the paper's protocol.

mod batch;
mod generate;
mod header;
mod keys;
mod secret;
mod signed;

pub use batch::{PrekeyBatch, VerifiedBatch};
pub use header::{MAX_PREKEY_LIFE, MAX_PREKEYS, MIN_PREKEY_LIFE, PrekeyKind, PrekeyUse};
pub use keys::{PrekeyId, ReceiverKeys, SenderKeys};
pub use secret::{ReceiverPrekeySecret, SenderPrekeySecret};
pub use signed::{
    Signed, SignedPrekey, SignedSenderPrekey, Verified, VerifiedPrekey, VerifiedSenderPrekey,
};
