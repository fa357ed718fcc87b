//! Longer runs of the fault tests than `cargo test` makes, and the spoiler of the demo.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use clap::Parser;
use kwaay_client::{Name, Suite};
use kwaay_tests::simulation::{self, Tally};
use kwaay_tests::{Puppet, story};

/// Fault tests for K-Waay.
#[derive(Parser)]
enum Command {
    /// Run the fault simulation
    Simulate {
        /// The first seed
        #[arg(default_value_t = 0)]
        first: u64,
        /// How many seeds
        #[arg(long, default_value_t = 1)]
        seeds: u64,
    },
    /// Have honest senders reach one recipient while others spoil every batch
    Story {
        #[arg(long, default_value_t = 1000)]
        senders: usize,
        #[arg(long, default_value_t = 16)]
        spoilers: usize,
    },
    /// Register accounts on a test server of yours, and have each post a bad handshake to a name
    Spoil {
        /// Whose batches to spoil
        victim: Name,
        /// The test server, on loopback
        #[arg(long)]
        port: u16,
        /// Its KEMTLS authority, if it serves KEMTLS
        #[arg(long, value_name = "FILE")]
        ca: Option<std::path::PathBuf>,
        #[arg(long, default_value_t = 16)]
        spoilers: usize,
        #[arg(long, default_value_t)]
        suite: Suite,
    },
}

fn main() -> Result<()> {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match Command::parse() {
        Command::Simulate { first, seeds } => simulate(first, seeds),
        Command::Story { senders, spoilers } => {
            let outcome = runtime()?.block_on(story::spoiled_batches(senders, spoilers))?;
            println!("all {senders} messages arrived: {outcome:?}");
            Ok(())
        }
        Command::Spoil { victim, port, ca, spoilers, suite } => runtime()?.block_on(async {
            let ca = ca.map(std::fs::read).transpose()?;
            let scheme = if ca.is_some() { "kemtls" } else { "http" };
            let url = format!("{scheme}://127.0.0.1:{port}");
            let server = kwaay_client::connect(&url, ca.as_deref())?;
            let now = SystemTime::now().into();
            for seed in (0..spoilers).map(|_| rand::random::<u64>()) {
                let name = format!("spoiler-{seed:x}");
                let mut spoiler = Puppet::register(server.clone(), &name, suite, now, seed).await?;
                spoiler.spoil(&victim.device(1), now).await?;
            }
            println!("{spoilers} accounts each posted a bad handshake to {victim}");
            Ok(())
        }),
    }
}

fn simulate(first: u64, seeds: u64) -> Result<()> {
    let (mut total, mut failed) = (Tally::new(), 0);
    for seed in (first..).take(seeds as usize) {
        match simulation::run(seed) {
            Ok(tally) => {
                tally.into_iter().for_each(|(what, n)| *total.entry(what).or_default() += n)
            }
            Err(error) => {
                // The steps are worth reading only for one seed at a time.
                let cause = error.root_cause();
                if seeds == 1 {
                    eprintln!("{error:#}")
                } else {
                    eprintln!("{error}: {cause}")
                }
                failed += 1;
            }
        }
    }
    total.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    ensure!(failed == 0, "{failed} of {seeds} seeds failed");
    println!("{seeds} seeds passed");
    Ok(())
}
