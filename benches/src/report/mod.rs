//! What a subcommand found, and its four formats.

mod machine;
mod plot;
mod results;
mod table;

use anyhow::{Context, Result};
use serde_json::json;

pub use machine::Machine;
pub use plot::Bar;
pub use results::{BYTES, COUNT, MICROSECONDS, PERCENT, Results, Row, Unit, YARDSTICK};
pub use table::Table;

/// How to print a report.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Markdown,
    Csv,
    Json,
}

/// Results for programs, and their layout for people.
pub struct Report {
    pub machine: Machine,
    pub results: Results,
    pub tables: Vec<Table>,
    /// What `--plot` draws.
    pub bars: Vec<Bar>,
    /// What the bars' times and bytes are.
    pub captions: [&'static str; 2],
    /// What a reader of the plot must know beyond that.
    pub caveat: &'static str,
    targets: Table,
}

/// The most that a metric should be.
pub struct Target<'a> {
    pub subject: &'a str,
    pub metric: &'a str,
    /// In X for a time, else in the metric's own unit.
    pub limit: f64,
    /// Where the limit comes from or when it holds, if that needs saying.
    pub remark: &'a str,
    /// The subject's metric that gives the size which goes with this speed.
    pub size: &'a str,
}

impl Report {
    /// A report with no tables yet.
    pub fn new(results: Results, captions: [&'static str; 2]) -> Self {
        let header = ["subject", "metric", "measured", "target", "met", "size"];
        let targets = Table::new("Targets", header);
        let (tables, bars) = (Vec::new(), Vec::new());
        Self { machine: Machine::detect(), results, tables, bars, captions, caveat: "", targets }
    }

    /// Judges a row against its target. A row that was not measured is passed over.
    pub fn judge(&mut self, target: Target<'_>) {
        self.judge_by(target, '≤', f64::le);
    }

    /// The same for a target that is the least that a metric should be.
    pub fn judge_least(&mut self, target: Target<'_>) {
        self.judge_by(target, '≥', f64::ge);
    }

    fn judge_by(&mut self, target: Target<'_>, sign: char, meets: fn(&f64, &f64) -> bool) {
        let Target { subject, metric, limit, remark, size } = target;
        let size = format!("{} ({size})", self.results.cell(subject, size));
        let Some(row) = self.results.get_mut(subject, metric) else { return };
        let met = meets(&row.x.unwrap_or(row.median), &limit);
        (row.target, row.met) = (Some(limit), Some(met));
        let limit = results::quantity(limit, if row.x.is_some() { "X" } else { row.unit });
        let target = format!("{sign} {limit} {remark}");
        let verdict = if met { "yes" } else { "NO" };
        self.targets.row([subject, metric, &row.cell(), target.trim_end(), verdict, &size]);
    }

    /// The whole report as text.
    pub fn render(&self, format: Format) -> Result<String> {
        match format {
            Format::Table | Format::Markdown => Ok(self.for_people(format == Format::Markdown)),
            Format::Csv => {
                let mut csv = csv::Writer::from_writer(Vec::new());
                self.results.rows().iter().try_for_each(|row| csv.serialize(row))?;
                Ok(String::from_utf8(csv.into_inner()?)?)
            }
            Format::Json => {
                let results = self.results.rows();
                Ok(format!(
                    "{:#}\n",
                    json!({"version": 1, "machine": self.machine, "results": results})
                ))
            }
        }
    }

    /// The bars as an SVG document.
    pub fn plot(&self) -> Result<String> {
        let footer = format!("{}. {}", self.machine.summary(), self.caveat);
        plot::draw(&self.bars, self.captions, &footer).context("cannot draw the plot")
    }

    fn for_people(&self, markdown: bool) -> String {
        let mut parts = vec![format!(
            "{}.\n{}.\nX = {}, one X25519 shared secret (x25519, dh). Times are medians, ± half the \
             interquartile range.",
            self.machine.summary(),
            self.machine.libraries(),
            self.yardstick(),
        )];
        let tables = self.tables.iter().chain([&self.targets]).filter(|table| !table.is_empty());
        parts.extend(tables.map(|table| table.render(markdown)));
        parts.join("\n\n") + "\n"
    }

    fn yardstick(&self) -> String {
        self.results.get(YARDSTICK.0, YARDSTICK.1).map(Row::with_spread).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_judged_in_x_and_a_size_in_bytes() {
        let row = |subject, metric: &str, unit, value| {
            Row::new(subject, metric.into(), unit, vec![value])
        };
        let rows = vec![
            row("x25519", "dh", MICROSECONDS, 40.0),
            row("s", "send", MICROSECONDS, 100.0),
            row("s", "receive", MICROSECONDS, 130.0),
            row("s", "size", BYTES, 30_000.0),
        ];
        let mut report = Report::new(Results::new(rows), ["", ""]);
        for metric in ["send", "receive", "size", "absent"] {
            report.judge(Target { subject: "s", metric, limit: 3.0, remark: "", size: "size" });
        }
        let verdicts: Vec<_> = report.results.rows().iter().map(|row| row.met).collect();
        assert_eq!(verdicts, [None, Some(true), Some(false), Some(false)]);
        let markdown = report.render(Format::Markdown).unwrap();
        let words = markdown.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains("| receive | 130 µs (3.25 X) | ≤ 3.00 X | NO | 30,000 B (size) |"));
    }
}
