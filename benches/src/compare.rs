//! `compare`: every handshake, phase by phase.

use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use kwaay_baselines::{KWaay, Party, Protocol, Sizes};
use kwaay_core::{Handshake, Session, Suite};
use kwaay_proto::{Ciphertext, ENVELOPE_VERSION, Envelope, envelope::Content};
use prost::Message;

use crate::measure::{Effort, Samples, Trial, interleave, timed};
use crate::peer::{Libsignal, Peer, olm};
use crate::report::{Bar, Report, Results, Table, Target};
use crate::workload::{GREETING, PREKEYS};

const PHASES: [&str; 4] = ["receiver_prekey", "sender_prekey", "send", "receive"];

#[derive(Default, PartialEq, clap::Args)]
pub struct Args {
    /// Compare only these, such as kwaay-hybrid,pqxdh,vodozemac
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = subject)]
    protocols: Vec<&'static str>,
    /// Also run another implementation, which is installed on first use
    #[arg(long, value_enum, ignore_case = true)]
    peer: Option<Peer>,
}

fn subjects() -> impl Iterator<Item = &'static str> {
    Protocol::ALL.into_iter().map(Protocol::name).chain([olm::SUBJECT])
}

fn subject(text: &str) -> Result<&'static str> {
    let is_peer = text.trim().eq_ignore_ascii_case(Libsignal::SUBJECT);
    ensure!(!is_peer, "libsignal runs under Node: ask for it with --peer libsignal");
    crate::options::choose(text, subjects(), |name| name)
}

pub fn run(args: &Args, effort: Effort) -> Result<Report> {
    let chosen =
        subjects().filter(|name| args.protocols.is_empty() || args.protocols.contains(name));
    let trial = |name| match Protocol::named(name) {
        Some(protocol) => Trial::new(name, move |samples| round(protocol, samples)),
        None => Trial::new(name, olm::handshakes),
    };
    let mut libsignal = args.peer.map(|_| Libsignal::start()).transpose()?;
    let mut trials: Vec<_> = chosen.map(trial).collect();
    if let Some(libsignal) = &mut libsignal {
        trials.push(Trial::new(Libsignal::SUBJECT, |samples| libsignal.handshakes(samples)));
    }
    let captions = ["Time of one handshake (log scale, divided by share)", "Bytes that it moves"];
    let mut report = Report::new(interleave(trials, effort)?, captions);

    let results = &report.results;
    let bar = |subject| Bar::new(subject, results, subject, &PHASES, "wire_bytes");
    report.bars = results.subjects("total").into_iter().map(bar).collect();
    report.tables = tables(results);
    if let Some(libsignal) = libsignal {
        libsignal.label(&mut report);
    }
    for (subject, metric, limit, remark) in [
        ("kwaay-hybrid", "first_message", 16.0, ""),
        ("kwaay-hybrid", "receiver_prekey", 3.6, "for AVX-512"),
        ("kwaay-pq512", "first_message", 6.5, ""),
        ("kwaay-pq512", "prekeys_and_first_message", 12.5, "for AVX-512"),
    ] {
        let size = if metric == "first_message" { "first_message_bytes" } else { "prekey_bytes" };
        report.judge(Target { subject, metric, limit, remark, size });
    }
    Ok(report)
}

fn round(protocol: Protocol, samples: &mut Samples) -> Result<()> {
    let mut alice = samples.time("identity", || protocol.keygen("alice"))?;
    let mut bob = samples.time("identity", || protocol.keygen("bob"))?;
    let (prekeys, prekey_micros) = make_prekeys(&mut *alice, &mut *bob, samples);
    for prekey in prekeys {
        let (sent, send) = samples.time_each("send", 1, || alice.send(bob.contact(), &prekey));
        let (key, message) = sent?;
        let (received, receive) =
            samples.time_each("receive", 1, || bob.receive(alice.contact(), &message));
        ensure!(received? == key, "the two sides' keys differ");
        samples.micros("total", prekey_micros + send + receive);

        let sizes = Sizes::of(bob.contact(), &prekey, &message)?;
        samples.bytes("identity_bytes", sizes.identity);
        samples.bytes("prekey_bytes", sizes.prekey);
        samples.bytes("sender_prekey_bytes", sizes.sender_prekey);
        samples.bytes("ciphertext_bytes", sizes.ciphertext);
        samples.bytes("wire_bytes", sizes.wire);
    }
    if let Some(suite) = protocol.suite() {
        single_prekeys(suite, samples)?;
        first_messages(suite, samples)?;
    }
    Ok(())
}

