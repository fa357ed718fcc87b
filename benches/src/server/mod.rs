//! `server`: the prekey server under load, over HTTP on loopback and with durable commits.

mod device;
mod http;
mod site;
mod store;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::HumanCount;
use kwaay_core::PrekeyUse;

use self::http::CONNECTIONS;
use self::site::{CHUNKS_IN_FLIGHT, MANY, PREKEYS, Runtimes, Site};
use self::store::{Backend, time_fsync};
use crate::measure::{Effort, Samples, Trial, interleave, progress};
use crate::report::{Bar, COUNT, PERCENT, Report, Table, Target};

/// Each is measured as `NAME_per_second`. The first four have targets.
const RATES: [&str; 6] =
    ["claims", "uploads", "posts", "fetches", "handshakes", "acknowledgements"];

/// How many devices with a client's full pools are stored to find the size of one.
const WEIGHED: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    /// Also measure this PostgreSQL, in schemas of its own that are dropped afterwards
    #[arg(long, value_name = "URL", env = "KWAAY_BENCH_POSTGRES", hide_env_values = true)]
    postgres: Option<String>,
    /// Measure only PostgreSQL
    #[arg(long, requires = "postgres")]
    no_sqlite: bool,
    /// Where SQLite's files go, which should be a disk [default: the temporary folder]
    #[arg(long, value_name = "FOLDER")]
    folder: Option<PathBuf>,
    /// How many devices are stored, and take part in a round [default: 1024, or 256 with --quick]
    #[arg(long, value_name = "N", value_parser = crate::options::number::<CONNECTIONS, 16_384>)]
    devices: Option<usize>,
    /// Repeat each round on a server with ten times the devices and prekeys, and compare
    #[arg(long)]
    tenfold: bool,
}

pub fn run(args: &Args, effort: Effort) -> Result<Report> {
    let folder = args.folder.clone().unwrap_or_else(std::env::temp_dir);
    ensure!(folder.is_dir(), "{folder:?} is not a folder");
    let mut backends = Vec::from_iter((!args.no_sqlite).then(|| Backend::Sqlite(folder.clone())));
    if let Some(url) = args.postgres.as_deref().map(str::trim) {
        let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        let known = matches!(scheme.as_deref(), Some("postgres" | "postgresql"));
        ensure!(known, "--postgres takes a URL such as postgres://user@localhost/database");
        backends.push(Backend::Postgres(url.into()));
    }
    let devices = args.devices.unwrap_or(if effort.quick { 256 } else { 1024 });
    let runtimes = Runtimes::new()?;

    let mut trials = vec![Trial::new("disk", |samples| time_fsync(&folder, samples))];
    // PostgreSQL first, so that a wrong URL is found at once.
    for backend in backends.iter().rev() {
        trials.insert(0, trial(backend, &runtimes, devices, args.tenfold)?);
    }
    let captions = ["Median latency of a claim under load (log scale)", "Bytes of a prekey"];
    let mut report = Report::new(interleave(trials, effort)?, captions);
    lay_out(&mut report, devices);
    Ok(report)
}

fn trial<'a>(
    backend: &Backend,
    runtimes: &'a Runtimes,
    devices: usize,
    tenfold: bool,
) -> Result<Trial<'a>> {
    let progress = progress(if tenfold { 11 } else { 1 })?;
    progress.set_message(format!("filling {}", backend.name()));
    let fill = |times| {
        let mut site = Site::start(backend, runtimes)?;
        for _ in 0..times {
            site.register(devices, |new| vec![new.receiver_prekeys(PrekeyUse::OneTime, PREKEYS)])?;
            progress.inc(1);
        }
        anyhow::Ok(site)
    };
    let device_bytes = device_bytes(backend, runtimes)?;
    let (mut site, mut larger) = (fill(1)?, tenfold.then(|| fill(10)).transpose()?);
    // Apart, so that no other figure pays for the space that a file leaves.
    let mut files = Site::start(backend, runtimes)?;
    files.register(1, |new| vec![new.sender_prekeys(1)])?;
    Ok(Trial::new(backend.name(), move |samples| {
        let round = site.round(devices)?;
        record(samples, "per_second", COUNT, round.rates);
        samples.micros("claim_median", round.claim_latency[0] * 1e6);
        samples.record("claim_p99", "ms", round.claim_latency[1] * 1e3);
        samples.bytes("claim_bytes", round.claim_bytes);
        samples.bytes("device_bytes", device_bytes);
        samples.record("post_to_many", "ms", round.post_to_many * 1e3);
        let one_by_one = devices.min(MANY) as f64 / round.rates[2];
        samples.record("post_to_many_cost", PERCENT, 100.0 * round.post_to_many / one_by_one);
        let [up, down] = files.move_file(devices.min(1024) as u32 / 8)?;
        samples.record("file_upload", "MB/s", up / 1e6);
        samples.record("file_download", "MB/s", down / 1e6);
        if let Some(larger) = &mut larger {
            let larger = larger.round(devices)?;
            let kept = std::array::from_fn(|at| 100.0 * larger.rates[at] / round.rates[at]);
            record(samples, "tenfold", PERCENT, kept);
            samples.record("claim_p99_tenfold", "ms", larger.claim_latency[1] * 1e3);
        }
        Ok(())
    }))
}

