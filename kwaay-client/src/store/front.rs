//! `store.db`: a small plain database that holds the format's version, and the key of `data.db`
//! under the user's. Its transactions make setting up, migrating and changing the key atomic.

use std::io;
use std::path::{Path, PathBuf};

use kwaay_core::{Party, Threads};
use kwaay_primitives::Secret;
use kwaay_primitives::aead::{self, NONCE_LEN};
use rand::RngExt;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use zeroize::Zeroizing;

use super::data::{BUSY_TIMEOUT, Data};
use super::queue::Queue;
use super::sql::{Sql, record};
use super::{DOMAIN, Mode, Rng, migrations};
use crate::error::Result;
use crate::{KeyKind, StoreError, StoreKey, platform};

pub(super) const FILE: &str = "store.db";

/// A file that is there while `data.db` is being made, and so holds nothing worth keeping.
const UNFINISHED: &str = "unfinished";

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"KWcl");

/// The journal is truncated and synced, so a commit is durable and leaves no old key behind.
const PRAGMAS: &str = "
    PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = OFF;";

pub(super) const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS lock (kind TEXT NOT NULL, salt BLOB NOT NULL, key BLOB NOT NULL) STRICT";

record! {
    /// The key of `data.db`, encrypted.
    pub(super) struct LockedKey {
        kind: KeyKind,
        salt: [u8; 16],
        key: Vec<u8>,
    }
}

/// What a new device starts with.
pub(crate) struct NewDevice {
    pub party: Party,
    /// The size of its pool of one-time prekeys, and whether the user chose that.
    pub pool: (usize, bool),
    pub sender_pool: usize,
}

/// A store that is not unlocked yet, and may hold no device.
pub(crate) struct Front {
    folder: PathBuf,
    connection: Connection,
}

/// The open database, and the device in it.
pub(crate) struct Unlocked {
    pub(super) folder: PathBuf,
    pub(super) data: Data,
    pub(super) key: Secret<32>,
    pub(super) party: Party,
}

