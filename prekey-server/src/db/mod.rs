//! The two databases behind one face. Statements are written in the SQL that both understand.

mod copy;
mod location;
mod postgres;
mod schema;
mod settings;
mod sql;
mod sqlite;
mod url;
mod value;
mod version;

use std::sync::Arc;

pub(crate) use copy::copy;
pub use location::Location;
use location::Place;
use postgres::Postgres;
pub(crate) use schema::DEVICE_TABLES;
pub(crate) use settings::Settings;
pub(crate) use sql::Sql;
use sqlite::Sqlite;
pub(crate) use value::{Value, params};
use version::VersionGuard;

use crate::error::Error;
use crate::waiters::Waiters;

/// An open database.
pub(crate) struct Db {
    engine: Engine,
    readers: Sql,
    version: Arc<VersionGuard>,
}

enum Engine {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

impl Db {
    /// Opens it and brings its schema up to date. `waiters` hears of other processes' posts.
    pub async fn open(
        location: &Location,
        settings: Settings,
        waiters: Arc<Waiters>,
    ) -> Result<Self, Error> {
        let version = Arc::new(VersionGuard::new(location.to_string()));
        let engine = match &location.0 {
            Place::File(path) => {
                Sqlite::open(path, settings, version.clone()).await.map(Engine::Sqlite)
            }
            Place::Url(url) => {
                Postgres::open(url, settings, version.clone(), waiters).await.map(Engine::Postgres)
            }
        };
        let engine = engine.map_err(|error| match error {
            Error::Database(cause) => Error::Open { location: location.to_string(), cause },
            error => error,
        })?;
        let readers = match &engine {
            Engine::Sqlite(db) => Sql::Readers(db.readers.clone()),
            Engine::Postgres(db) => Sql::Pool(db.pool.clone()),
        };
        Ok(Self { engine, readers, version })
    }

    /// The secret for keyed hashes. A new database takes `fresh`.
    pub async fn secret(&self, fresh: [u8; 32]) -> Result<Vec<u8>, Error> {
        let select = "SELECT value FROM secrets WHERE name = 'hash'";
        // A standby will do, so that a server can start while there is no primary.
        let mut stored = match &self.engine {
            Engine::Sqlite(_) => self.read().all(select, params![]).await?,
            Engine::Postgres(db) => db.any_host().await?.query(select, &[]).await?,
        };
        if let Some((secret,)) = stored.pop() {
            return Ok(secret);
        }
        let made = self.write(move |sql| async move {
            let insert = "INSERT INTO secrets VALUES ('hash', $1) ON CONFLICT DO NOTHING";
            sql.run(insert, params![&fresh]).await?;
            sql.one(select, params![]).await
        });
        made.await.map(|(secret,)| secret)
    }

    /// For statements that only read. Each sees all that was committed before it began.
    pub fn read(&self) -> &Sql {
        &self.readers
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
        match &self.engine {
            Engine::Sqlite(db) => db.write(|writer| job(Sql::Writer(writer))).await,
            Engine::Postgres(db) => {
                Box::pin(db.pool.write(|open| job(Sql::Transaction(open)))).await
            }
        }
    }

    /// Whether the disk can spare `bytes` more, which then count as used. A job asks before it
    /// stores what a client sent, so that room is left for deleting. PostgreSQL cannot tell.
    pub fn take_room(&self, bytes: usize) -> bool {
        match &self.engine {
            Engine::Sqlite(db) => db.room.take(bytes),
            Engine::Postgres(_) => true,
        }
    }

    /// How much [`Self::take_room`] has left to give, if the database can tell.
    pub fn room(&self) -> Option<i64> {
        match &self.engine {
            Engine::Sqlite(db) => Some(db.room.left()),
            Engine::Postgres(_) => None,
        }
    }

    /// Whether this process should sweep now. On PostgreSQL one does for as long as it keeps asking.
    pub async fn take_sweep(&self) -> Result<bool, Error> {
        match &self.engine {
            Engine::Sqlite(_) => Ok(true),
            Engine::Postgres(db) => db.take_sweep().await,
        }
    }

    /// Makes this the only process that serves a SQLite file, until it is closed.
    pub async fn serve_alone(&self) -> Result<(), Error> {
        match &self.engine {
            Engine::Sqlite(db) => db.serve_alone().await,
            Engine::Postgres(_) => Ok(()),
        }
    }

    /// Fails for good once a write or a look at PostgreSQL has found a later version's schema.
    pub fn check_version(&self) -> Result<(), Error> {
        self.version.check()
    }

    /// Wakes the long polls of `device` in other processes.
    pub fn announce(&self, device: i64) {
        if let Engine::Postgres(db) = &self.engine {
            db.news.announce(device);
        }
    }

    /// Finishes the writes that have begun, and lets go of every connection.
    pub async fn close(&self) {
        match &self.engine {
            Engine::Sqlite(db) => db.close().await,
            Engine::Postgres(db) => db.close().await,
        }
    }
}
