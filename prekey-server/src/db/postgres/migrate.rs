//! Finds the server's own schema in a database that others may use too, and brings it up to date.

use super::connection::Connection;
use crate::db::schema::{self, Dialect};
use crate::db::version::VersionGuard;
use crate::error::Error;

pub(super) const SELECT_VERSION: &str = "SELECT COALESCE(max(version), 0) FROM kwaay_migrations";

/// The schema for the tables, quoted, and whether it exists. It is named after the connection's
/// own, so that two search paths still mean two servers: `kwaay_server` beside `public`, and
/// `kwaay_x` beside `x`. Plain `kwaay` would join the search path of a user of that name, and so get
/// the app's tables too. A user who may not make a schema stays in the connection's.
const HOME: &str = "SELECT quote_ident(home), to_regnamespace(quote_ident(home)) IS NOT NULL FROM (
    SELECT CASE
        WHEN starts_with(here, 'kwaay_') THEN here
        WHEN to_regclass(quote_ident(here) || '.kwaay_migrations') IS NOT NULL THEN here
        WHEN to_regnamespace(quote_ident(own)) IS NOT NULL THEN own
        WHEN has_database_privilege(current_database(), 'CREATE') THEN own
        ELSE here END AS home
    FROM CAST(current_schema() AS text) AS here,
        concat('kwaay_', COALESCE(nullif(here, 'public'), 'server')) AS own
    WHERE here IS NOT NULL) AS chosen";

/// Migrates in one transaction, and returns the schema's quoted name. A database that is up to
/// date is only read.
pub(super) async fn migrate(
    on: &Connection,
    create: bool,
    guard: &VersionGuard,
) -> Result<String, Error> {
    // Processes that start together take turns. The number is "KWsv".
    on.script("BEGIN; SELECT pg_advisory_xact_lock(1264022390)").await?;
    let (home, exists): (String, bool) = (on.query(HOME, &[]).await?.pop())
        .ok_or_else(|| Error::database("its search_path names no schema that exists"))?;
    if !exists {
        on.script(&format!("CREATE SCHEMA {home}")).await?;
    }
    let select = "SELECT 1 WHERE to_regclass($1 || '.kwaay_migrations') IS NOT NULL";
    if on.query::<()>(select, &[home.as_str().into()]).await?.is_empty() {
        on.script(&format!("CREATE TABLE {home}.kwaay_migrations (version BIGINT PRIMARY KEY)"))
            .await?;
        on.query::<()>("SELECT set_config('kwaay.home', $1, true)", &[home.as_str().into()])
            .await?;
        on.script(include_str!("../../../migrations/adopt_postgres.sql")).await?;
    }
    on.script(&format!("SET LOCAL search_path = {home}")).await?;
    let (found,) = on.query(SELECT_VERSION, &[]).await?.pop().unwrap_or_default();
    guard.saw(found)?;
    if found == 0 && !create {
        return Err(guard.unused());
    }
    for (version, script) in schema::steps(found, Dialect::Postgres) {
        // The lock waits for the writes of running processes, and holds back their next ones.
        on.script(&format!(
            "LOCK kwaay_migrations; INSERT INTO kwaay_migrations VALUES ({version}); {script}"
        ))
        .await?;
    }
    on.script("COMMIT").await?;
    Ok(home)
}
