//! Counts, sizes and times as flags give them.

use std::time::Duration;

use humantime::parse_duration;

/// Beyond this, adding to an instant could overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

pub(crate) fn count<const MAX: usize>(text: &str) -> Result<usize, String> {
    within(text.trim().parse().or(Err("expected a whole number"))?, MAX)
}

pub(crate) fn size<const MAX: usize>(text: &str) -> Result<usize, String> {
    within(any_size(text)?, MAX)
}

/// Not a `usize`, which is too small on 32 bits.
pub(crate) fn any_size(text: &str) -> Result<u64, String> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    Ok(size.or(Err("expected a size, such as 4096 or 256MiB"))?.as_u64())
}

fn within(value: u64, max: usize) -> Result<usize, String> {
    match usize::try_from(value) {
        Ok(0) => Err("it must be at least 1".into()),
        Ok(value) if value <= max => Ok(value),
        _ => Err(format!("it can be at most {max}")),
    }
}

pub(crate) fn time(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text.trim()).ok().filter(|time| !time.is_zero() && *time <= LONGEST);
    time.ok_or_else(|| "expected a time above zero with its unit, such as 20s or 30days".into())
}
