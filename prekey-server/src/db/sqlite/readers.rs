use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rusqlite::Connection;
use tokio::sync::Mutex;

use super::connection::{blocking, connect, query};
use crate::db::value::{Row, Value};
use crate::db::version::VersionGuard;
use crate::error::Error;

const READERS: usize = 4;

/// The connections that read. They have no timers, and so work on a paused clock.
pub(crate) struct Readers {
    /// Empty once closed.
    slots: Vec<Arc<Mutex<Option<Connection>>>>,
    turn: AtomicUsize,
    version: Arc<VersionGuard>,
}

impl Readers {
    pub(super) fn new(path: &Path, version: Arc<VersionGuard>) -> Result<Self, Error> {
        let slots = (0..READERS).map(|_| Ok(Arc::new(Mutex::new(Some(connect(path)?)))));
        Ok(Self { slots: slots.collect::<Result<_, Error>>()?, turn: 0.into(), version })
    }

    pub async fn query<T: Row>(
        &self,
        text: Cow<'static, str>,
        with: Vec<Value>,
    ) -> Result<Vec<T>, Error> {
        self.version.check()?;
        let slot = match self.slots.iter().find_map(|slot| slot.clone().try_lock_owned().ok()) {
            Some(free) => free,
            None => {
                let turn = self.turn.fetch_add(1, Ordering::Relaxed);
                self.slots[turn % self.slots.len()].clone().lock_owned().await
            }
        };
        let closed = || Error::Database("it is closed".into());
        let read = blocking(move || {
            let rows = slot.as_ref().ok_or_else(closed).and_then(|on| query(on, &text, &with));
            // The reader stays taken until its rows are, so that large results cannot pile up.
            (rows, slot)
        });
        read.await?.0
    }

    pub(super) async fn close(&self) {
        for slot in &self.slots {
            slot.lock().await.take();
        }
    }
}
