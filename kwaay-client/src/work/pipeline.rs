//! Moving chunks several at a time, but no more than the line takes without holding up a text.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::time::Instant;

use crate::error::Result;

/// The most chunks at once.
const WIDEST: usize = 8;

/// Chunks that take longer are waiting for the line.
const QUICK: Duration = Duration::from_secs(1);

/// Runs jobs, and gives their results in order.
pub(super) struct Pipeline<I: Iterator<Item: Future>> {
    waiting: I,
    running: FuturesOrdered<I::Item>,
    started: std::collections::VecDeque<Instant>,
    width: usize,
}

impl<T, I: Iterator<Item: Future<Output = Result<T>>>> Pipeline<I> {
    pub fn new(jobs: I) -> Self {
        Self {
            waiting: jobs,
            running: FuturesOrdered::new(),
            started: Default::default(),
            width: 1,
        }
    }

    pub async fn next(&mut self) -> Result<Option<T>> {
        for job in self.waiting.by_ref().take(self.width.saturating_sub(self.running.len())) {
            self.running.push_back(job);
            self.started.push_back(Instant::now());
        }
        let result = self.running.next().await.transpose()?;
        let was_quick = self.started.pop_front().is_some_and(|started| started.elapsed() < QUICK);
        self.width = if was_quick { WIDEST.min(self.width + 1) } else { (self.width / 2).max(1) };
        Ok(result)
    }
}
