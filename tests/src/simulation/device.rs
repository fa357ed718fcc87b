//! A device, its processes, its app's memory, and its crashes.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use kwaay_client::{Address, Builder, Client, Error};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::sync::Notify;

use super::network::Wire;
use super::restores::Saved;
use super::{World, lock};

pub(super) struct Device {
    pub index: usize,
    pub address: Address,
    /// Whose it is: the index of the device that founded its account.
    pub person: usize,
    pub pool: u32,
    /// How many letters there were when it was linked.
    pub since: usize,
    skew: i64,
    /// Two processes may have its folder open.
    processes: [Process; 2],
    /// Is told when a long poll has had its answer.
    pub polled: Notify,
    app: Mutex<App>,
}

#[derive(Default)]
struct Process {
    /// It crashes at this many more looks at its clock. It looks before each transaction and
    /// around each request, so that covers every boundary between commits.
    fuse: Arc<AtomicU32>,
    client: Mutex<Option<Client>>,
}

/// What the app, and the person behind it, know. Numbers are indexes of letters.
#[derive(Default)]
pub(super) struct App {
    /// What it has been handed, in the order of the first time.
    pub handed: Vec<usize>,
    /// What it has marked read, as far as the present store knows.
    pub marked: BTreeSet<usize>,
    /// What was confirmed and still unread when a restore wiped it.
    pub wiped: BTreeSet<usize>,
    pub backup: Option<Saved>,
    /// Whether the server may have lost this device's count of spent prekeys.
    pub unguarded: bool,
    /// Whether its disk's image was restored and it has not synced since.
    pub just_restored: bool,
    /// Whether it was unlinked, or its account deleted.
    pub is_gone: bool,
}

struct Crash;

impl Device {
    pub fn app(&self) -> MutexGuard<'_, App> {
        lock(&self.app)
    }

    pub fn name(&self) -> String {
        self.address.account.to_string()
    }

    pub fn folder(&self) -> String {
        self.index.to_string()
    }

    pub fn has(&self, letter: usize) -> bool {
        let app = self.app();
        app.handed.contains(&letter) || app.wiped.contains(&letter)
    }

    pub fn switch_off(&self) {
        self.processes.iter().for_each(|process| drop(lock(&process.client).take()));
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (folder {})", self.address, self.index)
    }
}

impl World {
    /// Sets up a device with no faults, for the person `owner` or a new one. It is not in use yet.
    pub(super) async fn set_up(
        &self,
        name: &str,
        owner: Option<usize>,
    ) -> Result<(Device, Client)> {
        let (index, pool) = (self.devices().len(), [0, 0, 1, 3][self.draw(4)]);
        let builder = self.builder(&index.to_string()).suite(self.suite).prekeys(pool as usize);
        let client = if owner.is_some() {
            builder.join(name).await?
        } else {
            builder.register(name).await?
        };
        let (processes, polled, app) = Default::default();
        let (address, person, skew) =
            (client.address().clone(), owner.unwrap_or(index), self.draw(7200) as i64 - 3600);
        let since = self.state().letters.len();
        Ok((Device { index, address, person, pool, since, skew, processes, polled, app }, client))
    }

    /// Lets a device's process do something. Gives `None` if it crashed or the network failed it.
    pub(super) async fn attempt<T: Send + 'static, F>(
        self: &Arc<Self>,
        (device, process): (&Arc<Device>, usize),
        action: impl FnOnce(Client) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let (Process { fuse, client: running }, client) =
            (&device.processes[process], self.client(device, process).await?);
        let stormy = self.state().stormy;
        if stormy && self.faults.crashes && self.draw(4) == 0 {
            let longest = [8, 80][self.draw(2)];
            fuse.store(1 + self.draw(longest) as u32, SeqCst);
        }
        let outcome = tokio::spawn(action(client)).await;
        fuse.store(0, SeqCst);
        match outcome {
            Ok(Err(error)) if stormy && error.is_temporary() => Ok(None),
            Ok(result) => result.map(Some).with_context(|| format!("on {device}")),
            Err(panic) => {
                anyhow::ensure!(panic.into_panic().is::<Crash>(), "{device} panicked");
                self.count("crashes");
                self.tell(format!("{device} crashes"));
                lock(running).take();
                Ok(None)
            }
        }
    }

    /// Tries again until it works.
    pub(super) async fn insist<T: Send + 'static, F>(
        self: &Arc<Self>,
        device: &Arc<Device>,
        action: impl Fn(Client) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        for _ in 0..100 {
            if let Some(done) = self.attempt((device, 0), &action).await? {
                return Ok(done);
            }
        }
        anyhow::bail!("{device} keeps failing")
    }

    /// The client of a device's process, started if need be.
    pub(super) async fn client(
        self: &Arc<Self>,
        device: &Arc<Device>,
        process: usize,
    ) -> Result<Client> {
        let Process { fuse, client: running } = &device.processes[process];
        if let Some(client) = lock(running).clone() {
            return Ok(client);
        }
        let (fuse, clock) = (Arc::clone(fuse), self.host.clock(device.skew));
        let clock = move || {
            if fuse.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) == Ok(1) {
                std::panic::resume_unwind(Box::new(Crash));
            }
            clock()
        };
        let client = self
            .builder(&device.folder())
            .transport(Wire::new(self, device))
            .clock(clock)
            .open()
            .await?;
        Ok(lock(running).insert(client).clone())
    }

    fn builder(&self, folder: &str) -> Builder {
        self.host.device(folder).inline().rng(StdRng::from_rng(&mut self.state().rng))
    }
}
