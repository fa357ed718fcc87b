use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use crate::db::schema::{self, Dialect};
use crate::db::version::VersionGuard;
use crate::error::Error;

/// Marks a file as this program's.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"KWsv");

/// Brings a file up to date. One that is newer or someone else's is refused before any write.
pub(super) fn migrate(on: &mut Connection, path: &Path, guard: &VersionGuard) -> Result<(), Error> {
    // So that the file can shrink. SQLite takes this only before the first table, or in a `VACUUM`.
    let shrinkable = "PRAGMA auto_vacuum = INCREMENTAL";
    if on.query_row("PRAGMA page_count", [], |row| row.get(0)) == Ok(0) {
        on.execute_batch(shrinkable)?;
    }
    let file = on.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let select = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    let found: (i32, i64, i64) = file.query_row(select, [], |row| row.try_into())?;
    let ((APPLICATION_ID, found, _) | (0, found @ 0, 0)) = found else {
        return Err(Error::database("it belongs to another program"));
    };
    guard.saw(found)?;
    for (version, script) in schema::steps(found, Dialect::Sqlite) {
        file.execute_batch(&script)?;
        file.pragma_update(None, "application_id", APPLICATION_ID)?;
        file.pragma_update(None, "user_version", version)?;
    }
    file.commit()?;

    if found == 1 {
        // It takes a temporary copy and a log, each as large as the file.
        let size = path.metadata().map_or(0, |file| file.len());
        let fits = fs4::available_space(path).is_ok_and(|free| free > 3 * size);
        let rewrite = format!("PRAGMA temp_store = FILE; {shrinkable}; VACUUM");
        if !fits || on.execute_batch(&rewrite).is_err() {
            tracing::warn!(
                "the file could not be rewritten, so it will reuse space but not shrink"
            );
        }
        on.execute_batch("PRAGMA temp_store = MEMORY; PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(())
}
