//! Telling the app why a call takes long.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

/// A shorter wait is not worth a word.
const NOTICEABLE: Duration = Duration::from_secs(2);

/// What a call has been waiting for, for two seconds. See [`Builder::on_delay`](crate::Builder::on_delay).
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[non_exhaustive]
pub enum Delay {
    /// The server, or the line to it.
    #[strum(to_string = "waiting for the server")]
    Server,
    /// The disk, or a transaction of another process.
    #[strum(
        to_string = "waiting for the disk, or for another process that is writing to this folder"
    )]
    Store,
    /// Another process that holds the unread messages.
    #[strum(to_string = "waiting for another process that is reading this folder's messages")]
    Reader,
    /// Another process that registers a device in this folder.
    #[strum(to_string = "waiting for another process that is setting up this folder")]
    Setup,
}

/// Whom to tell.
#[derive(Clone, Default)]
pub(crate) struct Delays(pub Option<Arc<dyn Fn(Delay) + Send + Sync>>);

impl Delays {
    pub async fn watch<T>(&self, delay: Delay, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Some(tell) = &self.0 {
            match tokio::time::timeout(NOTICEABLE, &mut work).await {
                Ok(done) => return done,
                Err(_) => tell(delay),
            }
        }
        work.await
    }
}
