//! SQLite: a few readers, and one writer that commits the waiting jobs together, so that they
//! share one sync of the disk.

use std::fs::OpenOptions;
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, mpsc, oneshot};

use super::{Sql, params, schema};
use crate::{Error, Options};

const READERS: usize = 4;

/// The most jobs in one commit, which bounds how long the first of them waits.
const GROUP: usize = 128;

pub(crate) struct Sqlite {
    pub readers: Sql,
    jobs: mpsc::UnboundedSender<Option<Job>>,
    pub(super) reading: Arc<Connections>,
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
    pub async fn open(path: &Path, options: &Options) -> sqlx::Result<Self> {
        // An absolute path is never taken for `:memory:` or a URI.
        let path = std::path::absolute(path)?;
        if options.create {
            create_private(&path)?;
        }
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is a folder, not a file").into());
        }
        let sync = if options.sync { SqliteSynchronous::Full } else { SqliteSynchronous::Off };
        let connect = SqliteConnectOptions::new()
            .filename(path)
            .synchronous(sync)
            .pragma("fullfsync", "ON")
            .pragma("temp_store", "MEMORY")
            .statement_cache_capacity(256)
            .disable_statement_logging();

        let mut first = connect.connect().await?;
        if let Err(error) = prepare(&mut first).await {
            first.close().await?;
            return Err(error);
        }
        let writing = Connections::new(connect.clone(), vec![Some(first)]);
        let reading = Connections::new(connect, (0..READERS).map(|_| None).collect());
        let (jobs, queue) = mpsc::unbounded_channel();
        let writer = std::thread::Builder::new().name("sqlite-writer".into());
        writer.spawn(move || futures_executor::block_on(write_all(writing, queue)))?;
        Ok(Self { readers: Sql::Sqlite(reading.clone()), jobs, reading })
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

/// Makes the file if it is missing, readable by its owner alone.
pub(super) fn create_private(path: &Path) -> io::Result<bool> {
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        made => made.map(|_| true),
    }
}

/// Migrates the file. One that is newer or someone else's is refused before anything is written.
async fn prepare(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let foreign = "SELECT count(*) > 0 AND sum(name = '_sqlx_migrations') = 0 FROM sqlite_schema";
    if sqlx::query_scalar(foreign).fetch_one(&mut *connection).await? {
        return Err(io::Error::other("it belongs to another program").into());
    }
    schema::for_sqlite().run_direct(None, connection, false).await?;
    let tune = "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864;
        PRAGMA wal_autocheckpoint = 4096; PRAGMA cache_size = -16384";
    sqlx::raw_sql(tune).execute(connection).await.map(drop)
}

async fn write_all(writing: Arc<Connections>, mut queue: mpsc::UnboundedReceiver<Option<Job>>) {
    let sql = Sql::Sqlite(writing.clone());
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
    writing.close().await;
}

async fn commit(
    sql: &Sql,
    jobs: impl Iterator<Item = Job>,
    replies: &mut Vec<Reply>,
) -> Result<(), Error> {
    let mut start = "BEGIN IMMEDIATE; SAVEPOINT job";
    for job in jobs.take(GROUP) {
        sql.run(start, params![]).await.inspect_err(|error| tracing::error!(%error))?;
        start = "RELEASE job; SAVEPOINT job";
        let ran = AssertUnwindSafe(job(sql.clone())).catch_unwind().await.ok();
        let keep = ran.as_ref().is_some_and(|ran| ran.keep);
        replies.extend(ran.map(|ran| ran.reply));
        if !keep {
            sql.run("ROLLBACK TO job", params![]).await.map_err(|_| {
                Error::Database("SQLite gave up a transaction; is the disk full?".into())
            })?;
        }
    }
    sql.run("COMMIT", params![]).await
}

/// Connections that open on first use. Unlike sqlx's pool it has no timers, and so works on a
/// paused clock.
pub(crate) struct Connections {
    pub(super) connect: SqliteConnectOptions,
    slots: Vec<Mutex<Option<SqliteConnection>>>,
    turn: AtomicUsize,
    closed: AtomicBool,
}

impl Connections {
    fn new(connect: SqliteConnectOptions, slots: Vec<Option<SqliteConnection>>) -> Arc<Self> {
        let slots = slots.into_iter().map(Mutex::new).collect();
        Arc::new(Self { connect, slots, turn: 0.into(), closed: false.into() })
    }

    pub async fn get(&self) -> sqlx::Result<MappedMutexGuard<'_, SqliteConnection>> {
        let mut slot = match self.slots.iter().find_map(|slot| slot.try_lock().ok()) {
            Some(free) => free,
            None => {
                let turn = self.turn.fetch_add(1, Ordering::Relaxed);
                self.slots[turn % self.slots.len()].lock().await
            }
        };
        if slot.is_none() && !self.closed.load(Ordering::SeqCst) {
            *slot = Some(self.connect.connect().await?);
        }
        MutexGuard::try_map(slot, Option::as_mut).or(Err(sqlx::Error::PoolClosed))
    }

    async fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        for slot in &self.slots {
            let mut slot = slot.lock().await;
            if let Some(connection) = slot.take()
                && let Err(error) = connection.close().await
            {
                tracing::warn!(%error, "a SQLite connection did not close cleanly");
            }
        }
    }
}
