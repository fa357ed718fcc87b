use kwaay_primitives::Secret;

use super::DecryptError;
use super::skipped::{Skipped, SkippedKey};
use crate::Suite;

/// How many messages of a chain may be missing before the one being decrypted.
pub const MAX_JUMP: u32 = 25_000;

/// The message keys of one turn, from `index` on.
#[derive(Debug)]
pub(super) struct Chain {
    pub turn: u32,
    pub index: u32,
    pub key: Secret<32>,
}

impl Chain {
    /// The chain after the message at `self.index`, and that message's key.
    pub fn step(&self, suite: Suite) -> (Self, Secret<32>) {
        let (key, message_key) = suite.domain().xof("chain step", &[self.key.expose()]).halves();
        (Self { turn: self.turn, index: self.index.saturating_add(1), key }, message_key)
    }

    /// The chain at `index`. The keys on the way go to `skipped`.
    pub fn skip_to(&self, suite: Suite, index: u32, skipped: &mut Skipped) -> Self {
        let mut chain = Self { key: Secret::copy_of(self.key.expose()), ..*self };
        while chain.index < index {
            let (next, key) = chain.step(suite);
            skipped.push(SkippedKey { turn: chain.turn, index: chain.index, since: None, key });
            chain = next;
        }
        chain
    }
}

/// How many keys lie between a chain at `from` and the message at `to`, unless they are too many.
pub(super) fn jump(from: u32, to: u32) -> Result<u32, DecryptError> {
    Some(to.saturating_sub(from)).filter(|&keys| keys <= MAX_JUMP).ok_or(DecryptError::TooFarAhead)
}
