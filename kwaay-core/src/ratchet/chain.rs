use std::collections::VecDeque;

use kwaay_primitives::Secret;

use super::DecryptError;
use crate::Suite;

/// How many messages of a chain may be missing before the one being decrypted.
pub const MAX_JUMP: u32 = 25_000;

/// How many keys of missing messages are kept.
pub(super) const MAX_SKIPPED: usize = 2_000;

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
    pub fn skip_to(
        &self,
        suite: Suite,
        index: u32,
        skipped: &mut Skipped,
    ) -> Result<Self, DecryptError> {
        if index.saturating_sub(self.index) > MAX_JUMP {
            return Err(DecryptError::TooFarAhead);
        }
        let mut chain = Self { key: Secret::copy_of(self.key.expose()), ..*self };
        while chain.index < index {
            let (next, key) = chain.step(suite);
            skipped.push(SkippedKey { turn: chain.turn, index: chain.index, key });
            chain = next;
        }
        Ok(chain)
    }
}

/// The newest keys of messages that have not arrived, in the order of turn and index.
#[derive(Debug, Default)]
pub(super) struct Skipped(pub VecDeque<SkippedKey>);

#[derive(Debug)]
pub(super) struct SkippedKey {
    pub turn: u32,
    pub index: u32,
    pub key: Secret<32>,
}

impl Skipped {
    pub fn push(&mut self, key: SkippedKey) {
        if self.0.len() == MAX_SKIPPED {
            self.0.pop_front();
        }
        self.0.push_back(key);
    }

    pub fn append(&mut self, newer: Self) {
        newer.0.into_iter().for_each(|key| self.push(key));
    }

    pub fn position(&self, turn: u32, index: u32) -> Option<usize> {
        self.0.binary_search_by_key(&(turn, index), |key| (key.turn, key.index)).ok()
    }
}
