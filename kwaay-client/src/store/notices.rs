//! What the app is told until it dismisses it.

use super::Tx;
use super::sql::{as_text, record};
use crate::error::Result;

/// The most that are kept of one kind, since strangers can cause some.
const KEPT: usize = 64;

record! {
    pub(crate) struct Notice {
        pub kind: NoticeKind,
        /// An account, a device's number, or nothing.
        pub about: String,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum NoticeKind {
    Restored,
    NewerFormat,
    Malformed,
    Linked,
    Unlinked,
}

as_text!(NoticeKind);

pub(crate) struct Notices<'a>(pub(super) &'a Tx<'a>);

impl Notices<'_> {
    pub fn add(&self, kind: NoticeKind, about: impl ToString) -> Result<()> {
        self.0
            .sql
            .run("INSERT OR IGNORE INTO notices VALUES (?, ?)", &[&kind, &about.to_string()])?;
        let trim = "DELETE FROM notices WHERE rowid IN
            (SELECT rowid FROM notices WHERE kind = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
        self.0.sql.run(trim, &[&kind, &KEPT])
    }

    pub fn all(&self) -> Result<Vec<Notice>> {
        self.0.sql.all("SELECT {*} FROM notices ORDER BY rowid", &[])
    }

    pub fn clear(&self) -> Result<()> {
        self.0.sql.run("DELETE FROM notices WHERE true", &[])
    }
}
