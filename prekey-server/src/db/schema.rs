use rusqlite::{Connection, TransactionBehavior};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, SqlSafeStr};

use crate::{Error, Location};

/// Marks a SQLite file as this program's.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"KWsv");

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

/// Brings a file up to date. One that is newer or someone else's is refused before any write.
pub(super) fn migrate_sqlite(connection: &mut Connection) -> Result<(), Unopened> {
    let file = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let select = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    let found: (i32, u32, u32) = file.query_row(select, [], |row| row.try_into())?;
    let ((APPLICATION_ID, version, _) | (0, version @ 0, 0)) = found else {
        return Err(Unopened::Because("it belongs to another program".into()));
    };
    let missing = MIGRATIONS.get(version as usize..).ok_or(Unopened::Newer(version.into()))?;
    for (version, (_, sql, _)) in (version + 1..).zip(missing) {
        file.execute_batch(
            &sql.replace("{bytes}", "BLOB").replace("{clustered}", "WITHOUT ROWID"),
        )?;
        file.pragma_update(None, "application_id", APPLICATION_ID)?;
        file.pragma_update(None, "user_version", version)?;
    }
    Ok(file.commit()?)
}

pub(super) fn for_postgres() -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql, more))| {
        let sql = sql.replace("{bytes}", "BYTEA").replace("{clustered}", "") + more;
        // A checkout with other line ends must give the same checksum.
        let sql = AssertSqlSafe(sql.replace('\r', "")).into_sql_str();
        Migration::new(version, name.into(), MigrationType::Simple, sql, false)
    });
    Migrator::with_migrations(migrations.collect())
}

/// Why a database did not open.
pub(crate) enum Unopened {
    Newer(i64),
    Because(String),
}

impl Unopened {
    pub(super) fn at(self, location: &Location) -> Error {
        let location = location.to_string();
        match self {
            Self::Newer(found) => Error::Newer { location, found, known: MIGRATIONS.len() as i64 },
            Self::Because(cause) => Error::Open { location, cause },
        }
    }
}

impl From<sqlx::Error> for Unopened {
    fn from(error: sqlx::Error) -> Self {
        Self::Because(match error {
            sqlx::Error::Migrate(error) => match *error {
                MigrateError::VersionMissing(found) => return Self::Newer(found),
                MigrateError::VersionMismatch(_) => "another program made its schema".into(),
                error => error.to_string(),
            },
            sqlx::Error::Database(error) => error.message().into(),
            sqlx::Error::Configuration(error) => error.to_string(),
            sqlx::Error::Io(error) => error.to_string(),
            error => error.to_string(),
        })
    }
}

impl From<rusqlite::Error> for Unopened {
    fn from(error: rusqlite::Error) -> Self {
        Self::Because(error.to_string())
    }
}

impl From<std::io::Error> for Unopened {
    fn from(error: std::io::Error) -> Self {
        Self::Because(error.to_string())
    }
}
