//! Which accounts this process has a request under way for. Calls that overlap wait for that, and
//! then share the next, which also keeps the letters to a device in order at no cost.

use std::collections::HashSet;
use std::sync::Arc;

use kwaay_core::Name;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct Traffic(Arc<watch::Sender<Requests>>);

#[derive(Default)]
pub(crate) struct Requests {
    pub busy: HashSet<Name>,
    /// How many have had no answer, so that those who waited need not each try again.
    pub failures: u64,
}

/// Keeps accounts busy until it is dropped.
pub(crate) struct Occupied {
    traffic: Traffic,
    accounts: Vec<Name>,
}

impl Traffic {
    pub fn watch(&self) -> watch::Receiver<Requests> {
        self.0.subscribe()
    }

    pub fn is_busy(&self, account: &Name) -> bool {
        self.0.borrow().busy.contains(account)
    }

    pub fn occupy(&self, accounts: Vec<Name>) -> Occupied {
        self.0.send_if_modified(|requests| {
            requests.busy.extend(accounts.iter().cloned());
            false
        });
        Occupied { traffic: self.clone(), accounts }
    }

    /// Waits until the account is free.
    pub async fn occupy_when_free(&self, account: &Name) -> Occupied {
        let (mut changes, mut taken) = (self.watch(), false);
        loop {
            self.0.send_if_modified(|requests| {
                taken = requests.busy.insert(account.clone());
                false
            });
            if taken || changes.changed().await.is_err() {
                return Occupied { traffic: self.clone(), accounts: vec![account.clone()] };
            }
        }
    }

    pub fn note_failure(&self) {
        self.0.send_modify(|requests| requests.failures += 1);
    }
}

impl Drop for Occupied {
    fn drop(&mut self) {
        self.traffic.0.send_modify(|requests| {
            self.accounts.iter().for_each(|account| _ = requests.busy.remove(account))
        });
    }
}
