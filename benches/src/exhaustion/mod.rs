//! What running out of one-time prekeys costs: the trade-off that the K-Waay paper's section 5.2
//! leaves open. The real server and real clients play it out, in this process.

mod network;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use kwaay_client::MAX_POOL;

use crate::measure::{Samples, Trial, progress};
use crate::report::{COUNT, PERCENT, Results, Table};
use network::{Kind, Network};

/// How often the receiver may come online before a missing message counts as lost.
const VISITS: usize = 4;

#[derive(clap::Args)]
#[group(id = "exhaustion")]
#[command(next_help_heading = "Running out of prekeys (every combination is run)")]
pub struct Args {
    /// One-time prekeys that the offline receiver has left on the server
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "0,32")]
    #[arg(value_parser = crate::options::number::<0, MAX_POOL>)]
    pools: Vec<usize>,
    /// Honest accounts that write to it
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "48")]
    #[arg(value_parser = crate::options::number::<1, 2000>)]
    senders: Vec<usize>,
    /// Accounts that then each send it a bad handshake
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "0,1,4")]
    #[arg(value_parser = crate::options::number::<0, 256>)]
    spoilers: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Scenario {
    pool: usize,
    senders: usize,
    spoilers: usize,
}

/// A server, and the accounts that write in every scenario.
pub struct Stage {
    network: Network,
    scenarios: Vec<Scenario>,
    senders: Vec<String>,
    spoilers: Vec<String>,
}

impl Stage {
    pub fn new(args: &Args) -> Result<Self> {
        let mut scenarios = Vec::new();
        for pool in crate::options::distinct(&args.pools) {
            for senders in crate::options::distinct(&args.senders) {
                let each = crate::options::distinct(&args.spoilers).into_iter();
                scenarios.extend(each.map(|spoilers| Scenario { pool, senders, spoilers }));
            }
        }
        let names = |kind: &str, counts: &[usize]| -> Vec<String> {
            let most = counts.iter().copied().max().unwrap_or(0);
            (0..most).map(|number| format!("{kind}{number}")).collect()
        };
        let (senders, spoilers) =
            (names("sender", &args.senders), names("spoiler", &args.spoilers));
        let network = Network::new(&spoilers)?;
        let progress = progress(senders.len() + spoilers.len())?.with_message("registering");
        for name in progress.wrap_iter(senders.iter().chain(&spoilers)) {
            network.register(name, 0)?;
        }
        Ok(Self { network, scenarios, senders, spoilers })
    }

    pub fn trials(&self) -> impl Iterator<Item = Trial<'_>> {
        self.scenarios.iter().map(move |&scenario| {
            let Scenario { pool, senders, spoilers } = scenario;
            let subject = format!("pool={pool} senders={senders} spoilers={spoilers}");
            Trial::new(&subject, move |samples| self.play(scenario, samples))
        })
    }

    /// Each round has a new receiver, so the server deals the senders out anew.
    fn play(&self, scenario: Scenario, samples: &mut Samples) -> Result<()> {
        let (network, senders) = (&self.network, &self.senders[..scenario.senders]);
        let bob = &format!("bob{}", rand::random::<u64>());
        samples.bytes("stored_bytes", Network::storage_of_account(scenario.pool)?);
        network.register(bob, scenario.pool)?;

        // Spoilers come last. That is their best time: a one-time prekey would be wasted on them.
        for name in senders.iter().chain(&self.spoilers[..scenario.spoilers]) {
            network.with(name, async |client| client.send(bob, "hello").await)?;
        }
        let offline = network.take_posts(bob);
        samples.bytes("mailbox_bytes", offline.iter().map(|post| post.bytes).sum());

        let mut waiting: HashSet<&str> = senders.iter().map(|name| &name[..]).collect();
        let mut visits = 0;
        while !waiting.is_empty() {
            visits += 1;
            ensure!(visits <= VISITS, "{} messages never arrived", waiting.len());
            for from in network.read_all(bob)? {
                ensure!(waiting.remove(&from[..]), "a message of {from} should not have arrived");
            }
            for name in &waiting {
                network.with(name, async |client| client.sync().await)?;
            }
        }
        let mut recovery = network.take_posts(bob);
        recovery.retain(|post| post.kind != Kind::Message);
        let was_reset = |name: &&String| {
            recovery.iter().any(|post| post.kind == Kind::Reset && post.to == **name)
        };
        let share = senders.iter().filter(was_reset).count() as f64 / senders.len() as f64;
        samples.record("senders_reset", PERCENT, 100.0 * share);
        samples.bytes("recovery_bytes", recovery.iter().map(|post| post.bytes).sum());
        samples.record("visits", COUNT, visits as f64);
        Ok(())
    }
}

pub fn table(results: &Results) -> Table {
    let metrics = ["stored_bytes", "mailbox_bytes", "senders_reset", "recovery_bytes", "visits"];
    Table::of("Running out of prekeys", results, &metrics)
        .note("stored_bytes: what the receiver's account and prekeys add to the server's SQLite file.")
        .note("recovery_bytes: resets and second handshakes.")
        .note("visits: how often the receiver came online until it had every honest message.")
}
