//! Statements in, named rows out.

use kwaay_core::{Address, Name};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, Value, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, params_from_iter};
use zeroize::Zeroizing;

use crate::error::Result;
use crate::{Cause, KeyKind, MessageId, State};

/// A connection, usually inside a transaction.
#[derive(Clone, Copy)]
pub(super) struct Sql<'a>(pub &'a Connection);

pub(super) type Params<'a> = &'a [&'a dyn Param];

impl Sql<'_> {
    pub fn run(self, sql: &str, params: Params<'_>) -> Result<()> {
        self.count(sql, params).map(drop)
    }

    /// Runs a statement, and tells how many rows it changed.
    pub fn count(self, sql: &str, params: Params<'_>) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(bound(params))?)
    }

    pub fn exists(self, sql: &str, params: Params<'_>) -> Result<bool> {
        Ok(self.0.prepare_cached(sql)?.exists(bound(params))?)
    }

    /// The row of a query that always has one. In every query, `{*}` stands for the row's columns.
    pub fn one<T: Record>(self, sql: &str, params: Params<'_>) -> Result<T> {
        Ok(self.first(sql, params)?.ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    pub fn first<T: Record>(self, sql: &str, params: Params<'_>) -> Result<Option<T>> {
        let mut query = self.0.prepare_cached(&expand::<T>(sql))?;
        Ok(query.query_row(bound(params), T::read).optional()?)
    }

    pub fn all<T: Record>(self, sql: &str, params: Params<'_>) -> Result<Vec<T>> {
        self.page(sql, params, 0, |_| 0)
    }

    /// The first rows whose sizes fit into `budget`, and at least one if there is any.
    pub fn page<T: Record>(
        self,
        sql: &str,
        params: Params<'_>,
        budget: usize,
        size: impl Fn(&T) -> usize,
    ) -> Result<Vec<T>> {
        let (mut page, mut used) = (Vec::new(), 0);
        for row in self.0.prepare_cached(&expand::<T>(sql))?.query_map(bound(params), T::read)? {
            let row = row?;
            used += size(&row);
            if used > budget && !page.is_empty() {
                break;
            }
            page.push(row);
        }
        Ok(page)
    }

    /// Runs a statement in which `{*}` stands for the columns of `row` and `{?}` for their values.
    pub fn put<T: Fields>(self, sql: &str, row: &T) -> Result<()> {
        let values = row.values();
        self.run(
            &expand::<T>(sql).replace("{?}", &"?,".repeat(values.len())[..2 * values.len() - 1]),
            &values,
        )
    }

    pub fn last_row(self) -> i64 {
        self.0.last_insert_rowid()
    }
}

fn expand<T: Record>(sql: &str) -> std::borrow::Cow<'_, str> {
    if T::COLUMNS.is_empty() { sql.into() } else { sql.replace("{*}", &T::COLUMNS[1..]).into() }
}

fn bound<'a>(params: Params<'a>) -> impl rusqlite::Params + 'a {
    params_from_iter(params.iter().map(|param| param.write()))
}

/// A value in a statement.
pub(super) trait Param {
    fn write(&self) -> ToSqlOutput<'_>;
}

/// A value in a row.
pub(super) trait Column: Sized {
    fn parse(value: ValueRef<'_>) -> FromSqlResult<Self>;
}

/// A row of a query.
pub(super) trait Record: Sized {
    /// Each behind a comma.
    const COLUMNS: &'static str = "";

