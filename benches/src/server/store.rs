//! Databases that last for one run.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kwaay_server::Location;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::measure::Samples;

/// Where to make them.
pub enum Backend {
    /// In this folder.
    Sqlite(PathBuf),
    /// In the database at this URL.
    Postgres(String),
}

impl Backend {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "sqlite",
            Self::Postgres(_) => "postgres",
        }
    }
}

/// A database that starts empty, and is deleted on drop.
pub enum Store<'a> {
    Sqlite(TempDir),
    Postgres { url: String, schema: String, runtime: &'a Runtime },
}

impl<'a> Store<'a> {
    pub fn create(backend: &Backend, runtime: &'a Runtime) -> Result<Self> {
        let url = match backend {
            Backend::Sqlite(parent) => {
                let folder = TempDir::with_prefix_in("kwaay-bench-", parent);
                return Ok(Self::Sqlite(folder.context("cannot make a folder for SQLite")?));
            }
            Backend::Postgres(url) => url,
        };
        let schema = format!("kwaay_bench_{:016x}", rand::random::<u64>());
        let joint = if url.contains('?') { '&' } else { '?' };
        let url = format!("{url}{joint}options[search_path]={schema}");
        let made = runtime.block_on(async {
            let mut connection = PgConnection::connect(&url).await?;
            // A pooler may drop the option, and the server would then use whatever tables exist.
            let select = "SELECT current_setting('search_path'), current_setting('fsync')";
            let (path, fsync): (String, String) =
                sqlx::query_as(select).fetch_one(&mut connection).await?;
            ensure!(path == schema, "it ignores the connection's search_path; connect directly");
            ensure!(fsync == "on", "it runs with fsync off, so its commits are not durable");
            let create = AssertSqlSafe(format!("CREATE SCHEMA {schema}"));
            Ok(sqlx::query(create).execute(&mut connection).await?)
        });
        // sqlx's errors repeat their causes.
        made.map_err(|error| anyhow::anyhow!("cannot use {}: {error}", Location::from(&url)))?;
        Ok(Self::Postgres { url, schema, runtime })
    }

    pub fn location(&self) -> Location {
        match self {
            Self::Sqlite(folder) => folder.path().join("server.db").into(),
            Self::Postgres { url, .. } => url.into(),
        }
    }

    /// The size of its tables and indexes, once its server has stopped.
    pub fn bytes(&self) -> Result<u64> {
        match self {
            Self::Sqlite(folder) => Ok(folder.path().join("server.db").metadata()?.len()),
            Self::Postgres { url, runtime, .. } => runtime.block_on(async {
                let select = "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
                    WHERE relkind = 'r' AND relnamespace = current_schema::regnamespace";
                let mut connection = PgConnection::connect(url).await?;
                let bytes: i64 = sqlx::query_scalar(select).fetch_one(&mut connection).await?;
                Ok(bytes as u64)
            }),
        }
    }
}

impl Drop for Store<'_> {
    fn drop(&mut self) {
        let Self::Postgres { url, schema, runtime } = self else { return };
        let dropped = runtime.block_on(async {
            let drop = AssertSqlSafe(format!("DROP SCHEMA {schema} CASCADE"));
            sqlx::query(drop).execute(&mut PgConnection::connect(url).await?).await
        });
        if let Err(error) = dropped {
            eprintln!("kwaay-bench: drop the schema {schema} yourself: {error}");
        }
    }
}

/// Times the durable write of one page, which no commit in `folder` can beat.
pub fn time_fsync(folder: &Path, samples: &mut Samples) -> Result<()> {
    let mut file: File = tempfile::tempfile_in(folder)?;
    for _ in 0..10 {
        file.rewind()?;
        file.write_all(&rand::random::<[u8; 4096]>())?;
        samples.time("fsync", || file.sync_all())?;
    }
    Ok(())
}
