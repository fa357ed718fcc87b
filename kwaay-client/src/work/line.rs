//! How much one request carries. It shrinks when the line is slow or breaks, or a proxy refuses a
//! size, and grows when the line is quick. The store remembers it.

use std::time::Duration;

use kwaay_proto::MAX_PAGE_BYTES;

use crate::store::Device;

/// A first message fits into this.
const LEAST: usize = 48 << 10;

/// What one request should take at most, so that a broken line loses little.
const AIM: Duration = Duration::from_secs(4);

/// Many proxies take bodies of 1 MiB and no more.
const LARGEST_POST: usize = 960 << 10;

/// Room for acknowledgements and framing.
const HEADROOM: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Line {
    /// A longer call goes in pieces.
    pub up: usize,
    /// The bytes of mail in one page.
    pub down: usize,
    /// What a proxy is known to take.
    ceiling: usize,
}

impl Line {
    pub fn of(device: &Device) -> Self {
        Self::new(device.line_up, device.line_down, device.line_ceiling)
    }

    fn new(up: Option<usize>, down: Option<usize>, ceiling: Option<usize>) -> Self {
        // At first the longest message goes whole.
        let (up, down) = (up.unwrap_or(1280 << 10), down.unwrap_or(512 << 10));
        Self { up, down, ceiling: ceiling.unwrap_or(2 * MAX_PAGE_BYTES) }
    }

    /// Changes what the store remembers.
    pub fn update(device: &mut Device, change: impl FnOnce(&mut Self)) {
        let before = Self::of(device);
        let mut line = before;
        change(&mut line);
        if line != before {
            (device.line_up, device.line_down, device.line_ceiling) =
                (Some(line.up), Some(line.down), Some(line.ceiling));
        }
    }

    /// The bytes to fill a post or an upload of prekeys to.
    pub fn budget(self) -> usize {
        self.up.min(LARGEST_POST) - HEADROOM
    }

    /// A request of `sent` bytes has had an answer of `received`.
    pub fn moved(&mut self, sent: usize, received: usize, took: Duration) {
        if sent >= received {
            self.up = adapt(self.up, sent, took).min(self.ceiling);
        } else {
            self.down = adapt(self.down, received, took).min(MAX_PAGE_BYTES);
        }
    }

    /// The connection broke during a request of `sent` bytes, which may have asked for mail.
    pub fn broke(&mut self, sent: usize, fetching: bool) {
        if sent > LEAST {
            self.up = self.up.min(sent / 2).max(LEAST);
        }
        if fetching {
            self.down = (self.down / 2).max(LEAST);
        }
    }

    /// A proxy has refused a request of `sent` bytes. Tells whether a smaller one is worth a try.
    pub fn refused(&mut self, sent: usize) -> bool {
        self.ceiling = self.ceiling.min(sent / 2).max(LEAST / 4);
        self.up = self.up.min(self.ceiling);
        sent > LEAST / 2
    }
}

fn adapt(size: usize, moved: usize, took: Duration) -> usize {
    if took > AIM && moved > LEAST {
        size.min((moved as f64 * AIM.div_duration_f64(took)) as usize).max(LEAST)
    } else if took < AIM / 2 && moved >= size / 2 {
        2 * size
    } else {
        size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_follow_the_line_and_stay_under_a_proxys_limit() {
        let (mut line, seconds) = (Line::new(None, None, None), Duration::from_secs);
        line.moved(100, 400_000, seconds(25));
        line.moved(100, 100, seconds(25));
        assert_eq!((line.up, line.down), (1280 << 10, 64_000));
        assert!(line.refused(1_100_000));
        line.moved(500_000, 100, seconds(1));
        line.moved(100, 64_000, seconds(1));
        assert_eq!((line.up, line.down), (550_000, 128_000));
        line.broke(500_000, false);
        assert_eq!((line.up, line.refused(20_000)), (250_000, false));
    }
}
