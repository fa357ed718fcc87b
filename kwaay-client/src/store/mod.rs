//! A device's SQLite file. All access is by whole transactions on a blocking thread, so that none
//! spans an `await` and a dropped future cannot leave one half done.

mod cipher;
mod key;
mod lock;
mod tx;

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use kwaay_core::{Address, Party, Threads, Time};
use kwaay_primitives::{Domain, Secret};
use rand::{CryptoRng, RngExt};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use zeroize::Zeroizing;

use self::cipher::Cipher;
pub use self::key::{KeyKind, StoreKey};
pub(crate) use self::lock::Lock;
pub(crate) use self::tx::{Parsed, Sealed, Tx};
use crate::StoreError;
use crate::error::Result;

pub(crate) const DOMAIN: Domain = Domain::new("K-Waay v1 client store");

const FILE: &str = "store.db";
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"KWcl");
const VERSION: i32 = 1;
const PAGE_SIZE: usize = 4096;

/// A rollback journal, since another process's reader can keep a write-ahead log, and the spent
/// secrets in it, from being erased. Truncating the journal is synced, so a commit is durable.
const PRAGMAS: &str = "
    PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON;";

pub(crate) type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;
pub(crate) type Rng = Box<dyn CryptoRng + Send>;

/// An open store, and the identity in it.
pub(crate) struct Store {
    pub folder: PathBuf,
    pub address: Address,
    pub party: Party,
    pub token: Secret<32>,
    clock: Clock,
    cipher: Cipher,
    connection: Mutex<(Connection, Rng)>,
}

/// A database that is not unlocked yet, and may hold no device.
pub(crate) struct Database {
    folder: PathBuf,
    connection: Connection,
}

impl Database {
    pub fn create_folder(folder: &Path) -> Result<(), StoreError> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .map_err(StoreError::file(folder))
    }

    pub fn open(folder: &Path, create: bool) -> Result<Self> {
        let path = folder.join(FILE);
        // Closing any descriptor of an open database would drop this process's locks on it.
        if !path.exists() {
            create.then(|| private_file(&path)).ok_or(StoreError::Missing(folder.into()))??;
        }
        let mut connection = Connection::open(&path)?;
        connection.busy_timeout(Duration::from_secs(60))?;
        connection.set_prepared_statement_cache_capacity(128);
        let sql = "SELECT application_id = ? OR NOT EXISTS (SELECT 1 FROM sqlite_schema)
                   FROM pragma_application_id";
        if !connection.query_one(sql, (APPLICATION_ID,), |row| row.get(0))? {
            return Err(
                StoreError::file(path)(io::Error::other("it belongs to another program")).into()
            );
        }
        let found = version(&connection)?;
        connection.execute_batch(PRAGMAS)?;
        if found == 0 {
            if !create {
                return Err(StoreError::Missing(folder.into()).into());
            }
            connection.execute_batch(&format!(
                "PRAGMA page_size = {PAGE_SIZE}; PRAGMA auto_vacuum = FULL;"
            ))?;
            let sql = connection.transaction()?;
            sql.execute_batch(include_str!("schema.sql"))?;
            sql.pragma_update(None, "application_id", APPLICATION_ID)?;
            sql.pragma_update(None, "user_version", VERSION)?;
            sql.commit()?;
        }
        Ok(Self { folder: folder.into(), connection })
    }

    pub fn has_device(&self) -> Result<bool> {
        Ok(self.connection.prepare("SELECT 1 FROM device")?.exists(())?)
    }

    /// Opens the device in it. A `new` identity and its pool size replace whatever is there.
    pub fn unlock(
        mut self,
        key: &StoreKey,
        new: Option<(Party, usize)>,
        (clock, mut rng, threads): (Clock, Rng, Threads),
    ) -> Result<Store> {
        let cipher = match new {
            Some((party, pool)) => self.install(key, &party, pool, &mut rng)?,
            None => self.cipher(key)?,
        };
        let sealed: Vec<u8> =
            self.connection.query_one("SELECT secrets FROM identity", (), |row| row.get(0))?;
        let secrets = cipher.open("identity", &sealed).ok_or(StoreError::WrongKey(key.kind()))?;
        let (token, party) = secrets.split_first_chunk().ok_or(StoreError::damaged("no token"))?;
        let party = Party::import(party).map_err(StoreError::damaged)?.with_threads(threads);
        let address = String::from_utf8_lossy(party.peer().address()).parse()?;
        let (token, connection) = (Secret::copy_of(token), Mutex::new((self.connection, rng)));
        Ok(Store { folder: self.folder, address, party, token, clock, cipher, connection })
    }

    fn cipher(&self, key: &StoreKey) -> Result<Cipher> {
        let sql = "SELECT key_kind, salt FROM device";
        let row = self.connection.query_one(sql, (), |row| row.try_into()).optional()?;
        let (kind, salt): (String, _) = row.ok_or(StoreError::Missing(self.folder.clone()))?;
        let expected =
            KeyKind::named(&kind).ok_or(StoreError::damaged("an unknown kind of key"))?;
        if expected != key.kind() {
            return Err(StoreError::OtherKind { expected, given: key.kind() }.into());
        }
        Ok(key.cipher(&self.folder, &salt)?)
    }

    fn install(
        &mut self,
        key: &StoreKey,
        party: &Party,
        pool: usize,
        rng: &mut Rng,
    ) -> Result<Cipher> {
        key.prepare(&self.folder, rng)?;
        let salt: [u8; 16] = rng.random();
        let cipher = key.cipher(&self.folder, &salt)?;
        let secrets =
            Zeroizing::new([Secret::<32>::random(rng).expose(), &party.export()[..]].concat());
        let sql = self.connection.transaction()?;
        sql.execute_batch("DELETE FROM prekeys; DELETE FROM uploads; DELETE FROM contacts;")?;
        sql.execute(
            "REPLACE INTO device (id, key_kind, salt, pool) VALUES (1, ?, ?, ?)",
            (key.kind().as_str(), salt, pool as i64),
        )?;
        sql.execute(
            "REPLACE INTO identity VALUES (1, ?)",
            (cipher.seal("identity", &secrets, rng),),
        )?;
        sql.commit()?;
        Ok(cipher)
    }
}

