//! PostgreSQL: a transaction for each call, row locks, and `NOTIFY` to wake long polls.

mod connection;
mod connector;
mod migrate;
mod news;
mod passfile;
mod pool;
mod tls;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(super) use connection::Connection;
use connection::Deadlines;
use connector::{Connector, Role};
use news::News;
pub(super) use pool::{Pool, Transaction};
use tokio::time::timeout;

use super::settings::Settings;
use super::url::Url;
use super::version::VersionGuard;
use crate::error::Error;
use crate::waiters::Waiters;

/// How long closing waits to pass on its last wake-ups and its turn to sweep.
const FAREWELL: Duration = Duration::from_secs(2);

pub(super) struct Postgres {
    pub pool: Pool,
    pub news: News,
    connector: Arc<Connector>,
    /// Stands for this process in `kwaay_sweeper`.
    process: i64,
    sweeps: AtomicBool,
}

impl Postgres {
    pub async fn open(
        url: &str,
        settings: Settings,
        version: Arc<VersionGuard>,
        waiters: Arc<Waiters>,
    ) -> Result<Self, Error> {
        let connector = Url::parse(url).and_then(|url| Connector::new(&url, settings.timeout));
        let mut connector = connector.map_err(Error::Database)?;
        let first = any_host(&connector).await?;
        connector.schema = Some(migrate::migrate(&first, settings.create, &version).await?);
        let connector = Arc::new(connector);
        let pool = Pool::new(connector.clone(), settings.connections, version.clone())?;
        let news = News::start(connector.clone(), version, waiters);
        Ok(Self { pool, news, connector, process: rand::random(), sweeps: false.into() })
    }

    /// A connection without deadlines, for work on whole tables. With no primary, a standby will do.
    pub async fn any_host(&self) -> Result<Connection, Error> {
        any_host(&self.connector).await
    }

    /// The sweeper keeps its turn by asking again within 90 seconds.
    pub async fn take_sweep(&self) -> Result<bool, Error> {
        let take = "UPDATE kwaay_sweeper SET process = $1, until = now() + interval '90 s'
            WHERE process = $1 OR until NOT BETWEEN now() AND now() + interval '5 min' RETURNING 1";
        let taken = !self.pool.query::<()>(take, &[self.process.into()]).await?.is_empty();
        self.sweeps.store(taken, Ordering::Relaxed);
        Ok(taken)
    }

    pub async fn close(&self) {
        let hand_over = async {
            self.news.stop().await;
            if self.sweeps.swap(false, Ordering::Relaxed) {
                let give = "UPDATE kwaay_sweeper SET until = '-infinity' WHERE process = $1";
                _ = self.pool.query::<()>(give, &[self.process.into()]).await;
            }
        };
        _ = timeout(FAREWELL, hand_over).await;
        self.pool.close().await;
    }
}

async fn any_host(connector: &Connector) -> Result<Connection, Error> {
    let endless = Deadlines::new(Duration::MAX);
    let connection = match connector.connect(Role::Primary, endless, drop).await {
        Ok(primary) => primary,
        Err(_) => connector.connect(Role::Any, endless, drop).await?,
    };
    connection.script("RESET enable_seqscan").await?;
    Ok(connection)
}
