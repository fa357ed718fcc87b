//! What an account has decided about a contact, in a form that its devices can merge in any order.
//!
//! The pin and the block are each a multi-value register. A decision replaces the versions that
//! its device knew of. Decisions that were made apart all stay, and the safest reading of them holds.

use std::collections::BTreeMap;

use kwaay_core::Roster;
use kwaay_proto::{ContactEntry, Pin, Version};
use prost::Message;

#[derive(Clone, PartialEq, Debug)]
pub(crate) struct Entry(ContactEntry);

/// What an entry says of a roster.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Judgement {
    /// Nothing is pinned.
    Unpinned,
    Vouched,
    /// It is the pinned identity, without a removal that the account knows of.
    Stale,
    /// Another identity is pinned, or two are.
    Other,
}

/// The device that decides, and the time.
type Stamp = (u32, i64);

impl From<ContactEntry> for Entry {
    fn from(entry: ContactEntry) -> Self {
        Self(entry)
    }
}

impl Entry {
    /// Without the name, which its row has.
    pub fn into_stored(self) -> ContactEntry {
        ContactEntry { name: String::new(), ..self.0 }
    }

    pub fn is_blocked(&self) -> bool {
        self.0.block.iter().any(|version| version.blocked)
    }

    pub fn is_pinned(&self) -> bool {
        self.pins().next().is_some()
    }

    pub fn is_verified(&self) -> bool {
        self.pins().any(|pin| pin.verified)
    }

    pub fn is_written(&self) -> bool {
        self.0.written
    }

    /// The fingerprint of the pinned identity, unless devices have pinned different ones.
    pub fn identity(&self) -> Option<&[u8]> {
        let first = &self.pins().next()?.fingerprint;
        self.pins().all(|pin| pin.fingerprint == first).then_some(first)
    }

    pub fn judge(&self, roster: &Roster) -> Judgement {
        let (device, first) = roster.first();
        let is_same =
            |pin: &Pin| pin.device == device && pin.fingerprint[..] == *first.fingerprint();
        let has_removal = |pin: &Pin| {
            pin.statements == 0
                || roster.head(pin.statements).is_some_and(|head| pin.head[..] == *head)
        };
        if !self.is_pinned() {
            Judgement::Unpinned
        } else if !self.pins().all(is_same) {
            Judgement::Other
        } else if self.pins().all(has_removal) {
            Judgement::Vouched
        } else {
            Judgement::Stale
        }
    }

    /// Whether a roster that it vouches for has a removal that it does not know.
    pub fn lags(&self, roster: &Roster) -> bool {
        self.pins().all(|pin| pin.statements < roster.last_removal())
    }

    pub fn pin_to(&mut self, stamp: Stamp, roster: &Roster, verified: bool) {
        let ((device, first), statements) = (roster.first(), roster.last_removal());
        let head = roster.head(statements).filter(|_| statements > 0);
        let (fingerprint, head) =
            (first.fingerprint().to_vec().into(), head.map_or(vec![], Vec::from).into());
        let pin = Some(Pin { device, fingerprint, verified, statements, head });
        decide(&mut self.0.pin, stamp, Version { pin, ..Version::default() });
    }

    /// Marks the pinned identity, of which there must be one.
    pub fn set_verified(&mut self, stamp: Stamp) {
        let pin = self
            .pins()
            .max_by_key(|pin| pin.statements)
            .map(|pin| Pin { verified: true, ..pin.clone() });
        decide(&mut self.0.pin, stamp, Version { pin, ..Version::default() });
    }

    pub fn unpin(&mut self, stamp: Stamp) {
        decide(&mut self.0.pin, stamp, Version::default());
    }

    pub fn set_blocked(&mut self, stamp: Stamp, blocked: bool) {
        decide(&mut self.0.block, stamp, Version { blocked, ..Version::default() });
    }

    pub fn set_written(&mut self) {
        self.0.written = true;
    }

    pub fn merge(&mut self, other: ContactEntry) {
        merge(&mut self.0.pin, other.pin);
        merge(&mut self.0.block, other.block);
        self.0.written |= other.written;
    }

    fn pins(&self) -> impl Iterator<Item = &Pin> {
        self.0.pin.iter().filter_map(|version| version.pin.as_ref())
    }
}

type Clock = BTreeMap<u64, u64>;

fn clock(version: &Version) -> Clock {
    version.clock.as_chunks().0.iter().map(|&[device, counter]| (device, counter)).collect()
}

