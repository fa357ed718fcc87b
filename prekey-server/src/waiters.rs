use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

/// The long polls of this process, by device.
#[derive(Default)]
pub(crate) struct Waiters {
    polls: Mutex<HashMap<i64, (watch::Sender<()>, usize)>>,
    /// The devices that have begun a poll since [`Self::arrivals`] last returned, if anyone asks.
    arrived: Mutex<Option<HashSet<i64>>>,
    arrival: Notify,
}

impl Waiters {
    /// Enrols a long poll, which then misses no wake-up until it is dropped.
    pub fn enrol(&self, device: i64) -> Waiter<'_> {
        let mut devices = self.polls.lock();
        let (bell, polls) = devices.entry(device).or_default();
        *polls += 1;
        if let Some(arrived) = &mut *self.arrived.lock() {
            arrived.insert(device);
            self.arrival.notify_one();
        }
        Waiter { waiters: self, device, bell: bell.subscribe() }
    }

    pub fn wake(&self, device: i64) {
        if let Some((bell, _)) = self.polls.lock().get(&device) {
            bell.send_replace(());
        }
    }

    pub fn waits_for(&self, device: i64) -> bool {
        self.polls.lock().contains_key(&device)
    }

    pub fn devices(&self) -> Vec<i64> {
        self.polls.lock().keys().copied().collect()
    }

    pub fn track_arrivals(&self) {
        self.arrived.lock().get_or_insert_default();
    }

    /// Waits for devices that begin a poll. Dropping the future loses none.
    pub async fn arrivals(&self) -> Vec<i64> {
        self.arrival.notified().await;
        self.arrived.lock().iter_mut().flat_map(std::mem::take).collect()
    }

    pub fn count(&self) -> usize {
        self.polls.lock().values().map(|(_, polls)| polls).sum()
    }
}

pub(crate) struct Waiter<'a> {
    waiters: &'a Waiters,
    device: i64,
    bell: watch::Receiver<()>,
}

impl Waiter<'_> {
    pub async fn woken(&mut self) {
        // The sender lives as long as any of its waiters.
        _ = self.bell.changed().await;
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut devices = self.waiters.polls.lock();
        match devices.get_mut(&self.device) {
            Some((_, polls @ 2..)) => *polls -= 1,
            _ => _ = devices.remove(&self.device),
        }
    }
}
