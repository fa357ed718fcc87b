use std::borrow::Cow;
use std::sync::Arc;

use super::postgres::{Pool, Transaction};
use super::sqlite::{Readers, Writer};
use super::value::{Row, Value, params};
use crate::error::Error;

/// The most rows that [`Sql::each`] puts into one statement.
const CHUNK: usize = 32;

/// Something to run statements on. Their text is never built from input.
#[derive(Clone)]
pub(crate) enum Sql {
    Readers(Arc<Readers>),
    /// It blocks, so it exists only on the SQLite writer's thread.
    Writer(Writer),
    Pool(Pool),
    Transaction(Arc<Transaction>),
}

impl Sql {
    /// Runs a statement for its effect.
    pub async fn run(&self, text: impl Text, with: Vec<Value>) -> Result<(), Error> {
        self.all::<()>(text, with).await.map(drop)
    }

    /// Every row.
    pub async fn all<T: Row>(&self, text: impl Text, with: Vec<Value>) -> Result<Vec<T>, Error> {
        let text = text.into();
        // Boxed, so that a call's future does not hold one of these for each statement.
        match self {
            Self::Readers(readers) => Box::pin(readers.query(text, with)).await,
            Self::Writer(writer) => writer.query(&text, &with),
            Self::Pool(pool) => Box::pin(pool.query(&text, &with)).await,
            Self::Transaction(open) => Box::pin(open.query(&text, &with)).await,
        }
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
        self.maybe(text, with).await?.ok_or_else(|| Error::Database("a row is missing".into()))
    }

    /// Selects a row and keeps other transactions off it. SQLite has only one at a time anyway.
    pub async fn lock<T: Row>(
        &self,
        select: &'static str,
        with: Vec<Value>,
    ) -> Result<Option<T>, Error> {
        Ok(self.lock_all(select, with).await?.pop())
    }

    /// The same for many rows, which are locked in the statement's order.
    pub async fn lock_all<T: Row>(
        &self,
        select: impl Text,
        with: Vec<Value>,
    ) -> Result<Vec<T>, Error> {
        match self {
            Self::Writer(_) => self.all(select, with).await,
            _ => self.all(format!("{} FOR UPDATE", select.into()), with).await,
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
