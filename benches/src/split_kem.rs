//! `split-kem`: FrodoKEX+ alone.

use std::process::Command;
use std::{env, fs, slice};

use anyhow::{Context, Result, ensure};
use frodokex_plus::{Kernel, ReceiverPublic, ReceiverSecret, SenderSecret};
use serde::{Deserialize, Serialize};

use crate::measure::{Effort, Samples, Trial, interleave, timed};
use crate::report::{Bar, Report, Table, Target};

const SUBJECT: &str = "frodokex-plus";
const BATCH: usize = 100;
const KEY_BYTES: &str = "public_key_bytes";

/// Each time, the size that goes with it, and what it covers.
const ROWS: [(&str, &str, &str); 8] = [
    ("keygen", KEY_BYTES, "one receiver key"),
    ("keygen_sender", KEY_BYTES, "one sender key"),
    ("keygen_batch", KEY_BYTES, "each of 100 receiver keys"),
    ("keygen_batch_sender", KEY_BYTES, "each of 100 sender keys"),
    ("decode", KEY_BYTES, "check and hash a public key"),
    ("encapsulate", "ciphertext_bytes", "to a decoded key"),
    ("decapsulate", "ciphertext_bytes", "a batch of one, from a decoded key"),
    ("matrix", "matrix_bytes", "first use in a process, both sides together"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Use this kernel instead of the fastest that the CPU has
    #[arg(long, value_parser = |text: &str| crate::options::choose(text, Kernel::available(), |k| k.name()))]
    kernel: Option<Kernel>,
}

impl Args {
    fn kernel(&self) -> Kernel {
        self.kernel.unwrap_or_else(Kernel::best)
    }
}

pub fn run(args: &Args, effort: Effort) -> Result<Report> {
    let kernel = args.kernel();
    let trials = vec![
        Trial::new(SUBJECT, |samples| round(kernel, samples)),
        Trial::new(SUBJECT, |samples| fresh_process(kernel, samples)),
    ];
    let captions = ["Time (log scale)", "Key, ciphertext or memory"];
    let mut report = Report::new(interleave(trials, effort)?, captions);
    report.machine.kernel = kernel.name();

    let title = format!("FrodoKEX+ on the {} kernel", kernel.name());
    let mut table = Table::new(&title, ["metric", "time", "size", "what"]);
    for (metric, size, what) in ROWS {
        let cell = |metric| report.results.cell(SUBJECT, metric);
        table.row([metric, &cell(metric), &cell(size), what]);
        report.bars.push(Bar::new(metric, &report.results, SUBJECT, &[metric], size));
    }
    report.tables.push(table);

    let (one, batch, remark) = match kernel.name() {
        "avx512" => (6.5, 2.6, "for AVX-512"),
        _ => (8.0, 5.0, "for AVX2"),
    };
    for (metric, size, _) in ROWS {
        let (limit, remark) = match metric {
            "keygen" | "keygen_sender" => (one, remark),
            "keygen_batch" | "keygen_batch_sender" => (batch, remark),
            "encapsulate" | "decapsulate" => (0.3, ""),
            "matrix" => (100.0, ""),
            _ => continue,
        };
        report.judge(Target { subject: SUBJECT, metric, limit, remark, size });
    }
    let metric = "matrix_bytes";
    report.judge(Target { subject: SUBJECT, metric, limit: 9e6, remark: "", size: KEY_BYTES });
    Ok(report)
}

fn round(kernel: Kernel, samples: &mut Samples) -> Result<()> {
    let (mut receivers, mut senders) = (Vec::new(), Vec::new());
    for seed in seeds(20).chunks(1) {
        receivers.extend(samples.time("keygen", || ReceiverSecret::from_seeds_on(kernel, seed)));
    }
    for seed in seeds(20).chunks(1) {
        senders.extend(samples.time("keygen_sender", || SenderSecret::from_seeds_on(kernel, seed)));
    }
    let (first, second) = (seeds(BATCH), seeds(BATCH));
    let make = || ReceiverSecret::from_seeds_on(kernel, &first);
    receivers.extend(samples.time_each("keygen_batch", BATCH, make).0);
    let make = || SenderSecret::from_seeds_on(kernel, &second);
    senders.extend(samples.time_each("keygen_batch_sender", BATCH, make).0);

    for ((receiver, public), (sender, sender_public)) in receivers.into_iter().zip(senders) {
        let public = samples.time("decode", || ReceiverPublic::from_bytes(public.as_bytes()))?;
        let (key, ciphertext) = samples.time("encapsulate", || sender.encapsulate(&public));
        let sender_public = frodokex_plus::SenderPublic::from_bytes(sender_public.as_bytes())?;
        let entries = [(&sender_public, &ciphertext)];
        let keys = samples.time("decapsulate", || receiver.decapsulate_batch(&entries))?;
        ensure!(keys == slice::from_ref(&key), "the two sides' keys differ");
        samples.bytes(KEY_BYTES, public.as_bytes().len());
        samples.bytes("ciphertext_bytes", ciphertext.as_bytes().len());
    }
    Ok(())
}

fn seeds(count: usize) -> Vec<[u8; 32]> {
    (0..count).map(|_| rand::random()).collect()
}

/// What a process's first key of each side costs beyond its second.
#[derive(Serialize, Deserialize)]
struct FirstUse {
    receiver_micros: f64,
    sender_micros: f64,
    /// The growth of resident memory, where the system tells it.
    bytes: Option<usize>,
}

/// The matrix is expanded once in a process's life, so each sample takes a new process.
fn fresh_process(kernel: Kernel, samples: &mut Samples) -> Result<()> {
    let mut command = Command::new(env::current_exe()?);
    let output = command.args(["first-use", "--kernel", kernel.name()]).output();
    let output = output.context("cannot start this program again")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let first: FirstUse = serde_json::from_slice(&output.stdout)?;
    samples.micros("matrix", first.receiver_micros + first.sender_micros);
    samples.micros("matrix_receiver", first.receiver_micros);
    samples.micros("matrix_sender", first.sender_micros);
    if let Some(bytes) = first.bytes {
        samples.bytes("matrix_bytes", bytes);
    }
    Ok(())
}

/// The other end of [`fresh_process`].
pub fn first_use(args: &Args) -> Result<String> {
    let kernel = args.kernel();
    let surplus = |keygen: &dyn Fn(&[[u8; 32]])| {
        let [first, second] = [seeds(1), seeds(1)].map(|seed| timed(|| keygen(&seed)).1);
        (first - second).max(0.0)
    };
    let before = resident_bytes();
    let receiver_micros = surplus(&|seed| drop(ReceiverSecret::from_seeds_on(kernel, seed)));
    let sender_micros = surplus(&|seed| drop(SenderSecret::from_seeds_on(kernel, seed)));
    let bytes = resident_bytes().zip(before).map(|(after, before)| after.saturating_sub(before));
    Ok(serde_json::to_string(&FirstUse { receiver_micros, sender_micros, bytes })?)
}

fn resident_bytes() -> Option<usize> {
    let rollup = fs::read_to_string("/proc/self/smaps_rollup").ok()?;
    let line = rollup.lines().find_map(|line| line.strip_prefix("Anonymous:"))?;
    Some(line.strip_suffix("kB")?.trim().parse::<usize>().ok()? * 1024)
}
