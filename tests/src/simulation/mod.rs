//! Real clients and the real server logic under faults, on a virtual clock.
//!
//! A seed picks the devices, which kinds of fault occur and every step. When the faults stop,
//! the run checks the client's promise, who has read what, that every reported state was true, that
//! an account's devices agree, that no prekey secret met two inputs, that traffic dies down and
//! that storage is bounded.

mod accounts;
mod checks;
mod device;
mod letters;
mod network;
mod restores;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use kwaay_client::Suite;
use rand::RngExt;
use rand::SeedableRng;
use rand::rngs::StdRng;

use self::device::Device;
use self::letters::Letter;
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
            let outcome = world.play().await;
            world.host.close().await;
            world.devices().iter().for_each(|device| device.switch_off());
            let state = &mut *world.state();
            let story = || format!("with {:?}, after\n{}\n", world.faults, state.story.join("\n"));
            outcome.with_context(story).map(|()| std::mem::take(&mut state.tally))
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
    /// A second process acts on a folder in the middle of the first one's calls.
    overlaps: bool,
    /// Devices are linked and unlinked.
    links: bool,
    /// Users block, forget, verify and cancel.
    decisions: bool,
    /// Accounts are deleted, and others register their names.
    renewals: bool,
}

struct World {
    host: Arc<Host>,
    suite: Suite,
    faults: Faults,
    spoilers: tokio::sync::Mutex<Vec<Puppet>>,
    state: Mutex<State>,
}

struct State {
    rng: StdRng,
    /// Whether faults are being injected.
    stormy: bool,
    network: Network,
    /// All that there have been, by index.
    devices: Vec<Arc<Device>>,
    letters: Vec<Letter>,
    /// Each person who has accepted or forgotten a name, and so may write to its new owner.
    consents: BTreeSet<(usize, String)>,
    server_backups: usize,
    /// The steps so far, for whoever looks into a failure.
    story: Vec<String>,
    tally: Tally,
}

impl World {
    async fn new(seed: u64) -> Result<Arc<Self>> {
        let mut rng = StdRng::seed_from_u64(seed);
        let faults = Faults {
            network: rng.random_bool(0.8),
            crashes: rng.random_bool(0.7),
            spoilers: rng.random_bool(0.5),
            device_restores: rng.random_bool(0.35),
            server_restores: rng.random_bool(0.35),
            long_absences: rng.random_bool(0.15),
            overlaps: rng.random_bool(0.4),
            links: rng.random_bool(0.45),
            decisions: rng.random_bool(0.4),
            renewals: rng.random_bool(0.35),
        };
        let suite =
            [Suite::Hybrid, Suite::Pq512, Suite::Compact, Suite::Compact][rng.random_range(0..4)];
        let (host, mut spoilers) = (Host::new(seed).await?, Vec::new());
        for name in ["mal", "moe"].into_iter().filter(|_| faults.spoilers) {
            spoilers
                .push(Puppet::register(host.clone(), name, suite, host.now(), rng.random()).await?);
        }
        let (network, devices, letters, consents, story, tally) = Default::default();
        let state = State {
            rng,
            stormy: false,
            network,
            devices,
            letters,
            consents,
            server_backups: 0,
            story,
            tally,
        };
        let world =
            Arc::new(Self { host, suite, faults, spoilers: spoilers.into(), state: state.into() });
        for name in ["ann", "bob", "cyd", "dee"].into_iter().take(2 + world.draw(3)) {
            world.register(name).await?;
        }
        for _ in 0..world.draw(3) {
            let linked = world.link(&world.devices()[world.draw(2)]).await?;
            world.come_online(&linked, 0).await?;
        }
        Ok(world)
    }

    async fn play(self: &Arc<Self>) -> Result<()> {
        self.state().stormy = true;
        for _ in 0..20 + self.draw(40) {
            self.step().await?;
        }
        self.state().stormy = false;
        self.check().await
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn devices(&self) -> Vec<Arc<Device>> {
        self.state().devices.clone()
    }

    /// The devices that are in an account.
    fn active(&self) -> Vec<Arc<Device>> {
        self.devices().into_iter().filter(|device| !device.app().is_gone).collect()
    }

    /// A number below `bound`.
    fn draw(&self, bound: usize) -> usize {
        self.state().rng.random_range(0..bound)
    }

    fn pick<T>(&self, mut choices: Vec<T>) -> Option<T> {
        (!choices.is_empty()).then(|| choices.swap_remove(self.draw(choices.len())))
    }

    fn count(&self, what: &'static str) {
        *self.state().tally.entry(what).or_default() += 1;
    }

    fn tell(&self, step: String) {
        self.state().story.push(step);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
