use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use rusqlite::types::{FromSql, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, FromRow, PgExecutor, PgPool, Postgres, Transaction};
use tokio::sync::Mutex;

use super::sqlite::{self, Readers};
use crate::Error;

/// The most rows that [`Sql::each`] puts into one statement.
const CHUNK: usize = 32;

/// Something to run statements on. Their text is never built from input.
#[derive(Clone)]
pub(crate) enum Sql {
    Readers(Arc<Readers>),
    /// It blocks, so it exists only on the SQLite writer's thread.
    Writer(Arc<parking_lot::Mutex<rusqlite::Connection>>),
    Pool(PgPool),
    Transaction(Arc<Mutex<Transaction<'static, Postgres>>>),
}

/// A tuple that a row of either database decodes to.
pub(crate) trait Row: SqliteRow + for<'r> FromRow<'r, PgRow> + Send + 'static {}

impl<T: SqliteRow + for<'r> FromRow<'r, PgRow> + Send + 'static> Row for T {}

pub(crate) trait SqliteRow:
    for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error>
{
}

impl<T: for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error>> SqliteRow for T {}

/// The values of `$1`, `$2` and so on.
macro_rules! params {
    ($($value:expr),*) => { vec![$($crate::db::Value::from($value)),*] };
}
pub(crate) use params;

impl Sql {
    /// Runs a statement for its effect.
    pub async fn run(&self, text: impl Text, with: Vec<Value>) -> Result<(), Error> {
        self.all::<()>(text, with).await.map(drop)
    }

    /// Every row.
    pub async fn all<T: Row>(&self, text: impl Text, with: Vec<Value>) -> Result<Vec<T>, Error> {
        let text = text.into();
        let rows = match self {
            Self::Readers(readers) => return Box::pin(readers.query(text, with)).await,
            Self::Writer(writer) => return sqlite::query(&writer.lock(), &text, &with),
            Self::Pool(pool) => fetch(pool, text, with).await?,
            Self::Transaction(open) => fetch(&mut **open.lock().await, text, with).await?,
        };
        Ok(rows.iter().map(T::from_row).collect::<Result<_, _>>()?)
    }

    /// The row, if there is one.
    pub async fn maybe<T: Row>(
        &self,
        text: impl Text,
        with: Vec<Value>,
    ) -> Result<Option<T>, Error> {
        Ok(self.all(text, with).await?.pop())
    }

    /// The row of a statement that always has one.
    pub async fn one<T: Row>(&self, text: impl Text, with: Vec<Value>) -> Result<T, Error> {
        Ok(self.maybe(text, with).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Selects a row and keeps other transactions off it. SQLite has only one at a time anyway.
    pub async fn lock<T: Row>(
        &self,
        select: &'static str,
        with: Vec<Value>,
    ) -> Result<Option<T>, Error> {
        match self {
            Self::Writer(_) => self.maybe(select, with).await,
            _ => self.maybe(format!("{select} FOR UPDATE"), with).await,
        }
    }

    /// Runs a statement over many rows, which take the place of `{rows}` as `($2, $3), ($4, $5)`.
    /// They go in chunks of a power of two, so that few distinct statements are prepared.
    pub async fn each<T: Row>(
        &self,
        text: &str,
        with: Vec<Value>,
        rows: Vec<Vec<Value>>,
    ) -> Result<Vec<T>, Error> {
        let (mut rows, mut found) = (rows.into_iter(), Vec::new());
        while let Some(bits) = rows.len().min(CHUNK).checked_ilog2() {
            let (mut with, mut tuples) = (with.clone(), Vec::new());
            for row in rows.by_ref().take(1 << bits) {
                let marks: Vec<_> =
                    (1..=row.len()).map(|n| format!("${}", with.len() + n)).collect();
                tuples.push(format!("({})", marks.join(", ")));
                with.extend(row);
            }
            found.extend(self.all(text.replace("{rows}", &tuples.join(", ")), with).await?);
        }
        Ok(found)
    }

    /// Adds whole rows to a table.
    pub async fn insert(&self, table: &'static str, rows: Vec<Vec<Value>>) -> Result<(), Error> {
        let insert = format!("INSERT INTO {table} VALUES {{rows}}");
        self.each::<()>(&insert, params![], rows).await.map(drop)
    }
}

/// The text of a statement.
pub(crate) trait Text: Into<Cow<'static, str>> + Send {}

impl<T: Into<Cow<'static, str>> + Send> Text for T {}

/// Boxed, so that a call's future does not hold one of these for each statement.
fn fetch<'a>(
    postgres: impl PgExecutor<'a> + 'a,
    text: Cow<'static, str>,
    with: Vec<Value>,
) -> BoxFuture<'a, sqlx::Result<Vec<PgRow>>> {
    let query =
        with.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, value| match value {
            Value::Integer(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        });
    postgres.fetch_all(query)
}

/// What a column can hold.
#[derive(Clone)]
pub(crate) enum Value {
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Self::Integer(number) => number.to_sql(),
            Self::Text(text) => text.to_sql(),
            Self::Bytes(bytes) => bytes.to_sql(),
        }
    }
}

impl FromSql for Value {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        (value.as_i64().map(Self::Integer))
            .or_else(|_| value.as_str().map(Self::from))
            .or_else(|_| value.as_blob().map(Self::from))
    }
}

macro_rules! values {
    ($($from:ty => |$value:ident| $convert:expr,)*) => {
        $(impl From<$from> for Value {
            fn from($value: $from) -> Self {
                $convert
            }
        })*
    };
}

values! {
    i64 => |number| Self::Integer(number),
    u32 => |number| Self::Integer(number.into()),
    usize => |number| Self::Integer(number.try_into().unwrap_or(i64::MAX)),
    &str => |text| Self::Text(text.into()),
    &kwaay_core::Name => |name| name.as_str().into(),
    Vec<u8> => |bytes| Self::Bytes(bytes),
    &[u8] => |bytes| Self::Bytes(bytes.into()),
    &[u8; 32] => |bytes| Self::Bytes(bytes.into()),
    &Bytes => |bytes| Self::Bytes(bytes.to_vec()),
}
