//! Attachments that the server does not have whole yet.

use super::Tx;
use super::sql::record;
use crate::Cause;
use crate::error::Result;

/// Names a file on the server.
pub(crate) type FileId = [u8; 32];

record! {
    #[derive(Clone, Copy)]
    pub(crate) struct FileRow {
        pub id: FileId,
        pub message: i64,
        /// Of the plaintext.
        pub length: u64,
        pub retry_at: i64,
        pub cause: Option<Cause>,
    }
}

pub(crate) struct Files<'a>(pub(super) &'a Tx<'a>);

impl Files<'_> {
    pub fn add(&self, file: &FileRow) -> Result<()> {
        self.0.sql.put("INSERT INTO files ({*}) VALUES ({?})", file)
    }

    pub fn contains(&self, id: &FileId) -> Result<bool> {
        self.0.sql.exists("SELECT 1 FROM files WHERE id = ?", &[id])
    }

    pub fn of(&self, message: i64) -> Result<Vec<FileRow>> {
        self.0.sql.all("SELECT {*} FROM files WHERE message = ? ORDER BY rowid", &[&message])
    }

    /// Those that may be uploaded now, the oldest first.
    pub fn due(&self) -> Result<Vec<FileRow>> {
        self.0.sql.all("SELECT {*} FROM files WHERE retry_at <= ? ORDER BY rowid", &[&self.0.now])
    }

    pub fn put_off(&self, id: &FileId, until: i64, cause: Cause) -> Result<()> {
        self.0
            .sql
            .run("UPDATE files SET retry_at = ?, cause = ? WHERE id = ?", &[&until, &cause, id])
    }

    pub fn remove(&self, id: &FileId) -> Result<()> {
        self.0.sql.run("DELETE FROM files WHERE id = ?", &[id])
    }
}
