//! Taking samples. Every subject runs once in each round, so that noise hits all alike.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kwaay_primitives::x25519::SecretKey;

use crate::report::{BYTES, MICROSECONDS, Results, Row, Unit, YARDSTICK};

/// How long to measure.
#[derive(Clone, Copy, clap::Args)]
pub struct Effort {
    /// Take at most 5 rounds or 8 seconds, instead of 30 or 40
    #[arg(long, global = true)]
    pub quick: bool,
    /// Take exactly this many rounds, however long they last
    #[arg(long, global = true, value_name = "N", value_parser = crate::options::number::<1, 10_000>)]
    pub rounds: Option<usize>,
}

impl Effort {
    fn limits(self) -> (usize, Duration) {
        match self.rounds {
            Some(rounds) => (rounds, Duration::MAX),
            None if self.quick => (5, Duration::from_secs(8)),
            None => (30, Duration::from_secs(40)),
        }
    }
}

/// A subject's share of each round.
pub struct Trial<'a> {
    subject: String,
    round: Round<'a>,
}

type Round<'a> = Box<dyn FnMut(&mut Samples) -> Result<()> + 'a>;

impl<'a> Trial<'a> {
    /// `round` should use fresh inputs, and fail if an output is wrong.
    pub fn new(subject: &str, round: impl FnMut(&mut Samples) -> Result<()> + 'a) -> Self {
        Self { subject: subject.to_owned(), round: Box::new(round) }
    }
}

/// Runs one round to warm up and then at least one that counts. The yardstick is sampled before
/// each trial.
pub fn interleave(mut trials: Vec<Trial<'_>>, effort: Effort) -> Result<Results> {
    let (rounds, budget) = effort.limits();
    let progress = progress((rounds + 1) * trials.len())?;
    let mut subjects: Vec<(String, Samples)> = Vec::new();
    let started = Instant::now();
    for round in 0..=rounds {
        let round_started = Instant::now();
        for trial in &mut trials {
            progress.set_message(trial.subject.clone());
            diffie_hellman(samples_of(&mut subjects, YARDSTICK.0))?;
            (trial.round)(samples_of(&mut subjects, &trial.subject))
                .with_context(|| format!("{} failed", trial.subject))?;
            progress.inc(1);
        }
        if round == 0 {
            subjects.clear();
        } else if started.elapsed() + round_started.elapsed() > budget {
            break;
        }
    }
    let rows = subjects.into_iter().flat_map(|(subject, samples)| samples.rows(&subject));
    Ok(Results::new(rows.collect()))
}

/// Trials of one subject share their samples.
fn samples_of<'a>(subjects: &'a mut Vec<(String, Samples)>, subject: &str) -> &'a mut Samples {
    let index = subjects.iter().position(|(name, _)| name == subject).unwrap_or_else(|| {
        subjects.push((subject.to_owned(), Samples::default()));
        subjects.len() - 1
    });
    &mut subjects[index].1
}

/// Runs `work` where Classic McEliece can keep its megabytes on the stack.
pub fn on_large_stack(work: impl FnOnce() -> Result<Results> + Send) -> Result<Results> {
    thread::scope(|scope| {
        let working = thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work)?;
        working.join().ok().context("an algorithm crashed")?
    })
}

/// A bar on standard error, if that is a terminal.
pub fn progress(steps: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {elapsed} {msg}")?;
    Ok(ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// Samples the yardstick.
pub fn diffie_hellman(samples: &mut Samples) -> Result<()> {
    for _ in 0..10 {
        let [ours, theirs] = [(); 2].map(|()| SecretKey::generate(&mut rand::rng()));
        let (our_public, their_public) = (ours.public_key(), theirs.public_key());
        let shared = samples.time(YARDSTICK.1, || ours.diffie_hellman_by_libsodium(&their_public));
        let same = samples.time(YARDSTICK.1, || theirs.diffie_hellman_by_libsodium(&our_public));
        ensure!(shared == same, "X25519 gave two secrets");
    }
    Ok(())
}

/// One subject's samples, by metric.
#[derive(Default)]
pub struct Samples(Vec<(String, Unit, Vec<f64>)>);

impl Samples {
    /// Adds a sample.
    pub fn record(&mut self, metric: &str, unit: Unit, value: f64) {
        match self.0.iter_mut().find(|(name, ..)| name == metric) {
            Some((.., values)) => values.push(value),
            None => self.0.push((metric.to_owned(), unit, vec![value])),
        }
    }

    /// Adds a time.
    pub fn micros(&mut self, metric: &str, micros: f64) {
        self.record(metric, MICROSECONDS, micros);
    }

    /// Adds a size.
    pub fn bytes(&mut self, metric: &str, bytes: usize) {
        self.record(metric, BYTES, bytes as f64);
    }

    /// Adds the time that `work` takes.
    pub fn time<T>(&mut self, metric: &str, work: impl FnOnce() -> T) -> T {
        self.time_each(metric, 1, work).0
    }

    /// Adds the time that `work` takes for each of its `items`, and gives that time too.
    pub fn time_each<T>(
        &mut self,
        metric: &str,
        items: usize,
        work: impl FnOnce() -> T,
    ) -> (T, f64) {
        let (output, micros) = timed(work);
        self.micros(metric, micros / items as f64);
        (output, micros / items as f64)
    }

    /// One row for each metric.
    pub fn rows(self, subject: &str) -> Vec<Row> {
        let row = |(metric, unit, values)| Row::new(subject, metric, unit, values);
        self.0.into_iter().map(row).collect()
    }
}

/// What `work` gives, and its microseconds.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    let output = black_box(work());
    (output, started.elapsed().as_secs_f64() * 1e6)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn rounds_interleave_and_the_first_does_not_count() {
        let order = RefCell::new(String::new());
        let trial = |name: &'static str| {
            let order = &order;
            Trial::new(name, move |samples| {
                order.borrow_mut().push_str(name);
                samples.bytes("turn", order.borrow().len());
                Ok(())
            })
        };
        let effort = Effort { quick: false, rounds: Some(3) };
        let results = interleave(vec![trial("a"), trial("b")], effort).unwrap();
        assert_eq!(*order.borrow(), "abababab");
        let row = results.get("a", "turn").unwrap();
        assert_eq!((row.q1, row.median, row.q3, row.samples), (4.0, 5.0, 6.0, 3));
    }

    #[test]
    fn a_failed_check_ends_the_run_and_names_its_subject() {
        let trial = Trial::new("broken", |_| anyhow::bail!("the keys differ"));
        let error = interleave(vec![trial], Effort { quick: true, rounds: None }).err().unwrap();
        assert_eq!(format!("{error:#}"), "broken failed: the keys differ");
    }
}
