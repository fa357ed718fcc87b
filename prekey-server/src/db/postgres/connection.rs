//! One connection, on which nothing waits for ever.

use std::collections::HashMap;
use std::error::Error as _;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};
use tokio_util::sync::CancellationToken;

use crate::db::value::{Row, Value};
use crate::error::Error;

/// How long things may take, all derived from the time for a statement.
#[derive(Clone, Copy)]
pub(super) struct Deadlines {
    /// PostgreSQL ends a statement after this.
    pub statement: Duration,
    /// For a lock, for a connection, and between two statements of a transaction.
    pub wait: Duration,
    /// For an answer that takes PostgreSQL no work.
    pub echo: Duration,
}

impl Deadlines {
    pub fn new(statement: Duration) -> Self {
        // PostgreSQL counts milliseconds in 31 bits, and takes 0 for no limit.
        let statement = statement.clamp(Duration::from_millis(4), Duration::from_secs(1 << 20));
        Self { statement, wait: statement / 2, echo: statement / 4 }
    }

    /// Has PostgreSQL keep them. A process that freezes or is cut off must not keep its row locks.
    pub fn script(self) -> String {
        let (statement, wait) = (self.statement.as_millis(), self.wait.as_millis());
        format!(
            "SET statement_timeout = {statement}; SET lock_timeout = {wait};
            SET idle_in_transaction_session_timeout = {wait}"
        )
    }
}

pub(in crate::db) struct Connection {
    client: Client,
    statements: Mutex<HashMap<String, Statement>>,
    deadlines: Deadlines,
    /// Closes this connection's socket at once.
    own: CancellationToken,
    /// Closes those of all that are open. What silenced one has most likely silenced the others.
    all: CancellationToken,
}

impl Connection {
    pub(super) fn new(
        client: Client,
        deadlines: Deadlines,
        own: CancellationToken,
        all: CancellationToken,
    ) -> Self {
        Self { client, statements: Mutex::default(), deadlines, own, all }
    }

    /// Runs a statement, which is prepared the first time.
    pub async fn query<T: Row>(&self, text: &str, with: &[Value]) -> Result<Vec<T>, Error> {
        let rows = self.answer(self.patience(), async {
            let known = self.statements.lock().get(text).cloned();
            let (types, values): (Vec<_>, Vec<_>) = with.iter().map(typed).unzip();
            let statement = match known {
                Some(statement) => statement,
                None => {
                    let statement = self.client.prepare_typed(text, &types).await?;
                    self.statements.lock().insert(text.into(), statement.clone());
                    statement
                }
            };
            self.client.query(&statement, &values).await
        });
        Ok(rows.await?.iter().map(T::from_postgres).collect::<Result<_, _>>()?)
    }

    /// Runs any number of statements that have no values. They are sent at the first poll.
    pub async fn script(&self, text: &str) -> Result<(), Error> {
        self.answer(self.patience(), self.client.batch_execute(text)).await
    }

    /// A statement's rows as they arrive.
    pub async fn stream(
        &self,
        text: &str,
    ) -> Result<impl Stream<Item = Result<Vec<Value>, Error>> + use<>, Error> {
        let rows = self.client.query_raw(text, [0_i64; 0]).await?;
        Ok(rows.map(|row| Ok(values(&row?)?)))
    }

    /// Checks that PostgreSQL is still at the other end.
    pub(super) async fn ping(&self) -> Result<(), Error> {
        self.answer(self.deadlines.echo, self.client.check_connection()).await
    }

    pub(super) fn is_open(&self) -> bool {
        !self.own.is_cancelled() && !self.client.is_closed()
    }

    /// Runs the first statements. They take no work, so the host has little time for them.
    pub(super) async fn set_up(&self, script: &str, patience: Duration) -> Result<(), Error> {
        self.answer(patience, self.client.batch_execute(script)).await
    }

    /// Closes the socket, which rolls back an open transaction.
    pub(super) fn cut(&self) {
        self.own.cancel();
    }

    /// Gives up on this host. New connections look for the primary again.
    pub(super) fn cut_all(&self) {
        self.all.cancel();
    }

    /// A little longer than PostgreSQL's own deadline, whose error says more.
    fn patience(&self) -> Duration {
        self.deadlines.statement + self.deadlines.echo
    }

    async fn answer<T>(
        &self,
        patience: Duration,
        asked: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Error> {
        let Ok(answer) = timeout(patience, asked).await else {
            self.cut_all();
            return Err(Error::Database(format!("it did not answer within {patience:?}")));
        };
        let code = answer.as_ref().err().and_then(tokio_postgres::Error::code);
        if code == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) {
            self.cut_all();
        }
        Ok(answer?)
    }
}

fn typed(value: &Value) -> (Type, &(dyn ToSql + Sync)) {
    match value {
        Value::Integer(number) => (Type::INT8, number),
        Value::Text(text) => (Type::TEXT, text),
        Value::Bytes(bytes) => (Type::BYTEA, bytes),
    }
}

fn values(row: &tokio_postgres::Row) -> Result<Vec<Value>, tokio_postgres::Error> {
    let value = |(at, column): (usize, &tokio_postgres::Column)| match *column.type_() {
        Type::INT8 => row.try_get(at).map(Value::Integer),
        Type::TEXT => row.try_get(at).map(Value::Text),
        _ => row.try_get(at).map(Value::Bytes),
    };
    row.columns().iter().enumerate().map(value).collect()
}

/// What went wrong, without PostgreSQL's details, which quote the rows concerned.
pub(super) fn cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().into(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

#[doc(hidden)]
impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Database(cause(&error))
    }
}
