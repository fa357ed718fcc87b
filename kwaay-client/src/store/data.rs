//! `data.db`: the encrypted database, its transactions and its upkeep.

use std::cell::RefCell;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kwaay_core::{Address, Party};
use kwaay_primitives::Secret;
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use zeroize::Zeroizing;

use super::contacts::RosterCache;
use super::device::Device;
use super::sql::Sql;
use super::tx::Words;
use super::{Mode, Rng, Tx, migrations, stamp};
use crate::error::Result;
use crate::{StoreError, platform};

const FILE: &str = "data.db";

/// A file that holds room on the disk, so that messages can be erased when all else is full.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 256 << 10;

/// Freed pages are given back once there are this many.
const SPARE_PAGES: i64 = 256;

/// How long a process waits for another one's transaction.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// A write-ahead log takes one sync for a commit. It also keeps what was erased, until
/// [`Data::tidy`]. Freed pages need not be zeroed, since vault.rs erases what matters.
const PRAGMAS: &str = "
    PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;
    PRAGMA foreign_keys = ON; PRAGMA cache_size = -16384; PRAGMA synchronous = NORMAL;";

pub(super) struct Data {
    folder: PathBuf,
    connection: Connection,
    pub rng: RefCell<Rng>,
    rosters: RosterCache,
    words: Words,
    /// Whether a commit waits for the disk at present.
    syncing: bool,
    /// Whether this process has changed anything since it last tidied.
    pub untidy: bool,
}

impl Data {
    /// Makes an empty database in place of any that is there.
    pub fn create(folder: &Path, key: &Secret<32>, rng: Rng) -> Result<Self> {
        Self::remove(folder);
        let path = folder.join(FILE);
        platform::private_file(&path).map_err(StoreError::file(path))?;
        let mut data = Self::connect(folder, key, rng)?;
        data.connection
            .execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;")?;
        data.transaction(Mode::Lazy, |data| {
            data.connection.execute_batch(include_str!("schema.sql"))?;
            Ok(data.connection.pragma_update(None, "user_version", migrations::VERSION)?)
        })?;
        Ok(data)
    }

    pub fn open(folder: &Path, key: &Secret<32>, rng: Rng) -> Result<Self> {
        if !Self::exists(folder) {
            return Err(StoreError::damaged(format!("{FILE} is missing")).into());
        }
        // A log that is left from a process that died may hold what that had erased.
        let untidy = log_bytes(folder) > 0;
        release_reserve(folder);
        Ok(Self { untidy, ..Self::connect(folder, key, rng)? })
    }

    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn remove(folder: &Path) {
        for ending in ["", "-wal", "-shm", "-journal"] {
            let _ = fs::remove_file(folder.join(format!("{FILE}{ending}")));
        }
    }

    fn connect(folder: &Path, key: &Secret<32>, rng: Rng) -> Result<Self> {
        let connection = Connection::open(folder.join(FILE))?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(256);
        // Without SQLCipher these statements would be ignored, and the file left in the clear.
        if !Sql(&connection).exists("PRAGMA cipher_version", &[])? {
            return Err(StoreError::Database("this build of SQLite cannot encrypt".into()).into());
        }
        let digits = Zeroizing::new(hex::encode(key.expose()));
        let unlock = ["PRAGMA cipher_log_level = NONE; PRAGMA key = \"x'", &digits, "'\""];
        connection.execute_batch(&Zeroizing::new(unlock.concat()))?;
        connection.execute_batch(PRAGMAS)?;
        let (folder, rng, rosters) = (folder.into(), rng.into(), RosterCache::default());
        Ok(Self {
            folder,
            connection,
            rng,
            rosters,
            words: Words::default(),
            syncing: false,
            untidy: false,
        })
    }

