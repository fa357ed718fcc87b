//! The one thread that writes. It commits the waiting jobs together, so that they share one sync of
//! the disk. A job runs on it from start to end.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use super::connection::query;
use super::space::Space;
use crate::db::value::{Row, Value};
use crate::db::version::VersionGuard;
use crate::error::Error;

/// The most jobs in one commit, which bounds how long the first of them waits.
const GROUP: usize = 128;

/// The way to the thread. `None` stops it.
pub(super) struct Queue(mpsc::UnboundedSender<Option<Job>>);

/// Runs in the open transaction.
type Job = Box<dyn FnOnce(Writer) -> BoxFuture<'static, Ran> + Send>;

struct Ran {
    keep: bool,
    reply: Reply,
}

/// Hands over a job's result, once the commit's is known.
type Reply = Box<dyn FnOnce(Result<(), Error>) + Send>;

impl Queue {
    pub fn start(
        on: Connection,
        mut space: Space,
        version: Arc<VersionGuard>,
    ) -> Result<Self, Error> {
        space.measure(&on)?;
        let (jobs, mut queue) = mpsc::unbounded_channel();
        let thread = Thread { writer: Writer(Arc::new(on.into())), space, version };
        // The queue outlives the connection, so that `close` can wait for both.
        let run = move || futures_executor::block_on(thread.run(&mut queue));
        std::thread::Builder::new()
            .name("sqlite-writer".into())
            .spawn(run)
            .map_err(Error::database)?;
        Ok(Self(jobs))
    }

    pub async fn write<T, E, F>(
        &self,
        job: impl FnOnce(Writer) -> F + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let job: Job = Box::new(|writer| {
            Box::pin(async move {
                let result = job(writer).await;
                let keep = result.is_ok();
                // A refusal waits too: it may rest on what an earlier job of the group wrote.
                let reply = move |commit: Result<(), Error>| {
                    _ = answer.send(commit.map_err(E::from).and(result));
                };
                Ran { keep, reply: Box::new(reply) }
            })
        });
        _ = self.0.send(Some(job));
        answered.await.unwrap_or_else(|_| Err(Error::database("it takes no writes").into()))
    }

    pub async fn close(&self) {
        _ = self.0.send(None);
        self.0.closed().await;
    }
}

/// The connection that writes.
#[derive(Clone)]
pub(crate) struct Writer(Arc<Mutex<Connection>>);

impl Writer {
    pub fn query<T: Row>(&self, text: &str, with: &[Value]) -> Result<Vec<T>, Error> {
        query(&self.0.lock(), text, with)
    }

    fn run(&self, text: &str) -> Result<(), Error> {
        self.query::<()>(text, &[]).map(drop)
    }
}

struct Thread {
    writer: Writer,
    space: Space,
    version: Arc<VersionGuard>,
}

impl Thread {
    async fn run(mut self, queue: &mut mpsc::UnboundedReceiver<Option<Job>>) {
        let mut stopped = false;
        while !stopped && let Some(Some(first)) = queue.recv().await {
            let more = std::iter::from_fn(|| {
                let next = queue.try_recv().ok()?;
                stopped = next.is_none();
                next
            });
            let mut replies = Vec::new();
            let commit = self.commit(std::iter::once(first).chain(more), &mut replies).await;
            if commit.is_err() {
                // This fails if SQLite has rolled back by itself, as it may on a full disk.
                _ = self.writer.run("ROLLBACK");
            }
            replies.into_iter().for_each(|reply| reply(commit.clone()));
            self.give_back(|| !queue.is_empty());
        }
    }

    async fn commit(
        &mut self,
        jobs: impl Iterator<Item = Job>,
        replies: &mut Vec<Reply>,
    ) -> Result<(), Error> {
        self.begin().inspect_err(|error| tracing::error!(%error))?;
        let writer = &self.writer;
        for job in jobs.take(GROUP) {
            writer.run("SAVEPOINT job")?;
            let ran = AssertUnwindSafe(job(writer.clone())).catch_unwind().await.ok();
            let keep = ran.as_ref().is_some_and(|ran| ran.keep);
            replies.extend(ran.map(|ran| ran.reply));
            if !keep {
                let lost = Error::database("SQLite gave up a transaction; is the disk full?");
                writer.run("ROLLBACK TO job").or(Err(lost))?;
            }
            writer.run("RELEASE job")?;
        }
        writer.run("COMMIT")
    }

    fn begin(&mut self) -> Result<(), Error> {
        self.writer.run("BEGIN IMMEDIATE")?;
        for (found,) in self.writer.query("PRAGMA user_version", &[])? {
            self.version.saw(found)?;
        }
        self.space.measure(&self.writer.0.lock())
    }

    /// Returns free pages to the disk while no job waits, or at once if the disk is nearly full.
    fn give_back(&mut self, is_wanted: impl Fn() -> bool) {
        let mut due = self.version.check().is_ok() && (self.space.is_tight() || !is_wanted());
        while due {
            let more = self.space.give_back(&self.writer.0.lock());
            let more = more.inspect_err(|error| tracing::warn!(%error, "cannot shrink the file"));
            due = more == Ok(true) && !is_wanted();
        }
    }
}
