//! Samples, summarised.

use indicatif::HumanCount;
use serde::Serialize;

/// A unit, as JSON and CSV spell it.
pub type Unit = &'static str;

pub const MICROSECONDS: Unit = "us";
pub const BYTES: Unit = "bytes";
pub const PERCENT: Unit = "percent";
pub const COUNT: Unit = "count";

/// The subject and metric of X, the time that all others are also given in.
pub const YARDSTICK: (&str, &str) = ("x25519", "dh");

/// Every row of a run.
pub struct Results(Vec<Row>);

impl Results {
    /// Works out each time in X.
    pub fn new(rows: Vec<Row>) -> Self {
        let mut results = Self(rows);
        let x = results.median(YARDSTICK.0, YARDSTICK.1);
        for row in results.0.iter_mut().filter(|row| row.unit == MICROSECONDS) {
            row.x = x.map(|x| row.median / x);
        }
        results
    }

    pub fn rows(&self) -> &[Row] {
        &self.0
    }

    pub fn get(&self, subject: &str, metric: &str) -> Option<&Row> {
        self.0.iter().find(|row| row.is(subject, metric))
    }

    pub(super) fn get_mut(&mut self, subject: &str, metric: &str) -> Option<&mut Row> {
        self.0.iter_mut().find(|row| row.is(subject, metric))
    }

    pub fn median(&self, subject: &str, metric: &str) -> Option<f64> {
        self.get(subject, metric).map(|row| row.median)
    }

    /// The subjects that have `metric`, in order.
    pub fn subjects(&self, metric: &str) -> Vec<&str> {
        self.0.iter().filter(|row| row.metric == metric).map(|row| &row.subject[..]).collect()
    }

    /// A row as a table shows it, or a dash.
    pub fn cell(&self, subject: &str, metric: &str) -> String {
        self.get(subject, metric).map_or("–".into(), Row::cell)
    }
}

/// One metric of one subject.
#[derive(Serialize)]
pub struct Row {
    pub subject: String,
    pub metric: String,
    pub unit: Unit,
    pub median: f64,
    /// The lower quartile.
    pub q1: f64,
    /// The upper quartile.
    pub q3: f64,
    pub samples: usize,
    /// The median of a time, in X.
    pub x: Option<f64>,
    /// In X for a time, else in `unit`.
    pub target: Option<f64>,
    pub met: Option<bool>,
}

impl Row {
    /// Summarises one or more `values`.
    pub fn new(subject: &str, metric: String, unit: Unit, mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let [q1, median, q3] = [0.25, 0.5, 0.75].map(|share| {
            let position = share * (values.len() - 1) as f64;
            let (below, above) = (values[position as usize], values[position.ceil() as usize]);
            ((below + (above - below) * position.fract()) * 1e3).round() / 1e3
        });
        let (subject, samples) = (subject.to_owned(), values.len());
        Self { subject, metric, unit, median, q1, q3, samples, x: None, target: None, met: None }
    }

    fn is(&self, subject: &str, metric: &str) -> bool {
        self.subject == subject && self.metric == metric
    }

    /// A second line gives a time in X, or the quartiles of a share.
    pub(super) fn cell(&self) -> String {
        match self.x {
            Some(0.0) => "–".into(),
            Some(x) => format!("{}\n({})", self.with_spread(), quantity(x, "X")),
            None if self.unit == PERCENT && self.q1 != self.q3 => {
                let [q1, median, q3] =
                    [self.q1, self.median, self.q3].map(|v| quantity(v, PERCENT));
                format!("{median}\n({q1} to {q3})")
            }
            None => quantity(self.median, self.unit),
        }
    }

    pub(super) fn with_spread(&self) -> String {
        let median = quantity(self.median, self.unit);
        match self.samples {
            1 => median,
            _ => format!("{median} ±{:.0}%", 50.0 * (self.q3 - self.q1) / self.median),
        }
    }
}

/// A number with its unit, to three digits or to the whole unit.
pub(super) fn quantity(value: f64, unit: Unit) -> String {
    let number = if value >= 100.0 || [BYTES, COUNT, PERCENT].contains(&unit) {
        HumanCount(value.round() as u64).to_string()
    } else {
        format!("{value:.*}", 1 + usize::from(value < 10.0) + usize::from(value < 1.0))
    };
    match unit {
        MICROSECONDS => format!("{number} µs"),
        BYTES => format!("{number} B"),
        PERCENT => format!("{number}%"),
        COUNT => number,
        _ => format!("{number} {unit}"),
    }
}
