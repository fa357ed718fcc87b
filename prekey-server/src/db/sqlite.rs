//! SQLite: a few readers, and one writer that commits the waiting jobs together, so that they
//! share one sync of the disk. A job runs on the writer's thread from start to end.

use std::borrow::Cow;
use std::fs::OpenOptions;
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior, params_from_iter};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::schema::{self, Dialect, VERSION};
use super::sql::Row;
use super::unopened::Unopened;
use super::{Sql, Value, params};
use crate::{Error, Options};

/// Marks a file as this program's.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"KWsv");

const READERS: usize = 4;

/// The most jobs in one commit, which bounds how long the first of them waits.
const GROUP: usize = 128;

pub(crate) struct Sqlite {
    pub readers: Sql,
    pub(super) path: PathBuf,
    jobs: mpsc::UnboundedSender<Option<Job>>,
    reading: Arc<Readers>,
}

/// Runs in the open transaction. `None` in the queue stops the writer.
type Job = Box<dyn FnOnce(Sql) -> BoxFuture<'static, Ran> + Send>;

struct Ran {
    keep: bool,
    reply: Reply,
}

/// Hands over a job's result, once the commit's is known.
type Reply = Box<dyn FnOnce(Result<(), Error>) + Send>;

impl Sqlite {
    pub async fn open(path: &Path, options: &Options) -> Result<Self, Unopened> {
        // An absolute path is never taken for `:memory:` or a URI.
        let path = std::path::absolute(path)?;
        if options.create {
            create_private(&path)?;
        }
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is a folder, not a file").into());
        }
        let sync = options.sync;
        blocking(move || Self::start(path, sync)).await.map_err(io::Error::other)?
    }

    fn start(path: PathBuf, sync: bool) -> Result<Self, Unopened> {
        let mut writing = connect(&path)?;
        writing.pragma_update(None, "synchronous", if sync { "FULL" } else { "OFF" })?;
        migrate(&mut writing)?;
        writing.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864;
            PRAGMA wal_autocheckpoint = 4096; PRAGMA cache_size = -16384",
        )?;
        let slots = (0..READERS).map(|_| Ok(Arc::new(Mutex::new(Some(connect(&path)?)))));
        let slots = slots.collect::<rusqlite::Result<_>>()?;
        let reading = Arc::new(Readers { slots, turn: 0.into() });
        let (jobs, mut queue) = mpsc::unbounded_channel();
        let writer = std::thread::Builder::new().name("sqlite-writer".into());
        // The queue outlives the connection, so that `close` can wait for both.
        writer.spawn(move || futures_executor::block_on(write_all(writing, &mut queue)))?;
        Ok(Self { readers: Sql::Readers(reading.clone()), path, jobs, reading })
    }

    pub async fn write<T, E, F>(&self, job: impl FnOnce(Sql) -> F + Send + 'static) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let job: Job = Box::new(|sql| {
            Box::pin(async move {
                let result = job(sql).await;
                let keep = result.is_ok();
                // A refusal waits too: it may rest on what an earlier job of the group wrote.
                let reply = move |commit: Result<(), Error>| {
                    _ = answer.send(commit.map_err(E::from).and(result));
                };
                Ran { keep, reply: Box::new(reply) }
            })
        });
        _ = self.jobs.send(Some(job));
        answered.await.unwrap_or_else(|_| Err(Error::Database("it takes no writes".into()).into()))
    }

    pub async fn close(&self) {
        // The writer goes last, and so folds the log into the file.
        self.reading.close().await;
        _ = self.jobs.send(None);
        self.jobs.closed().await;
    }
}

