//! Looks for timing leaks by measurement, after *Dude, is my code constant time?*: it times two
//! classes of input in random order, and asks Welch's t-test whether they differ.
//!
//! It covers every kernel of this CPU, and fails if it finds a leak or misses a planted one.

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use kwaay_split_kem::{
    Ciphertext, DecodeError, ReceiverSecret, SECRET_KEY_LEN, Scheme, SenderSecret,
};

/// Chance alone exceeds this |t| about once in 150,000 tests.
const THRESHOLD: f64 = 4.5;

/// Enough keys for every FrodoKEX+ kernel to use table look-up.
const KEYS: usize = 11;
const ENTRIES: usize = 8;

/// Inputs are made this many at a time, so that making one does not disturb its measurement.
const ROUND: usize = 32;

pub fn main<S: Scheme>() -> Result<(), Box<dyn Error>> {
    let seconds = std::env::args().nth(1).map_or(Ok(5.0), |text| text.trim().parse());
    let time = seconds.ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = time.ok_or(concat!("usage: ", env!("CARGO_CRATE_NAME"), " [SECONDS_A_TEST]"))?;
    let mut passed = true;
    for kernel in S::kernels() {
        let mut bench = Bench::<S> { kernel, time, passed: true };
        bench.key_generation()?;
        bench.encapsulation()?;
        bench.decapsulation()?;
        passed &= bench.passed;
    }
    if passed { Ok(()) } else { Err("a leak was found, or a planted one was missed".into()) }
}

struct Bench<S: Scheme> {
    kernel: S::Kernel,
    time: Duration,
    passed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Leak {
    Absent,
    Planted,
}

impl<S: Scheme> Bench<S> {
    fn key_generation(&mut self) -> Result<(), DecodeError> {
        let kernel = self.kernel;
        for (name, count) in [("one key: fixed or random seed", 1), ("many keys: the same", KEYS)] {
            let seeds = |fixed| Ok((0..count).map(|_| seed(fixed)).collect::<Vec<_>>());
            self.test(name, Leak::Absent, seeds, |seeds| {
                ReceiverSecret::<S>::from_seeds_on(kernel, &seeds)
            })?;
        }
        Ok(())
    }

    fn encapsulation(&mut self) -> Result<(), DecodeError> {
        let kernel = self.kernel;
        let (_, receiver) = ReceiverSecret::<S>::generate(&mut rand::rng());
        let stored = SenderSecret::<S>::generate(&mut rand::rng()).0.export();
        let secret =
            |fixed| Ok(SenderSecret::<S>::import(&reseeded(*stored, fixed))?.with_kernel(kernel));
        self.test("encapsulate: fixed or random secret", Leak::Absent, secret, |secret| {
            secret.encapsulate(&receiver)
        })?;
        self.test("  with a loop on a secret byte", Leak::Planted, secret, |secret| {
            (0..secret.export()[1]).for_each(|step| _ = black_box(step));
            secret.encapsulate(&receiver)
        })
    }

    fn decapsulation(&mut self) -> Result<(), DecodeError> {
        let kernel = self.kernel;
        let (secret, receiver) = ReceiverSecret::<S>::generate(&mut rand::rng());
        let stored = secret.export();
        let import = |bytes: &[u8]| Ok(ReceiverSecret::<S>::import(bytes)?.with_kernel(kernel));
        let (senders, good): (Vec<_>, Vec<_>) =
            SenderSecret::<S>::generate_batch(ENTRIES, &mut rand::rng())
                .into_iter()
                .map(|(secret, sender)| (sender, secret.encapsulate(&receiver).1))
                .unzip();

        let secret = |fixed| import(&reseeded(*stored, fixed));
        self.test("decapsulate: fixed or random secret", Leak::Absent, secret, |secret| {
            secret.decapsulate_batch(&[(&senders[0], &good[0])])
        })?;

        let spoiled = |first| {
            let bad = if first { 0 } else { ENTRIES - 1 };
            let mut ciphertexts = good.clone();
            ciphertexts[bad] = Ciphertext::from_bytes(&good[bad].as_bytes().map(|byte| !byte))?;
            Ok((import(&*stored)?, ciphertexts, bad))
        };
        for (name, leak) in [
            ("batch: first or last entry bad", Leak::Absent),
            ("  with an early exit", Leak::Planted),
        ] {
            self.test(name, leak, spoiled, |(secret, ciphertexts, bad)| {
                let count = if leak == Leak::Planted { bad + 1 } else { ENTRIES };
                let entries: Vec<_> = senders.iter().zip(&ciphertexts).take(count).collect();
                secret.decapsulate_batch(&entries)
            })?;
        }
        Ok(())
    }

    fn test<Input, Output>(
        &mut self,
        name: &str,
        leak: Leak,
        input: impl Fn(bool) -> Result<Input, DecodeError>,
        run: impl Fn(Input) -> Output,
    ) -> Result<(), DecodeError> {
        let mut samples = Vec::new();
        let start = Instant::now();
        while samples.len() < 4 * ROUND || start.elapsed() < self.time {
            let classes: [bool; ROUND] = rand::random();
            let inputs = classes.into_iter().map(&input).collect::<Result<Vec<_>, _>>()?;
            for (class, input) in classes.into_iter().zip(inputs) {
                let before = Instant::now();
                let _output = black_box(run(black_box(input)));
                samples.push((before.elapsed(), class));
            }
        }

        // Interrupts only ever add time, so the fastest samples show a leak best.
        samples.sort_by_key(|&(time, _)| time);
        let crops = [50, 90, 99].map(|percent| welch(&samples[..samples.len() * percent / 100]));
        let t = crops.into_iter().fold(0.0, f64::max);
        let verdict = match (leak, t > THRESHOLD) {
            (Leak::Absent, false) => "no leak seen",
            (Leak::Absent, true) => "LEAKS",
            (Leak::Planted, false) => "MISSED",
            (Leak::Planted, true) => "planted leak caught",
        };
        self.passed &= (leak == Leak::Planted) == (t > THRESHOLD);
        println!(
            "{:9} {name:36} {:8} runs  |t| {t:7.1}  {verdict}",
            format!("{:?}", self.kernel),
            samples.len()
        );
        Ok(())
    }
}

/// Both classes draw a seed, so that they leave the same traces in the caches.
fn seed(fixed: bool) -> [u8; 32] {
    let mask = black_box(u8::from(fixed).wrapping_sub(1));
    rand::random::<[u8; 32]>().map(|byte| byte & mask)
}

fn reseeded(mut stored: [u8; SECRET_KEY_LEN], fixed: bool) -> [u8; SECRET_KEY_LEN] {
    stored[1..33].copy_from_slice(&seed(fixed));
    stored
}

/// |t| between the classes. It is NaN, which `f64::max` skips, if one has under two samples.
fn welch(samples: &[(Duration, bool)]) -> f64 {
    let [(mean_a, error_a), (mean_b, error_b)] = [false, true].map(|class| {
        let times =
            samples.iter().filter(|sample| sample.1 == class).map(|sample| sample.0.as_secs_f64());
        let count = times.clone().count() as f64;
        let mean = times.clone().sum::<f64>() / count;
        (mean, times.map(|time| (time - mean).powi(2)).sum::<f64>() / (count - 1.0) / count)
    });
    (mean_a - mean_b).abs() / (error_a + error_b).sqrt()
}
