//! Ciphertexts that are stored once, however many letters name them.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::Error;
use crate::db::{Sql, params};

/// Stores a body under the first free id from `id` on. Its letters must be counted in the same
/// transaction.
pub(super) async fn store_body(sql: &Sql, mut id: i64, body: &Bytes) -> Result<i64, Error> {
    let insert = "INSERT INTO bodies VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id";
    while sql.maybe::<()>(insert, params![id, body]).await?.is_none() {
        id = id % i64::MAX + 1;
    }
    Ok(id)
}

/// Records how many more letters, or fewer, name each of these bodies.
pub(super) async fn count_letters(sql: &Sql, changes: BTreeMap<i64, i64>) -> Result<(), Error> {
    let rows = changes.into_iter().map(|(body, letters)| params![body, letters]);
    sql.insert("body_counts", rows.collect()).await
}

/// Those of these bodies that still exist.
pub(super) async fn read_bodies(
    sql: &Sql,
    ids: BTreeSet<i64>,
) -> Result<BTreeMap<i64, Bytes>, Error> {
    let select = "SELECT id, bytes FROM bodies WHERE id IN ({rows})";
    let ids = ids.into_iter().map(|id| params![id]).collect();
    let found: Vec<(i64, Vec<u8>)> = sql.each(select, params![], ids).await?;
    Ok(found.into_iter().map(|(id, bytes)| (id, bytes.into())).collect())
}

/// Adds up a body's counts, and deletes it if no letter is left. Only one count is positive, so a
/// sweep that races with another cannot reach zero early.
pub(crate) async fn collect_body(sql: &Sql, body: i64) -> Result<(), Error> {
    let delete = "DELETE FROM body_counts WHERE body = $1 RETURNING letters";
    let counts: Vec<(i64,)> = sql.all(delete, params![body]).await?;
    match counts.into_iter().map(|(letters,)| letters).reduce(|sum, letters| sum + letters) {
        None => Ok(()),
        Some(0) => sql.run("DELETE FROM bodies WHERE id = $1", params![body]).await,
        Some(left) => count_letters(sql, [(body, left)].into()).await,
    }
}
