//! Copies every table from one snapshot into an empty database, in one transaction.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, ColumnIndex, ConnectOptions, Connection, Database, Decode, Row, Type};
use tokio::sync::mpsc;

use super::schema::SHARED_TABLES;
use super::sqlite::create_private;
use super::{DEVICE_TABLES, Db, Sql, Value, params};
use crate::{Error, Location, Options};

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
    let target = Db::open(to, &Options::default(), Arc::default()).await?;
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
    sql.run("DELETE FROM secrets", params![]).await?;
    sql.run("DELETE FROM invites", params![]).await?;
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
    match from {
        Db::Sqlite(db) => {
            let mut connection = db.reading.connect.connect().await?;
            let mut snapshot = connection.begin().await?;
            read_tables::<sqlx::Sqlite>(&mut snapshot, parcels).await?;
            snapshot.rollback().await?;
            Ok(connection.close().await?)
        }
        Db::Postgres(db) => {
            let mut connection = db.pool.connect_options().connect().await?;
            let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
            let mut snapshot = connection.begin_with(begin).await?;
            read_tables::<sqlx::Postgres>(&mut snapshot, parcels).await
        }
    }
}

async fn read_tables<DB: Database>(
    snapshot: &mut DB::Connection,
    parcels: mpsc::Sender<Parcel>,
) -> Result<(), Error>
where
    for<'c> &'c mut DB::Connection: sqlx::Executor<'c, Database = DB>,
    DB::Arguments: sqlx::IntoArguments<DB>,
    usize: ColumnIndex<DB::Row>,
    i64: for<'r> Decode<'r, DB> + Type<DB>,
    String: for<'r> Decode<'r, DB> + Type<DB>,
    Vec<u8>: for<'r> Decode<'r, DB> + Type<DB>,
{
    for table in [&SHARED_TABLES[..], &DEVICE_TABLES].concat() {
        let select = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}")));
        let mut rows = select.fetch(&mut *snapshot);
        let (mut parcel, mut bytes, mut more) = (Vec::new(), 0, true);
        while more {
            let row = rows.try_next().await?;
            more = row.is_some();
            if let Some(row) = row {
                let value = |column| {
                    (row.try_get(column).map(Value::Integer))
                        .or_else(|_| row.try_get(column).map(Value::Text))
                        .or_else(|_| row.try_get(column).map(Value::Bytes))
                };
                let values = (0..row.len()).map(value).collect::<Result<Vec<_>, _>>()?;
                bytes += values.iter().map(weight).sum::<usize>();
                parcel.push(values);
            }
            if bytes >= PARCEL || !more {
                bytes = 0;
                if parcels.send(Some((table, std::mem::take(&mut parcel)))).await.is_err() {
                    return Ok(());
                }
            }
        }
    }
    _ = parcels.send(None).await;
    Ok(())
}

fn weight(value: &Value) -> usize {
    size_of::<Value>() + if let Value::Bytes(bytes) = value { bytes.len() } else { 0 }
}
