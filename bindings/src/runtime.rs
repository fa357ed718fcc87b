//! Calls run on threads of our own. If the caller's event loop drove them, a loop that stalled or
//! ended in the middle of one would keep the store's locks.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::task::{Context, Wake, Waker};

use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;

use crate::error::{KwaayError, Result};
use crate::spendable::lock;

/// The threads of one process. A forked child has none of its parent's, and starts its own.
#[derive(Clone)]
pub(crate) struct Runtime {
    process: u32,
    handle: Handle,
    /// Set by [`before_exit`]. It is held for reading during each call back into the language.
    exiting: Arc<RwLock<bool>>,
}

impl Runtime {
    pub fn of_this_process() -> Result<Self> {
        static SHARED: Mutex<Option<Runtime>> = Mutex::new(None);
        let mut shared = lock(&SHARED);
        let process = std::process::id();
        if let Some(runtime) = shared.as_ref().filter(|runtime| runtime.process == process) {
            return Ok(runtime.clone());
        }
        let runtime = Builder::new_multi_thread().thread_name("kwaay").enable_all().build();
        let runtime = runtime
            .map_err(|error| KwaayError::InvalidState(format!("cannot start threads: {error}")))?;
        let handle = Box::leak(Box::new(runtime)).handle().clone();
        Ok(shared.insert(Self { process, handle, exiting: Arc::default() }).clone())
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
        let mut task = self.handle.spawn(work);
        let _stop = AbortOnDrop(task.abort_handle());
        let ended = if *self.exiting.read().unwrap_or_else(PoisonError::into_inner) {
            self.handle.block_on(task)
        } else {
            poll_fn(|context| {
                let caller = Caller { waker: context.waker().clone(), runtime: self.clone() };
                Pin::new(&mut task).poll(&mut Context::from_waker(&Arc::new(caller).into()))
            })
            .await
        };
        Ok(ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?)
    }
}

/// Waits for the calls back into the language that are under way, and allows no more: later calls
/// block instead. Python kills a thread that is in one when it shuts down, which would abort the
/// process.
#[uniffi::export]
pub fn before_exit() -> Result<()> {
    *Runtime::of_this_process()?.exiting.write().unwrap_or_else(PoisonError::into_inner) = true;
    Ok(())
}

struct Caller {
    waker: Waker,
    runtime: Runtime,
}

impl Wake for Caller {
    fn wake(self: Arc<Self>) {
        let exiting = self.runtime.exiting.read().unwrap_or_else(PoisonError::into_inner);
        if !*exiting {
            self.waker.wake_by_ref();
        }
    }
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
