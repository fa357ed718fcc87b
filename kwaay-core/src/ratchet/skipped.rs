use std::collections::VecDeque;

use kwaay_primitives::Secret;

use crate::{DAY, Time};

/// For how many seconds the key of a missing message is kept: as long as a mailbox keeps mail.
/// After that it could only open a copy that someone has held back.
pub const SKIPPED_KEY_LIFE: i64 = 30 * DAY;

/// How many keys of missing messages are kept.
pub(super) const MAX_SKIPPED: usize = 2_000;

/// The newest keys of messages that have not arrived, in the order of turn and index.
#[derive(Debug, Default)]
pub(super) struct Skipped(pub VecDeque<SkippedKey>);

#[derive(Debug)]
pub(super) struct SkippedKey {
    pub turn: u32,
    pub index: u32,
    /// The first time that the session was told after making the key.
    pub since: Option<Time>,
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

    /// Erases the keys whose time is over, and says when the next one's is.
    pub fn expire(&mut self, now: Time) -> Option<Time> {
        self.0.retain_mut(|key| {
            // A time in the future comes from a clock that was wrong, and must not keep a key.
            let since = key.since.map_or(now, |since| since.min(now));
            key.since = Some(since);
            now < since.plus(SKIPPED_KEY_LIFE)
        });
        self.0.iter().filter_map(|key| key.since).min().map(|since| since.plus(SKIPPED_KEY_LIFE))
    }
}
