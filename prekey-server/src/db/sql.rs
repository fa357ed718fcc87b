use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use sqlx::postgres::PgRow;
use sqlx::query::Query;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Database, Encode, FromRow, PgPool, Postgres, Transaction, Type};
use tokio::sync::Mutex;

use super::sqlite::Connections;
use crate::Error;

/// The most rows that [`Sql::each`] puts into one statement.
const CHUNK: usize = 32;

/// Something to run statements on. Their text is never built from input.
#[derive(Clone)]
pub(crate) enum Sql {
    Sqlite(Arc<Connections>),
    Pool(PgPool),
    Transaction(Arc<Mutex<Transaction<'static, Postgres>>>),
}

/// A tuple that a row of either database decodes to.
pub(crate) trait Row:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send
{
}

impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send> Row for T {}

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
        let rows: Result<_, _> = match Box::pin(self.fetch(text.into(), with)).await? {
            Rows::Sqlite(rows) => rows.iter().map(T::from_row).collect(),
            Rows::Postgres(rows) => rows.iter().map(T::from_row).collect(),
        };
        Ok(rows?)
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
            Self::Sqlite(_) => self.maybe(select, with).await,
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

    async fn fetch(&self, text: Cow<'static, str>, with: Vec<Value>) -> sqlx::Result<Rows> {
        Ok(match self {
            Self::Sqlite(connections) => {
                Rows::Sqlite(bind(text, with).fetch_all(&mut *connections.get().await?).await?)
            }
            Self::Pool(pool) => Rows::Postgres(bind(text, with).fetch_all(pool).await?),
            Self::Transaction(open) => {
                Rows::Postgres(bind(text, with).fetch_all(&mut **open.lock().await).await?)
            }
        })
    }
}

/// The text of a statement.
pub(crate) trait Text: Into<Cow<'static, str>> + Send {}

impl<T: Into<Cow<'static, str>> + Send> Text for T {}

enum Rows {
    Sqlite(Vec<SqliteRow>),
    Postgres(Vec<PgRow>),
}

fn bind<DB: Database>(
    text: Cow<'static, str>,
    with: Vec<Value>,
) -> Query<'static, DB, DB::Arguments>
where
    i64: for<'q> Encode<'q, DB> + Type<DB>,
    String: for<'q> Encode<'q, DB> + Type<DB>,
    Vec<u8>: for<'q> Encode<'q, DB> + Type<DB>,
{
    with.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, value| match value {
        Value::Integer(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
        Value::Bytes(bytes) => query.bind(bytes),
    })
}

/// What a column can hold.
#[derive(Clone)]
pub(crate) enum Value {
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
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
