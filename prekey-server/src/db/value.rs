//! What goes into a statement and comes out of it, on either database.

use bytes::Bytes;
use rusqlite::types::{FromSql, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use tokio_postgres::types::FromSqlOwned;

/// The values of `$1`, `$2` and so on.
macro_rules! params {
    ($($value:expr),*) => { vec![$($crate::db::Value::from($value)),*] };
}
pub(crate) use params;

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

/// A tuple that a row of either database decodes to.
pub(crate) trait Row:
    for<'r> TryFrom<&'r rusqlite::Row<'r>, Error = rusqlite::Error> + Send + 'static
{
    fn from_postgres(row: &tokio_postgres::Row) -> Result<Self, tokio_postgres::Error>;
}

impl Row for () {
    fn from_postgres(_: &tokio_postgres::Row) -> Result<Self, tokio_postgres::Error> {
        Ok(())
    }
}

/// Implements [`Row`] for a tuple of these types, and for each shorter one.
macro_rules! rows {
    () => {};
    ($first:ident $($rest:ident)*) => {
        rows!(@ $first $($rest)*);
        rows!($($rest)*);
    };
    (@ $($column:ident)*) => {
        impl<$($column: FromSql + FromSqlOwned + Send + 'static),*> Row for ($($column,)*) {
            fn from_postgres(row: &tokio_postgres::Row) -> Result<Self, tokio_postgres::Error> {
                let mut columns = 0_usize..;
                Ok(($(row.try_get::<_, $column>(columns.next().unwrap_or_default())?,)*))
            }
        }
    };
}

rows!(A B C D E F G H I J K L);
