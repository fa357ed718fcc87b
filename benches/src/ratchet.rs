//! `ratchet`: messages after the handshake.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use kwaay_baselines::{KWaay, Party};
use kwaay_core::{Handshake, Session, Suite};

use crate::measure::{Effort, Samples, Trial, interleave, timed};
use crate::peer::{Libsignal, Peer, olm};
use crate::report::{BYTES, Bar, Report, Table, Target};
use crate::workload::{MESSAGES, Ratchet};

const SUBJECT: &str = "kwaay-hybrid";
const PATTERNS: [&str; 3] = ["first_chain", "same_chain", "alternating"];

/// The size whose metrics have no suffix, and have targets.
const SHORT: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The plaintexts' lengths
    #[arg(long, value_name = "BYTES", value_delimiter = ',')]
    #[arg(default_value = "100,1024,16384,1048576", value_parser = crate::options::number::<1, { 1 << 20 }>)]
    sizes: Vec<usize>,
    /// Also run another implementation, which is installed on first use
    #[arg(long, value_enum, ignore_case = true)]
    peer: Option<Peer>,
}

impl Ratchet for Session {
    fn pair() -> Result<[Self; 2]> {
        let mut alice = KWaay::new(Suite::Hybrid, "alice")?;
        let mut bob = KWaay::new(Suite::Hybrid, "bob")?;
        alice.init_sender(1);
        let prekeys = bob.init_receiver(1);
        let (key, handshake) = alice.start(bob.contact(), &prekeys[0])?;
        let [mut first, mut second] =
            [key, bob.accept(alice.contact(), Handshake::from_bytes(&handshake)?)?].map(Self::new);
        first.pass(&mut second, b"")?;
        Ok([first, second])
    }

    fn pass(&mut self, to: &mut Self, plaintext: &[u8]) -> Result<(Vec<u8>, usize)> {
        let message = self.encrypt(plaintext, SystemTime::now().into(), &mut rand::rng())?;
        Ok((to.decrypt(&message)?, message.len()))
    }
}

pub fn run(args: &Args, effort: Effort) -> Result<Report> {
    let sizes = crate::options::distinct(&args.sizes);
    let mut libsignal = args.peer.map(|_| Libsignal::start()).transpose()?;
    let mut trials = vec![
        trial(SUBJECT, &sizes, patterns::<Session>),
        trial(olm::SUBJECT, &sizes, patterns::<vodozemac::olm::Session>),
    ];
    if let Some(libsignal) = &mut libsignal {
        trials.push(trial(Libsignal::SUBJECT, &sizes, |size| libsignal.patterns(size)));
    }
    let captions = ["Time of a message in alternating turns (log scale)", "Bytes of overhead"];
    let mut report = Report::new(interleave(trials, effort)?, captions);

    let columns = PATTERNS.into_iter().flat_map(|pattern| [pattern, "overhead"]);
    let header = ["bytes", "subject"].into_iter().chain(columns);
    let mut table = Table::new("One message, encrypted and decrypted", header)
        .note("first_chain is before any reply, while the peers' key exchange data rides on every message.");
    let results = &report.results;
    for size in sizes {
        let all @ [_, _, [time, overhead]] = &PATTERNS.map(|pattern| metrics(pattern, size));
        for subject in results.subjects(time) {
            let cells = all.as_flattened().iter().map(|metric| results.cell(subject, metric));
            table.row([size.to_string(), subject.to_owned()].into_iter().chain(cells));
            let label = format!("{subject}, {size} B");
            report.bars.push(Bar::new(&label, results, subject, &[time], overhead));
        }
    }
    report.tables.push(table);
    if let Some(libsignal) = libsignal {
        libsignal.label(&mut report);
    }
    for (pattern, limit) in [("same_chain", 0.2), ("alternating", 3.0)] {
        let [metric, size] = &metrics(pattern, SHORT);
        report.judge(Target { subject: SUBJECT, metric, limit, remark: "", size });
    }
    Ok(report)
}

/// The names of a pattern's time and overhead.
fn metrics(pattern: &str, size: usize) -> [String; 2] {
    let time = if size == SHORT { pattern.to_owned() } else { format!("{pattern}_{size}") };
    let overhead = format!("{time}_overhead_bytes");
    [time, overhead]
}

fn trial<'a>(
    subject: &str,
    sizes: &'a [usize],
    mut patterns: impl FnMut(usize) -> Result<[(f64, f64); 3]> + 'a,
) -> Trial<'a> {
    Trial::new(subject, move |samples: &mut Samples| {
        for &size in sizes {
            for (pattern, (micros, bytes)) in PATTERNS.into_iter().zip(patterns(size)?) {
                let [time, overhead] = metrics(pattern, size);
                samples.micros(&time, micros);
                samples.record(&overhead, BYTES, bytes);
            }
        }
        Ok(())
    })
}

/// The mean time and overhead in each of [`PATTERNS`], each on a new session.
fn patterns<R: Ratchet>(size: usize) -> Result<[(f64, f64); 3]> {
    let mut text = vec![0; size];
    rand::fill(&mut text[..]);
    let mut after_turns = |turns, alternate| {
        let [mut alice, mut bob] = R::pair()?;
        talk([&mut bob, &mut alice], turns, true, &mut [0])?;
        talk([&mut alice, &mut bob], MESSAGES, alternate, &mut text)
    };
    // Three more turns leave the handshake behind, and a fourth starts the chain.
    Ok([after_turns(0, false)?, after_turns(4, false)?, after_turns(3, true)?])
}

fn talk<R: Ratchet>(
    [mut from, mut to]: [&mut R; 2],
    messages: usize,
    alternate: bool,
    text: &mut [u8],
) -> Result<(f64, f64)> {
    let (mut micros, mut overhead) = (0.0, 0);
    for _ in 0..messages {
        text[0] = text[0].wrapping_add(1);
        let (passed, elapsed) = timed(|| from.pass(to, text));
        let (plaintext, length) = passed?;
        ensure!(plaintext == text, "a message changed on its way");
        (micros, overhead) = (micros + elapsed, overhead + length - text.len());
        if alternate {
            (from, to) = (to, from);
        }
    }
    Ok((micros / messages as f64, overhead as f64 / messages as f64))
}
