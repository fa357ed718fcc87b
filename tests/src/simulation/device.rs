//! A device, its app's memory, and its crashes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use kwaay_client::{Address, Client, Error, Suite};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::network::Wire;
use super::{World, lock};
use crate::Host;

pub(super) struct Device {
    pub address: Address,
    pub folder: String,
    pub pool: u32,
    skew: i64,
    /// The device crashes at this many more looks at its clock. It looks at the start of each
    /// transaction and after each answer, so that covers every boundary between commits.
    fuse: Arc<AtomicU32>,
    client: Mutex<Option<Client>>,
    app: Mutex<App>,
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
    pub backup: Option<Backup>,
    /// Whether the server may have lost this device's count of spent prekeys.
    pub unguarded: bool,
    /// Whether it was restored and has not synced since.
    pub just_restored: bool,
}

pub(super) struct Backup {
    pub bytes: Vec<u8>,
    pub at: i64,
    pub marked: BTreeSet<usize>,
    pub promised: BTreeSet<usize>,
}

struct Crash;

impl Device {
    pub async fn create(
        host: &Arc<Host>,
        account: &str,
        suite: Suite,
        linked_by: Option<&Self>,
        rng: &mut StdRng,
    ) -> Result<Self> {
        let folder = format!("{account}{}", u8::from(linked_by.is_some()));
        let pool = [0, 0, 1, 3][rng.random_range(0..4)];
        let builder =
            host.device(&folder).suite(suite).prekeys(pool as usize).rng(StdRng::from_rng(rng));
        let client = match linked_by {
            None => builder.register(account).await?,
            Some(first) => {
                let client = builder.join(account).await?;
                host.device(&first.folder)
                    .open()
                    .await?
                    .link(&client.link_code().to_string())
                    .await?;
                client.sync().await?;
                client
            }
        };
        let (fuse, app, skew) = (Arc::default(), Mutex::default(), rng.random_range(-3600..=3600));
        Ok(Self {
            address: client.address().clone(),
            folder,
            pool,
            skew,
            fuse,
            client: None.into(),
            app,
        })
    }

    pub fn app(&self) -> MutexGuard<'_, App> {
        lock(&self.app)
    }

    pub fn switch_off(&self) {
        lock(&self.client).take();
    }

    pub fn file(&self, host: &Host) -> PathBuf {
        host.path(&self.folder).join("store.db")
    }
}

impl World {
    /// Lets a device do something. Gives `None` if it crashed or the network failed it.
    pub(super) async fn attempt<T: Send + 'static, F>(
        self: &Arc<Self>,
        index: usize,
        action: impl FnOnce(Client) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let (device, client) = (&self.devices[index], self.client(index).await?);
        let stormy = self.state().stormy;
        if stormy && self.faults.crashes && self.draw(4) == 0 {
            let longest = [4, 40][self.draw(2)];
            device.fuse.store(1 + self.draw(longest) as u32, SeqCst);
        }
        let outcome = tokio::spawn(action(client)).await;
        device.fuse.store(0, SeqCst);
        match outcome {
            Ok(Err(error)) if stormy && error.is_temporary() => Ok(None),
            Ok(result) => result.map(Some).with_context(|| format!("on {}", device.address)),
            Err(panic) => {
                anyhow::ensure!(panic.into_panic().is::<Crash>(), "{} panicked", device.address);
                self.count("crashes");
                device.switch_off();
                Ok(None)
            }
        }
    }

    /// The device's client, started if need be.
    pub(super) async fn client(self: &Arc<Self>, index: usize) -> Result<Client> {
        let device = &self.devices[index];
        if let Some(client) = lock(&device.client).clone() {
            return Ok(client);
        }
        let (fuse, clock) = (Arc::clone(&device.fuse), self.host.clock(device.skew));
        let clock = move || {
            if fuse.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) == Ok(1) {
                std::panic::resume_unwind(Box::new(Crash));
            }
            clock()
        };
        let (wire, rng) = (Wire::new(self, index), StdRng::from_rng(&mut self.state().rng));
        let client =
            self.host.device(&device.folder).transport(wire).clock(clock).rng(rng).open().await?;
        Ok(lock(&device.client).insert(client).clone())
    }
}
