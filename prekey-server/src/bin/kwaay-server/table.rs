use std::io::{self, BufWriter, Stdout, Write};
use std::time::SystemTime;

use serde_json::Value;

/// Rows on standard output: tab-separated under a heading, or as one JSON object a line.
pub struct Table<const N: usize> {
    columns: [&'static str; N],
    json: bool,
    out: BufWriter<Stdout>,
}

impl<const N: usize> Table<N> {
    pub fn new(columns: [&'static str; N], json: bool) -> io::Result<Self> {
        let mut out = BufWriter::new(io::stdout());
        if !json {
            writeln!(out, "{}", columns.join("\t"))?;
        }
        Ok(Self { columns, json, out })
    }

    pub fn row(&mut self, cells: [Value; N]) -> io::Result<()> {
        if self.json {
            let fields = self.columns.into_iter().map(String::from).zip(cells);
            return writeln!(self.out, "{}", Value::Object(fields.collect()));
        }
        let cells = cells.map(|cell| match cell {
            Value::String(text) => text,
            Value::Null => "-".into(),
            other => other.to_string(),
        });
        writeln!(self.out, "{}", cells.join("\t"))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub fn time(time: SystemTime) -> Value {
    humantime::format_rfc3339_seconds(time).to_string().into()
}
