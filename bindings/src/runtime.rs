//! Calls run on threads of our own. If the caller's event loop drove them, a loop that stalled or
//! ended in the middle of one would keep the store's locks.

use std::sync::{Mutex, PoisonError};

use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;

use crate::error::{KwaayError, Result};

/// The threads of one process. A forked child has none of its parent's, and starts its own.
#[derive(Clone)]
pub(crate) struct Runtime {
    process: u32,
    handle: Handle,
}

impl Runtime {
    pub fn of_this_process() -> Result<Self> {
        static SHARED: Mutex<Option<Runtime>> = Mutex::new(None);
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let process = std::process::id();
        if let Some(runtime) = shared.as_ref().filter(|runtime| runtime.process == process) {
            return Ok(runtime.clone());
        }
        let runtime = Builder::new_multi_thread().thread_name("kwaay").enable_all().build();
        let runtime = runtime
            .map_err(|error| KwaayError::InvalidState(format!("cannot start threads: {error}")))?;
        let handle = Box::leak(Box::new(runtime)).handle().clone();
        Ok(shared.insert(Self { process, handle }).clone())
    }

    /// Runs `work`, and stops it if the caller is cancelled.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, kwaay_client::Error>> + Send + 'static,
    ) -> Result<T> {
        if self.process != std::process::id() {
            let why = "this client was opened before a fork; open the folder again in this process";
            return Err(KwaayError::InvalidState(why.into()));
        }
        let task = self.handle.spawn(work);
        let _stop = AbortOnDrop(task.abort_handle());
        Ok(task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?)
    }
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
