//! Real clients and the real server logic under faults, on a virtual clock.
//!
//! A seed picks the devices, which kinds of fault occur and every step. When the faults stop,
//! the run checks the client's promise, that no prekey secret met two inputs, that traffic dies
//! down and that storage is bounded.

mod checks;
mod device;
mod network;
mod steps;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use kwaay_client::Suite;
use rand::RngExt;
use rand::SeedableRng;
use rand::rngs::StdRng;

use self::device::Device;
use self::network::Network;
use crate::{Host, Puppet};

/// How often each thing happened in a run.
pub type Tally = BTreeMap<&'static str, u64>;

/// Runs one seed. An error says what broke, and starts with the seed.
pub fn run(seed: u64) -> Result<Tally> {
    drop(crate::logs::logs());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime
        .block_on(async {
            let world = World::new(seed).await?;
            let outcome = world.play().await.with_context(|| format!("with {:?}", world.faults));
            world.host.close().await;
            world.devices.iter().for_each(Device::switch_off);
            let tally = std::mem::take(&mut world.state().tally);
            outcome.map(|()| tally)
        })
        .with_context(|| format!("seed {seed} failed"))
}

/// The kinds of fault in a run. Each is left out of some runs, where more must hold.
#[derive(Debug)]
struct Faults {
    network: bool,
    crashes: bool,
    spoilers: bool,
    device_restores: bool,
    server_restores: bool,
    long_absences: bool,
}

struct World {
    host: Arc<Host>,
    faults: Faults,
    devices: Vec<Device>,
    spoilers: tokio::sync::Mutex<Vec<Puppet>>,
    state: Mutex<State>,
}

struct State {
    rng: StdRng,
    /// Whether faults are being injected.
    stormy: bool,
    network: Network,
    letters: Vec<Letter>,
    server_backups: usize,
    tally: Tally,
}

/// A message that an app tried to send. Its index is its id.
struct Letter {
    from: usize,
    to: String,
    body: Vec<u8>,
    at: i64,
    /// Whether `send` accepted it, and no restore of the sender has undone that.
    promised: bool,
}

impl World {
    async fn new(seed: u64) -> Result<Arc<Self>> {
        let mut rng = StdRng::seed_from_u64(seed);
        let faults = Faults {
            network: rng.random_bool(0.8),
            crashes: rng.random_bool(0.7),
            spoilers: rng.random_bool(0.6),
            device_restores: rng.random_bool(0.4),
            server_restores: rng.random_bool(0.4),
            long_absences: rng.random_bool(0.15),
        };
        let suite = if rng.random_bool(0.25) { Suite::Hybrid } else { Suite::Pq512 };
        let host = Host::new(seed).await?;
        let mut devices = Vec::new();
        for account in ["ann", "bob", "cyd", "dee", "eve"].into_iter().take(rng.random_range(3..=5))
        {
            devices.push(Device::create(&host, account, suite, None, &mut rng).await?);
        }
        if rng.random_bool(0.4) {
            devices.push(Device::create(&host, "ann", suite, Some(&devices[0]), &mut rng).await?);
        }
        let mut spoilers = Vec::new();
        for name in ["mal", "moe"].into_iter().filter(|_| faults.spoilers) {
            spoilers
                .push(Puppet::register(host.clone(), name, suite, host.now(), rng.random()).await?);
        }
        let (network, tally) = Default::default();
        let state =
            State { rng, stormy: true, network, letters: Vec::new(), server_backups: 0, tally };
        Ok(Arc::new(Self { host, faults, devices, spoilers: spoilers.into(), state: state.into() }))
    }

    async fn play(self: &Arc<Self>) -> Result<()> {
        for _ in 0..20 + self.draw(40) {
            self.step().await?;
        }
        self.state().stormy = false;
        self.check().await
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// A number below `bound`.
    fn draw(&self, bound: usize) -> usize {
        self.state().rng.random_range(0..bound)
    }

    fn count(&self, what: &'static str) {
        *self.state().tally.entry(what).or_default() += 1;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
