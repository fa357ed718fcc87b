//! The transaction of a post. Its statements cover many mailboxes at once, and only a handshake or
//! a full mailbox needs some of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use bytes::Bytes;
use kwaay_core::{Address, PrekeyId, Suite};
use kwaay_proto::{Code, Letter, Refusal, Verdict};

use super::bodies::{count_letters, store_body};
use super::caller::Caller;
use super::letters::{OVERHEAD, Shares, TOTAL, remove_letters, still_waiting};
use super::recipient::{Named, Recipient, missing};
use super::refusals::refusable;
use crate::Error;
use crate::db::{Sql, Value, params};
use crate::error::{Fault, Outcome};

/// How long an ephemeral letter waits, in seconds.
const EPHEMERAL: i64 = 10;

/// What the public checks found in an envelope: its handshake's prekey and suite, if it has one.
pub(super) type Checked = Outcome<Option<(PrekeyId, Suite)>>;

/// Letters for one device, after the checks that need no lock.
pub(super) struct Parcel {
    pub to: Named,
    pub letters: Vec<(Checked, Letter)>,
}

/// One sender's transaction.
pub(super) struct Posting<'a> {
    from: &'a Caller,
    sql: &'a Sql,
    sender: String,
    alias: i64,
    now: i64,
    /// Each body, with its id once a letter has made it worth storing.
    bodies: Vec<(Bytes, Option<i64>)>,
    /// How many new letters name each stored body.
    named: BTreeMap<i64, i64>,
    /// The sender's letters that are in their mailboxes, by device and id.
    waiting: BTreeSet<(i64, Bytes)>,
    /// What the slots count and is not yet written.
    rows: Vec<Vec<Value>>,
    shares: Shares,
}

/// A locked mailbox, as one sender fills it.
pub(super) struct Slot {
    pub to: Recipient,
    /// Whether it got a new letter that is not ephemeral.
    pub worth_waking: bool,
    last_seq: i64,
    /// The bytes waiting from anyone, and from the sender's account.
    total: usize,
    share: usize,
}

impl<'a> Posting<'a> {
    pub fn new(from: &'a Caller, sql: &'a Sql, bodies: Vec<Bytes>) -> Self {
        Self {
            from,
            sql,
            sender: from.address.to_string(),
            alias: from.alias(),
            now: from.state.now(),
            bodies: bodies.into_iter().map(|body| (body, None)).collect(),
            named: BTreeMap::new(),
            waiting: BTreeSet::new(),
            rows: Vec::new(),
            shares: Shares::default(),
        }
    }

    /// Gives each parcel's mailbox, if there is one, and its verdict.
    pub async fn run(
        mut self,
        parcels: Vec<Outcome<Parcel>>,
    ) -> Outcome<Vec<(Option<Slot>, Verdict)>> {
        let mut slots = self.open(parcels.iter().flatten().collect()).await?;
        let mut verdicts = Vec::new();
        for parcel in parcels {
            let filled = async {
                let parcel = parcel?;
                let Some(mut slot) = slots.remove(&parcel.to.address) else {
                    return Err(missing(self.sql, &parcel.to.address).await?);
                };
                let verdict = self.fill(&mut slot, parcel).await?;
                Ok((Some(slot), verdict))
            };
            verdicts.push(refusable(filled.await)?.unwrap_or_else(|why| (None, refused(why))));
        }
        self.flush().await?;
        count_letters(self.sql, self.named).await?;
        Ok(verdicts)
    }

