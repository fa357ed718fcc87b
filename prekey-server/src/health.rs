//! Whether a post could be stored.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::db::{Db, params};
use crate::error::Error;

const DEADLINE: Duration = Duration::from_secs(3);

/// Anyone may ask, so one probe runs at a time, and all who asked before it began share its result.
#[derive(Default)]
pub(crate) struct Health {
    begun: AtomicU64,
    /// The number of the last probe that ended, and its result.
    ended: Mutex<(u64, Option<Error>)>,
    failing: AtomicBool,
}

impl Health {
    /// Whether an envelope of `bytes` could be committed.
    pub async fn probe(&self, db: &Db, bytes: usize) -> bool {
        let before = self.begun.load(Ordering::SeqCst);
        let shared = async {
            let mut ended = self.ended.lock().await;
            if ended.0 <= before {
                let number = self.begun.fetch_add(1, Ordering::SeqCst) + 1;
                *ended = (number, write(db, bytes).await.err());
            }
            ended.1.clone()
        };
        let late = |_| Some(Error::database(format!("a write took over {DEADLINE:?}")));
        let failure = timeout(DEADLINE, shared).await.unwrap_or_else(late);
        match (self.failing.swap(failure.is_some(), Ordering::Relaxed), &failure) {
            (false, Some(error)) => tracing::error!(%error, "not ready"),
            (true, None) => tracing::info!("ready again"),
            _ => {}
        }
        failure.is_none()
    }
}

/// Commits a change that leaves nothing behind, with the rights and the lock that a post needs.
async fn write(db: &Db, bytes: usize) -> Result<(), Error> {
    let name = format!("probe {}", rand::random::<u64>());
    db.write(|sql| async move {
        sql.run("DELETE FROM letters WHERE device = 0", params![]).await?;
        sql.insert("secrets", vec![params![&*name, Vec::new()]]).await?;
        sql.run("DELETE FROM secrets WHERE name = $1", params![&*name]).await
    })
    .await?;
    if db.room().is_none_or(|room| room >= bytes as i64) { Ok(()) } else { Err(Error::Full) }
}
