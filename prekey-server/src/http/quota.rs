use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use parking_lot::Mutex;

/// One client may hold one in this many parts of a quota.
const PARTS: usize = 8;

/// Whom something is charged to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Client {
    Device(i64),
    Network(IpAddr),
}

/// What limits count an address as: a subscriber has a whole IPv6 /64, and loopback is exempt.
pub(super) fn network(address: IpAddr) -> Option<IpAddr> {
    match address.to_canonical() {
        address if address.is_loopback() => None,
        IpAddr::V6(address) => Some(Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into()),
        address => Some(address),
    }
}

/// A bound on what is held at once, in all and by each client.
pub(super) struct Quota {
    max: usize,
    max_each: usize,
    held: Mutex<(usize, HashMap<Client, usize>)>,
}

impl Quota {
    /// A quota of `max`. Neither it nor a client's part is less than `least`.
    pub fn new(max: usize, least: usize) -> Arc<Self> {
        let (max, max_each) = (max.max(least), (max / PARTS).max(least));
        Arc::new(Self { max, max_each, held: Mutex::default() })
    }

    /// A hold on nothing yet. Without a client, only the total bounds it.
    pub fn hold(self: &Arc<Self>, client: Option<Client>) -> Hold {
        Hold { quota: self.clone(), client, amount: 0 }
    }

    pub fn take(self: &Arc<Self>, client: Option<Client>, amount: usize) -> Option<Hold> {
        let mut hold = self.hold(client);
        hold.grow_to(amount).then_some(hold)
    }
}

/// A part of a quota, given back on drop.
pub(super) struct Hold {
    quota: Arc<Quota>,
    client: Option<Client>,
    amount: usize,
}

impl Hold {
    /// Returns whether there was room.
    pub fn grow_to(&mut self, amount: usize) -> bool {
        if amount <= self.amount {
            return true;
        }
        let (more, (total, clients)) = (amount - self.amount, &mut *self.quota.held.lock());
        let own = self.client.map(|client| clients.get(&client).unwrap_or(&0) + more);
        if *total + more > self.quota.max || own > Some(self.quota.max_each) {
            return false;
        }
        clients.extend(self.client.zip(own));
        (*total, self.amount) = (*total + more, amount);
        true
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.amount == 0 {
            return;
        }
        let (total, clients) = &mut *self.quota.held.lock();
        *total -= self.amount;
        if let Some(client) = self.client
            && let Some(own) = clients.remove(&client).filter(|&own| own > self.amount)
        {
            clients.insert(client, own - self.amount);
        }
    }
}
