use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, SqlSafeStr};

use crate::{Error, Location};

/// Each version's name, its SQL for both databases, and what PostgreSQL needs on top.
const MIGRATIONS: [(&str, &str, &str); 1] = [(
    "schema",
    include_str!("../../migrations/0001_schema.sql"),
    include_str!("../../migrations/0001_postgres.sql"),
)];

/// The tables whose rows belong to no device.
pub(super) const SHARED_TABLES: [&str; 4] = ["secrets", "invites", "accounts", "devices"];

/// The tables whose rows belong to the device in their first column.
pub(crate) const DEVICE_TABLES: [&str; 9] = [
    "identities",
    "batches",
    "prekeys",
    "prekey_keys",
    "entries",
    "seals",
    "allowances",
    "letters",
    "shares",
];

pub(super) fn for_sqlite() -> Migrator {
    migrator(|sql, _| sql.replace("{bytes}", "BLOB").replace("{clustered}", "WITHOUT ROWID"))
}

pub(super) fn for_postgres() -> Migrator {
    migrator(|sql, more| sql.replace("{bytes}", "BYTEA").replace("{clustered}", "") + more)
}

fn migrator(dialect: impl Fn(&str, &str) -> String) -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql, more))| {
        // A checkout with other line ends must give the same checksum.
        let sql = AssertSqlSafe(dialect(sql, more).replace('\r', "")).into_sql_str();
        Migration::new(version, name.into(), MigrationType::Simple, sql, false)
    });
    Migrator::with_migrations(migrations.collect())
}

/// Says why a database did not open.
pub(super) fn explain(location: &Location, error: sqlx::Error) -> Error {
    let location = location.to_string();
    let cause = match error {
        sqlx::Error::Migrate(error) => match *error {
            MigrateError::VersionMissing(found) => {
                return Error::Newer { location, found, known: MIGRATIONS.len() as i64 };
            }
            MigrateError::VersionMismatch(_) => "another program made its schema".into(),
            error => error.to_string(),
        },
        sqlx::Error::Database(error) => error.message().into(),
        sqlx::Error::Configuration(error) => error.to_string(),
        sqlx::Error::Io(error) => error.to_string(),
        error => error.to_string(),
    };
    Error::Open { location, cause }
}
