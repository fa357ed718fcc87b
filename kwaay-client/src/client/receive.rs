use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use kwaay_core::{Address, Time};
use kwaay_proto::Wait;
use tokio::sync::OwnedMutexGuard;

use crate::error::{Error, Result};
use crate::store::{Lock, Parsed, Sealed, Store, Tx};
use crate::work::{exchange, has_due_work};
use crate::{Client, Message, MessageId};

/// The most bytes of stored messages in one [`Unread`].
const PAGE_BYTES: usize = 4 << 20;

const LONG_POLL: Duration = Duration::from_secs(25);

/// How often [`Client::wait`] looks for what another process has fetched, or a backoff that ended.
const GLANCE: Duration = Duration::from_millis(500);

/// The oldest unread messages: a slice of [`Message`], and the right to mark them read.
///
/// While it lives, no other process is handed messages. If it is dropped, or the app dies, they
/// stay unread and come again under the same ids.
#[must_use = "messages stay unread until `mark_read` is called"]
pub struct Unread {
    messages: Vec<Message>,
    rows: Vec<i64>,
    store: Arc<Store>,
    lock: Lock,
    _reading: OwnedMutexGuard<()>,
}

impl Unread {
    /// Erases the messages from the store. Call it once the app has shown or saved them.
    pub async fn mark_read(self) -> Result<()> {
        self.mark_first_read(usize::MAX).await
    }

    /// Erases only the first `count`.
    pub async fn mark_first_read(self, count: usize) -> Result<()> {
        let Self { rows, store, lock, .. } = self;
        let erase = move |tx: &mut Tx<'_>| {
            for row in rows.into_iter().take(count) {
                tx.run("DELETE FROM inbox WHERE seq = ?", (row,))?;
            }
            // Handed back, so that it is held until after the commit.
            Ok(lock)
        };
        store.transact(erase).await.map(drop)
    }
}

impl Deref for Unread {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.messages
    }
}

impl std::fmt::Debug for Unread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.messages.fmt(f)
    }
}

impl Client {
    /// [`Client::sync`], then [`Client::unread`].
    pub async fn receive(&self) -> Result<Unread> {
        self.sync().await?;
        self.unread().await
    }

    /// The oldest unread messages in the store, up to about 1,000 or 4 MiB. Ask again after
    /// marking them read, until there are none.
    pub async fn unread(&self) -> Result<Unread> {
        let reading = Arc::clone(&self.reading).try_lock_owned().or(Err(Error::AlreadyReading))?;
        let lock = Lock::take(&self.store.folder, "read.lock").await?;
        let (rows, messages) = self.store.transact(|tx| page(tx)).await?.into_iter().unzip();
        Ok(Unread { messages, rows, store: Arc::clone(&self.store), lock, _reading: reading })
    }

    /// The same messages as [`Client::unread`] with no lock, for an app that handles them at its
    /// own pace and in any order. Two processes that do this may both get a message.
    pub async fn peek(&self) -> Result<Vec<Message>> {
        Ok(self.store.transact(|tx| page(tx)).await?.into_iter().map(|(_, m)| m).collect())
    }

    /// Erases unread messages, each named by the device that sent it and its id. Those that are
    /// gone already are passed over.
    pub async fn mark_read(&self, messages: Vec<(Address, MessageId)>) -> Result<()> {
        let sql = "DELETE FROM inbox WHERE seq = (SELECT seq FROM inbox
                   WHERE account = ? AND device = ? AND id = ? AND held IS NULL ORDER BY seq)";
        let erase = move |tx: &mut Tx<'_>| {
            messages.iter().try_for_each(|(from, id)| {
                tx.run(sql, (from.account.as_str(), from.device, id.as_str())).map(drop)
            })
        };
        self.store.transact(erase).await
    }

    /// Returns when there may be something to do, or after 25 seconds: then call
    /// [`Client::receive`]. It holds no lock, so other calls and processes carry on meanwhile.
    pub async fn wait(&self) -> Result<()> {
        let limit = self.inbox_limit;
        let look = move |tx: &mut Tx<'_>| {
            let unread = tx.exists("SELECT 1 FROM inbox WHERE held IS NULL", ())?;
            Ok((unread || has_due_work(tx)?, inbox_size(tx)? >= limit))
        };
        let (ready, full) = self.store.transact(look).await?;
        if ready {
            return Ok(());
        }
        let mail = async {
            if full {
                // Nothing would be fetched, however much mail there is.
                tokio::time::sleep(LONG_POLL).await;
            } else {
                exchange(
                    self,
                    0,
                    Wait { seconds: LONG_POLL.as_secs() as u32, ..Default::default() },
                )
                .await?;
            }
            Ok(())
        };
        let change = async {
            loop {
                tokio::time::sleep(GLANCE).await;
                if self.store.transact(look).await? != (false, full) {
                    return Ok(());
                }
            }
        };
        tokio::select! {
            result = mail => result,
            result = change => result,
        }
    }
}

fn page(tx: &Tx<'_>) -> Result<Vec<(i64, Message)>> {
    let sql = "SELECT seq, id, account, device, recipient, sent_at, body FROM inbox
               WHERE held IS NULL ORDER BY seq";
    let rows = tx.page(sql, (), PAGE_BYTES, |row: &(_, _, _, _, _, _, Vec<u8>)| row.6.len())?;
    let open = |(row, Parsed(id), Parsed(from), device, Parsed(to), sent_at, body): (
        _,
        _,
        _,
        _,
        _,
        _,
        Vec<u8>,
    )| {
        let body = std::mem::take(&mut *tx.unseal(Sealed::Body, &body)?);
        Ok((row, Message { id, from, device, to, sent_at: Time::from_unix(sent_at), body }))
    };
    rows.into_iter().map(open).collect()
}

/// The stored bytes of unread and held messages.
pub(crate) fn inbox_size(tx: &Tx<'_>) -> Result<i64> {
    tx.value("SELECT ifnull(sum(size), 0) FROM inbox", ())
}
