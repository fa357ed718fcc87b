//! Keeps the disk from filling, since even deleting takes room, and gives free pages back to it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use fs4::FileExt;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::connection::BUSY;
use super::lock::Lock;
use crate::error::Error;

const MIB: i64 = 1 << 20;

/// What is kept free: this, or an eighth of a small disk.
const RESERVE: i64 = 64 * MIB;

/// With less room than this, which is more than any one call takes, no space is left lying idle.
const TIGHT: i64 = 8 * MIB;

/// Free pages are kept for reuse up to this, or up to a quarter of the file.
const SLACK: i64 = 16 * MIB;

/// How much more clients may store.
#[derive(Default)]
pub(in crate::db) struct Room {
    bytes: AtomicI64,
    /// Its file holds half of the reserve, for when another program fills the disk.
    spare: Mutex<Option<Lock>>,
}

impl Room {
    pub fn left(&self) -> i64 {
        self.bytes.load(Ordering::Relaxed).max(0)
    }

    pub fn take(&self, bytes: usize) -> bool {
        let less = |room: i64| room.checked_sub_unsigned(bytes as u64).filter(|&left| left >= 0);
        self.bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less).is_ok()
    }

    pub(super) fn keep_spare_in(
        &self,
        lock: impl FnOnce() -> Result<Lock, Error>,
    ) -> Result<(), Error> {
        let mut spare = self.spare.lock();
        if spare.is_none() {
            *spare = Some(lock()?);
        }
        Ok(())
    }

    pub(super) fn release(&self) {
        self.spare.lock().take();
    }
}

/// The writer's view of the disk. All sizes are bytes.
pub(super) struct Space {
    path: PathBuf,
    room: Arc<Room>,
    /// How much the spare file holds, once it has been looked at.
    spared: Option<i64>,
    size: i64,
    free_pages: i64,
    /// Whether pages have been given up that the file still has, until the next checkpoint.
    shrunk: bool,
}

impl Space {
    pub fn new(path: PathBuf, room: Arc<Room>) -> Self {
        Self { path, room, spared: None, size: 0, free_pages: 0, shrunk: false }
    }

    /// Works out the room anew. Nothing may be uncommitted.
    pub fn measure(&mut self, on: &Connection) -> Result<(), Error> {
        let page = number(on, "PRAGMA page_size")?;
        self.size = page * number(on, "PRAGMA page_count")?;
        self.free_pages = page * number(on, "PRAGMA freelist_count")?;
        let disk = fs4::statvfs(&self.path).ok().filter(|disk| disk.total_space() > 0);
        let (Some(disk), Ok(file)) = (disk, self.path.metadata()) else {
            // Not every file system tells.
            self.room.bytes.store(i64::MAX, Ordering::Relaxed);
            return Ok(());
        };
        let reserve = RESERVE.min((disk.total_space() / 8) as i64);
        // What is only in the log so far will need a place in the file too.
        let pending = (self.size - file.len() as i64).max(0);
        let available = (disk.available_space() as i64 - pending) + self.spared.unwrap_or(0);
        self.spare(if available > reserve - reserve / 4 { reserve / 2 } else { 0 });
        // New bytes go to the log and then to the file, where they can take the free pages.
        let room = ((available + self.free_pages - reserve) / 2).min(available - reserve);
        self.room.bytes.store(room, Ordering::Relaxed);
        Ok(())
    }

    pub fn is_tight(&self) -> bool {
        self.room.bytes.load(Ordering::Relaxed) < TIGHT
    }

    /// Gives some space back to the disk, and returns whether there is more to give.
    pub fn give_back(&mut self, on: &Connection) -> Result<bool, Error> {
        self.measure(on)?;
        let (tight, before) = (self.is_tight(), self.free_pages);
        let slack = if tight { 0 } else { SLACK.max(self.size / 4) };
        if tight {
            empty_log(on)?;
        }
        if before > slack {
            // It yields a row for each page.
            on.prepare_cached("PRAGMA incremental_vacuum(64)")?.query_map([], |_| Ok(()))?.count();
            self.shrunk = true;
        }
        if tight || before > slack {
            self.measure(on)?;
        }
        let more = slack < self.free_pages && self.free_pages < before;
        if !more && std::mem::take(&mut self.shrunk) {
            empty_log(on)?;
            self.measure(on)?;
        }
        Ok(more)
    }

    fn spare(&mut self, bytes: i64) {
        if let Some(Lock { file, .. }) = &*self.room.spare.lock()
            && self.spared != Some(bytes)
        {
            _ = file.set_len(0);
            self.spared =
                Some(if bytes > 0 && file.allocate(bytes as u64).is_ok() { bytes } else { 0 });
        }
    }
}

/// Folds the log into the file and cuts it to nothing, unless a long read such as a backup needs it.
fn empty_log(on: &Connection) -> Result<(), Error> {
    on.busy_timeout(Duration::from_millis(10))?;
    let emptied = number(on, "PRAGMA wal_checkpoint(TRUNCATE)");
    on.busy_timeout(BUSY)?;
    emptied.map(drop)
}

fn number(on: &Connection, pragma: &str) -> Result<i64, Error> {
    Ok(on.prepare_cached(pragma)?.query_row([], |row| row.get(0))?)
}
