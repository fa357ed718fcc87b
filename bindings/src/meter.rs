//! Progress is fetched and not called back, so that the app's code runs where its call does, and
//! may be slow or fail without harm.

use std::sync::Arc;

use tokio::sync::watch;

use crate::error::Result;
use crate::runtime::Runtime;

/// Give one to a call that uploads or downloads, and read it while that runs.
#[derive(Default, uniffi::Object)]
pub struct Meter(watch::Sender<Reading>);

#[derive(Default)]
struct Reading {
    unseen: Option<Progress>,
    is_finished: bool,
}

/// How far an upload or a download has got.
#[derive(uniffi::Record)]
pub struct Progress {
    /// The bytes that have been moved, in earlier tries too.
    pub done: u64,
    /// The bytes of all its files.
    pub total: u64,
}

#[uniffi::export]
impl Meter {
    /// A meter for one call.
    #[uniffi::constructor]
    pub fn new() -> Self {
        Self::default()
    }

    /// Waits for progress, and gives the latest. After `finish` and the last, it gives nothing.
    pub async fn next(&self) -> Result<Option<Progress>> {
        let reading = self.0.clone();
        let next = async move {
            let is_news = |now: &Reading| now.unseen.is_some() || now.is_finished;
            drop(reading.subscribe().wait_for(is_news).await);
            let mut progress = None;
            reading.send_modify(|now| progress = now.unseen.take());
            Ok(progress)
        };
        Runtime::of_this_process()?.run(next).await
    }

    /// Says that the call has ended.
    pub fn finish(&self) {
        self.0.send_modify(|now| now.is_finished = true);
    }
}

/// The client's callback for a meter.
pub(crate) fn feed(meter: Option<Arc<Meter>>) -> impl Fn(kwaay_client::Progress) + Send + Sync {
    move |kwaay_client::Progress { done, total, .. }| {
        if let Some(meter) = &meter {
            meter.0.send_modify(|now| now.unseen = Some(Progress { done, total }));
        }
    }
}
