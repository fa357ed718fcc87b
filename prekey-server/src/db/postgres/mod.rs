//! PostgreSQL: a transaction for each call, row locks, and `NOTIFY` to wake long polls.

mod migrate;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgPool};
use tokio::sync::{Mutex, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Sql;
use super::unopened::Unopened;
use crate::waiters::Waiters;
use crate::{Error, Options};

const CHANNEL: &str = "kwaay_mail";

/// How long a call waits for a connection before it is told to come back.
const PATIENCE: Duration = Duration::from_secs(5);

/// Ids of 20 characters each, in a payload of under 8,000.
const IDS_AT_ONCE: usize = 256;

/// A process that freezes must not keep its row locks. Every statement of a call has an index, so
/// it is planned once, and a plan made while a table was small must still use it. A commit that a
/// crash can undo could hand a one-time prekey out twice.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '30s';
    SET default_transaction_isolation = 'read committed'; SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) struct Postgres {
    pub readers: Sql,
    pub(super) pool: PgPool,
    news: mpsc::Sender<i64>,
    tasks: [AbortOnDropHandle<()>; 2],
}

impl Postgres {
    pub async fn open(
        url: &str,
        options: &Options,
        waiters: Arc<Waiters>,
    ) -> Result<Self, Unopened> {
        let scheme = url.split("://").next().unwrap_or_default().to_ascii_lowercase();
        if !matches!(&*scheme, "postgres" | "postgresql") {
            return Err(io::Error::other("give a file's path or a postgres:// URL").into());
        }
        let connect = url.parse::<PgConnectOptions>()?;
        let connect = connect.statement_cache_capacity(256).disable_statement_logging();

        // Not through the pool, which would hide the cause of a failure behind its time-out.
        let first = timeout(2 * PATIENCE, connect.connect()).await;
        let mut first = first.map_err(io::Error::from)??;
        let home = migrate::migrate(&mut first).await?;
        let session = format!("SET search_path = {home}; {SESSION}");
        first.close().await?;

        let pool = PgPoolOptions::new()
            .max_connections(options.database_connections.max(1).saturating_add(1))
            .acquire_timeout(PATIENCE)
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                // A busy connection is not worth a round trip; an idle one may predate a restart.
                let stale = about.idle_for > Duration::from_millis(250);
                Box::pin(async move { Ok(!stale || connection.ping().await.is_ok()) })
            })
            .after_connect(move |connection, _| {
                let session = sqlx::AssertSqlSafe(session.clone());
                Box::pin(
                    async move { sqlx::Executor::execute(connection, session).await.map(drop) },
                )
            })
            .connect_lazy_with(connect);
        let (news, unsent) = mpsc::channel(1 << 16);
        let tasks =
            [tokio::spawn(tell(pool.clone(), unsent)), tokio::spawn(listen(pool.clone(), waiters))];
        let tasks = tasks.map(AbortOnDropHandle::new);
        Ok(Self { readers: Sql::Pool(pool.clone()), pool, news, tasks })
    }

    pub async fn write<T, E: From<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        job: impl FnOnce(Sql) -> F,
    ) -> Result<T, E> {
        let open = Arc::new(Mutex::new(self.pool.begin().await.map_err(Error::from)?));
        // Dropping the transaction rolls it back.
        let result = job(Sql::Transaction(open.clone())).await?;
        let open = Arc::into_inner(open).expect("a job keeps no handle").into_inner();
        open.commit().await.map_err(Error::from)?;
        Ok(result)
    }

    /// A `NOTIFY` inside each post would make all commits queue behind one lock, so it follows the
    /// commit instead. If it is lost, the long poll still finds its mail when its time is up.
    pub fn announce(&self, device: i64) {
        _ = self.news.try_send(device);
    }

    pub async fn close(&self) {
        self.tasks.iter().for_each(AbortOnDropHandle::abort);
        self.pool.close().await;
    }
}

async fn tell(pool: PgPool, mut unsent: mpsc::Receiver<i64>) {
    let mut devices = Vec::new();
    while unsent.recv_many(&mut devices, IDS_AT_ONCE).await > 0 {
        let ids = devices.drain(..).map(|id| id.to_string()).collect::<Vec<_>>().join(" ");
        let notify = || sqlx::query("SELECT pg_notify($1, $2)").bind(CHANNEL).bind(&ids);
        while notify().execute(&pool).await.is_err() {
            sleep(Duration::from_millis(200)).await;
        }
        if unsent.len() < IDS_AT_ONCE {
            // Under load, let the next few posts share a statement.
            sleep(Duration::from_millis(5)).await;
        }
    }
}

async fn listen(pool: PgPool, waiters: Arc<Waiters>) {
    loop {
        if let Err(error) = listen_once(&pool, &waiters).await {
            tracing::warn!(%error, "cannot listen for other processes' posts");
        }
        sleep(Duration::from_millis(200)).await;
    }
}

async fn listen_once(pool: &PgPool, waiters: &Waiters) -> sqlx::Result<()> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    // Whatever was announced while nobody listened is gone.
    waiters.wake_all();
    while let Some(news) = listener.try_recv().await? {
        news.payload().split(' ').flat_map(str::parse).for_each(|device| waiters.wake(device));
    }
    Ok(())
}
