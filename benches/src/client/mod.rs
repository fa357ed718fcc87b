//! `client`: what users wait for, with real devices and a real server on either end of a relay.
//!
//! The server and each measured device are processes of their own, so that strace can count their
//! syncs, and so that the library, the command and Python are measured in the same way.

mod device;
mod launch;
mod parts;
mod site;
mod work;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kwaay_client::Suite;
use kwaay_tests::Link;

use self::device::Interface;
use self::launch::Tools;
pub use self::parts::Part;
use self::site::Site;
use self::work::{Sizes, Work};
use crate::measure::{Effort, Samples, diffie_hellman, progress};
use crate::report::{Bar, Report, Results, Table, YARDSTICK};

/// What is reported of every piece of work, as the metric `WORK_COST`.
const COSTS: [&str; 7] =
    ["time", "round_trips", "requests", "bytes_up", "bytes_down", "syncs", "peak_memory"];

#[derive(clap::Args)]
pub struct Args {
    /// The line to the server: its speed, the time of a round trip, or both
    #[arg(long, value_name = "SPEED,TIME", default_value = "10mbit,100ms")]
    link: Link,
    /// Make every sync of a file take this much longer, on the server too; needs strace
    #[arg(long, value_name = "TIME", value_parser = time)]
    sync: Option<Duration>,
    /// Count no syncs, and so spare each command the milliseconds that strace takes to start
    #[arg(long, conflicts_with = "sync")]
    no_strace: bool,
    /// Also measure this `kwaay` command
    #[arg(long, value_name = "PATH")]
    command: Option<PathBuf>,
    /// Also measure the package `kwaay` of this Python
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Use this `kwaay-server`, to measure another release; the library is then left out
    #[arg(long, value_name = "PATH")]
    server: Option<PathBuf>,
    /// Measure only this work
    #[arg(long, value_name = "WORK,...", value_delimiter = ',', value_parser = work)]
    only: Vec<Work>,
    /// The devices' suite
    #[arg(long, default_value_t)]
    suite: Suite,
    /// The sizes of the store for `calls` and `backlog`, in contacts [default: 10, or 2 with --quick]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = crate::options::number::<0, 100_000>)]
    contacts: Vec<usize>,
    /// The messages in a `backlog` [default: 1000,10000, or 100 with --quick]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = crate::options::number::<1, 100_000>)]
    messages: Vec<usize>,
    /// The first messages that wait in `handshakes` [default: 128, or 8 with --quick]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = crate::options::number::<1, 1024>)]
    handshakes: Vec<usize>,
    /// The accounts of two devices in a `group` [default: 10,100, or 2 with --quick]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = crate::options::number::<1, 1000>)]
    members: Vec<usize>,
    /// Where the stores go, which should be a disk [default: the temporary folder]
    #[arg(long, value_name = "FOLDER")]
    folder: Option<PathBuf>,
}

pub fn run(args: &Args, effort: Effort) -> Result<Report> {
    let interfaces = Vec::from_iter(
        (args.server.is_none().then_some(Interface::Library).into_iter())
            .chain(args.command.clone().map(Interface::Command))
            .chain(args.python.clone().map(Interface::Python)),
    );
    ensure!(!interfaces.is_empty(), "--server needs --command or --python");
    // A wrong path is found now, and not after the first measurements.
    for program in [&args.command, &args.python, &args.server].into_iter().flatten() {
        let ran = std::process::Command::new(program).arg("--version").output();
        ran.with_context(|| format!("cannot run {program:?}"))?;
    }
    let tools = Tools::find(args)?;
    let results = tokio::runtime::Runtime::new()?.block_on(async {
        // Ctrl-C is an error like any other, so that the folders are deleted.
        tokio::select! {
            results = measure(args, effort, &interfaces, &tools) => results,
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        }
    })?;
    let captions = ["Time (log scale)", "Bytes to the server"];
    let mut report = Report::new(results, captions);
    lay_out(&mut report, args, &interfaces, &tools);
    Ok(report)
}

