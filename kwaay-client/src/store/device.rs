//! This device's own state and settings.

use kwaay_core::DAY;
use kwaay_primitives::Digest;
use kwaay_proto::Token;
use zeroize::Zeroizing;

use super::sql::{Sql, as_text, record};
use super::{DOMAIN, Tx};
use crate::Cause;
use crate::error::Result;

record! {
    /// The counters and timers that every transaction has at hand.
    #[derive(Clone, PartialEq)]
    pub(crate) struct Device {
        /// Whether a server has confirmed this device.
        pub registered: bool,
        /// From registering until the next look-up of the own account.
        pub asked_to: Option<Enrolment>,
        /// Set in a device that has joined an account, until it has that account's pins.
        pub awaiting_since: Option<i64>,
        pub has_siblings: bool,
        /// The number of one-time prekeys to keep, and whether the user chose it.
        pub pool: usize,
        pub pool_is_fixed: bool,
        pub sender_pool: usize,
        /// How often it has spent prekeys, the random tags of the last counts, and the highest
        /// count that the server has confirmed.
        pub spent: i64,
        pub tags: Vec<u8>,
        pub confirmed: i64,
        /// How often it has started afresh.
        pub era: i64,
        /// The server's last word on the stock of prekeys, and the one that the store agrees with.
        pub stock_heard: i64,
        pub stock_taken: Option<i64>,
        /// How many batches of prekeys the server has taken.
        pub uploads: i64,
        pub refill_failure: Option<Cause>,
        pub refill_at: i64,
        /// Until when the server has asked to be left alone.
        pub retry_at: i64,
        pub upkeep_at: i64,
        /// About when the server last agreed with the clock.
        pub checked_at: i64,
        /// The clock at the last change to the store.
        written_at: i64,
        /// How many envelopes have come.
        pub arrivals: i64,
        /// What it has learnt of its line to the server, in bytes for one request.
        pub line_up: Option<usize>,
        pub line_down: Option<usize>,
        pub line_ceiling: Option<usize>,
    }
}

/// How a device has asked the server to be in its account.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Enrolment {
    Found,
    Join,
}

as_text!(Enrolment);

/// A clock that goes back by more seconds than this has been set.
const JITTER: i64 = 60;

impl Device {
    pub(super) fn load(sql: Sql<'_>) -> Result<Self> {
        sql.one("SELECT {*} FROM device", &[])
    }

    pub(super) fn save(&mut self, sql: Sql<'_>, now: i64) -> Result<()> {
        self.written_at = self.written_at.max(now);
        sql.put("UPDATE device SET ({*}) = ({?})", self)
    }

    pub(super) fn is_ahead_of(&self, now: i64) -> bool {
        self.written_at > now + JITTER
    }

    pub(super) fn is_behind(&self, now: i64) -> bool {
        self.written_at < now
    }

    /// Ends every stored wait, since a clock that has now been put back has set them.
    pub(super) fn rewind(&mut self, sql: Sql<'_>, now: i64) -> Result<()> {
        (self.retry_at, self.refill_at, self.upkeep_at, self.written_at) = (0, 0, 0, now);
        self.awaiting_since = self.awaiting_since.map(|since| since.min(now));
        for statement in [
            "UPDATE peers SET retry_at = 0, leased_until = 0, resets_until = min(resets_until, ?1)
             WHERE max(retry_at, leased_until, resets_until) > ?1",
            "UPDATE contacts SET lookup_at = min(lookup_at, ?1), skips_until = min(skips_until, ?1)
             WHERE lookup_at > ?1 OR skips_until > ?1",
            "UPDATE files SET retry_at = 0 WHERE retry_at > ?1",
            "UPDATE reservations SET made_at = ?1 WHERE made_at > ?1",
            "UPDATE incoming SET arrived_at = ?1 WHERE arrived_at > ?1",
            "UPDATE held SET looking_since = ?1 WHERE looking_since > ?1",
        ] {
            sql.run(statement, &[&now])?;
        }
        sql.run("UPDATE envelopes SET check_at = ?1 WHERE check_at > ?1", &[&(now + DAY)])?;
        let latest = now + super::MAILBOX;
        sql.run("UPDATE sessions SET expires = ?1 WHERE expires > ?1", &[&latest])?;
        sql.run("UPDATE sessions SET keys_expire = ?1 WHERE keys_expire > ?2", &[&now, &latest])
    }
}

record! {
    /// The way to the server that holds this device, and the token that it has there.
    pub(crate) struct StoredRoute {
        /// `None` if the app brings its own transport.
        pub server: Option<String>,
        pub authority: Option<Vec<u8>>,
        pub client_key: Option<Zeroizing<Vec<u8>>>,
        pub token: Token,
    }
}

pub(crate) struct Settings<'a>(pub(super) &'a Tx<'a>);

impl Settings<'_> {
    pub fn route(&self) -> Result<StoredRoute> {
        self.0.sql.one("SELECT {*} FROM route", &[])
    }

    /// The token is from now on that address's alone, since its earlier one may change hands.
    pub fn set_route(&self, route: &StoredRoute) -> Result<()> {
        self.0.sql.put("UPDATE route SET ({*}) = ({?})", route)?;
        self.0.sql.run("DELETE FROM tokens WHERE token = ?", &[&route.token])?;
        route.server.as_ref().map_or(Ok(()), |server| self.set_token(server, &route.token))
    }

    /// The token that `server` has been given.
    pub fn token(&self, server: &str) -> Result<Option<Token>> {
        self.0.sql.first("SELECT token FROM tokens WHERE server = ?", &[&server])
    }

    pub fn set_token(&self, server: &str, token: &Token) -> Result<()> {
        self.0.sql.run("REPLACE INTO tokens VALUES (?, ?)", &[&server, token])
    }

    /// A digest that nobody without this store can check a guess against.
    pub fn keyed_digest(&self, fields: &[&[u8]]) -> Result<Digest> {
        let key: [u8; 32] = self.0.sql.one("SELECT digest_key FROM identity", &[])?;
        Ok(DOMAIN.digest("message content", &[&[&key[..]], fields].concat()))
    }
}
