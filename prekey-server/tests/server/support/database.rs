use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq)]
pub enum Backend {
    Sqlite,
    Postgres,
}

/// A place for a database: a file yet to be made, or an empty PostgreSQL schema.
pub struct Database {
    pub location: String,
    pub folder: TempDir,
    backend: Backend,
}

impl Database {
    pub async fn new(backend: Backend) -> Self {
        let folder = tempfile::tempdir().unwrap();
        if backend == Backend::Sqlite {
            let location = folder.path().join("server.db").to_str().unwrap().into();
            return Self { location, folder, backend };
        }
        let url = std::env::var("KWAAY_TEST_POSTGRES").expect(
            "this test needs PostgreSQL; run it as: scripts/with-postgres cargo test -p kwaay-server",
        );
        let schema = format!("kwaay_test_{}", rand::random::<u64>());
        let location = format!("{url}?options[search_path]={schema}");
        let database = Self { location, folder, backend };
        database.numbers(&format!("CREATE SCHEMA {schema}")).await;
        database
    }

    /// Runs a statement behind the server's back, and returns its first column.
    pub async fn numbers(&self, statement: &str) -> Vec<i64> {
        let statement = AssertSqlSafe(statement);
        if self.backend == Backend::Postgres {
            let mut connection = PgConnection::connect(&self.location).await.unwrap();
            return sqlx::query_scalar(statement).fetch_all(&mut connection).await.unwrap();
        }
        let mut connection = SqliteConnection::connect(&self.location).await.unwrap();
        let numbers = sqlx::query_scalar(statement).fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        numbers
    }

    /// The names of the server's tables, from the database's own catalogue, with their row counts.
    pub async fn rows(&self) -> Vec<(String, i64)> {
        let mut tables: Vec<String> = if self.backend == Backend::Postgres {
            let select = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema";
            let mut connection = PgConnection::connect(&self.location).await.unwrap();
            sqlx::query_scalar(select).fetch_all(&mut connection).await.unwrap()
        } else {
            let select = "SELECT name FROM sqlite_schema WHERE type = 'table'";
            let mut connection = SqliteConnection::connect(&self.location).await.unwrap();
            sqlx::query_scalar(select).fetch_all(&mut connection).await.unwrap()
        };
        tables.retain(|table| !table.starts_with("kwaay_"));
        tables.sort();
        let counts: Vec<_> =
            tables.iter().map(|t| format!("SELECT count(*), '{t}' FROM {t}")).collect();
        let counts = self.numbers(&format!("{} ORDER BY 2", counts.join(" UNION ALL "))).await;
        tables.into_iter().zip(counts).collect()
    }

    /// The tables that are not empty.
    pub async fn tables_in_use(&self) -> Vec<String> {
        self.rows().await.into_iter().filter(|&(_, rows)| rows > 0).map(|(name, _)| name).collect()
    }
}
