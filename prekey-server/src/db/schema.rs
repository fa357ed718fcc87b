//! The tables, and the steps that lead to them from an empty database.

/// Each version's SQL for both databases, and what PostgreSQL needs on top.
const MIGRATIONS: [(&str, &str); 2] = [
    (
        include_str!("../../migrations/0001_schema.sql"),
        include_str!("../../migrations/0001_postgres.sql"),
    ),
    (
        include_str!("../../migrations/0002_schema.sql"),
        include_str!("../../migrations/0002_postgres.sql"),
    ),
];

/// The version that this program works on.
pub(super) const VERSION: i64 = MIGRATIONS.len() as i64;

/// The tables whose rows belong to no device.
pub(super) const SHARED_TABLES: [&str; 13] = [
    "secrets",
    "invites",
    "invitees",
    "bans",
    "banned_identities",
    "accounts",
    "roster_parts",
    "devices",
    "removals",
    "bodies",
    "body_counts",
    "files",
    "chunks",
];

/// The tables whose rows belong to the device in their first column.
pub(crate) const DEVICE_TABLES: [&str; 10] = [
    "identities",
    "batches",
    "prekeys",
    "prekey_keys",
    "entries",
    "seals",
    "allowances",
    "letters",
    "shares",
    "pieces",
];

/// Whose SQL to speak.
#[derive(Clone, Copy)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
}

/// The versions after `found`, in order, each with the script that leads to it.
pub(super) fn steps(found: i64, dialect: Dialect) -> impl Iterator<Item = (i64, String)> {
    let missing = (1..).zip(MIGRATIONS).filter(move |&(version, _)| version > found);
    missing.map(move |(version, (sql, more))| {
        let (bytes, clustered, more) = match dialect {
            Dialect::Sqlite => ("BLOB", "WITHOUT ROWID", ""),
            Dialect::Postgres => ("BYTEA", "", more),
        };
        (version, sql.replace("{bytes}", bytes).replace("{clustered}", clustered) + more)
    })
}