/// Brings a file up to date. One that is newer or someone else's is refused before any write.
fn migrate(connection: &mut Connection) -> Result<(), Unopened> {
    let file = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let select = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    let found: (i32, i64, i64) = file.query_row(select, [], |row| row.try_into())?;
    let ((APPLICATION_ID, found, _) | (0, found @ 0, 0)) = found else {
        return Err(Unopened::Because("it belongs to another program".into()));
    };
    if found > VERSION {
        return Err(Unopened::Newer(found));
    }
    for (version, script) in schema::steps(found, Dialect::Sqlite) {
        file.execute_batch(&script)?;
        file.pragma_update(None, "application_id", APPLICATION_ID)?;
        file.pragma_update(None, "user_version", version)?;
    }
    Ok(file.commit()?)
}

/// Makes the file if it is missing, readable by its owner alone.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.map(drop),
    }
}

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    // Otherwise SQLite plans a statement again whenever a value that it looked at changes.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(256);
    connection.execute_batch("PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

/// Runs a statement, and blocks until it has every row.
pub(super) fn query<T: Row>(on: &Connection, text: &str, with: &[Value]) -> Result<Vec<T>, Error> {
    // To SQLite `$2` is a name, numbered by where it first stands. `?2` is the second value.
    let mut statement = on.prepare_cached(&text.replace('$', "?"))?;
    let rows = statement.query_map(params_from_iter(with), |row| T::try_from(row))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Keeps work that may wait for the disk off the runtime's threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Database(error.to_string()))
}

async fn write_all(writing: Connection, queue: &mut mpsc::UnboundedReceiver<Option<Job>>) {
    let sql = Sql::Writer(Arc::new(writing.into()));
    let mut stopped = false;
    while !stopped && let Some(Some(first)) = queue.recv().await {
        let more = std::iter::from_fn(|| {
            let next = queue.try_recv().ok()?;
            stopped = next.is_none();
            next
        });
        let mut replies = Vec::new();
        let commit = commit(&sql, std::iter::once(first).chain(more), &mut replies).await;
        if commit.is_err() {
            // This fails if SQLite has rolled back by itself, as it may on a full disk.
            _ = sql.run("ROLLBACK", params![]).await;
        }
        replies.into_iter().for_each(|reply| reply(commit.clone()));
    }
}

async fn commit(
    sql: &Sql,
    jobs: impl Iterator<Item = Job>,
    replies: &mut Vec<Reply>,
) -> Result<(), Error> {
    sql.run("BEGIN IMMEDIATE", params![]).await.inspect_err(|error| tracing::error!(%error))?;
    for job in jobs.take(GROUP) {
        sql.run("SAVEPOINT job", params![]).await?;
        let ran = AssertUnwindSafe(job(sql.clone())).catch_unwind().await.ok();
        let keep = ran.as_ref().is_some_and(|ran| ran.keep);
        replies.extend(ran.map(|ran| ran.reply));
        if !keep {
            sql.run("ROLLBACK TO job", params![]).await.map_err(|_| {
                Error::Database("SQLite gave up a transaction; is the disk full?".into())
            })?;
        }
        sql.run("RELEASE job", params![]).await?;
    }
    sql.run("COMMIT", params![]).await
}

/// The connections that read. They have no timers, and so work on a paused clock.
pub(crate) struct Readers {
    /// Empty once closed.
    slots: Vec<Arc<Mutex<Option<Connection>>>>,
    turn: AtomicUsize,
}

impl Readers {
    pub(super) async fn query<T: Row>(
        &self,
        text: Cow<'static, str>,
        with: Vec<Value>,
    ) -> Result<Vec<T>, Error> {
        let slot = match self.slots.iter().find_map(|slot| slot.clone().try_lock_owned().ok()) {
            Some(free) => free,
            None => {
                let turn = self.turn.fetch_add(1, Ordering::Relaxed);
                self.slots[turn % self.slots.len()].clone().lock_owned().await
            }
        };
        let closed = || Error::Database("it is closed".into());
        let read = blocking(move || {
            let rows = slot.as_ref().ok_or_else(closed).and_then(|on| query(on, &text, &with));
            // The reader stays taken until its rows are, so that large results cannot pile up.
            (rows, slot)
        });
        read.await?.0
    }

    async fn close(&self) {
        for slot in &self.slots {
            slot.lock().await.take();
        }
    }
}
