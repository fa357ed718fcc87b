//! Choosing the next requests: look-ups, handshakes and posts, for accounts that have none under way.

use std::collections::{BTreeSet, HashMap};

use kwaay_core::Name;
use kwaay_proto::MAX_WANTED;

use super::Line;
use super::server::check_pause;
use super::traffic::{Occupied, Traffic};
use crate::State;
use crate::error::Result;
use crate::rules::policy::RESETS;
use crate::rules::posts::Load;
use crate::rules::{encrypt, handshakes, news, outbox, resets, trust};
use crate::store::{Peer, Tx};

/// How many accounts share one round of handshakes. Their sender prekeys must all be on show at once.
const INTRODUCTIONS: usize = 7 * MAX_WANTED;

/// How often one flush looks an account up or starts sessions with it. A server that takes the
/// first envelope of each and refuses the second would otherwise keep it going for ever.
const MAX_TRIES: u32 = 8;

/// An account with more bytes than this to post holds up no other: it gets a request of its own.
const LIGHT: usize = 64 << 10;

/// What a flush is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// All that is due.
    All,
    /// The same, but for what another process is posting.
    Spare,
    /// The same, but for news, which can wait for the next request.
    AfterSending,
    /// This message, and whatever is small and can go with it.
    Message(i64),
    Lookups,
}

pub(super) enum Task {
    LookUp(Vec<Name>),
    Introduce(Vec<Name>),
    Post(Box<Load>),
}

/// What one flush remembers between its plans.
pub(super) struct Planner {
    scope: Scope,
    traffic: Traffic,
    /// Only what was due at the start counts, or a slow server could outlast every backoff.
    started: Option<i64>,
    tries: HashMap<Name, u32>,
    /// How many of its tasks are running, and whether one of them is a round of handshakes.
    pub running: usize,
    pub introducing: bool,
    /// Whether another call of this process is at work on something that this one waits for.
    pub is_waiting: bool,
}

pub(super) fn due_peers(tx: &Tx<'_>, now: i64) -> Result<Vec<Peer>> {
    tx.peers().due(now, RESETS.ready_before(now))
}

impl Planner {
    pub fn new(scope: Scope, traffic: Traffic) -> Self {
        Self {
            scope,
            traffic,
            started: None,
            tries: HashMap::new(),
            running: 0,
            introducing: false,
            is_waiting: false,
        }
    }

    pub fn plan(&mut self, tx: &mut Tx<'_>) -> Result<Vec<(Task, Occupied)>> {
        let now = *self.started.get_or_insert(tx.now);
        let wanted = self.wanted(tx)?;
        let me = tx.me().clone();
        let awaits = |account: &Name| {
            *account != me && wanted.as_ref().is_some_and(|wanted| wanted.contains(account))
        };
        self.is_waiting = false;
        if let Some(wanted) = &wanted {
            let busy = wanted.iter().filter(|account| self.is_busy(account, awaits(account)));
            if busy.count() == wanted.len() {
                return Ok(Vec::new());
            }
        }
        let tells_news = matches!(self.scope, Scope::All | Scope::Spare | Scope::Message(_));
        if tells_news && news::is_due(tx)? {
            news::compose(tx)?;
        }
        let is_wanted =
            |account: &Name| wanted.as_ref().is_none_or(|wanted| wanted.contains(account));
        let (mut doubted, mut strangers) = (Vec::new(), Vec::new());
        for account in tx.contacts().doubted(now)?.into_iter().filter(is_wanted) {
            let is_busy = self.is_busy(&account, self.scope == Scope::Lookups || awaits(&account));
            // For a new contact, the claim brings the roster along.
            let is_new = self.scope != Scope::Lookups
                && tx.contacts().roster(&account)?.is_none()
                && tx.device.awaiting_since.is_none();
            match is_new && !tx.outbox().under_way_to(&account)?.is_empty() {
                _ if is_busy || !self.may_try(&account) => {}
                true => strangers.push(account),
                false => doubted.push(account),
            }
        }
        let due = if self.scope == Scope::Lookups { Vec::new() } else { due_peers(tx, now)? };
        let (mut first, mut others) = (Vec::new(), Vec::new());
        for peers in due.chunk_by(|one, other| one.address.account == other.address.account) {
            let account = &peers[0].address.account;
            let heeds_leases =
                self.scope != Scope::All && !(wanted.is_some() && is_wanted(account));
            if self.is_busy(account, awaits(account))
                || (heeds_leases && peers.iter().any(|peer| peer.leased_until > tx.now))
            {
                continue;
            }
            match sort_out(tx, peers)? {
                (_, true) if is_wanted(account) && self.may_try(account) => {
                    strangers.push(account.clone())
                }
                (peers, _) if is_wanted(account) => first.push(peers),
                (peers, _) => others.push(peers),
            }
        }
        if !(doubted.is_empty() && strangers.is_empty() && first.is_empty()) {
            check_pause(tx)?;
        }
        self.tasks(tx, doubted, strangers, (first, others))
    }

