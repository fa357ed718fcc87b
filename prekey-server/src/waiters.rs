use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

/// The long polls of this process, by device.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<HashMap<i64, (watch::Sender<()>, usize)>>);

impl Waiters {
    /// Enrols a long poll, which then misses no wake-up until it is dropped.
    pub fn enrol(&self, device: i64) -> Waiter<'_> {
        let mut devices = self.0.lock();
        let (bell, polls) = devices.entry(device).or_default();
        *polls += 1;
        Waiter { waiters: self, device, bell: bell.subscribe() }
    }

    pub fn wake(&self, device: i64) {
        if let Some((bell, _)) = self.0.lock().get(&device) {
            bell.send_replace(());
        }
    }

    pub fn wake_all(&self) {
        self.0.lock().values().for_each(|(bell, _)| bell.send_replace(()));
    }

    pub fn count(&self) -> usize {
        self.0.lock().values().map(|(_, polls)| polls).sum()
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
        let mut devices = self.waiters.0.lock();
        match devices.get_mut(&self.device) {
            Some((_, polls @ 2..)) => *polls -= 1,
            _ => _ = devices.remove(&self.device),
        }
    }
}
