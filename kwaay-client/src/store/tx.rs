use std::cell::RefCell;
use std::collections::HashMap;
use std::str::FromStr;

use kwaay_core::{Address, DecodeError, Name, Party, Roster, Time};
use rand::RngExt;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{OptionalExtension, Params, Row, Transaction};
use zeroize::Zeroizing;

use super::{Cipher, Rng};
use crate::StoreError;
use crate::error::Result;

/// One transaction, with all that the logic inside it needs.
pub(crate) struct Tx<'a> {
    pub(super) sql: Transaction<'a>,
    pub(super) cipher: &'a Cipher,
    pub party: &'a Party,
    pub address: &'a Address,
    pub rng: &'a mut Rng,
    /// Seconds since 1970.
    pub now: i64,
    /// Pinned rosters that this transaction has read.
    pub rosters: RefCell<HashMap<Name, Roster>>,
}

/// What a sealed value is. One kind cannot be passed off as another.
#[derive(Clone, Copy)]
pub(crate) enum Sealed {
    Prekey,
    Session,
    Body,
    ClientKey,
}

impl Sealed {
    fn purpose(self) -> &'static str {
        match self {
            Self::Prekey => "prekey",
            Self::Session => "session",
            Self::Body => "body",
            Self::ClientKey => "client key",
        }
    }
}

/// A tuple of columns.
pub(crate) trait Columns: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error> {}

impl<T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>> Columns for T {}

impl Tx<'_> {
    pub fn time(&self) -> Time {
        Time::from_unix(self.now)
    }

    /// Whether a server has confirmed this device.
    pub fn is_registered(&self) -> Result<bool> {
        self.value("SELECT registered FROM device", ())
    }

    pub fn random_id(&mut self) -> [u8; 16] {
        self.rng.random()
    }

    /// Runs a statement, and tells whether it changed any row.
    pub fn run(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)? > 0)
    }

    /// Runs an `INSERT`, and gives the new row's id unless the row was ignored.
    pub fn insert(&self, sql: &str, params: impl Params) -> Result<Option<i64>> {
        Ok(self.run(sql, params)?.then(|| self.sql.last_insert_rowid()))
    }

    pub fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.sql.prepare_cached(sql)?.exists(params)?)
    }

    /// The one column of a query that always has a row.
    pub fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.sql.prepare_cached(sql)?.query_row(params, |row| row.get(0))?)
    }

    pub fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        Ok(self.rows(sql, params)?.into_iter().map(|(value,)| value).collect())
    }

    pub fn row<T: Columns>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.sql.prepare_cached(sql)?.query_row(params, |row| T::try_from(row)).optional()?)
    }

    pub fn rows<T: Columns>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.page(sql, params, 0, |_| 0)
    }

    /// The first rows whose sizes fit into `budget`, and at least one if there is any.
    pub fn page<T: Columns>(
        &self,
        sql: &str,
        params: impl Params,
        budget: usize,
        size: impl Fn(&T) -> usize,
    ) -> Result<Vec<T>> {
        let (mut page, mut used) = (Vec::new(), 0);
        for row in self.sql.prepare_cached(sql)?.query_map(params, |row| T::try_from(row))? {
            let row = row?;
            used += size(&row);
            if used > budget && !page.is_empty() {
                break;
            }
            page.push(row);
        }
        Ok(page)
    }

    pub fn seal(&mut self, kind: Sealed, plaintext: &[u8]) -> Vec<u8> {
        self.cipher.seal(kind.purpose(), plaintext, self.rng)
    }

    pub fn unseal(&self, kind: Sealed, sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let damaged = || StoreError::Damaged(format!("a {} does not decrypt", kind.purpose()));
        Ok(self.cipher.open(kind.purpose(), sealed).ok_or_else(damaged)?)
    }

    /// Unseals a secret and decodes it.
    pub fn import<T>(
        &self,
        kind: Sealed,
        sealed: &[u8],
        import: fn(&[u8]) -> Result<T, DecodeError>,
    ) -> Result<T> {
        Ok(import(&self.unseal(kind, sealed)?).map_err(StoreError::damaged)?)
    }
}

/// A text column, parsed.
pub(crate) struct Parsed<T>(pub T);

impl<T: FromStr> FromSql for Parsed<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map(Self).map_err(|_| FromSqlError::InvalidType)
    }
}