/// A client often replaces one prekey at a time, which then has a signature to itself.
fn single_prekeys(suite: Suite, samples: &mut Samples) -> Result<()> {
    let mut party = KWaay::new(suite, "alice")?;
    for _ in 0..10 {
        samples.time("one_receiver_prekey", || party.init_receiver(1));
        samples.time("one_sender_prekey", || party.init_sender(1));
    }
    Ok(())
}

/// Bob's prekeys, and the time of both sides' prekeys for each handshake.
fn make_prekeys(
    alice: &mut dyn Party,
    bob: &mut dyn Party,
    samples: &mut Samples,
) -> (Vec<Vec<u8>>, f64) {
    let (prekeys, receiver) =
        samples.time_each("receiver_prekey", PREKEYS, || bob.init_receiver(PREKEYS));
    let (published, all) = timed(|| alice.init_sender(PREKEYS));
    let sender = published.map_or(0.0, |_| all / PREKEYS as f64);
    samples.micros("sender_prekey", sender);
    (prekeys, receiver + sender)
}

/// The work of a real first message: the handshake, the ratchet's start and the envelope.
fn first_messages(suite: Suite, samples: &mut Samples) -> Result<()> {
    let (mut alice, mut bob) = (KWaay::new(suite, "alice")?, KWaay::new(suite, "bob")?);
    let (prekeys, prekey_micros) = make_prekeys(&mut alice, &mut bob, samples);
    for prekey in prekeys {
        let greeting: [u8; GREETING] = rand::random();
        let (outcome, micros) = samples.time_each("first_message", 1, || {
            let (key, handshake) = alice.start(bob.contact(), &prekey)?;
            let now = SystemTime::now().into();
            let message = Session::new(key).encrypt(&greeting, now, &mut rand::rng())?;
            let ciphertext = Ciphertext { handshake: handshake.into(), message: message.into() };
            let content = Some(Content::Ciphertext(ciphertext));
            let envelope = Envelope { version: ENVELOPE_VERSION, content }.encode_to_vec();

            let (size, envelope) = (envelope.len(), Envelope::decode(Bytes::from(envelope))?);
            let Some(Content::Ciphertext(first)) = envelope.content else {
                bail!("the envelope holds no ciphertext");
            };
            let key = bob.accept(alice.contact(), Handshake::from_shared(first.handshake)?)?;
            Ok((Session::new(key).decrypt(&first.message)?, size))
        });
        let (plaintext, bytes) = outcome?;
        ensure!(plaintext == greeting, "the first message changed on its way");
        samples.micros("prekeys_and_first_message", prekey_micros + micros);
        samples.bytes("first_message_bytes", bytes);
    }
    Ok(())
}

fn tables(results: &Results) -> Vec<Table> {
    let times = [&["identity"][..], &PHASES, &["total", "wire_bytes"]].concat();
    let first = ["first_message", "prekeys_and_first_message", "first_message_bytes"];
    let sizes = ["identity_bytes", "prekey_bytes", "sender_prekey_bytes", "ciphertext_bytes"];
    let mut times = Table::of("Time by phase", results, &times)
        .note("total leaves out identity. Prekeys are made 100 at once, under one signature.");
    if results.subjects("total").iter().any(|subject| Protocol::named(subject).is_none()) {
        times =
            times.note("A real library's send and receive include a first message of 100 bytes.");
    }
    for protocol in Protocol::ALL {
        let experimental = protocol.suite().is_some_and(Suite::is_experimental);
        if experimental && results.get(protocol.name(), "total").is_some() {
            times = times.note(&format!("{} is experimental.", protocol.name()));
        }
    }
    vec![
        times,
        Table::of("A first message of 100 bytes, sent and received", results, &first),
        Table::of("A prekey made alone", results, &["one_receiver_prekey", "one_sender_prekey"]),
        Table::of("Sizes", results, &[&sizes[..], &["wire_bytes"]].concat()).note(
            "Keys and one signature, without framing. wire_bytes is all that one handshake moves.",
        ),
        offers(results),
    ]
}

fn offers(results: &Results) -> Table {
    let header = ["subject", "PQ secrecy", "PQ authentication", "deniable", "when prekeys run out"];
    let mut table = Table::new("What each offers", header);
    let offers = |subject| match subject {
        olm::SUBJECT => Protocol::named("x3dh").map(Protocol::offers),
        Libsignal::SUBJECT => Protocol::named("pqxdh").map(Protocol::offers),
        _ => Protocol::named(subject).map(Protocol::offers),
    };
    let word = |offered| if offered { "yes" } else { "no" };
    for subject in results.subjects("total") {
        table.row(offers(subject).into_iter().flat_map(|offers| {
            let secrecy = word(offers.post_quantum_secrecy);
            let authentication = word(offers.post_quantum_authentication);
            [subject, secrecy, authentication, word(offers.deniable), offers.exhausted]
        }));
    }
    table
}
