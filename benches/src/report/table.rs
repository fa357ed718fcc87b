//! Tables for a terminal or for Markdown.

use comfy_table::presets::{ASCII_MARKDOWN, UTF8_FULL_CONDENSED};

use super::results::Results;

/// A title, cells of text, and notes below.
pub struct Table {
    title: String,
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    notes: Vec<String>,
}

impl Table {
    pub fn new(title: &str, header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let header = header.into_iter().map(Into::into).collect();
        Self { title: title.to_owned(), header, rows: Vec::new(), notes: Vec::new() }
    }

    /// A column for each of `metrics`, and a row for each subject that has the first of them.
    pub fn of(title: &str, results: &Results, metrics: &[&str]) -> Self {
        let mut table = Self::new(title, ["subject"].iter().chain(metrics).copied());
        for subject in results.subjects(metrics[0]) {
            let cells = metrics.iter().map(|metric| results.cell(subject, metric));
            table.row([subject.to_owned()].into_iter().chain(cells));
        }
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    #[must_use]
    pub fn note(mut self, note: &str) -> Self {
        self.notes.push(note.to_owned());
        self
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(super) fn render(&self, markdown: bool) -> String {
        let fit = |cell: &String| if markdown { cell.replace('\n', " ") } else { cell.clone() };
        let mut table = comfy_table::Table::new();
        table
            .load_style(if markdown { ASCII_MARKDOWN } else { UTF8_FULL_CONDENSED })
            .set_header(&self.header)
            .add_rows(self.rows.iter().map(|row| row.iter().map(fit)));
        let title = if markdown { format!("### {}", self.title) } else { self.title.clone() };
        let parts = [vec![title, table.to_string()], self.notes.clone()].concat();
        parts.join(if markdown { "\n\n" } else { "\n" })
    }
}
