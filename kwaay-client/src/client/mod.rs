//! The calls that an app makes.

mod contacts;
mod devices;
mod follow;
mod receive;
mod send;
mod signal;
mod status;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use kwaay_core::{Address, Name, Suite};
use tokio::sync::Mutex;

pub use self::follow::{Connection, Follower, Update};
pub use self::receive::Unread;
pub use self::status::{Pools, Status};
use crate::error::Result;
use crate::rules::restores;
use crate::store::Store;
use crate::work::{Engine, Scope};
use crate::{Report, StoreKey};

/// One device. Clones share it, and several processes may open the same folder.
#[derive(Clone)]
pub struct Client {
    pub(crate) engine: Arc<Engine>,
    /// Held by this client's [`Unread`], so that asking for another is an error and no deadlock.
    reading: Arc<Mutex<()>>,
}

impl Client {
    /// Starts to set up or open the device in `folder`.
    pub fn builder(folder: impl Into<PathBuf>, key: StoreKey) -> crate::Builder {
        crate::Builder::new(folder.into(), key)
    }

    pub(crate) fn new(engine: Engine) -> Self {
        Self { engine: engine.into(), reading: Arc::default() }
    }

    /// Its account.
    pub fn name(&self) -> &Name {
        &self.address().account
    }

    /// Its account and device number.
    pub fn address(&self) -> &Address {
        self.store().address()
    }

    /// Its suite.
    pub fn suite(&self) -> Suite {
        self.store().party().suite()
    }

    /// Which handshake opened its first connection to a `kemtls://` server, in words for the user.
    pub fn via(&self) -> Option<&str> {
        self.engine.way.transport.via()
    }

    /// Does all pending work: fetches and opens mail, sends receipts and resets, resends, refills
    /// prekeys and uploads attachments. New messages stay unread. It never sleeps on a backoff.
    pub async fn sync(&self) -> Result<Report> {
        let report = self.sync_messages().await?;
        self.resume_uploads().await.map(|()| report)
    }

    /// [`Client::sync`] without the attachments, so that a long upload holds up no text.
    pub async fn sync_messages(&self) -> Result<Report> {
        self.engine.heeding_removal(self.engine.sync(Scope::All).await).await
    }

    /// Carries on with the attachments of messages whose `send` was cut off, and sends those.
    pub async fn resume_uploads(&self) -> Result<()> {
        let any_whole = self.engine.upload(None, HashMap::new(), None).await;
        if self.engine.heeding_removal(any_whole).await? { self.flush().await } else { Ok(()) }
    }

    /// Posts what is due, and fetches nothing. With nothing due it makes no request.
    ///
    /// This account's other devices hear of a change, such as a block or a message's new state,
    /// with this device's next request. Call this if there may be none for a while.
    pub async fn flush(&self) -> Result<()> {
        if self.store().read(|tx| crate::rules::expire::is_overdue(tx)).await? {
            return self.sync_messages().await.map(drop);
        }
        self.engine.heeding_removal(self.engine.flush(Scope::Spare).await).await.map(drop)
    }

    /// Drops every prekey secret and session, and publishes fresh prekeys. Conversations resume by
    /// themselves. A device does this unasked when it finds that its folder is a copy. Call it
    /// after restoring the image of a whole disk, in case the server cannot tell either.
    pub async fn reset(&self) -> Result<Report> {
        self.store().write(restores::start_afresh).await?;
        self.sync().await
    }

    /// Has the store open with `key` from now on. Other processes that have it open carry on, and
    /// a key file that it has already stays.
    ///
    /// The data is not encrypted anew. So whoever has an earlier copy of the folder, and the key of
    /// that time, can still open a later copy: after a theft, link a new device instead.
    pub async fn change_key(&self, key: StoreKey) -> Result<()> {
        self.store().change_key(key).await
    }

    fn store(&self) -> &Store {
        &self.engine.store
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.address())
    }
}
