//! Calls run on threads of our own. If the caller's event loop drove them, a loop that stalled or
//! ended in the middle of one would keep the store's locks.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError, RwLock, mpsc};
use std::task::{Context, Wake, Waker};
use std::{io, mem, process, thread};

use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;

use crate::error::{Fault, Result};
use crate::spendable::lock;

/// The threads of one process. A forked child has none of its parent's, and starts its own.
pub(crate) struct Runtime {
    process: u32,
    pub handle: Handle,
    /// To the one thread that calls back into the language. That can mean waiting for Python's
    /// global lock, which must not hold up the threads that do the work.
    callers: mpsc::Sender<Waker>,
    /// Set by [`before_exit`]. It is held for reading during each call back into the language.
    exiting: RwLock<bool>,
}

impl Runtime {
    pub fn of_this_process() -> Result<&'static Self> {
        static SHARED: Mutex<Option<&Runtime>> = Mutex::new(None);
        let mut shared = lock(&SHARED);
        if let Some(runtime) = shared.filter(|runtime| runtime.is_here()) {
            return Ok(runtime);
        }
        let runtime = Self::start()
            .map_err(|error| Fault::Other.error(format!("cannot start threads: {error}")))?;
        Ok(shared.insert(runtime))
    }

    fn start() -> io::Result<&'static Self> {
        let threads = Builder::new_multi_thread().thread_name("kwaay").enable_all().build()?;
        let handle = Box::leak(Box::new(threads)).handle().clone();
        let (callers, woken) = mpsc::channel::<Waker>();
        let runtime = Self { process: process::id(), handle, callers, exiting: false.into() };
        let runtime: &Self = Box::leak(Box::new(runtime));
        thread::Builder::new().name("kwaay-wake".into()).spawn(move || {
            for caller in woken {
                let exiting = runtime.exiting.read().unwrap_or_else(PoisonError::into_inner);
                if !*exiting {
                    caller.wake();
                }
            }
        })?;
        Ok(runtime)
    }

    /// Runs `work`, and stops it if the caller is cancelled.
    pub async fn run<T: Send + 'static>(
        &'static self,
        work: impl Future<Output = Result<T, kwaay_client::Error>> + Send + 'static,
    ) -> Result<T> {
        let mut task = self.handle.spawn(work);
        let _stop = self.own(AbortOnDrop(task.abort_handle()));
        let ended = if *self.exiting.read().unwrap_or_else(PoisonError::into_inner) {
            self.handle.block_on(task)
        } else {
            poll_fn(|context| {
                let caller = Caller { waker: context.waker().clone(), runtime: self };
                Pin::new(&mut task).poll(&mut Context::from_waker(&Arc::new(caller).into()))
            })
            .await
        };
        Ok(ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?)
    }

    pub fn own<T>(&'static self, value: T) -> Owned<T> {
        Owned { value: Some(value), runtime: self }
    }

    fn is_here(&self) -> bool {
        self.process == process::id()
    }
}

/// What only the process that made it may use or drop. A forked child shares its files, its sockets
/// and the kernel's list of those that the runtime waits for.
pub(crate) struct Owned<T> {
    value: Option<T>,
    pub runtime: &'static Runtime,
}

impl<T> Owned<T> {
    pub fn get(&self) -> Result<&T> {
        let why = "this client was opened before a fork; open the folder again in this process";
        let value = self.value.as_ref().filter(|_| self.runtime.is_here());
        value.ok_or_else(|| Fault::Forked.error(why))
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.runtime.is_here() {
            mem::forget(self.value.take());
        }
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
    runtime: &'static Runtime,
}

impl Wake for Caller {
    fn wake(self: Arc<Self>) {
        // The receiver lives as long as the process.
        let _ = self.runtime.callers.send(self.waker.clone());
    }
}

struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
