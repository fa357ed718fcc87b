use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::connection::create_private;
use crate::error::Error;

/// A file beside the database, locked by the one process that serves it, and removed on drop. The
/// database itself will not do: closing a handle of it would release SQLite's own locks.
pub(super) struct Lock {
    pub file: File,
    path: PathBuf,
}

impl Lock {
    pub fn take(database: &Path) -> Result<Self, Error> {
        let mut path = database.as_os_str().to_owned();
        path.push("-lock");
        let path = PathBuf::from(path);
        let failed = |cause| Error::Setup(format!("cannot lock {}: {cause}", path.display()));
        loop {
            create_private(&path).map_err(failed)?;
            let file = File::options().write(true).open(&path).map_err(failed)?;
            match file.try_lock() {
                Ok(()) if path.exists() => return Ok(Self { file, path }),
                // The last holder removed it just now.
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::InUse(database.display().to_string()));
                }
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}
