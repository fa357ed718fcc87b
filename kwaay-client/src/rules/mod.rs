//! The rules of docs/delivery.md. Each runs inside one transaction, and none waits for the server.
//!
//! A module calls only those above it in this list.
//!
//! | Module | Its rules |
//! |---|---|
//! | `policy` | Lifetimes, backoff and allowances, as plain arithmetic |
//! | `trust` | Whose identity is whose |
//! | `sessions` | Starting and ending them |
//! | `outbox` | A message's states |
//! | `restores` | The count of spends, and starting afresh |
//! | `prekeys`, then `batches` | Keeping the pools, and opening a prekey once |
//! | `encrypt`, `resets` | Making envelopes |
//! | `pins`, `account` | Changes to contacts, and to the own account |
//! | `queue` | Accepting a message from the app |
//! | `news` | What an account's devices tell each other |
//! | `deliver`, `open` | Taking in payloads and envelopes |
//! | `lookups`, `handshakes`, `posts` | What a request carries, and what follows its answer |
//! | `expire` | Keeping the store bounded |

pub(crate) mod account;
pub(crate) mod batches;
pub(crate) mod deliver;
pub(crate) mod encrypt;
pub(crate) mod expire;
pub(crate) mod handshakes;
pub(crate) mod lookups;
pub(crate) mod news;
pub(crate) mod open;
pub(crate) mod outbox;
pub(crate) mod pins;
pub(crate) mod policy;
pub(crate) mod posts;
pub(crate) mod prekeys;
pub(crate) mod queue;
pub(crate) mod resets;
pub(crate) mod restores;
pub(crate) mod sessions;
pub(crate) mod trust;
