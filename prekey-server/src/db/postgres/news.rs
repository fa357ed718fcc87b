//! Tells the process that holds a device's long poll, and no other, that the device has mail.
//!
//! A process enters the devices that it waits for in `kwaay_waiting`, and then has their polls look
//! again. A post reads that table after its commit. So either the post finds the entry, or the poll
//! finds the mail. A `NOTIFY` inside the post would make all commits queue behind one lock.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, interval_at, sleep};
use tokio_postgres::Notification;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, Deadlines};
use super::connector::{Connector, Role};
use super::migrate::SELECT_VERSION;
use crate::db::value::{Value, params};
use crate::db::version::VersionGuard;
use crate::error::Error;
use crate::waiters::Waiters;

/// Ids of 20 characters each, in a payload of under 8,000.
const IDS_AT_ONCE: usize = 256;

/// How often the connection is checked.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// How often entries are removed. Until then, a device's next poll costs no statement.
const PRUNE_EVERY: Duration = Duration::from_secs(60);

const TELL: &str = "SELECT pg_notify('kwaay_' || process, string_agg(CAST(device AS text), ' '))
    FROM kwaay_waiting WHERE device = ANY (CAST($1 AS bigint[])) AND process <> $2 GROUP BY process";
const ENTER: &str = "INSERT INTO kwaay_waiting SELECT unnest(CAST($1 AS bigint[])), $2";
const LEAVE: &str =
    "DELETE FROM kwaay_waiting WHERE device = ANY (CAST($1 AS bigint[])) AND process = $2";

/// Each process holds an advisory lock on its number, so a free lock means that it is gone.
const BURY: &str = "WITH listed AS MATERIALIZED (SELECT DISTINCT process FROM kwaay_waiting)
    DELETE FROM kwaay_waiting WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM kwaay_waiting WHERE process = ANY (ARRAY(
            SELECT process FROM listed WHERE process <> $1 AND pg_try_advisory_xact_lock(process)
        )) LIMIT 100000 FOR UPDATE SKIP LOCKED))";

pub(in crate::db) struct News {
    /// `None` stops the task, once all before it is told.
    unsent: mpsc::Sender<Option<i64>>,
    stopped: CancellationToken,
    _task: AbortOnDropHandle<Option<()>>,
}

impl News {
    pub(super) fn start(
        connector: Arc<Connector>,
        version: Arc<VersionGuard>,
        waiters: Arc<Waiters>,
    ) -> Self {
        let ((unsent, queue), stopped) = (mpsc::channel(1 << 16), CancellationToken::new());
        waiters.track_arrivals();
        let line = Line { connector, version, waiters, queue, batch: Vec::new() };
        let task = stopped.clone().run_until_cancelled_owned(line.run(stopped.clone()));
        Self { unsent, stopped, _task: AbortOnDropHandle::new(tokio::spawn(task)) }
    }

    /// If this is lost, the long poll still finds its mail when its time is up.
    pub fn announce(&self, device: i64) {
        _ = self.unsent.try_send(Some(device));
    }

    /// Tells what is still unsent. Dropping this future gives that up.
    pub(super) async fn stop(&self) {
        let _stop = self.stopped.drop_guard_ref();
        _ = self.unsent.send(None).await;
        self.stopped.cancelled().await;
    }
}

/// The task that has this process's one connection for news.
struct Line {
    connector: Arc<Connector>,
    version: Arc<VersionGuard>,
    waiters: Arc<Waiters>,
    queue: mpsc::Receiver<Option<i64>>,
    /// Taken from the queue and not yet told. It outlives a connection that fails.
    batch: Vec<Option<i64>>,
}

impl Line {
    async fn run(mut self, stopped: CancellationToken) {
        let (_stop, mut last) = (stopped.drop_guard(), None);
        while let Err(error) = self.serve(&mut last).await
            && self.version.check().is_ok()
        {
            if last.as_ref() != Some(&error) {
                tracing::warn!(%error, "cannot listen for other processes' posts");
            }
            last = Some(error);
            sleep(Duration::from_millis(200)).await;
        }
    }

    /// Works on one connection until it fails, or until it is told to stop.
    async fn serve(&mut self, last_error: &mut Option<Error>) -> Result<(), Error> {
        let waiters = self.waiters.clone();
        let hear = move |news: Notification| {
            news.payload().split(' ').flat_map(str::parse).for_each(|device| waiters.wake(device));
        };
        // Its statements are small and frequent, so it is the first to notice a silent host.
        let brisk = Deadlines::new(self.connector.deadlines.echo);
        let on = self.connector.connect(Role::Primary, brisk, hear).await?;
        let me = rand::random_range(1 << 32..i64::MAX);
        // A wake-up need not wait for the disk or a standby.
        on.script(&format!(
            "SET synchronous_commit = off; SELECT pg_advisory_lock({me}); LISTEN kwaay_{me}"
        ))
        .await?;
        if last_error.take().is_some() {
            tracing::info!("listening for other processes' posts again");
        }
        let mut entered = HashSet::new();
        self.enter(&on, me, self.waiters.devices(), &mut entered).await?;

        let mut heartbeat = interval(HEARTBEAT);
        let mut prune = interval_at(Instant::now() + PRUNE_EVERY, PRUNE_EVERY);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        prune.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            if !self.batch.is_empty() {
                on.query::<()>(TELL, &with(self.batch.iter().flatten(), me)).await?;
                if self.batch.contains(&None) {
                    return Ok(());
                }
                self.batch.clear();
                if self.queue.len() < IDS_AT_ONCE {
                    // Under load, let the next few posts share a statement.
                    sleep(Duration::from_millis(5)).await;
                }
            }
            tokio::select! {
                1.. = self.queue.recv_many(&mut self.batch, IDS_AT_ONCE) => {}
                devices = self.waiters.arrivals() => {
                    self.enter(&on, me, devices, &mut entered).await?;
                }
                _ = heartbeat.tick() => self.check(&on).await?,
                _ = prune.tick() => {
                    let gone = entered.extract_if(|&device| !self.waiters.waits_for(device));
                    on.query::<()>(LEAVE, &with(&Vec::from_iter(gone), me)).await?;
                    on.query::<()>(BURY, &[me.into()]).await?;
                }
            }
        }
    }

    async fn enter(
        &self,
        on: &Connection,
        me: i64,
        mut devices: Vec<i64>,
        entered: &mut HashSet<i64>,
    ) -> Result<(), Error> {
        devices.retain(|&device| self.waiters.waits_for(device) && entered.insert(device));
        if !devices.is_empty() {
            on.query::<()>(ENTER, &with(&devices, me)).await?;
        }
        devices.into_iter().for_each(|device| self.waiters.wake(device));
        Ok(())
    }

    /// Notices silence, a host that has become a standby, and a migration.
    async fn check(&self, on: &Connection) -> Result<(), Error> {
        let select = format!("SELECT ({SELECT_VERSION}), current_setting('transaction_read_only')");
        for (found, read_only) in on.query::<(i64, String)>(&select, &[]).await? {
            self.version.saw(found)?;
            if read_only == "on" {
                on.cut_all();
                return Err(Error::database("it has become read-only"));
            }
        }
        Ok(())
    }
}

/// An array of devices, and this process's number.
fn with<'a>(devices: impl IntoIterator<Item = &'a i64>, me: i64) -> Vec<Value> {
    let devices: Vec<_> = devices.into_iter().map(i64::to_string).collect();
    params![&*format!("{{{}}}", devices.join(",")), me]
}