impl Store {
    /// Seconds since 1970.
    pub fn now(&self) -> i64 {
        Time::from((self.clock)()).unix()
    }

    /// Runs `body` in a transaction, which commits if it succeeds.
    pub async fn transact<T: Send + 'static>(
        self: &Arc<Self>,
        body: impl FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = Arc::clone(self);
        blocking(move || {
            // A panic has rolled its transaction back, so the connection is still good.
            let mut guard = store.connection.lock().unwrap_or_else(PoisonError::into_inner);
            let (connection, rng) = &mut *guard;
            let sql = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // A later version that shares the store may have migrated it since it was opened.
            version(&sql)?;
            let Self { cipher, party, address, .. } = &*store;
            let mut tx = Tx {
                sql,
                cipher,
                party,
                address,
                rng,
                now: store.now(),
                rosters: Default::default(),
            };
            let value = body(&mut tx)?;
            tx.sql.commit()?;
            Ok(value)
        })
        .await
    }

    /// Closes the store and gives back its generator.
    pub fn into_rng(self) -> Rng {
        self.connection.into_inner().unwrap_or_else(PoisonError::into_inner).1
    }
}

/// The store's format version, unless it is a later one than this software knows.
fn version(connection: &Connection) -> Result<i32> {
    let found =
        connection.prepare_cached("PRAGMA user_version")?.query_one((), |row| row.get(0))?;
    if found > VERSION {
        return Err(StoreError::Newer { found, known: VERSION }.into());
    }
    Ok(found)
}

/// Runs disk or CPU work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(shutdown)) => Err(StoreError::Database(shutdown.to_string()).into()),
    }
}

/// Opens or makes a file that only its owner can read.
fn private_file(path: &Path) -> Result<File, StoreError> {
    File::options().create(true).append(true).mode(0o600).open(path).map_err(StoreError::file(path))
}
