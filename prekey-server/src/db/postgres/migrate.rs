//! Finds the server's own schema in a database that others may use too, and brings it up to date.

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::db::schema::{self, Dialect, VERSION};
use crate::db::unopened::Unopened;

/// The schema for the tables, quoted, and whether it exists. It is named after the connection's
/// own, so that two search paths still mean two servers: `kwaay` beside `public`, and `kwaay_x`
/// beside `x`. A user who may not make a schema stays in the connection's.
const HOME: &str = "SELECT quote_ident(home), to_regnamespace(quote_ident(home)) IS NOT NULL FROM (
    SELECT CASE
        WHEN here LIKE 'kwaay%' THEN here
        WHEN to_regclass(quote_ident(here) || '.kwaay_migrations') IS NOT NULL THEN here
        WHEN to_regnamespace(quote_ident(own)) IS NOT NULL THEN own
        WHEN has_database_privilege(current_database(), 'CREATE') THEN own
        ELSE here END AS home
    FROM CAST(current_schema() AS text) AS here,
        concat('kwaay', '_' || nullif(here, 'public')) AS own
    WHERE here IS NOT NULL) AS chosen";

/// Migrates in one transaction, and returns the schema's quoted name.
pub(super) async fn migrate(connection: &mut PgConnection) -> Result<String, Unopened> {
    let mut open = connection.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
    // Processes that start together take turns. The number is "KWsv".
    open.execute("SELECT pg_advisory_xact_lock(1264022390)").await?;
    let home: Option<(String, bool)> = sqlx::query_as(HOME).fetch_optional(&mut *open).await?;
    let (home, exists) =
        home.ok_or_else(|| Unopened::Because("its search_path names no schema".into()))?;
    let select = "SELECT to_regclass($1 || '.kwaay_migrations') IS NOT NULL,
        set_config('kwaay.home', $1, true)";
    let recorded: bool = sqlx::query_scalar(select).bind(&home).fetch_one(&mut *open).await?;
    if !exists {
        open.execute(AssertSqlSafe(format!("CREATE SCHEMA {home}"))).await?;
    }
    if !recorded {
        let create = format!("CREATE TABLE {home}.kwaay_migrations (version BIGINT PRIMARY KEY)");
        open.execute(AssertSqlSafe(create)).await?;
        open.execute(include_str!("../../../migrations/adopt_postgres.sql")).await?;
    }
    open.execute(AssertSqlSafe(format!("SET LOCAL search_path = {home}"))).await?;
    let select = "SELECT COALESCE(max(version), 0) FROM kwaay_migrations";
    let found: i64 = sqlx::query_scalar(select).fetch_one(&mut *open).await?;
    if found > VERSION {
        return Err(Unopened::Newer(found));
    }
    for (version, script) in schema::steps(found, Dialect::Postgres) {
        let record = format!("INSERT INTO kwaay_migrations VALUES ({version})");
        open.execute(AssertSqlSafe(format!("{record}; {script}"))).await?;
    }
    open.commit().await?;
    Ok(home)
}
