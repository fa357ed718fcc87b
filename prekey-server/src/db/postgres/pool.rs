//! The connections that calls share, and transactions on them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, PoolError, QueueMode, RecycleResult};
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::connector::{Connector, Role};
use super::migrate::SELECT_VERSION;
use crate::db::value::{Row, Value};
use crate::db::version::VersionGuard;
use crate::error::Error;

/// A busy connection is not worth a round trip to check it. One unused for this long is.
const STALE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Pool(managed::Pool<Manager>);

struct Manager {
    connector: Arc<Connector>,
    version: Arc<VersionGuard>,
}

impl Pool {
    pub(super) fn new(
        connector: Arc<Connector>,
        size: u32,
        version: Arc<VersionGuard>,
    ) -> Result<Self, Error> {
        let pool = managed::Pool::builder(Manager { connector, version });
        let pool = pool.max_size(size.max(1) as usize).queue_mode(QueueMode::Lifo).build();
        pool.map(Self).map_err(Error::database)
    }

    pub async fn query<T: Row>(&self, text: &str, with: &[Value]) -> Result<Vec<T>, Error> {
        self.get().await?.query(text, with).await
    }

    pub async fn write<T, E: From<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        job: impl FnOnce(Arc<Transaction>) -> F,
    ) -> Result<T, E> {
        let open = Arc::new(Transaction { connection: self.get().await?, ended: false.into() });
        // Both go in one round trip. A migration locks the table that this reads, so it waits for
        // this transaction, or else this one sees it.
        let (begun, found) =
            tokio::join!(biased; open.connection.script("BEGIN"), open.query(SELECT_VERSION, &[]));
        for (found,) in begun.and(found)? {
            self.0.manager().version.saw(found)?;
        }
        let result = job(open.clone()).await;
        let ended =
            open.connection.script(if result.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
        open.ended.store(ended.is_ok(), Ordering::Relaxed);
        result.and_then(|value| Ok(ended.map(|()| value)?))
    }

    /// Takes no more work, and waits for what is under way.
    pub(super) async fn close(&self) {
        self.0.close();
        while self.0.status().size > 0 {
            // Closing leaves some idle connections if others are being handed out just then.
            _ = self.0.retain(|_, _| false);
            sleep(Duration::from_millis(5)).await;
        }
    }

    async fn get(&self) -> Result<Object<Manager>, Error> {
        let Manager { connector, version } = self.0.manager();
        version.check()?;
        let patience = connector.deadlines.wait;
        match timeout(patience, self.0.get()).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(PoolError::Backend(error))) => Err(error),
            Ok(Err(error)) => Err(Error::database(error)),
            Err(_) => Err(Error::Database(format!("no connection was to be had in {patience:?}"))),
        }
    }
}

impl managed::Manager for Manager {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection, Error> {
        self.connector.connect(Role::Primary, self.connector.deadlines, drop).await
    }

    async fn recycle(&self, connection: &mut Connection, about: &Metrics) -> RecycleResult<Error> {
        if connection.is_open() && about.last_used() > STALE {
            connection.ping().await?;
        }
        if connection.is_open() { Ok(()) } else { Err(managed::RecycleError::message("closed")) }
    }
}

/// An open transaction. If it is dropped, its connection is closed, which rolls it back.
pub(crate) struct Transaction {
    connection: Object<Manager>,
    ended: AtomicBool,
}

impl Transaction {
    pub async fn query<T: Row>(&self, text: &str, with: &[Value]) -> Result<Vec<T>, Error> {
        self.connection.query(text, with).await
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !*self.ended.get_mut() {
            self.connection.cut();
        }
    }
}