impl Front {
    pub fn open(folder: &Path, create: bool) -> Result<Self> {
        Queue::close_inherited();
        let path = folder.join(FILE);
        // Closing any descriptor of an open database would drop this process's locks on it.
        if !path.exists() {
            check_no_data(folder)?;
            let created = create.then(|| platform::private_file(&path));
            created.ok_or(StoreError::Missing(folder.into()))?.map_err(StoreError::file(&path))?;
        }
        let connection = Connection::open(&path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        let sql = "SELECT application_id = ? OR NOT EXISTS (SELECT 1 FROM sqlite_schema)
                   FROM pragma_application_id";
        if !Sql(&connection).one(sql, &[&i64::from(APPLICATION_ID)])? {
            let foreign = io::Error::other("it belongs to another program");
            return Err(StoreError::file(path)(foreign).into());
        }
        migrations::version(Sql(&connection))?;
        connection.execute_batch(PRAGMAS)?;
        Ok(Self { folder: folder.into(), connection })
    }

    pub fn has_device(&self) -> Result<bool> {
        let sql = Sql(&self.connection);
        let has_device = match migrations::version(sql)? {
            0 => false,
            1 => migrations::v1::has_device(sql)?,
            _ => sql.exists("SELECT 1 FROM lock", &[])?,
        };
        if has_device { Ok(true) } else { check_no_data(&self.folder).map(|()| false) }
    }

    /// Opens the device, after migrating its store if that is from an earlier version.
    pub fn unlock(self, key: &StoreKey, mut rng: Rng, threads: Threads) -> Result<Unlocked> {
        if !self.has_device()? {
            return Err(StoreError::Missing(self.folder).into());
        }
        if migrations::version(Sql(&self.connection))? < migrations::VERSION {
            self.write(|sql| migrations::run(sql, &self.folder, key, &mut rng))?;
        }
        self.cut_off_remains()?;
        let locked: LockedKey = Sql(&self.connection).one("SELECT {*} FROM lock", &[])?;
        let key = locked.open(key, &self.folder)?;
        let data = Data::open(&self.folder, &key, rng)?;
        let party: Zeroizing<Vec<u8>> = data.sql().one("SELECT party FROM identity", &[])?;
        let party = Party::import(&party).map_err(StoreError::damaged)?.with_threads(threads);
        Ok(Unlocked { folder: self.folder, data, key, party })
    }

    /// Sets up a device in place of any that is there.
    pub fn install(self, user: &StoreKey, new: NewDevice, mut rng: Rng) -> Result<Unlocked> {
        let key = Secret::random(&mut *rng);
        user.prepare(&self.folder, &mut rng)?;
        let locked = LockedKey::new(&key, user, &self.folder, &mut rng)?;
        let (replaces, unfinished) = (self.has_device()?, self.folder.join(UNFINISHED));
        platform::private_file(&unfinished).map_err(StoreError::file(&unfinished))?;
        if replaces {
            self.write(migrations::clear)?;
        }
        let (digest_key, token): ([u8; 32], [u8; 32]) = rng.random();
        let mut data = Data::create(&self.folder, &key, rng)?;
        data.transaction(Mode::Durable, |data| {
            let (sql, (pool, is_fixed)) = (data.sql(), new.pool);
            sql.run("INSERT INTO identity VALUES (?, ?)", &[&new.party.export(), &digest_key])?;
            sql.run("INSERT INTO route (token) VALUES (?)", &[&token])?;
            let insert = "INSERT INTO device (pool, pool_is_fixed, sender_pool) VALUES (?, ?, ?)";
            sql.run(insert, &[&pool, &is_fixed, &new.sender_pool])
        })?;
        self.connection.pragma_update(None, "auto_vacuum", "FULL")?;
        self.write(|sql| {
            migrations::clear(sql)?;
            sql.0.pragma_update(None, "application_id", APPLICATION_ID)?;
            locked.save(sql)
        })?;
        std::fs::remove_file(&unfinished).map_err(StoreError::file(unfinished))?;
        Ok(Unlocked { folder: self.folder, data, key, party: new.party })
    }

    /// Puts the key of `data.db` under another of the user's.
    pub(super) fn change_key(
        &self,
        key: &Secret<32>,
        user: &StoreKey,
        rng: &mut Rng,
    ) -> Result<()> {
        user.prepare(&self.folder, rng)?;
        let locked = LockedKey::new(key, user, &self.folder, rng)?;
        self.write(|sql| migrations::version(sql).and_then(|_| locked.save(sql)))?;
        Ok(user.remove_unused_file(&self.folder)?)
    }

    /// SQLite shortens the file only after a commit. If a migration was killed in between, the old
    /// version's pages are still there, past the database's end.
    fn cut_off_remains(&self) -> Result<()> {
        let (path, sql) = (self.folder.join(FILE), Sql(&self.connection));
        let used: i64 =
            sql.one("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", &[])?;
        if path.metadata().map_err(StoreError::file(&path))?.len() > used as u64 {
            sql.run("VACUUM", &[])?;
        }
        Ok(())
    }

    fn write(&self, body: impl FnOnce(Sql<'_>) -> Result<()>) -> Result<()> {
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        body(Sql(&transaction))?;
        Ok(transaction.commit()?)
    }
}

impl LockedKey {
    fn new(key: &Secret<32>, user: &StoreKey, folder: &Path, rng: &mut Rng) -> Result<Self> {
        let salt = rng.random();
        Ok(Self::under(key, user.kind(), salt, &user.derive(folder, &salt)?))
    }

    /// `derived` is what the user's key gives with `salt`.
    pub fn under(key: &Secret<32>, kind: KeyKind, salt: [u8; 16], derived: &Secret<32>) -> Self {
        let mut locked = Vec::new();
        aead::seal(&wrapping(derived, &salt), &[0; NONCE_LEN], &[], key.expose(), &mut locked);
        Self { kind, salt, key: locked }
    }

    pub fn save(&self, sql: Sql<'_>) -> Result<()> {
        sql.run("DELETE FROM lock", &[])?;
        sql.put("INSERT INTO lock ({*}) VALUES ({?})", self)
    }

    fn open(&self, user: &StoreKey, folder: &Path) -> Result<Secret<32>> {
        user.expect(self.kind)?;
        let wrapping = wrapping(&user.derive(folder, &self.salt)?, &self.salt);
        let key = aead::open(&wrapping, &[0; NONCE_LEN], &[], &self.key).map(Zeroizing::new);
        let key = key.ok().and_then(|key| Some(Secret::copy_of(key.as_array()?)));
        Ok(key.ok_or(StoreError::WrongKey(self.kind))?)
    }
}

/// A folder that seems to have no device would be set up anew, over all that it holds.
fn check_no_data(folder: &Path) -> Result<()> {
    if Data::exists(folder) && !folder.join(UNFINISHED).exists() {
        return Err(StoreError::damaged(format!("{FILE} has lost the key of data.db")).into());
    }
    Ok(())
}

fn wrapping(derived: &Secret<32>, salt: &[u8; 16]) -> Secret<32> {
    DOMAIN.xof("data key", &[derived.expose(), salt])
}
