//! Rate limits, by the generic cell rate algorithm: a bucket is the one moment at which it will be
//! full again, and each use moves that moment on.

use std::collections::HashMap;
use std::hash::Hash;
use std::str::FromStr;
use std::time::Duration;

use parking_lot::Mutex;

use crate::Error;
use crate::db::{Sql, params};

/// How far clocks may disagree, in microseconds. A bucket that is emptier than empty by more than
/// this was written before the clock was set back, and starts again.
const SKEW: i64 = 10_000_000;

/// A burst, and then a steady pace. As text it is `10,1/min`, `5000,500/s` or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// How many may come at once.
    pub burst: u32,
    /// The time in which one more is earned.
    pub every: Duration,
}

impl Rate {
    /// No limit.
    pub const OFF: Self = Self { burst: 1, every: Duration::ZERO };

    /// Draws on a bucket in the database, under the lock on `device`, or returns how long to wait.
    pub(crate) async fn draw(
        self,
        sql: &Sql,
        (device, alias): (i64, i64),
        now: i64,
    ) -> Result<Option<Duration>, Error> {
        let draw = "INSERT INTO allowances VALUES ($1, $2, $3 + $4) ON CONFLICT (device, alias)
            DO UPDATE SET full_at = $4 + CASE WHEN allowances.full_at BETWEEN $3 AND $5
                THEN allowances.full_at ELSE $3 END
            RETURNING full_at";
        let with = params![device, alias, now, self.step(), self.horizon(now) + SKEW];
        let (full_at,) = sql.one(draw, with).await?;
        let wait = self.overdrawn(full_at, now);
        if wait.is_some() {
            let undo = "UPDATE allowances SET full_at = $3 WHERE device = $1 AND alias = $2";
            sql.run(undo, params![device, alias, full_at - self.step()]).await?;
        }
        Ok(wait)
    }

    fn step(self) -> i64 {
        self.every.as_micros().min(1 << 56) as i64
    }

    /// When a bucket that is empty at `now` will be full.
    fn horizon(self, now: i64) -> i64 {
        now + self.step().saturating_mul(self.burst.into()).min(1 << 60)
    }

    fn overdrawn(self, full_at: i64, now: i64) -> Option<Duration> {
        let excess = full_at - self.horizon(now);
        (excess > 0 && self.step() > 0).then(|| Duration::from_micros(excess as u64))
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase().replace(char::is_whitespace, "");
        let positive = |text: &str| text.parse().ok().filter(|&number: &u32| number > 0);
        let rate = || {
            let (burst, pace) = text.split_once(',')?;
            let (count, period) = pace.split_once('/')?;
            let period = crate::units::time(period).or(crate::units::time(&format!("1{period}")));
            Some(Self { burst: positive(burst)?, every: period.ok()? / positive(count)? })
        };
        let rate = if text == "off" { Some(Self::OFF) } else { rate() };
        rate.ok_or_else(|| "expected a burst and a pace, such as 10,1/min, or else off".into())
    }
}

/// Buckets in this process's memory.
pub(crate) struct Limiter<K> {
    rate: Rate,
    full_at: Mutex<HashMap<K, i64>>,
}

impl<K: Hash + Eq> Limiter<K> {
    pub fn new(rate: Rate) -> Self {
        Self { rate, full_at: Mutex::default() }
    }

    /// Draws on the bucket of `key`, or returns how long to wait.
    pub fn draw(&self, key: K, now: i64) -> Option<Duration> {
        let mut buckets = self.full_at.lock();
        let full_at = buckets.entry(key).or_default();
        let current = (now..=self.rate.horizon(now) + SKEW).contains(full_at);
        let next = self.rate.step() + if current { *full_at } else { now };
        let wait = self.rate.overdrawn(next, now);
        if wait.is_none() {
            *full_at = next;
        }
        wait
    }

    /// Forgets the buckets that are full.
    pub fn sweep(&self, now: i64) {
        self.full_at.lock().retain(|_, full_at| *full_at > now);
    }
}
