use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kwaay_core::Address;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout};

use crate::error::{Error, Result};
use crate::rules::{deliver, expire};
use crate::store::{Lock, Tx};
use crate::work::has_due_work;
use crate::{Attachment, Client, Delay, Message, MessageId, Progress};

/// The most bytes of stored messages in one [`Unread`].
const PAGE_BYTES: usize = 4 << 20;

const LONG_POLL: Duration = Duration::from_secs(25);

/// How often a waiting call looks for what another process has stored, or a backoff that ended.
pub(super) const GLANCE: Duration = Duration::from_millis(500);

/// The oldest unread messages: a slice of [`Message`], and the right to mark them read.
///
/// While it lives, no other process is handed messages. If it is dropped, or the app dies, they
/// stay unread and come again under the same ids.
#[must_use = "messages stay unread until `mark_read` is called"]
pub struct Unread {
    messages: Vec<Message>,
    rows: Vec<i64>,
    client: Client,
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
        let Self { rows, client, lock, .. } = self;
        // The lock is handed back, so that it is held until after the commit.
        let erase = move |tx: &mut Tx<'_>| {
            rows.into_iter().take(count).try_for_each(|row| tx.inbox().remove(row)).map(|()| lock)
        };
        client.store().write(erase).await.map(drop)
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
    /// [`Client::sync`], then [`Client::unread`]. Attachments wait while there are messages to read.
    pub async fn receive(&self) -> Result<Unread> {
        self.sync_messages().await?;
        if self.store().read(|tx| tx.inbox().count()).await? == 0 {
            self.resume_uploads().await?;
        }
        self.unread().await
    }

    /// The oldest unread messages in the store, up to about 1,000 or 4 MiB. Ask again after
    /// marking them read, until there are none.
    pub async fn unread(&self) -> Result<Unread> {
        let reading = Arc::clone(&self.reading).try_lock_owned().or(Err(Error::AlreadyReading))?;
        let store = self.store();
        let lock = store
            .runtime
            .delays
            .watch(Delay::Reader, Lock::take(&store.folder.join("read.lock")))
            .await?;
        let (rows, messages) = store.read(|tx| page(tx)).await?;
        Ok(Unread { messages, rows, client: self.clone(), lock, _reading: reading })
    }

    /// The same messages as [`Client::unread`] with no lock, for an app that handles them at its
    /// own pace and in any order. Two processes that do this may both get a message.
    pub async fn peek(&self) -> Result<Vec<Message>> {
        Ok(self.store().read(|tx| page(tx)).await?.1)
    }

    /// Erases unread messages, each named by its [key](Message::key). Those that are gone already
    /// are passed over.
    pub async fn mark_read(&self, messages: Vec<(Address, MessageId)>) -> Result<()> {
        self.store()
            .write(move |tx| {
                messages.iter().try_for_each(|(from, id)| tx.inbox().remove_named(from, id))
            })
            .await
    }

    /// Saves an attachment in `folder`, which is made if need be, and gives its path. The name is
    /// the sender's as far as that is safe, and no file is replaced.
    ///
    /// The file appears only once all of it has verified. To cancel, drop the future. The same call
    /// then carries on from where it was, after a crash too. `on_progress` must not block.
    pub async fn download(
        &self,
        attachment: &Attachment,
        folder: impl AsRef<Path>,
        on_progress: impl Fn(Progress),
    ) -> Result<PathBuf> {
        self.engine.download(attachment, folder.as_ref(), on_progress).await
    }

    /// Returns when there may be something to do, or after 25 seconds: then call
    /// [`Client::receive`]. [`Client::follow`] is quicker by a round trip.
    pub async fn wait(&self) -> Result<()> {
        let is_ready = || {
            self.store().read(|tx| {
                let has_mail =
                    tx.inbox().any_before(deliver::horizon(tx)?)? || tx.incoming().any()?;
                Ok(has_mail || expire::is_due(tx)? || has_due_work(tx)?)
            })
        };
        let (mut changes, deadline) = (self.store().changes(), Instant::now() + LONG_POLL);
        if is_ready().await? {
            return Ok(());
        }
        let change = async {
            loop {
                let _ = timeout(GLANCE, changes.changed()).await;
                if is_ready().await? {
                    return Ok(());
                }
            }
        };
        let mail = self.engine.listen(deadline - Instant::now() + GLANCE);
        let outcome = tokio::select! {
            biased;
            result = mail => result,
            result = change => result,
        };
        self.engine.heeding_removal(outcome).await
    }
}

/// The oldest unread messages, and their rows.
pub(super) fn page(tx: &Tx<'_>) -> Result<(Vec<i64>, Vec<Message>)> {
    let items = tx.inbox().page_before(deliver::horizon(tx)?, PAGE_BYTES)?;
    items.into_iter().map(|item| Ok((item.seq, Message::new(tx, item)?))).collect()
}
