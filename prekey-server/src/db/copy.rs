//! Copies every table from one snapshot into an empty database, in one transaction.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_executor::block_on;
use futures_util::{Stream, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::postgres::Connection;
use super::schema::SHARED_TABLES;
use super::sqlite::{blocking, connect, create_private};
use super::{DEVICE_TABLES, Db, Engine, Location, Settings, Sql, Value, params};
use crate::error::Error;

/// The bytes of rows that travel together.
const PARCEL: usize = 1 << 20;

/// Rows of one table. `None` follows the last, so that a reader's failure is not taken for the end.
type Parcel = Option<(&'static str, Vec<Vec<Value>>)>;

/// Returns the number of accounts copied.
pub(crate) async fn copy(from: &Db, to: &Location) -> Result<u64, Error> {
    let Some(path) = to.file().filter(|path| !path.exists()) else {
        return copy_into(from, to).await;
    };
    // A new file gets its name only once it is whole.
    let mut partial = path.as_os_str().to_owned();
    partial.push(format!(".{}.partial", std::process::id()));
    let partial = PathBuf::from(partial);
    let failed =
        |cause: std::io::Error| Error::Open { location: to.to_string(), cause: cause.to_string() };
    create_private(&partial).map_err(failed)?;
    let copied = copy_into(from, &Location::from(&partial)).await;
    let named =
        copied.and_then(|accounts| rename(&partial, path).map_err(failed).and(Ok(accounts)));
    named.inspect_err(|_| _ = std::fs::remove_file(&partial))
}

fn rename(partial: &Path, path: &Path) -> std::io::Result<()> {
    // SQLite leaves its log behind if the disk had no room to fold it into the file.
    let mut log = partial.as_os_str().to_owned();
    log.push("-wal");
    if std::fs::remove_file(log).is_ok() {
        return Err(std::io::ErrorKind::StorageFull.into());
    }
    std::fs::rename(partial, path)?;
    let folder = std::path::absolute(path)?.with_file_name(".");
    if cfg!(unix) { std::fs::File::open(folder)?.sync_all() } else { Ok(()) }
}

async fn copy_into(from: &Db, to: &Location) -> Result<u64, Error> {
    // Its one transaction waits for the reader, however slow that is.
    let settings = Settings { create: true, sync: true, connections: 1, timeout: Duration::MAX };
    let target = Db::open(to, settings, Arc::default()).await?;
    let (parcels, arriving) = mpsc::channel(2);
    let name = to.to_string();
    let (read, written) =
        tokio::join!(read(from, parcels), target.write(|sql| write(sql, arriving, name)));
    target.close().await;
    read.and(written)
}

async fn write(sql: Sql, mut arriving: mpsc::Receiver<Parcel>, name: String) -> Result<u64, Error> {
    if sql.maybe::<()>("SELECT 1 FROM accounts LIMIT 1", params![]).await?.is_some() {
        return Err(Error::NotEmpty(name));
    }
    // A server without accounts can still have its secret, invites and bans.
    for table in SHARED_TABLES {
        sql.run(format!("DELETE FROM {table}"), params![]).await?;
    }
    let mut accounts = 0;
    let cut_short = || Error::Database("the copy was cut short".into());
    while let Some((table, rows)) = arriving.recv().await.ok_or_else(cut_short)? {
        accounts += if table == "accounts" { rows.len() as u64 } else { 0 };
        sql.insert(table, rows).await?;
    }
    Ok(accounts)
}

/// Stops quietly if the writer has, whose error then counts.
async fn read(from: &Db, parcels: mpsc::Sender<Parcel>) -> Result<(), Error> {
    match &from.engine {
        Engine::Sqlite(db) => {
            let (path, parcels) = (db.path.clone(), parcels.clone());
            blocking(move || read_sqlite(&path, &parcels)).await??;
        }
        Engine::Postgres(db) => read_postgres(db.any_host().await?, &parcels).await?,
    }
    _ = parcels.send(None).await;
    Ok(())
}

fn read_sqlite(path: &Path, parcels: &mpsc::Sender<Parcel>) -> Result<(), Error> {
    let mut connection = connect(path)?;
    let snapshot = connection.transaction()?;
    for (table, select) in tables() {
        let mut select = snapshot.prepare(&select)?;
        let columns = 0..select.column_count();
        let rows = select.query_map([], |row| columns.clone().map(|at| row.get(at)).collect())?;
        block_on(send(table, stream::iter(rows).err_into(), parcels))?;
    }
    Ok(())
}

async fn read_postgres(snapshot: Connection, parcels: &mpsc::Sender<Parcel>) -> Result<(), Error> {
    snapshot.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    for (table, select) in tables() {
        // Another statement would first have to read the rest of an abandoned one's rows.
        if parcels.is_closed() {
            break;
        }
        send(table, pin!(snapshot.stream(&select).await?), parcels).await?;
    }
    Ok(())
}

/// Each table, and the statement that reads it.
fn tables() -> Vec<(&'static str, String)> {
    let tables = SHARED_TABLES.into_iter().chain(DEVICE_TABLES);
    tables.map(|table| (table, format!("SELECT * FROM {table}"))).collect()
}

async fn send(
    table: &'static str,
    mut rows: impl Stream<Item = Result<Vec<Value>, Error>> + Unpin,
    parcels: &mpsc::Sender<Parcel>,
) -> Result<(), Error> {
    let (mut parcel, mut bytes) = (Vec::new(), 0);
    while !parcels.is_closed()
        && let Some(row) = rows.try_next().await?
    {
        bytes += row.iter().map(weight).sum::<usize>();
        parcel.push(row);
        if bytes >= PARCEL {
            bytes = 0;
            _ = parcels.send(Some((table, std::mem::take(&mut parcel)))).await;
        }
    }
    _ = parcels.send(Some((table, parcel))).await;
    Ok(())
}

fn weight(value: &Value) -> usize {
    size_of::<Value>() + if let Value::Bytes(bytes) = value { bytes.len() } else { 0 }
}
