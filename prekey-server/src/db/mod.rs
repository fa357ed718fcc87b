//! The two databases behind one face. Statements are written in the SQL that both understand.

mod copy;
mod location;
mod postgres;
mod schema;
mod sql;
mod sqlite;
mod unopened;

use std::sync::Arc;

pub(crate) use copy::copy;
pub use location::Location;
use location::Place;
pub(crate) use schema::DEVICE_TABLES;
pub(crate) use sql::{Sql, Value, params};

use crate::waiters::Waiters;
use crate::{Error, Options};

/// An open database.
pub(crate) enum Db {
    Sqlite(sqlite::Sqlite),
    Postgres(postgres::Postgres),
}

impl Db {
    /// Opens it and brings its schema up to date. `waiters` hears of other processes' posts.
    pub async fn open(
        location: &Location,
        options: &Options,
        waiters: Arc<Waiters>,
    ) -> Result<Self, Error> {
        match &location.0 {
            Place::File(path) => sqlite::Sqlite::open(path, options).await.map(Self::Sqlite),
            Place::Url(url) => {
                postgres::Postgres::open(url, options, waiters).await.map(Self::Postgres)
            }
        }
        .map_err(|error| error.at(location))
    }

    /// For statements that only read. Each sees all that was committed before it began.
    pub fn read(&self) -> &Sql {
        match self {
            Self::Sqlite(db) => &db.readers,
            Self::Postgres(db) => &db.readers,
        }
    }

    /// Runs `job` in a transaction, and returns once that is committed. An error rolls it back.
    ///
    /// On SQLite it runs on the writer's thread, so it must not need the tokio runtime.
    pub async fn write<T, E, F>(&self, job: impl FnOnce(Sql) -> F + Send + 'static) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        match self {
            Self::Sqlite(db) => db.write(job).await,
            Self::Postgres(db) => Box::pin(db.write(job)).await,
        }
    }

    /// Wakes the long polls of `device` in other processes.
    pub fn announce(&self, device: i64) {
        if let Self::Postgres(db) = self {
            db.announce(device);
        }
    }

    /// Finishes the writes that have begun, and lets go of every connection.
    pub async fn close(&self) {
        match self {
            Self::Sqlite(db) => db.close().await,
            Self::Postgres(db) => db.close().await,
        }
    }
}
