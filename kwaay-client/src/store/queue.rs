//! Transactions that wait for the connection. Whoever gets it runs them all, with one commit.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use std::{mem, thread};

use kwaay_core::{Address, Party};
use tokio::sync::{oneshot, watch};

use super::data::Data;
use super::{Mode, Rule};
use crate::error::{Error, Result};

/// How soon after a change the log is emptied. A busy device then pays for that once a second.
const TIDY_AFTER: Duration = Duration::from_secs(1);

/// The queues of this process, and after a fork those of its parent.
static QUEUES: Mutex<Vec<Weak<Queue>>> = Mutex::new(Vec::new());

pub(super) struct Queue {
    pub party: Party,
    pub address: Address,
    pub changed: watch::Sender<()>,
    jobs: Mutex<Vec<(Mode, Box<dyn Job>)>>,
    /// `None` once the store is closed.
    data: Mutex<Option<Data>>,
    will_tidy: AtomicBool,
    process: u32,
}

trait Job: Send {
    fn run(&mut self, queue: &Queue, data: &Data) -> Result<()>;

    /// Gives the caller its result, once the transaction has ended.
    fn finish(self: Box<Self>, committed: &Result<()>);
}

struct Pending<T, R> {
    rule: Option<R>,
    when: (Mode, i64),
    result: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, R: Rule<T>> Job for Pending<T, R> {
    fn run(&mut self, queue: &Queue, data: &Data) -> Result<()> {
        let device = (&queue.party, &queue.address);
        self.result = self.rule.take().map(|rule| data.apply(device, self.when, rule));
        self.result.as_ref().and_then(|result| result.as_ref().err()).cloned().map_or(Ok(()), Err)
    }

    fn finish(self: Box<Self>, committed: &Result<()>) {
        if let Some(result) = committed.clone().err().map(Err).or(self.result) {
            let _ = self.reply.send(result);
        }
    }
}

impl Queue {
    pub fn new(data: Data, party: Party, address: Address) -> Arc<Self> {
        let (changed, jobs, will_tidy) = Default::default();
        let queue = Arc::new(Self {
            party,
            address,
            changed,
            jobs,
            data: Some(data).into(),
            will_tidy,
            process: std::process::id(),
        });
        let mut queues = lock(&QUEUES);
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        queue
    }

    /// Closes the connections that came through a fork. While one is open, SQLite takes the parent's
    /// locks for its own, so a new connection would hold none and the parent could delete its log.
    pub fn close_inherited() {
        let queues = Vec::from_iter(lock(&QUEUES).iter().filter_map(Weak::upgrade));
        queues.iter().filter(|queue| queue.is_inherited()).for_each(|queue| queue.close());
    }

    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn push<T: Send + 'static>(
        &self,
        mode: Mode,
        now: i64,
        rule: impl Rule<T>,
    ) -> oneshot::Receiver<Result<T>> {
        let (reply, outcome) = oneshot::channel();
        let job = Pending { rule: Some(rule), when: (mode, now), result: None, reply };
        lock(&self.jobs).push((mode, Box::new(job)));
        outcome
    }

    /// Runs every job that waits.
    pub fn run(self: &Arc<Self>) {
        let mut guard = lock(&self.data);
        let (reads, writes) = mem::take(&mut *lock(&self.jobs))
            .into_iter()
            .partition(|(mode, _)| *mode == Mode::Read);
        let Some(data) = guard.as_mut() else { return };
        let before = data.changes();
        // Reads first, as they need not wait for the disk.
        self.commit(data, reads);
        self.commit(data, writes);
        if data.changes() != before {
            self.changed.send_replace(());
        }
        if data.untidy && !self.will_tidy.swap(true, SeqCst) {
            let queue = Arc::downgrade(self);
            // A thread, since the app's runtime may stand still until its next call.
            let timer = thread::Builder::new().name("kwaay-tidy".into()).spawn(move || {
                thread::sleep(TIDY_AFTER);
                queue.upgrade().inspect(|queue| queue.tidy_now());
            });
            self.will_tidy.store(timer.is_ok(), SeqCst);
        }
    }

    pub fn tidy_now(&self) {
        self.tidy(&mut lock(&self.data));
    }

    pub fn close(&self) {
        if self.is_inherited() {
            // If a thread of the parent had it at the fork, it stays locked for ever.
            if let Some(data) = self.data.try_lock().ok().and_then(|mut data| data.take()) {
                data.abandon();
            }
            return;
        }
        let mut data = lock(&self.data);
        self.tidy(&mut data);
        *data = None;
    }

    fn commit(&self, data: &mut Data, mut jobs: Vec<(Mode, Box<dyn Job>)>) {
        let Some(mode) = jobs.iter().map(|(mode, _)| *mode).max() else { return };
        let committed = data.transaction(mode, |data| match &mut jobs[..] {
            [(_, job)] => job.run(self, data),
            jobs => jobs.iter_mut().try_for_each(|(_, job)| self.isolate(data, job.as_mut())),
        });
        jobs.into_iter().for_each(|(_, job)| job.finish(&committed));
    }

    /// A rule that refuses undoes its own changes only. A store that fails ends them all.
    fn isolate(&self, data: &Data, job: &mut dyn Job) -> Result<()> {
        data.sql().run("SAVEPOINT job", &[])?;
        match job.run(self, data) {
            Err(error @ Error::Store(_)) => return Err(error),
            Err(_) => data.sql().run("ROLLBACK TO job", &[])?,
            Ok(()) => {}
        }
        data.sql().run("RELEASE job", &[])
    }

    fn tidy(&self, data: &mut Option<Data>) {
        self.will_tidy.store(false, SeqCst);
        // The next transaction has it tried again.
        if let Some(Err(error)) = data.as_mut().filter(|data| data.untidy).map(Data::tidy) {
            tracing::debug!(%error, "the store's log was not emptied");
        }
    }
}

/// A panic has only left a transaction open, which the next one rolls back.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
