//! `primitives`: the KEMs and signatures that the protocols are built from.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use falcon::prelude::{DomainSeparation, FnDsaKeyPair, FnDsaSignature};
use frodokex_plus::FrodoKexPlus;
use kwaay_baselines::ring;
use kwaay_primitives::kem::Kem;
use kwaay_primitives::signature::Scheme;
use kwaay_primitives::{ed25519, x25519};
use kwaay_sparrow::Sparrow;
use kwaay_split_kem::{ReceiverSecret, SenderSecret};

use crate::measure::{Effort, Samples, Trial, interleave, on_large_stack};
use crate::report::{Bar, Report, Results, Table};

const KEM: [&str; 5] =
    ["encapsulate", "decapsulate", "keygen", "public_key_bytes", "ciphertext_bytes"];
const SIGNATURE: [&str; 5] = ["sign", "verify", "keygen", "public_key_bytes", "signature_bytes"];

/// In each round an algorithm repeats for this long, and at least once.
const SLICE: Duration = Duration::from_millis(20);

type Once = Box<dyn Fn(&mut Samples) -> Result<()>>;

#[derive(clap::Args)]
pub struct Args {
    /// Time only the algorithms whose names contain one of these, such as ml-kem,falcon
    #[arg(long, value_name = "WORDS", value_delimiter = ',', value_parser = word)]
    only: Vec<String>,
}

fn word(text: &str) -> Result<String> {
    let (word, names) =
        (text.trim().to_lowercase(), algorithms().into_iter().map(|(name, _)| name));
    let names: Vec<_> = names.collect();
    let known = names.iter().any(|name| name.contains(&word));
    ensure!(known, "this build has only {}", names.join(", "));
    Ok(word)
}

pub fn run(args: &Args, effort: Effort) -> Result<Report> {
    let results = on_large_stack(|| measure(&args.only, effort))?;
    let mut report =
        Report::new(results, ["Time to make a key pair (log scale)", "Bytes of a public key"]);
    let results = &report.results;
    let bar = |subject| Bar::new(subject, results, subject, &["keygen"], "public_key_bytes");
    report.bars = results.subjects("keygen").into_iter().map(bar).collect();
    report.tables = vec![
        Table::of("KEMs", results, &KEM),
        Table::of("Signatures", results, &SIGNATURE).note(
            "gandalf is the ring signature of HKKP and SPQR. It signs through falcon-rs, whose plain \
             Falcon-512 stands here beside liboqs's.",
        ),
    ];
    Ok(report)
}

fn measure(only: &[String], effort: Effort) -> Result<Results> {
    let mut chosen = algorithms();
    chosen.retain(|(name, _)| only.is_empty() || only.iter().any(|word| name.contains(word)));
    let trial = |(name, once): (String, Once)| {
        Trial::new(&name, move |samples| {
            let started = Instant::now();
            once(samples)?;
            while started.elapsed() < SLICE {
                once(samples)?;
            }
            Ok(())
        })
    };
    interleave(chosen.into_iter().map(trial).collect(), effort)
}

fn algorithms() -> Vec<(String, Once)> {
    fn entry(name: &str, once: impl Fn(&mut Samples) -> Result<()> + 'static) -> (String, Once) {
        (name.to_lowercase(), Box::new(once))
    }
    let mut all = vec![
        entry("frodokex-plus", split_kem::<FrodoKexPlus>),
        entry("sparrow", split_kem::<Sparrow>),
        entry("x25519", diffie_hellman),
    ];
    all.extend(Kem::all().iter().map(|&each| entry(each.name(), move |s| kem(each, s))));
    all.push(entry("ed25519", edwards));
    all.extend(Scheme::all().iter().map(|&each| entry(each.name(), move |s| signature(each, s))));
    all.extend([entry("falcon-rs-512", falcon_rs), entry("gandalf", gandalf)]);
    all
}

fn agreed(samples: &mut Samples, same: bool, public_key: &[u8], ciphertext: &[u8]) -> Result<()> {
    ensure!(same, "the two sides' keys differ");
    samples.bytes("public_key_bytes", public_key.len());
    samples.bytes("ciphertext_bytes", ciphertext.len());
    Ok(())
}