/// A counter follows the time, so that a device that went back to a backup does not repeat one.
fn decide(versions: &mut Vec<Version>, (device, now): Stamp, decision: Version) {
    let mut joined = Clock::new();
    for (device, counter) in versions.iter().flat_map(clock) {
        joined.entry(device).and_modify(|known| *known = counter.max(*known)).or_insert(counter);
    }
    let own = joined.entry(device.into()).or_default();
    *own = own.saturating_add(1).max(now.try_into().unwrap_or(0));
    let clock = joined.into_iter().flat_map(<[u64; 2]>::from).collect();
    *versions = vec![Version { clock, ..decision }];
}

fn merge(versions: &mut Vec<Version>, others: Vec<Version>) {
    versions.extend(others);
    versions.sort_by_cached_key(Version::encode_to_vec);
    versions.dedup();
    let clocks: Vec<_> = versions.iter().map(clock).collect();
    let replaces = |later: &Clock, earlier: &Clock| {
        later != earlier
            && earlier.iter().all(|(device, counter)| later.get(device) >= Some(counter))
    };
    versions.retain(|version| !clocks.iter().any(|later| replaces(later, &clock(version))));
}

#[cfg(test)]
mod tests {
    use kwaay_core::{Party, Suite};
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn rosters() -> [(Party, Roster); 2] {
        let mut rng = StdRng::seed_from_u64(0);
        [(); 2].map(|()| {
            let party = Party::generate(Suite::Pq512, "bob/1", &mut rng).unwrap();
            let roster = Roster::new("bob/1".parse().unwrap(), party.peer().identity().clone());
            (party, roster)
        })
    }

    fn merged(mut one: Entry, other: &Entry) -> Entry {
        one.merge(other.0.clone());
        one
    }

    #[test]
    fn of_decisions_made_apart_the_safer_holds_until_the_next() {
        let [(_, old), (_, new)] = rosters();
        let mut phone = Entry::from(ContactEntry::default());
        let mut laptop = phone.clone();
        phone.set_blocked((1, 10), true);
        phone.pin_to((1, 10), &old, true);
        laptop.set_blocked((2, 20), true);
        laptop.set_blocked((2, 30), false);
        laptop.pin_to((2, 30), &new, false);

        let mut both = merged(laptop, &phone);
        assert!(both.is_blocked() && both.is_verified());
        assert_eq!([both.judge(&old), both.judge(&new)], [Judgement::Other; 2]);
        both.set_blocked((2, 5), false);
        both.pin_to((2, 5), &new, false);
        let phone = merged(phone, &both);
        assert!(
            !phone.is_blocked() && !phone.is_verified() && phone.judge(&new) == Judgement::Vouched
        );
    }

    #[test]
    fn a_roster_from_before_a_known_removal_is_stale() {
        let [(founder, first), (other, _)] = rosters();
        let mut later = first.clone();
        for identity in [Some(other.peer().identity()), None] {
            later.append(&later.sign(&founder, 2, identity).unwrap()).unwrap();
        }
        let mut entry = Entry::from(ContactEntry::default());
        entry.pin_to((1, 0), &first, false);
        assert!(entry.judge(&later) == Judgement::Vouched && entry.lags(&later));
        entry.pin_to((1, 0), &later, false);
        assert!(entry.judge(&first) == Judgement::Stale && !entry.lags(&later));
    }

    #[test]
    fn devices_agree_whatever_the_order_of_merging() {
        let (rosters, mut rng) = (rosters(), StdRng::seed_from_u64(1));
        for _ in 0..200 {
            let mut devices = [(); 3].map(|()| Entry::from(ContactEntry::default()));
            for _ in 0..12 {
                let (one, other) =
                    (rng.random_range(0..3), devices[rng.random_range(0..3)].clone());
                let stamp = (one as u32, rng.random_range(0..5));
                match rng.random_range(0..5) {
                    0 => devices[one].set_blocked(stamp, rng.random()),
                    1 => {
                        devices[one].pin_to(stamp, &rosters[rng.random_range(0..2)].1, rng.random())
                    }
                    2 => devices[one].unpin(stamp),
                    _ => devices[one].merge(other.0),
                }
            }
            let [a, b, c] = &devices;
            assert_eq!(merged(merged(a.clone(), b), c), merged(merged(c.clone(), a), b));
        }
    }
}
