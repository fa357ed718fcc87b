//! The store's format versions, and the steps from each to the next.

pub(super) mod v1;

use std::path::Path;

use super::Rng;
use super::front::SCHEMA;
use super::sql::Sql;
use crate::error::Result;
use crate::{StoreError, StoreKey};

/// A step, inside a transaction on `store.db`. Its commit is what makes the step count.
type Migration = fn(front: Sql<'_>, folder: &Path, key: &StoreKey, rng: &mut Rng) -> Result<()>;

/// In order: the first leads from version 1 to version 2.
const MIGRATIONS: [Migration; 1] = [v1::migrate];

pub(super) const VERSION: i32 = 1 + MIGRATIONS.len() as i32;

/// The format version of either database, unless it is a later one than this software knows.
pub(super) fn version(sql: Sql<'_>) -> Result<i32> {
    let found = sql.one::<i64>("PRAGMA user_version", &[])? as i32;
    if found > VERSION {
        return Err(StoreError::Newer { found, known: VERSION }.into());
    }
    Ok(found)
}

/// Takes the steps that another process has not taken meanwhile.
pub(super) fn run(front: Sql<'_>, folder: &Path, key: &StoreKey, rng: &mut Rng) -> Result<()> {
    let done = version(front)?.max(1) as usize - 1;
    MIGRATIONS[done..].iter().try_for_each(|step| step(front, folder, key, rng))?;
    Ok(front.0.pragma_update(None, "user_version", VERSION)?)
}

/// Leaves `store.db` in the present version, with no device.
pub(super) fn clear(front: Sql<'_>) -> Result<()> {
    let sql = "SELECT 'DROP ' || type || ' \"' || name || '\"' FROM sqlite_schema
               WHERE type IN ('view', 'table') AND name != 'sqlite_sequence'";
    for statement in front.all::<String>(sql, &[])? {
        front.0.execute_batch(&statement)?;
    }
    front.0.execute_batch(SCHEMA)?;
    Ok(front.0.pragma_update(None, "user_version", VERSION)?)
}