fn signed(samples: &mut Samples, public_key: &[u8], signature: &[u8]) {
    samples.bytes("public_key_bytes", public_key.len());
    samples.bytes("signature_bytes", signature.len());
}

fn kem(kem: Kem, samples: &mut Samples) -> Result<()> {
    let (secret, public) = samples.time("keygen", || kem.generate());
    let (key, ciphertext) = samples.time("encapsulate", || public.encapsulate())?;
    let same = samples.time("decapsulate", || secret.decapsulate(&ciphertext))? == key;
    agreed(samples, same, public.as_bytes(), &ciphertext)
}

fn split_kem<S: kwaay_split_kem::Scheme>(samples: &mut Samples) -> Result<()> {
    let (sender, sender_public) = SenderSecret::<S>::generate(&mut rand::rng());
    let (secret, public) =
        samples.time("keygen", || ReceiverSecret::<S>::generate(&mut rand::rng()));
    let (key, ciphertext) = samples.time("encapsulate", || sender.encapsulate(&public));
    let entries = [(&sender_public, &ciphertext)];
    let same = samples.time("decapsulate", || secret.decapsulate_batch(&entries))? == [key];
    agreed(samples, same, public.as_bytes(), ciphertext.as_bytes())
}

/// X25519 as a KEM, whose ciphertext is an ephemeral key.
fn diffie_hellman(samples: &mut Samples) -> Result<()> {
    let key_pair = || {
        let secret = x25519::SecretKey::generate(&mut rand::rng());
        (secret.public_key(), secret)
    };
    let (public, secret) = samples.time("keygen", key_pair);
    let (ciphertext, key) = samples.time("encapsulate", || {
        let (ciphertext, ephemeral) = key_pair();
        (ciphertext, ephemeral.diffie_hellman(&public))
    });
    let same = samples.time("decapsulate", || secret.diffie_hellman(&ciphertext)) == key;
    agreed(samples, same, public.as_bytes(), ciphertext.as_bytes())
}

fn signature(scheme: Scheme, samples: &mut Samples) -> Result<()> {
    let message: [u8; 32] = rand::random();
    let (secret, public) = samples.time("keygen", || scheme.generate());
    let signature = samples.time("sign", || secret.sign(&message));
    samples.time("verify", || public.verify(&message, &signature))?;
    signed(samples, public.as_bytes(), &signature);
    Ok(())
}

fn edwards(samples: &mut Samples) -> Result<()> {
    let message: [u8; 32] = rand::random();
    let secret = samples.time("keygen", || ed25519::SigningKey::generate(&mut rand::rng()));
    let (public, signature) =
        (secret.verifying_key(), samples.time("sign", || secret.sign(&message)));
    samples.time("verify", || public.verify(&message, &signature))?;
    signed(samples, public.as_bytes(), &signature);
    Ok(())
}

/// With an expanded key, as in the ring signature.
fn falcon_rs(samples: &mut Samples) -> Result<()> {
    let (message, plain): ([u8; 32], _) = (rand::random(), &DomainSeparation::None);
    let key = samples.time("keygen", || FnDsaKeyPair::generate(9)?.expand())?;
    let signature = samples.time("sign", || key.sign(&message, plain))?.into_bytes();
    samples
        .time("verify", || FnDsaSignature::verify(&signature, key.public_key(), &message, plain))?;
    signed(samples, key.public_key(), &signature);
    Ok(())
}

fn gandalf(samples: &mut Samples) -> Result<()> {
    let message: [u8; 32] = rand::random();
    let [own, other] = [(); 2].map(|()| samples.time("keygen", ring::Trapdoor::generate));
    let (key, ring) = (own.expand(), [own.public_key(), other.public_key()]);
    let signature = samples.time("sign", || key.sign(ring[1], &message));
    samples.time("verify", || ring::verify(ring, &message, &signature))?;
    signed(samples, ring[0].as_bytes(), &signature);
    Ok(())
}
