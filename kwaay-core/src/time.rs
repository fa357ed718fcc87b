use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A day, in seconds.
pub const DAY: i64 = 24 * 60 * 60;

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

    pub(crate) fn plus(self, seconds: i64) -> Self {
        Self(self.0.saturating_add(seconds))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let seconds = time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs());
        Self(seconds.try_into().unwrap_or(i64::MAX))
    }
}

/// A peer can claim any time, so this keeps it between 1970 and the start of 9999, which date
/// libraries can show in every time zone.
impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        const START_OF_9999: i64 = 253_370_764_800;
        UNIX_EPOCH + Duration::from_secs(time.0.clamp(0, START_OF_9999).unsigned_abs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_time_becomes_a_system_time_that_can_be_shown() {
        let back = |seconds| Time::from(SystemTime::from(Time(seconds))).unix();
        assert_eq!([i64::MIN, 5, i64::MAX].map(back), [0, 5, 253_370_764_800]);
    }
}
