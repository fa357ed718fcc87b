use std::fs::OpenOptions;
use std::io;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, params_from_iter};

use crate::db::value::{Row, Value};
use crate::error::Error;

/// How long a statement waits for another process, such as an operator's command.
pub(super) const BUSY: Duration = Duration::from_secs(5);

/// Makes the file if it is missing, readable by its owner alone.
pub(in crate::db) fn create_private(path: &Path) -> io::Result<()> {
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    match file.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.map(drop),
    }
}

pub(in crate::db) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY)?;
    // Otherwise SQLite plans a statement again whenever a value that it looked at changes.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(256);
    connection.execute_batch("PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

/// Runs a statement, and blocks until it has every row.
pub(super) fn query<T: Row>(on: &Connection, text: &str, with: &[Value]) -> Result<Vec<T>, Error> {
    // To SQLite `$2` is a name, numbered by where it first stands. `?2` is the second value.
    let mut statement = on.prepare_cached(&text.replace('$', "?"))?;
    let rows = statement.query_map(params_from_iter(with), |row| T::try_from(row))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Keeps work that may wait for the disk off the runtime's threads.
pub(in crate::db) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(Error::database)
}