    fn tasks(
        &mut self,
        tx: &Tx<'_>,
        doubted: Vec<Name>,
        mut strangers: Vec<Name>,
        (first, others): (Groups, Groups),
    ) -> Result<Vec<(Task, Occupied)>> {
        let budget = Line::of(&tx.device).budget();
        // On a slow line, more requests at once would only share it.
        let lanes = (budget / LIGHT).clamp(2, 8).saturating_sub(self.running);
        let mut tasks = Vec::new();
        for accounts in doubted.chunks(MAX_WANTED).take(lanes) {
            tasks.push((Task::LookUp(accounts.to_vec()), self.start(accounts)));
        }
        strangers.truncate(if self.introducing { 0 } else { INTRODUCTIONS.min(budget >> 12) });
        if !strangers.is_empty() {
            self.introducing = true;
            let occupied = self.start(&strangers);
            tasks.push((Task::Introduce(strangers), occupied));
        }
        let mut loads = Loads { loads: Vec::new(), light: None, budget };
        first.iter().try_for_each(|peers| loads.add(tx, peers, lanes))?;
        others.iter().try_for_each(|peers| loads.add(tx, peers, 0))?;
        for load in loads.loads.into_iter().filter(|load| !load.is_empty()) {
            let occupied = self.traffic.occupy(load.accounts());
            tasks.push((Task::Post(load.into()), occupied));
        }
        self.running += tasks.len();
        Ok(tasks)
    }

    /// The accounts that a message still has to leave for. `None` if all are wanted.
    fn wanted(&self, tx: &Tx<'_>) -> Result<Option<BTreeSet<Name>>> {
        let Scope::Message(message) = self.scope else { return Ok(None) };
        let recipients =
            tx.outbox().recipients(message)?.into_iter().map(|to| (to.account, to.state));
        let deliveries =
            tx.deliveries().of(message)?.into_iter().map(|way| (way.peer.account, way.state));
        Ok(Some(
            recipients
                .chain(deliveries)
                .filter(|(_, state)| *state == State::Queued)
                .map(|(account, _)| account)
                .collect(),
        ))
    }

    /// Another call can take an account at any moment, so each look notes whether to wait for it.
    fn is_busy(&mut self, account: &Name, is_awaited: bool) -> bool {
        let is_busy = self.traffic.is_busy(account);
        self.is_waiting |= is_busy && is_awaited;
        is_busy
    }

    fn may_try(&self, account: &Name) -> bool {
        self.tries.get(account).is_none_or(|&tries| tries < MAX_TRIES)
    }

    fn start(&mut self, accounts: &[Name]) -> Occupied {
        accounts.iter().for_each(|account| *self.tries.entry(account.clone()).or_default() += 1);
        self.traffic.occupy(accounts.to_vec())
    }
}

/// Devices, by account.
type Groups = Vec<Vec<Peer>>;

/// Of one account's due devices, those that a pinned roster has, and whether one needs a handshake.
fn sort_out(tx: &Tx<'_>, peers: &[Peer]) -> Result<(Vec<Peer>, bool)> {
    let (roster, mut pinned, mut needs_handshake) =
        (trust::pinned(tx, &peers[0].address.account)?, Vec::new(), false);
    for peer in peers {
        if roster.as_ref().is_none_or(|roster| roster.identity(peer.address.device).is_none()) {
            outbox::drop_device(tx, &peer.address)?;
            continue;
        }
        needs_handshake |=
            encrypt::has_plaintext(tx, &peer.address)? && handshakes::is_needed(tx, peer)?;
        pinned.push(peer.clone());
    }
    Ok((pinned, needs_handshake))
}

/// Posts that are being filled. An account's letters go into one of them.
struct Loads {
    loads: Vec<Load>,
    /// The one that accounts with little to post share.
    light: Option<usize>,
    budget: usize,
}

impl Loads {
    /// It begins another post only while there are fewer than `most`.
    fn add(&mut self, tx: &Tx<'_>, peers: &[Peer], most: usize) -> Result<()> {
        let Some(first) = peers.first() else { return Ok(()) };
        resets::reserve(tx, peers.iter())?;
        // Where the same message already is, so that its body is uploaded once.
        for load in self.loads.iter_mut().rev() {
            if load.has_next_for(tx, &first.address)? && fill(tx, load, peers, self.budget)? {
                return Ok(());
            }
        }
        if let Some(load) = self.light.map(|light| &mut self.loads[light])
            && fill(tx, load, peers, self.budget.min(load.bytes() + LIGHT))?
        {
            return Ok(());
        }
        let mut load = Load::default();
        if self.loads.len() < most && fill(tx, &mut load, peers, self.budget)? {
            if load.bytes() <= LIGHT {
                self.light = Some(self.loads.len());
            }
            self.loads.push(load);
        }
        Ok(())
    }
}

/// Tells whether anything went in.
fn fill(tx: &Tx<'_>, load: &mut Load, peers: &[Peer], budget: usize) -> Result<bool> {
    let before = load.tickets.len();
    peers.iter().try_for_each(|peer| load.add(tx, peer, budget))?;
    Ok(load.tickets.len() > before)
}
