use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use super::private_file;
use crate::StoreError;

const RETRY: Duration = Duration::from_millis(5);

/// A lock among all the processes and tasks that share a store. The system frees it when its
/// holder dies.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    /// Polls, because a thread blocked on the lock could not be cancelled.
    pub async fn take(folder: &Path, name: &str) -> Result<Self, StoreError> {
        let path = folder.join(name);
        let file = private_file(&path)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY).await,
                Err(TryLockError::Error(error)) => return Err(StoreError::file(path)(error)),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone would not free it while a forked child still has the descriptor.
        let _ = self.0.unlock();
    }
}