async fn measure(
    args: &Args,
    effort: Effort,
    interfaces: &[Interface],
    tools: &Tools,
) -> Result<Results> {
    let sizes = Sizes::new(args, effort);
    let chosen = if args.only.is_empty() { &Work::ALL[..] } else { &args.only };
    let progress = progress(chosen.len() * interfaces.len())?;
    let mut yardstick = Samples::default();
    let mut samples: Vec<Samples> = interfaces.iter().map(|_| Samples::default()).collect();
    for work in crate::options::distinct(chosen) {
        for (interface, samples) in interfaces.iter().zip(&mut samples) {
            let label = format!("{} through {}", work.name(), interface.name());
            progress.set_message(label.clone());
            diffie_hellman(&mut yardstick)?;
            if work.applies(args, interface) {
                let mut site = Site::start(args, tools, interface, work.limits(), samples).await?;
                work.run(&mut site, &sizes).await.with_context(|| format!("{label} failed"))?;
            }
            progress.inc(1);
        }
    }
    let rows = interfaces.iter().zip(samples).flat_map(|(how, samples)| samples.rows(how.name()));
    Ok(Results::new(yardstick.rows(YARDSTICK.0).into_iter().chain(rows).collect()))
}

fn lay_out(report: &mut Report, args: &Args, interfaces: &[Interface], tools: &Tools) {
    let results = &report.results;
    let subjects: Vec<&str> = interfaces.iter().map(Interface::name).collect();
    let rows = results.rows().iter().filter(|row| subjects.contains(&&*row.subject));
    let metrics = crate::options::distinct(&Vec::from_iter(rows.map(|row| &*row.metric)));
    let works =
        Vec::from_iter(metrics.iter().filter_map(|metric| metric.strip_suffix("_requests")));

    for subject in &subjects {
        let header = ["work", "ms", "round trips", "requests", "up", "down", "syncs", "memory"];
        let mut table = Table::new(&format!("Through {subject}, at {}", args.link), header);
        for work in &works {
            let [time, costs @ ..] = COSTS.map(|cost| format!("{work}_{cost}"));
            if results.get(subject, &format!("{work}_requests")).is_none() {
                continue;
            }
            let micros = results.median(subject, &time);
            let millis = micros.map_or("–".into(), |micros| format!("{:.1}", micros / 1e3));
            let costs = costs.iter().map(|metric| results.cell(subject, metric));
            table.row([work.to_string(), millis].into_iter().chain(costs));
            if micros.is_some() {
                let (label, bytes) = (format!("{work}, {subject}"), format!("{work}_bytes_up"));
                let bar = Bar::new(&label, results, subject, &[&time], &bytes);
                report.bars.push(bar);
            }
        }
        report.tables.push(table);
    }

    let mut more = Table::new("Rates and sizes", [&["metric"], &subjects[..]].concat());
    for metric in metrics.iter().filter(|metric| !COSTS.iter().any(|cost| metric.ends_with(cost))) {
        let cells = subjects.iter().map(|subject| results.cell(subject, metric));
        more.row([metric.to_string()].into_iter().chain(cells));
    }
    report.tables.push(more);
    if let Some(last) = report.tables.iter().rposition(|table| !table.is_empty()) {
        let table = report.tables.remove(last).note(&tools.describe()).note(
            "Round trips are the time over the link's. Counts are of all measured devices, until the \
             line is quiet again.",
        );
        report.tables.push(table);
    }
}

fn time(text: &str) -> Result<Duration> {
    let link = text.parse().ok().filter(|link: &Link| link.rate.is_none());
    Ok(link.context("expected a time of up to 10 s with its unit, such as 4ms")?.round_trip)
}

fn work(text: &str) -> Result<Work> {
    crate::options::choose(&text.replace('-', "_"), Work::ALL, |work| work.name())
}