fn record(samples: &mut Samples, suffix: &str, unit: &'static str, values: [f64; RATES.len()]) {
    for (name, value) in RATES.into_iter().zip(values) {
        samples.record(&format!("{name}_{suffix}"), unit, value);
    }
}

/// What a device with a client's default pools and an empty mailbox adds to a database.
fn device_bytes(backend: &Backend, runtimes: &Runtimes) -> Result<usize> {
    let empty = Site::start(backend, runtimes)?.stored_bytes()?;
    let mut site = Site::start(backend, runtimes)?;
    site.register(WEIGHED, |new| {
        let one_time = new.receiver_prekeys(PrekeyUse::OneTime, 32);
        vec![one_time, new.receiver_prekeys(PrekeyUse::Shared, 4), new.sender_prekeys(16)]
    })?;
    Ok((site.stored_bytes()? - empty) as usize / WEIGHED)
}

fn lay_out(report: &mut Report, devices: usize) {
    let results = &report.results;
    let table = |title: &str, suffix: &str, more: &[&str]| {
        let metrics = RATES.map(|name| format!("{name}_{suffix}"));
        let subjects = results.subjects(&metrics[0]);
        let mut table = Table::new(title, [&["metric"], &subjects[..]].concat());
        let metrics = metrics.iter().map(String::as_str).chain(more.iter().copied());
        for metric in metrics.filter(|_| !subjects.is_empty()) {
            let cells = subjects.iter().map(|subject| results.cell(subject, metric));
            table.row([metric.to_owned()].into_iter().chain(cells));
        }
        table
    };
    let title = format!(
        "{} devices with {PREKEYS} one-time prekeys each, {CONNECTIONS} connections",
        HumanCount(devices as u64)
    );
    let fsync = results.cell("disk", "fsync").replace('\n', " ");
    let more = [
        "claim_median",
        "claim_p99",
        "claim_bytes",
        "device_bytes",
        "post_to_many",
        "post_to_many_cost",
        "file_upload",
        "file_download",
    ];
    report.tables = vec![
        table(&title, "per_second", &more)
            .note("The load generator shares the cores with the server.")
            .note(&format!(
                "A post to many goes to {} devices; its cost is a share of as many single posts.",
                devices.min(MANY)
            ))
            .note(&format!("A file moves with {CHUNKS_IN_FLIGHT} chunks in flight."))
            .note(&format!("An fsync in the folder for SQLite takes {fsync}.")),
        table("With ten times the devices and prekeys", "tenfold", &["claim_p99_tenfold"]),
    ];
    let bar = |subject| Bar::new(subject, results, subject, &["claim_median"], "claim_bytes");
    report.bars = results.subjects("claim_median").into_iter().map(bar).collect();

    for (subject, claims) in [("sqlite", 3_000.0), ("postgres", 1_500.0)] {
        let target =
            |metric, limit| Target { subject, metric, limit, remark: "", size: "claim_bytes" };
        report.judge_least(target("claims_per_second", claims));
        report.judge(target("claim_p99", 50.0));
        for metric in ["claims_tenfold", "uploads_tenfold", "posts_tenfold", "fetches_tenfold"] {
            report.judge_least(target(metric, 80.0));
        }
    }
}
