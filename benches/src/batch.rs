//! `batch`: BatchReceive by size and by threads, then the cost of running out of prekeys.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use bytes::Bytes;
use kwaay_core::{Batch, MAX_BATCH, Party, PrekeyUse, Suite, Threads};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::exhaustion::{self, Stage};
use crate::measure::{Effort, Samples, Trial, interleave};
use crate::report::{Bar, Report, Table, Target};

const SUBJECT: &str = "kwaay-hybrid";
const SIZE: &str = "handshake_bytes";

#[derive(clap::Args)]
pub struct Args {
    /// The numbers of handshakes in a timed batch
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,4,16,64,256,1024")]
    #[arg(value_parser = crate::options::number::<1, MAX_BATCH>)]
    entries: Vec<usize>,
    #[command(flatten)]
    exhaustion: exhaustion::Args,
}

pub fn run(args: &Args, effort: Effort) -> Result<Report> {
    let entries = crate::options::distinct(&args.entries);
    let party = |name: &str| Party::generate(Suite::Hybrid, name, &mut rand::rng());
    let most = entries.iter().copied().max().unwrap_or(0);
    let senders = (0..most).into_par_iter().map(|index| party(&format!("sender{index}")));
    let senders = senders.collect::<Result<Vec<_>, _>>()?;
    let pool = ThreadPoolBuilder::new().num_threads(2).build()?;
    let receivers =
        [(party("bob")?, None), (party("bob")?.with_threads(Threads::All), Some(&pool))];

    let trial = |&size: &usize| {
        let (senders, receivers) = (&senders[..size], &receivers);
        Trial::new(SUBJECT, move |samples| {
            for (metric, (bob, pool)) in metrics(size).iter().zip(receivers) {
                // A small batch is over so soon that it needs more samples.
                for _ in 0..(16 / size).max(1) {
                    open(bob, *pool, senders, metric, samples)?;
                }
            }
            Ok(())
        })
    };
    let stage = Stage::new(&args.exhaustion)?;
    let trials = entries.iter().map(trial).chain(stage.trials()).collect();
    let captions = ["Time for each entry of a batch (log scale)", "Bytes of each entry"];
    let mut report = Report::new(interleave(trials, effort)?, captions);

    let header = ["entries", "one thread", "two threads", SIZE];
    let mut table = Table::new("BatchReceive in kwaay-hybrid, for each entry", header)
        .note("From bytes to keys: decoding and the public checks count.");
    let results = &report.results;
    for &size in &entries {
        let [one, two] = &metrics(size);
        let cells = [one, two, SIZE].map(|metric: &str| results.cell(SUBJECT, metric));
        table.row([size.to_string()].into_iter().chain(cells));
        for (metric, threads) in [(one, "one thread"), (two, "two threads")] {
            let label = format!("{size}, {threads}");
            report.bars.push(Bar::new(&label, results, SUBJECT, &[metric], SIZE));
        }
    }
    report.tables = vec![table, exhaustion::table(results)];
    if let Some(alone) = results.get(SUBJECT, &metrics(1)[0]).and_then(|row| row.x) {
        let limits = [(alone, "(a batch of one)"), (0.6 * alone, "(0.6 of that)")];
        for (metric, (limit, remark)) in metrics(MAX_BATCH).iter().zip(limits) {
            report.judge(Target { subject: SUBJECT, metric, limit, remark, size: SIZE });
        }
    }
    Ok(report)
}

/// The time on one thread, and on two.
fn metrics(size: usize) -> [String; 2] {
    [format!("receive_each_{size}"), format!("receive_each_{size}_two_threads")]
}

/// Times one batch of fresh handshakes to a fresh prekey.
fn open(
    bob: &Party,
    pool: Option<&ThreadPool>,
    senders: &[Party],
    metric: &str,
    samples: &mut Samples,
) -> Result<()> {
    let now = SystemTime::now().into();
    let (secret, prekey) = bob.receiver_prekey(PrekeyUse::Shared, now, &mut rand::rng());
    let prekey = prekey.verify(bob.peer(), now)?;
    let send = |sender: &Party| {
        let (key, handshake) = sender.send(sender.sender_prekey(now, &mut rand::rng()), &prekey)?;
        Ok((*key.expose(), Bytes::from(handshake.to_bytes())))
    };
    let sent = senders.par_iter().map(send).collect::<Result<Vec<_>>>()?;
    let from = senders.iter().map(|sender| sender.peer().address());
    let handshakes: Vec<_> =
        sent.iter().map(|(_, handshake)| handshake.clone()).zip(from).collect();

    let receive = || {
        samples.time_each(metric, senders.len(), || {
            let checked = bob.check_all(handshakes, secret.id(), now);
            let batch = Batch::new(checked.into_iter().collect::<Result<_, _>>()?)?;
            anyhow::Ok(bob.batch_receive(secret, batch)?)
        })
    };
    let (keys, _) = match pool {
        Some(pool) => pool.install(receive),
        None => receive(),
    };
    let agree = keys?.iter().map(|key| key.expose()).eq(sent.iter().map(|(key, _)| key));
    ensure!(agree, "the two sides' keys differ");
    samples.bytes(SIZE, sent[0].1.len());
    Ok(())
}
