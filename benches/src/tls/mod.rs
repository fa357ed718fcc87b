//! `tls`: KEMTLS and KEMTLS-PDK beside TLS 1.3.

mod exchange;
mod group;
mod kemtls;
mod setting;
mod tls13;

use anyhow::Result;
use kwaay_kemtls::{Kem, Mode};
use kwaay_primitives::kem::Kem as PostQuantum;

use self::exchange::{CPU, LINKS, trial};
use self::kemtls::Kemtls;
use self::setting::can_travel;
use self::tls13::Tls13;
use crate::measure::{Effort, Trial, interleave, on_large_stack};
use crate::report::{Bar, Report, Results, Table, Target};

const CLASSICAL: &str = "tls13";
const PQ_TLS: &str = "pq-tls13";
const KEMTLS: &str = "kemtls";
const PDK: &str = "kemtls-pdk";

#[derive(clap::Args)]
pub struct Args {
    /// The KEMs to run, each alone and beside X25519 [default: all in this build]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| crate::options::choose(text, PostQuantum::all().to_vec(), |k| k.name()))]
    kems: Vec<PostQuantum>,
}

pub fn run(args: &Args, effort: Effort) -> Result<Report> {
    let kems = crate::options::distinct(if args.kems.is_empty() {
        PostQuantum::all()
    } else {
        &args.kems
    });
    let results = on_large_stack(|| interleave(trials(&kems)?, effort))?;
    let mut report = Report::new(results, ["CPU of one connection (log scale)", "Handshake bytes"]);
    let results = &report.results;
    let bar = |subject| Bar::new(subject, results, subject, &CPU, "total_bytes");
    report.bars = results.subjects(CPU[0]).into_iter().map(bar).collect();
    report.tables = vec![costs(results, &kems), links(results), penalties(results, &kems)];

    if let Some(x) = results.get(PQ_TLS, CPU[0]).and_then(|row| row.x) {
        let (limit, remark) = (x / 2.0, "(half of pq-tls13)");
        report.judge(Target { subject: PDK, metric: CPU[0], limit, remark, size: "total_bytes" });
    }
    Ok(report)
}

fn trials(kems: &[PostQuantum]) -> Result<Vec<Trial<'static>>> {
    let mut trials = Vec::new();
    for mutual in [false, true] {
        trials.push(trial(&subject(CLASSICAL, mutual, None), Tls13::classical(mutual)?));
    }
    for kem in forms(kems) {
        let keys = kemtls::Keys::new(kem)?;
        for mutual in [false, true] {
            let subject = |protocol| subject(protocol, mutual, Some(kem));
            if can_travel(kem) {
                trials.push(trial(&subject(PQ_TLS), Tls13::post_quantum(kem, mutual)?));
                trials.push(trial(&subject(KEMTLS), Kemtls::new(&keys, Mode::Kemtls, mutual)));
            }
            trials.push(trial(&subject(PDK), Kemtls::new(&keys, Mode::Pdk, mutual)));
        }
    }
    Ok(trials)
}

fn forms(kems: &[PostQuantum]) -> impl Iterator<Item = Kem> {
    kems.iter().flat_map(|&kem| [Kem::pure(kem), Kem::hybrid(kem)])
}

/// Such as `kemtls-pdk-mutual/ml-kem-512`. The default KEM is not named.
fn subject(protocol: &str, mutual: bool, kem: Option<Kem>) -> String {
    let kem = kem.filter(|&kem| kem != Kem::default()).map(|kem| format!("/{kem}"));
    let mutual = if mutual { "-mutual" } else { "" };
    format!("{protocol}{mutual}{}", kem.unwrap_or_default().to_lowercase())
}

fn costs(results: &Results, kems: &[PostQuantum]) -> Table {
    let metrics = ["crypto_bytes", "total_bytes", "round_trips", CPU[0], CPU[1]];
    let mut table = Table::of("One connection, to the first answer", results, &metrics).note(
        "tls13 is rustls with X25519 and Ed25519, and pq-tls13 is rustls with the KEM and its own \
         ML-DSA. A subject that names no KEM has X25519+ML-KEM-768. Each sample is a mean, since \
         the time to sign with ML-DSA is skewed.",
    );
    let (travelling, cached): (Vec<_>, Vec<_>) = forms(kems).partition(|&kem| can_travel(kem));
    let lent: Vec<_> = travelling.into_iter().filter(|&kem| group::native(kem).is_none()).collect();
    if !lent.is_empty() {
        table = table.note(&format!("rustls lacks these key exchanges and runs ours: {lent:?}."));
    }
    if !cached.is_empty() {
        table = table.note(
            "Classic McEliece is only the server's pre-distributed key, which is not counted. The \
             key exchange and the client's key are then ML-KEM of its level.",
        );
    }
    table
}

fn links(results: &Results) -> Table {
    let title = "Time to the first answer, on emulated links";
    Table::of(title, results, &LINKS.map(|link| link.metric)).note(
        "Emulated in this process: a virtual clock adds the measured CPU, and for each real flight \
         half a round trip and its bytes at the link's rate. TCP's handshake, headers, slow start \
         and losses are left out.",
    )
}

fn penalties(results: &Results, kems: &[PostQuantum]) -> Table {
    let metrics = ["total_bytes", CPU[0], CPU[1], LINKS[0].metric, LINKS[1].metric];
    let title = "The hybrid penalty: what X25519 adds, in bytes, µs of CPU and ms on a link";
    let mut table = Table::new(title, ["subject"].into_iter().chain(metrics));
    let handshakes = [false, true].map(|mutual| [PQ_TLS, KEMTLS, PDK].map(|name| (name, mutual)));
    for &kem in kems {
        for &(protocol, mutual) in handshakes.as_flattened() {
            let [pure, hybrid] =
                [Kem::pure(kem), Kem::hybrid(kem)].map(|kem| subject(protocol, mutual, Some(kem)));
            let penalty = |metric| {
                let (from, to) = (results.median(&pure, metric)?, results.median(&hybrid, metric)?);
                let decimals = if LINKS.iter().any(|link| link.metric == metric) { 2 } else { 0 };
                Some(format!("{:+.decimals$} ({:+.1}%)", to - from, 100.0 * (to / from - 1.0)))
            };
            if let Some(cells) = metrics.into_iter().map(penalty).collect::<Option<Vec<_>>>() {
                table.row([pure].into_iter().chain(cells));
            }
        }
    }
    table.note("KEMTLS and PDK have X25519 in every KEM, and pq-tls13 in its key exchange alone.")
}