    fn read(row: &Row<'_>) -> rusqlite::Result<Self>;
}

/// A row that can be written whole.
pub(super) trait Fields: Record {
    fn values(&self) -> Vec<&dyn Param>;
}

/// Declares a struct whose fields are named as its columns are.
macro_rules! record {
    ($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[$doc:meta])* $field_vis:vis $field:ident: $kind:ty,)*
    }) => {
        $(#[$meta])*
        $vis struct $name { $($(#[$doc])* $field_vis $field: $kind,)* }

        impl $crate::store::sql::Record for $name {
            const COLUMNS: &'static str = concat!($(",", stringify!($field)),*);

            fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
                let mut columns = 0..;
                let mut next = || columns.next().unwrap_or_default();
                Ok(Self { $($field: $crate::store::sql::column(row, next())?,)* })
            }
        }

        impl $crate::store::sql::Fields for $name {
            fn values(&self) -> Vec<&dyn $crate::store::sql::Param> {
                vec![$(&self.$field),*]
            }
        }
    };
}

/// Stores each of these types as its text.
macro_rules! as_text {
    ($($kind:ty),*) => {$(
        impl $crate::store::sql::Param for $kind {
            fn write(&self) -> rusqlite::types::ToSqlOutput<'_> {
                self.to_string().into()
            }
        }

        impl $crate::store::sql::Column for $kind {
            fn parse(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().or(Err(rusqlite::types::FromSqlError::InvalidType))
            }
        }
    )*};
}

pub(super) use {as_text, record};

as_text!(Address, Cause, KeyKind, MessageId, Name, State, String);

pub(super) fn column<T: Column>(row: &Row<'_>, index: usize) -> rusqlite::Result<T> {
    struct Parsed<T>(T);

    impl<T: Column> FromSql for Parsed<T> {
        fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
            T::parse(value).map(Self)
        }
    }
    row.get(index).map(|Parsed(value)| value)
}

impl<T: Column> Record for T {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        column(row, 0)
    }
}

macro_rules! as_integer {
    ($($kind:ty),*) => {$(
        impl Param for $kind {
            fn write(&self) -> ToSqlOutput<'_> {
                (*self as i64).into()
            }
        }

        impl Column for $kind {
            fn parse(value: ValueRef<'_>) -> FromSqlResult<Self> {
                let number = value.as_i64()?;
                Self::try_from(number).or(Err(FromSqlError::OutOfRange(number)))
            }
        }
    )*};
}

as_integer!(i64, u32, u64, usize);

macro_rules! as_blob {
    ($($kind:ty),*) => {$(
        impl Param for $kind {
            fn write(&self) -> ToSqlOutput<'_> {
                ToSqlOutput::Borrowed(ValueRef::Blob(self))
            }
        }

        impl Column for $kind {
            fn parse(value: ValueRef<'_>) -> FromSqlResult<Self> {
                Ok(value.as_blob()?.to_vec().into())
            }
        }
    )*};
}

as_blob!(Vec<u8>, bytes::Bytes, Zeroizing<Vec<u8>>);

impl<const N: usize> Param for [u8; N] {
    fn write(&self) -> ToSqlOutput<'_> {
        ToSqlOutput::Borrowed(ValueRef::Blob(self))
    }
}

impl<const N: usize> Column for [u8; N] {
    fn parse(value: ValueRef<'_>) -> FromSqlResult<Self> {
        FromSql::column_result(value)
    }
}

impl Param for &[u8] {
    fn write(&self) -> ToSqlOutput<'_> {
        ToSqlOutput::Borrowed(ValueRef::Blob(self))
    }
}

impl Param for &str {
    fn write(&self) -> ToSqlOutput<'_> {
        (*self).into()
    }
}

impl Param for bool {
    fn write(&self) -> ToSqlOutput<'_> {
        (*self).into()
    }
}

impl Column for bool {
    fn parse(value: ValueRef<'_>) -> FromSqlResult<Self> {
        FromSql::column_result(value)
    }
}

impl<T: Param> Param for Option<T> {
    fn write(&self) -> ToSqlOutput<'_> {
        self.as_ref().map_or(ToSqlOutput::Owned(Value::Null), T::write)
    }
}

impl<T: Column> Column for Option<T> {
    fn parse(value: ValueRef<'_>) -> FromSqlResult<Self> {
        (value != ValueRef::Null).then(|| T::parse(value)).transpose()
    }
}