    /// Locks the mailboxes, does the caller's errands, and reads what the parcels depend on.
    async fn open(&mut self, parcels: Vec<&Parcel>) -> Outcome<BTreeMap<Address, Slot>> {
        let own = self.from.has_errands().then_some(&self.from.address);
        let addresses = parcels.iter().map(|parcel| &parcel.to.address).chain(own).collect();
        let recipients = Recipient::lock_all(self.sql, &addresses).await?;
        if own.is_some() {
            self.from.lock(self.sql).await?;
        }

        // Apart from the locks, since a statement that waited for one still sees the older rows.
        let select = "SELECT column1,
                COALESCE((SELECT max(seq) FROM letters WHERE device = column1), 0),
                COALESCE((SELECT bytes FROM shares WHERE device = column1 AND alias = $1), 0),
                COALESCE((SELECT bytes FROM shares WHERE device = column1 AND alias = $2), 0)
            FROM (VALUES {rows}) AS locked";
        let mut recipients: BTreeMap<_, _> =
            recipients.into_values().map(|to| (to.id, to)).collect();
        let ids = recipients.keys().map(|&id| params![id]).collect();
        let levels: Vec<(i64, i64, i64, i64)> =
            self.sql.each(select, params![TOTAL, self.alias], ids).await?;
        let slots = levels.into_iter().filter_map(|(id, last_seq, total, share)| {
            let (to, total, share) = (recipients.remove(&id)?, total as usize, share as usize);
            Some((to.address.clone(), Slot { to, worth_waking: false, last_seq, total, share }))
        });
        let slots: BTreeMap<_, _> = slots.collect();

        let mut repeats = Vec::new();
        for Parcel { to, letters } in parcels {
            // Only an account with something waiting can be repeating itself.
            if let Some(slot) = slots.get(&to.address).filter(|slot| slot.share > 0) {
                repeats.extend(letters.iter().map(|(_, letter)| (slot.to.id, letter.id.clone())));
            }
        }
        self.waiting = still_waiting(self.sql, &self.sender, repeats).await?;
        Ok(slots)
    }

    /// Takes the longest prefix that it can.
    async fn fill(&mut self, slot: &mut Slot, parcel: Parcel) -> Result<Verdict, Error> {
        let mut verdict = Verdict { outdated: slot.to.outdated, ..Verdict::default() };
        for (checked, letter) in parcel.letters {
            if self.waiting.insert((slot.to.id, letter.id.clone())) {
                let checked = slot.to.check_known_as(&parcel.to).and(checked);
                if let Err(why) = refusable(self.take(slot, checked, letter).await)? {
                    verdict.refusal = Some(why);
                    break;
                }
            }
            verdict.accepted += 1;
        }
        Ok(verdict)
    }

    /// Takes one new envelope. A refusal changes nothing.
    async fn take(&mut self, slot: &mut Slot, checked: Checked, letter: Letter) -> Outcome<()> {
        let handshake = checked?;
        if let Some((_, suite)) = handshake.filter(|(_, suite)| suite.name() != slot.to.suite) {
            let theirs = &slot.to.suite;
            return Err(Fault::invalid(format!("the sender uses {suite}, the recipient {theirs}")));
        }
        let body = letter.body.checked_sub(1).map(|index| index as usize);
        let size = letter.envelope.len() + body.map_or(0, |index| self.bodies[index].0.len());
        let displaced = self.find_room(slot, size, letter.ephemeral).await?;
        let stored = body.filter(|&index| self.bodies[index].1.is_some());
        self.from
            .state
            .take_room(if stored.is_some() { letter.envelope.len() } else { size } + OVERHEAD)?;
        if let Some((prekey, _)) = &handshake
            && self.from.use_prekey(self.sql, &slot.to, prekey).await?
        {
            self.remove_older(slot, prekey).await?;
        }
        self.from.state.metrics.displaced_letters.inc_by(displaced.len() as u64);
        let freed = remove_letters(self.sql, slot.to.id, displaced).await?;
        slot.total = slot.total.saturating_sub(freed) + size + OVERHEAD;
        slot.share += size + OVERHEAD;
        slot.last_seq += 1;
        slot.worth_waking |= !letter.ephemeral;

        let body = if let Some(index) = body { self.name_body(index).await? } else { 0 };
        let prekey = handshake.as_ref().map_or(&[][..], |(prekey, _)| prekey);
        let expires = if letter.ephemeral { self.now + EPHEMERAL } else { 0 };
        self.rows.push(params![
            slot.to.id,
            slot.last_seq,
            &letter.id,
            &*self.sender,
            self.alias,
            size,
            self.now,
            prekey,
            &letter.envelope,
            body,
            expires
        ]);
        self.shares.add(slot.to.id, self.alias, (size + OVERHEAD) as i64);
        Ok(())
    }

