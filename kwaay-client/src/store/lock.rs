use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use crate::{StoreError, platform};

const RETRY: Duration = Duration::from_millis(5);

/// A lock on a file, among all the processes and tasks that share a store. The system frees it
/// when its holder dies.
#[derive(Debug)]
pub(crate) struct Lock(pub File);

impl Lock {
    /// Polls, because a thread blocked on the lock could not be cancelled.
    pub async fn take(path: &Path) -> Result<Self, StoreError> {
        loop {
            match platform::private_file(path).and_then(Self::try_take) {
                Ok(Some(lock)) => return Ok(lock),
                Ok(None) => tokio::time::sleep(RETRY).await,
                Err(error) => return Err(StoreError::file(path)(error)),
            }
        }
    }

    /// `None` if another holds it.
    pub fn try_take(file: File) -> io::Result<Option<Self>> {
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone would not free it while a forked child still has the descriptor.
        let _ = self.0.unlock();
    }
}
