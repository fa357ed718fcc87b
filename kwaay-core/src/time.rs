use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) const DAY: i64 = 24 * 60 * 60;

/// A moment, to the second. Make one with `SystemTime::now().into()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    /// The moment `seconds` after the start of 1970, UTC.
    pub const fn from_unix(seconds: i64) -> Self {
        Self(seconds)
    }

    /// Seconds since the start of 1970, UTC.
    pub const fn unix(self) -> i64 {
        self.0
    }

    pub(crate) fn plus_days(self, days: i64) -> Self {
        Self(self.0.saturating_add(days * DAY))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let seconds = time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs());
        Self(seconds.try_into().unwrap_or(i64::MAX))
    }
}