    /// Closes it, and leaves the log as it is.
    pub fn abandon(self) {
        if self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).is_err()
        {
            std::mem::forget(self);
        }
    }

    pub fn sql(&self) -> Sql<'_> {
        Sql(&self.connection)
    }

    /// How many rows this connection has changed.
    pub fn changes(&self) -> u64 {
        self.connection.total_changes()
    }

    /// Runs `body` in a transaction, which commits if it succeeds.
    pub fn transaction<T>(
        &mut self,
        mode: Mode,
        body: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        // A panic may have left one open.
        self.roll_back();
        if mode != Mode::Read {
            self.prepare_to_write(mode == Mode::Durable)?;
        }
        let before = self.changes();
        let run = || {
            self.sql().run(if mode == Mode::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }, &[])?;
            let value = body(self)?;
            self.sql().run("COMMIT", &[]).map(|()| value)
        };
        let outcome = run().inspect_err(|_| self.roll_back());
        self.untidy |= self.changes() != before;
        outcome
    }

    /// Runs a rule inside the present transaction.
    pub fn apply<T>(
        &self,
        (party, address): (&Party, &Address),
        (mode, now): (Mode, i64),
        rule: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        let (sql, changes) = (self.sql(), self.changes());
        // A later version that shares the store may have migrated it since it was opened.
        migrations::version(sql)?;
        let before = Device::load(sql)?;
        let mut device = before.clone();
        if mode != Mode::Read && device.is_ahead_of(now) {
            device.rewind(sql, now)?;
        }
        let mut tx = Tx {
            sql,
            rng: &self.rng,
            rosters: &self.rosters,
            words: &self.words,
            party,
            address,
            now,
            device,
        };
        let value = rule(&mut tx)?;
        if tx.device != before || (self.changes() != changes && tx.device.is_behind(now)) {
            tx.device.save(sql, now)?;
        }
        Ok(value)
    }

    /// Empties the log, so that what was erased is in no file, and gives freed room back.
    pub fn tidy(&mut self) -> Result<()> {
        let stamped = self.transaction(Mode::Lazy, |data| {
            migrations::version(data.sql())?;
            if data.sql().one::<i64>("PRAGMA freelist_count", &[])? > SPARE_PAGES {
                data.sql().all::<Option<i64>>("PRAGMA incremental_vacuum", &[])?;
            }
            // A copy keeps its old stamp until it has started afresh.
            let is_original = stamp::is_original(data.sql(), &data.folder)?;
            is_original.then(|| stamp::renew(data.sql(), &data.folder)).transpose()
        });
        if let Err(error @ crate::Error::Store(StoreError::Newer { .. })) = stamped {
            return Err(error);
        }
        self.checkpoint()?;
        self.untidy = false;
        stamped?.into_iter().for_each(|number| stamp::remove_before(&self.folder, number));
        let path = self.folder.join(RESERVE);
        if !path.exists() && platform::free_space(&self.folder) > 8 * RESERVE_BYTES {
            // Noise, which no file system compresses away.
            let noise: Vec<u8> = rand::random_iter().take(RESERVE_BYTES as usize).collect();
            let _ = platform::private_file(&path).and_then(|mut file| file.write_all(&noise));
        }
        Ok(())
    }

    pub fn checkpoint(&self) -> Result<()> {
        match self.sql().one("PRAGMA wal_checkpoint(TRUNCATE)", &[])? {
            false => Ok(()),
            true => Err(StoreError::Locked.into()),
        }
    }

    fn prepare_to_write(&mut self, syncing: bool) -> Result<()> {
        if syncing != self.syncing {
            let level = if syncing { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.syncing = syncing;
        }
        if release_reserve(&self.folder) {
            // The log may hold the room that the transaction needs. If not, that says so.
            let _ = self.checkpoint();
        }
        Ok(())
    }

    fn roll_back(&self) {
        if !self.connection.is_autocommit() {
            let _ = self.connection.execute_batch("ROLLBACK");
        }
    }
}

fn log_bytes(folder: &Path) -> u64 {
    fs::metadata(folder.join(format!("{FILE}-wal"))).map_or(0, |log| log.len())
}

/// How many bytes of mail can be stored, and leave room to erase them. Each is written to the log
/// and then to the database, and may be kept as an envelope first.
pub(super) fn room(folder: &Path) -> usize {
    let spare = platform::free_space(folder).saturating_sub(log_bytes(folder) + 2 * RESERVE_BYTES);
    (spare / 4).try_into().unwrap_or(usize::MAX)
}

/// Frees the reserved room if the disk is nearly full, and tells whether it is.
fn release_reserve(folder: &Path) -> bool {
    let is_full = platform::free_space(folder) < RESERVE_BYTES;
    if is_full {
        let _ = fs::remove_file(folder.join(RESERVE));
    }
    is_full
}
