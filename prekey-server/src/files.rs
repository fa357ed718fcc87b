//! Where the chunks of files lie: in the database, or in a bucket with a row for each.
//!
//! Storing a chunk takes no lock, so that the chunks of a file go in side by side. A chunk can
//! therefore arrive just after its file was erased, and so each file is erased again an hour later.

use bytes::Bytes;

use crate::db::{Sql, params};
use crate::error::{Error, Outcome};
use crate::state::State;

/// The seconds between a file's two erasures, which is far more than a call can take.
const GRACE: i64 = 60 * 60;

/// The most chunks that one transaction deletes.
const STEP: usize = 16;

/// Stores a chunk, and keeps its file until `expires`.
pub(crate) async fn put(
    state: &State,
    (file, index): (i64, u32),
    mut bytes: Bytes,
    expires: i64,
) -> Outcome<()> {
    if let Some(bucket) = &state.options.bucket {
        bucket.0.put(file, index, std::mem::take(&mut bytes)).await?;
    }
    let (_lane, now) = (state.lanes.writes.acquire().await, state.now());
    state.take_room(bytes.len())?;
    let stored = state.db.write(move |sql| async move {
        let insert = "INSERT INTO chunks VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        sql.run(insert, params![file, index, &bytes]).await?;
        let extend = "UPDATE files SET expires = $3
            WHERE id = $1 AND dropped = 0 AND expires > $2 AND expires < $3";
        sql.run(extend, params![file, now, expires]).await
    });
    Ok(stored.await?)
}

/// A chunk, if it is stored.
pub(crate) async fn get(state: &State, file: i64, index: u32) -> Result<Option<Bytes>, Error> {
    let found: Option<(Vec<u8>,)> = {
        let _lane = state.lanes.reads.acquire().await;
        let select = "SELECT bytes FROM chunks WHERE file = $1 AND seq = $2";
        state.db.read().maybe(select, params![file, index]).await?
    };
    match (found, &state.options.bucket) {
        (Some((bytes,)), Some(bucket)) if bytes.is_empty() => bucket.0.get(file, index).await,
        (Some((bytes,)), None) if bytes.is_empty() => {
            Err(Error::Bucket("it holds a chunk, but this process was given no bucket".into()))
        }
        (found, _) => Ok(found.map(|(bytes,)| bytes.into())),
    }
}

/// Frees a file's id and its owner's quota, if it expires by `latest`. Says whether it did.
pub(crate) async fn give_up(sql: &Sql, file: i64, latest: i64, now: i64) -> Result<bool, Error> {
    let update = "UPDATE files SET account = '', dropped = 1, expires = $3
        WHERE id = $1 AND dropped = 0 AND expires <= $2 RETURNING id";
    Ok(sql.maybe::<()>(update, params![file, latest, now + GRACE]).await?.is_some())
}

/// Gives up a file that expires by `latest`, and erases its chunks.
pub(crate) async fn discard(state: &State, file: i64, latest: i64) -> Result<(), Error> {
    let now = state.now();
    if state.db.write(move |sql| async move { give_up(&sql, file, latest, now).await }).await? {
        erase(state, file).await?;
    }
    Ok(())
}

/// Discards the files that have expired, and forgets those that were discarded an hour ago.
pub(crate) async fn sweep(state: &State, now: i64) -> Result<(), Error> {
    let select = "SELECT id, dropped = 1, length FROM files
        WHERE id > 0 AND expires <= $1 ORDER BY expires LIMIT 1";
    while let Some(found) = state.db.read().maybe(select, params![now]).await? {
        let (file, dropped, length): (i64, bool, i64) = found;
        if !dropped {
            discard(state, file, now).await?;
            continue;
        }
        erase(state, file).await?;
        let delete = "DELETE FROM files WHERE id = $1";
        state.db.write(move |sql| async move { sql.run(delete, params![file]).await }).await?;
        state.metrics.file_bytes("erased", length as u64);
    }
    Ok(())
}

async fn erase(state: &State, file: i64) -> Result<(), Error> {
    let delete = "DELETE FROM chunks WHERE file = $1 AND seq <= (
        SELECT max(seq) FROM (SELECT seq FROM chunks WHERE file = $1 ORDER BY seq LIMIT $2) AS step
    ) RETURNING seq";
    loop {
        let _lane = state.lanes.writes.acquire().await;
        let step = state
            .db
            .write(move |sql| async move { sql.all::<()>(delete, params![file, STEP]).await });
        if step.await?.len() < STEP {
            break;
        }
    }
    match &state.options.bucket {
        Some(bucket) => bucket.0.erase(file).await,
        None => Ok(()),
    }
}
