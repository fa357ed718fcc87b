use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use kwaay_proto::{Answer, Token};

use crate::calls::{Context, Reply, Vetting};
use crate::db::Location;
use crate::error::{Error, Outcome};
use crate::options::Options;
use crate::state::State;

/// The prekey server without its HTTP. Clones share one database.
#[derive(Clone)]
pub struct Service(pub(crate) Arc<State>);

impl Service {
    /// Opens a SQLite file or a `postgres://` URL, and makes or migrates its tables.
    pub async fn open(location: impl Into<Location>, options: Options) -> Result<Self, Error> {
        Ok(Self(Arc::new(State::open(&location.into(), options).await?)))
    }

    /// Answers the call `name` for the device with `token`. `request` is an encoded
    /// [`Request`](kwaay_proto::Request). A successful answer comes only after its commit.
    pub async fn call(&self, name: &str, token: &Token, request: Bytes) -> Answer {
        let started = Instant::now();
        let outcome = async {
            let context = Context::authenticate(&self.0, name, token).await?;
            context.dispatch(request, Vetting::Own).await?.finish().await
        };
        self.answer(name, started, outcome.await)
    }

    /// Makes this the only process that serves a SQLite file, until it is closed. A second one would
    /// not wake the first one's long polls. An operator's calls need no such claim, and neither does
    /// PostgreSQL.
    pub async fn serve_alone(&self) -> Result<(), Error> {
        self.0.db.serve_alone().await
    }

    /// Whether a post could be stored now, which it finds out by a write. It answers within three
    /// seconds, and logs why not.
    pub async fn is_ready(&self) -> bool {
        let State { db, health, options, metrics, closing, .. } = &*self.0;
        let ready =
            !closing.is_cancelled() && health.probe(db, options.limits.envelope_bytes).await;
        metrics.ready.set(ready.into());
        db.room().into_iter().for_each(|bytes| metrics.room(bytes));
        ready
    }

    /// Fails once the service has noticed that a later version has migrated its database. Every call
    /// fails from then on, so the process should stop.
    pub fn check_version(&self) -> Result<(), Error> {
        self.0.db.check_version()
    }

    /// This process's metrics, as OpenMetrics text for Prometheus.
    pub fn metrics(&self) -> String {
        self.0.metrics.long_polls.set(self.0.waiters.count() as i64);
        self.0.metrics.encode()
    }

    /// Ends the long polls, finishes the writes that have begun and lets go of the database, for
    /// every clone. A SQLite database is then one file again, which can be copied.
    pub async fn close(&self) {
        self.0.closing.cancel();
        self.0.db.close().await;
    }

    /// Frames and counts the end of a call.
    pub(crate) fn answer(&self, name: &str, started: Instant, outcome: Outcome<Reply>) -> Answer {
        let mut answer = Answer { time: self.0.now(), ..Answer::default() };
        match outcome {
            Ok(Reply { standing, result }) => {
                (answer.spent, answer.result) = (standing.count.spent, result);
                answer.tag = standing.count.tag.to_be_bytes().to_vec().into();
                answer.stock = standing.stock as u64;
            }
            Err(fault) => answer.refusal = Some(fault.into_refusal()),
        }
        let call = kwaay_proto::call_named(name).unwrap_or("unknown");
        let refusal = answer.refusal.as_ref().map(|refusal| refusal.code());
        self.0.metrics.answered(call, refusal, started.elapsed());
        answer
    }
}

impl std::fmt::Debug for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Service").finish_non_exhaustive()
    }
}