    /// Refuses an envelope that has no room, or else gives the letters that must go for it.
    async fn find_room(&self, slot: &Slot, size: usize, ephemeral: bool) -> Outcome<Vec<i64>> {
        let (limits, address) = (self.from.limits(), &slot.to.address);
        let max_share = limits.mailbox_bytes / limits.mailbox_shares.max(1);
        let (small, cost) = (size <= limits.small_envelope_bytes, size + OVERHEAD);
        let excess = (slot.total + cost).saturating_sub(limits.mailbox_bytes).min(cost);
        let why = if small && slot.share == 0 {
            return Ok(Vec::new());
        } else if !small && cost > max_share {
            let why = format!("one sender may have at most {max_share} bytes in a mailbox");
            return Err(Fault::new(Code::TooLarge, why));
        } else if slot.share + cost > max_share {
            format!("this account has filled its share of the mailbox of {address}")
        } else if excess == 0 {
            return Ok(Vec::new());
        } else if !ephemeral && let Some(seqs) = self.displace(slot, cost, excess).await? {
            return Ok(seqs);
        } else {
            format!("the mailbox of {address} is full")
        };
        Err(Fault::later(Code::MailboxFull, Duration::from_secs(5), why))
    }

    /// The newest `excess` bytes of the account that holds most, if that is more than the sender's
    /// would hold. So a flood costs only its source, and two accounts never displace each other in
    /// turn. Their sender finds them missing, and posts them again.
    async fn displace(
        &self,
        slot: &Slot,
        cost: usize,
        excess: usize,
    ) -> Result<Option<Vec<i64>>, Error> {
        let select = "SELECT seq, size FROM letters WHERE device = $1 AND alias > 0 AND alias = (
                SELECT alias FROM shares WHERE device = $1 AND alias NOT IN ($2, $3) AND bytes > $4
                ORDER BY bytes DESC, alias LIMIT 1
            ) ORDER BY seq DESC LIMIT $5";
        let most = excess.div_ceil(OVERHEAD);
        let with = params![slot.to.id, TOTAL, self.alias, slot.share + cost, most];
        let (mut seqs, mut freed) = (Vec::new(), 0);
        for (seq, size) in self.sql.all::<(i64, i64)>(select, with).await? {
            seqs.push(seq);
            freed += size as usize + OVERHEAD;
            if freed >= excess {
                return Ok(Some(seqs));
            }
        }
        Ok(None)
    }

    /// Removes this device's earlier handshake on a shared prekey.
    async fn remove_older(&mut self, slot: &mut Slot, prekey: &PrekeyId) -> Outcome<()> {
        self.flush().await?;
        let select = "SELECT seq FROM letters
            WHERE device = $1 AND prekey = $2 AND sender = $3 AND length(prekey) > 0";
        let older = self.sql.all(select, params![slot.to.id, prekey, &*self.sender]).await?;
        let older = older.into_iter().map(|(seq,)| seq).collect();
        let freed = remove_letters(self.sql, slot.to.id, older).await?;
        slot.total = slot.total.saturating_sub(freed);
        slot.share = slot.share.saturating_sub(freed);
        Ok(())
    }

    /// Counts one more letter for a body, and gives its id.
    async fn name_body(&mut self, index: usize) -> Result<i64, Error> {
        let id = match &self.bodies[index] {
            (_, Some(id)) => *id,
            (body, None) => {
                let (state, start) = (&self.from.state, &body[..body.len().min(32)]);
                let (time, index) = (state.micros().to_be_bytes(), (index as u64).to_be_bytes());
                let id = state.keyed_hash("body", &[self.sender.as_bytes(), &time, &index, start]);
                store_body(self.sql, id, body).await?
            }
        };
        self.bodies[index].1 = Some(id);
        *self.named.entry(id).or_default() += 1;
        Ok(id)
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.sql.insert("letters", take(&mut self.rows)).await?;
        take(&mut self.shares).write(self.sql).await
    }
}

/// The verdict on a parcel of which nothing was taken.
pub(super) fn refused(why: Refusal) -> Verdict {
    Verdict { refusal: Some(why), ..Verdict::default() }
}
