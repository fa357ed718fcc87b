//! Lifetimes, backoff and allowances. Times are in seconds.

use kwaay_core::{DAY, MAX_JUMP};
use kwaay_proto::Code;

pub(crate) const HOUR: i64 = 60 * 60;

/// How long a message is resent before it ends.
pub(crate) const PATIENCE: i64 = 30 * DAY;

/// How long a duplicate is recognised: longer than a message is resent and then waits in a mailbox.
pub(crate) const MEMORY: i64 = 90 * DAY;

/// The longest that the server can make this device wait.
pub(crate) const MAX_PAUSE: u32 = 60 * 60;

/// How far this device's clock may be from the server's.
pub(crate) const MAX_SKEW: i64 = 12 * HOUR;

/// How often a refusal that this device can mend is retried at once.
const QUICK_RETRIES: u32 = 3;

/// When to try a device again after a refusal, which had `failures` before it and asks for `pause`.
pub(crate) fn retry_at(now: i64, failures: u32, code: Option<Code>, pause: u32) -> i64 {
    match is_final(code) && failures < QUICK_RETRIES {
        true => 0,
        false => now + i64::from(pause.min(MAX_PAUSE).max(1 << failures.min(10))),
    }
}

/// Whether the server would refuse the same letter again, so that no late copy of the request can
/// bring it. The sender can mend these: by a look-up, a new session, or giving up.
pub(crate) fn is_final(code: Option<Code>) -> bool {
    use Code::{Invalid, PrekeyClosed, RosterChanged, TooLarge, UnknownAccount};
    matches!(code, Some(RosterChanged | UnknownAccount | PrekeyClosed | Invalid | TooLarge))
}

/// How far the clock is ahead of the server's, if that is too far. The answer was made some time
/// between `asked` and `answered`, and the device may have slept for most of that.
pub(crate) fn skew(asked: i64, answered: i64, server: i64) -> Option<i64> {
    let nearest = server.clamp(asked.min(answered), answered.max(asked));
    Some(nearest.saturating_sub(server))
        .filter(|skew| skew.unsigned_abs() > MAX_SKEW.unsigned_abs())
}

/// A token bucket, stored as the time up to which it is used.
pub(crate) struct Allowance {
    /// How many seconds a full one takes to fill.
    span: i64,
    /// How many units a minute adds.
    rate: i64,
}

/// One device gets 16 resets at once, and then one a minute: each costs 28 KB, and takes only a
/// few bytes to provoke.
pub(crate) const RESETS: Allowance = Allowance { span: 16 * 60, rate: 1 };

/// One account can have two of the longest gaps stepped over at once, and one more in five minutes.
pub(crate) const SKIPS: Allowance = Allowance { span: 10 * 60, rate: MAX_JUMP as i64 / 5 };

impl Allowance {
    pub fn left(&self, until: i64, now: i64) -> usize {
        ((now - until).clamp(0, self.span) * self.rate / 60) as usize
    }

    /// Its state after `units` more.
    pub fn used(&self, until: i64, now: i64, units: usize) -> i64 {
        until.max(now - self.span) + (units as u64 * 60).div_ceil(self.rate as u64) as i64
    }

    /// The latest state that has a unit left.
    pub fn ready_before(&self, now: i64) -> i64 {
        now - 60u64.div_ceil(self.rate as u64) as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_to_a_limit_and_obeys_the_server_up_to_an_hour() {
        let wait = |failures, pause| retry_at(0, failures, Some(Code::MailboxFull), pause);
        assert_eq!(
            [wait(0, 0), wait(3, 0), wait(99, 0), wait(0, 30), wait(0, u32::MAX)],
            [1, 8, 1024, 30, 3600]
        );
        assert_eq!(
            [2, 3].map(|failures| retry_at(100, failures, Some(Code::RosterChanged), 0)),
            [0, 108]
        );
    }

    #[test]
    fn a_sleep_during_a_call_is_no_wrong_clock() {
        assert_eq!([skew(0, 13 * 3600, 5), skew(0, 1, MAX_SKEW + 1)], [None; 2]);
        assert_eq!([skew(DAY, 2 * DAY, 0), skew(0, 1, DAY + 1)], [Some(DAY), Some(-DAY)]);
        assert!(skew(0, 0, i64::MIN).is_some());
    }

    #[test]
    fn an_allowance_gives_its_burst_and_then_its_rate() {
        let (now, spent) = (DAY, RESETS.used(0, DAY, 16));
        assert_eq!(
            [RESETS.left(0, now), RESETS.left(spent, now + 59), RESETS.left(spent, now + 240)],
            [16, 0, 4]
        );
        assert!(spent > RESETS.ready_before(now + 59) && spent <= RESETS.ready_before(now + 60));
        assert_eq!(SKIPS.left(SKIPS.used(0, now, MAX_JUMP as usize), now), MAX_JUMP as usize);
    }
}
