//! Runs every secret path with the secrets marked undefined, so that valgrind reports any branch
//! or address that depends on one. `scripts/check-constant-time` drives it.
//!
//! `memcheck KERNEL [branch | index | divide]`: the last word plants that leak on the result of
//! each operation. Catching it shows that valgrind followed the secret all the way through.

use std::hint::black_box;

use crabgrind::memcheck::{MemState, mark_memory};
use crabgrind::valgrind::count_errors;
use kwaay_split_kem::{CIPHERTEXT_LEN, Ciphertext, ReceiverSecret, Scheme, SenderSecret, simulate};
use rand_core::{Infallible, TryCryptoRng, TryRng};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Enough keys for every FrodoKEX+ kernel to use table look-up.
const BATCH: usize = 11;

pub fn main<S: Scheme>() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().ok_or("usage: memcheck KERNEL [branch | index | divide]")?;
    let kernel = S::kernels().into_iter().find(|kernel| format!("{kernel:?}") == name);
    let kernel = kernel.ok_or_else(|| format!("this CPU has no kernel {name}"))?;
    let leak = match arguments.next().as_deref() {
        None => |_| (),
        Some("branch") => planted_branch,
        Some("index") => planted_index,
        Some("divide") => planted_division,
        Some(other) => return Err(format!("unknown leak {other}").into()),
    };
    println!("kernel {kernel:?}");
    exchange::<S>(kernel, &mut Report { leak, errors: count_errors() })
}

fn exchange<S: Scheme>(kernel: S::Kernel, report: &mut Report) -> Result<()> {
    let (receiver, public) =
        ReceiverSecret::<S>::from_seeds_on(kernel, &secret_seeds::<1>()).remove(0);
    report.stage("one key", public.as_bytes());
    publish(&[public.as_bytes(), public.fingerprint(), receiver.fingerprint()]);

    let senders = SenderSecret::<S>::from_seeds_on(kernel, &secret_seeds::<BATCH>());
    report.stage("many keys", senders[0].1.as_bytes());

    let mut sent = Vec::new();
    for (secret, sender) in senders {
        publish(&[sender.as_bytes(), sender.fingerprint(), secret.fingerprint()]);
        let (key, ciphertext) = secret.encapsulate(&public);
        publish(&[ciphertext.as_bytes()]);
        sent.push((sender, ciphertext, key));
    }
    report.stage("encapsulate", sent[0].2.as_bytes());

    let copy = ReceiverSecret::<S>::import(&*receiver.export())?.with_kernel(kernel);
    let mut entries: Vec<_> =
        sent.iter().map(|(sender, ciphertext, _)| (sender, ciphertext)).collect();
    let keys = receiver.decapsulate_batch(&entries)?;
    let bad = Ciphertext::from_bytes(&[0; CIPHERTEXT_LEN])?;
    entries[1].1 = &bad;
    copy.decapsulate_batch(&entries).err().ok_or("a bad batch was accepted")?;
    report.stage("decapsulate", keys[0].as_bytes());

    report.stage("compare", &[u8::from(keys[0] == sent[0].2)]);
    report.stage("simulate", simulate(&sent[0].0, &mut SecretRng).3.as_bytes());
    Ok(())
}

struct Report {
    leak: fn(u8),
    errors: usize,
}

impl Report {
    fn stage(&mut self, name: &str, result: &[u8]) {
        (self.leak)(result[0]);
        let errors = count_errors();
        println!("{name}: {}", if errors > self.errors { "LEAKS" } else { "clean" });
        self.errors = errors;
    }
}

fn secret_seeds<const COUNT: usize>() -> [[u8; 32]; COUNT] {
    let mut seeds = [[0; 32]; COUNT];
    let Ok(()) = SecretRng.try_fill_bytes(seeds.as_flattened_mut());
    seeds
}

/// What goes on the wire is no secret.
fn publish(values: &[&[u8]]) {
    values.iter().for_each(|bytes| mark(bytes, MemState::Defined));
}

fn mark(bytes: &[u8], state: MemState) {
    let marked = mark_memory(black_box(bytes).as_ptr().cast(), bytes.len(), state);
    assert!(marked.is_ok(), "this must run under valgrind");
}

/// Random bytes that valgrind takes for undefined.
struct SecretRng;

impl TryRng for SecretRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> std::result::Result<u32, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> std::result::Result<u64, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> std::result::Result<(), Infallible> {
        rand::fill(bytes);
        mark(bytes, MemState::Undefined);
        Ok(())
    }
}

impl TryCryptoRng for SecretRng {}

fn planted_branch(secret: u8) {
    if secret & 1 == 1 {
        black_box(secret);
    }
}

fn planted_index(secret: u8) {
    black_box(black_box(&[0u8; 256])[usize::from(secret)]);
}

/// valgrind does not see this one. The search of the disassembly must.
fn planted_division(secret: u8) {
    black_box(u32::from(secret) / black_box(7));
}
