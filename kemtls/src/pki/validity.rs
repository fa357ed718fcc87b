use std::time::{Duration, SystemTime};

use x509_cert::time::Time;

use crate::SetupError;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// When a certificate is valid.
#[derive(Clone, Copy, Debug)]
pub struct Validity(pub(super) x509_cert::time::Validity);

impl Validity {
    /// From `not_before` to `not_after`, both included.
    pub fn new(not_before: SystemTime, not_after: SystemTime) -> Result<Self, SetupError> {
        match (Time::try_from(not_before), Time::try_from(not_after)) {
            (Ok(start), Ok(end)) if not_before <= not_after => {
                Ok(Self(x509_cert::time::Validity::new(start, end)))
            }
            _ => Err(Self::out_of_range()),
        }
    }

    /// Until `days` after `now`. It begins a day before, for peers whose clocks are behind.
    pub fn days_from(now: SystemTime, days: u32) -> Result<Self, SetupError> {
        let period = now.checked_sub(DAY).zip(now.checked_add(DAY * days));
        period.ok_or_else(Self::out_of_range).and_then(|(start, end)| Self::new(start, end))
    }

    fn out_of_range() -> SetupError {
        SetupError::Invalid("a validity must run forwards, within the years 1970 to 9999".into())
    }
}
