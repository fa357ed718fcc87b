//! A network line, as people describe one.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};

const LONGEST: Duration = Duration::from_secs(10);

/// A line's speed and delay. The default has no limit and no delay.
///
/// It is read from text such as `10mbit,100ms`, `16 kB/s` or `0.1s`. Letter case counts only where
/// it tells bytes from bits: `kB/s` and `kBps` are bytes, and `kb/s` and `kbps` are bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    /// Bytes a second, in each direction.
    pub rate: Option<f64>,
    /// There and back.
    pub round_trip: Duration,
}

impl Link {
    /// How long it takes to put `bytes` on the line.
    pub fn time_for(&self, bytes: usize) -> Duration {
        self.rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(bytes as f64 / rate))
    }
}

impl FromStr for Link {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let example = "expected a speed, a round trip's time or both, such as 10mbit,100ms";
        let (mut rate, mut round_trip) = (None, None);
        // A unit ends where the next number begins.
        let mut rest = text.trim();
        while !rest.is_empty() {
            let in_number = |c: char| c.is_ascii_digit() || c == '.';
            let (number, tail) = rest.split_at(rest.find(|c| !in_number(c)).unwrap_or(rest.len()));
            let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
            let number: f64 = number.parse().ok().context(example)?;
            let unit = unit.trim_matches(|c: char| c == ',' || c.is_whitespace());
            let earlier = match (seconds_in(unit), bytes_in(unit)) {
                (Some(seconds), _) => round_trip.replace(number * seconds),
                (_, Some(bytes)) => rate.replace(number * bytes),
                _ if unit.is_empty() => bail!("{number} has no unit; {example}"),
                _ => bail!("{unit:?} is not a unit of speed or time; {example}"),
            };
            ensure!(earlier.is_none(), example);
            rest = tail;
        }
        ensure!(rate.is_some() || round_trip.is_some(), example);
        ensure!(rate.is_none_or(|rate| rate >= 125.0), "the speed must be at least 1 kbit/s");
        let round_trip = Duration::try_from_secs_f64(round_trip.unwrap_or(0.0)).ok();
        let round_trip = round_trip.filter(|time| *time <= LONGEST);
        Ok(Self { rate, round_trip: round_trip.context("the time must be at most 10 s")? })
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rate) = self.rate {
            write!(f, "{} Mbit/s, ", rate * 8.0 / 1e6)?;
        }
        write!(f, "{} ms", self.round_trip.as_micros() as f64 / 1e3)
    }
}

fn seconds_in(unit: &str) -> Option<f64> {
    match &*unit.to_lowercase() {
        "us" | "µs" | "μs" => Some(1e-6),
        "ms" | "msec" => Some(1e-3),
        "s" | "sec" => Some(1.0),
        _ => None,
    }
}

fn bytes_in(unit: &str) -> Option<f64> {
    let prefixes = [
        ("ki", 1 << 10),
        ("mi", 1 << 20),
        ("gi", 1 << 30),
        ("k", 1000),
        ("m", 1_000_000),
        ("g", 1_000_000_000),
        ("", 1),
    ];
    let lower = unit.to_ascii_lowercase();
    let (prefix, factor) = prefixes.into_iter().find(|(prefix, _)| lower.starts_with(prefix))?;
    let bytes = match (&unit[prefix.len()..], lower[prefix.len()..].trim_end_matches("/s")) {
        ("B" | "B/s" | "B/S" | "Bps", _) | (_, "byte" | "bytes") => 1.0,
        (_, "b" | "bps" | "bit" | "bits") => 0.125,
        _ => return None,
    };
    Some(bytes * f64::from(factor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_as_people_type_them() {
        for (typed, rate, millis) in [
            ("10mbit,100ms", Some(1.25e6), 100),
            (" 100 MS , 10 Mbit/s\r\n", Some(1.25e6), 100),
            ("10MBPS 0.1s", Some(1.25e6), 100),
            ("16kB/s", Some(16e3), 0),
            ("16 kb/s", Some(2e3), 0),
            ("1.5 KiB/s,0ms", Some(1536.0), 0),
            ("2000µs", None, 2),
        ] {
            let link = Link { rate, round_trip: Duration::from_millis(millis) };
            assert_eq!(typed.parse::<Link>().unwrap(), link, "{typed}");
            assert_eq!(link.to_string().parse::<Link>().unwrap(), link);
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (typed, cause) in [
            ("", "such as"),
            ("-1ms", "such as"),
            ("1ms,2ms", "such as"),
            ("1,5mbit", "1 has no unit"),
            ("10m", "not a unit"),
            ("0mbit", "at least"),
            ("100s", "at most"),
        ] {
            assert!(typed.parse::<Link>().unwrap_err().to_string().contains(cause), "{typed}");
        }
    }
}
