//! Reading rosters, a page at a time, and `introduce`, which adds a prekey for each device.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use kwaay_core::Name;
use kwaay_proto::{self as proto, Claimed, Code, Introduction, MAX_ANSWER, MAX_WANTED};
use prost::Message;

use super::caller::Caller;
use super::recipient::{Named, Recipient};
use super::refusals::refusable;
use super::roster::{lock_roster, store_parts};
use crate::Error;
use crate::db::params;
use crate::error::{Fault, Outcome};

/// The most statements in an answer to `lookup`. A client of protocol 1 asks for no second page,
/// and its rosters are shorter.
const LOOKUP_PAGE: usize = 256;

/// The most statements of one account in an answer to `introduce`.
const INTRODUCTION_PAGE: usize = 128;

/// More bytes than a first device or a statement takes in any suite.
const LARGEST_PART: usize = 10 << 10;

/// How many claims of one call run at once, and so share a sync of the disk.
const CLAIMS_AT_ONCE: usize = 32;

impl Caller {
    pub(super) async fn lookup(self, call: proto::Lookup) -> Outcome<proto::Roster> {
        let account: Name = call.account.parse().map_err(Fault::invalid)?;
        let devices = Recipient::of_account(self.read(), &account).await?;
        self.roster_page(&call, &devices, LOOKUP_PAGE).await
    }

    pub(super) async fn introduce(self, call: proto::Introduce) -> Outcome<proto::Introduced> {
        if call.accounts.len() > MAX_WANTED {
            let why = format!("an introduction is to at most {MAX_WANTED} accounts");
            return Err(Fault::new(Code::TooLarge, why));
        }
        let (mut found, mut wanted) = (Vec::new(), Vec::new());
        for (place, proto::Wanted { lookup, except }) in call.accounts.into_iter().enumerate() {
            let lookup = lookup.unwrap_or_default();
            // A name that is no name is refused with its roster.
            let devices = match lookup.account.parse() {
                Ok(account) => Recipient::of_account(self.read(), &account).await?,
                Err(_) => Vec::new(),
            };
            let passed = |to: &&Recipient| to.id == self.id || except.contains(&to.address.device);
            wanted.extend(devices.iter().filter(|to| !passed(to)).map(|to| (place, to.named())));
            found.push((lookup, devices));
        }

        let mut accounts = vec![Introduction::default(); found.len()];
        let claims = stream::iter(wanted).map(|(place, to)| self.introduce_device(place, to));
        let claims = claims.buffered(CLAIMS_AT_ONCE).try_collect::<Vec<_>>();
        let (settled, claims) = tokio::join!(biased; self.settle(), claims);
        settled?;
        // The rosters get what the prekeys leave, and each at least its first device.
        let mut room = MAX_ANSWER - (MAX_WANTED + 1) * LARGEST_PART;
        for (place, claimed) in claims? {
            room = room.saturating_sub(claimed.encoded_len());
            accounts[place].claims.push(claimed);
        }
        for (introduction, (lookup, devices)) in accounts.iter_mut().zip(found) {
            let statements = INTRODUCTION_PAGE.min(room / LARGEST_PART);
            match refusable(self.roster_page(&lookup, &devices, statements).await)? {
                Ok(roster) => {
                    room = room.saturating_sub(roster.encoded_len());
                    introduction.roster = Some(roster);
                }
                Err(why) => {
                    *introduction = Introduction { refusal: Some(why), ..Default::default() }
                }
            }
        }
        Ok(proto::Introduced { accounts })
    }

    async fn introduce_device(&self, place: usize, to: Named) -> Result<(usize, Claimed), Error> {
        let mut claimed = Claimed { device: to.address.device, ..Claimed::default() };
        match refusable(self.claim_from(to).await)? {
            Ok(prekey) => claimed.prekey = Some(prekey),
            Err(why) => claimed.refusal = Some(why),
        }
        Ok((place, claimed))
    }

    /// At most `statements` of those that the caller lacks.
    async fn roster_page(
        &self,
        asked: &proto::Lookup,
        devices: &[Recipient],
        statements: usize,
    ) -> Outcome<proto::Roster> {
        let account: Name = asked.account.parse().map_err(Fault::invalid)?;
        // It starts at the caller's last part, which comes without its bytes, or else at part 0.
        let select = "SELECT head, CASE WHEN seq = $2 AND head = $3 THEN $4 ELSE encoded END,
                seq < (SELECT statements FROM accounts WHERE name = $1)
            FROM roster_parts WHERE account = $1 AND seq >= COALESCE(
                (SELECT seq FROM roster_parts WHERE account = $1 AND seq = $2 AND head = $3), 0
            ) ORDER BY seq LIMIT $5";
        let with = params![&account, asked.known, &asked.head, Vec::new(), statements + 1];
        let mut parts: Vec<(Vec<u8>, Vec<u8>, bool)> =
            self.read().all(select, with.clone()).await?;
        if parts.is_empty() && !devices.is_empty() {
            let account = account.clone();
            let split = self.write(move |_, sql| async move {
                store_parts(&sql, &lock_roster(&sql, &account).await?).await?;
                Ok(sql.all(select, with).await?)
            });
            parts = split.await?;
        }

        let (_, first, _) = parts.first().ok_or_else(|| Fault::unknown_account(&account))?;
        let outdated = devices.iter().filter(|to| to.outdated).map(|to| to.address.device);
        let mut roster = proto::Roster {
            continues: first.is_empty(),
            outdated: outdated.collect(),
            ..proto::Roster::default()
        };
        for (head, encoded, more) in parts {
            roster.merge(Bytes::from(encoded)).map_err(Fault::damaged)?;
            (roster.head, roster.more) = (head.into(), more);
        }
        Ok(roster)
    }
}
