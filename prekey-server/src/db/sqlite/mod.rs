//! SQLite: a few readers, and one writer that commits the waiting jobs together.

mod connection;
mod lock;
mod migrate;
mod readers;
mod space;
mod writer;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use connection::{blocking, connect, create_private};
pub(super) use readers::Readers;
use space::{Room, Space};
use writer::Queue;
pub(super) use writer::Writer;

use super::settings::Settings;
use super::version::VersionGuard;
use crate::error::Error;

pub(super) struct Sqlite {
    pub path: PathBuf,
    pub readers: Arc<Readers>,
    pub room: Arc<Room>,
    queue: Queue,
}

impl Sqlite {
    pub async fn open(
        path: &Path,
        settings: Settings,
        version: Arc<VersionGuard>,
    ) -> Result<Self, Error> {
        let missing = |error: io::Error| error.kind() == io::ErrorKind::NotFound;
        if !settings.create && path.metadata().map_or_else(missing, |file| file.len() == 0) {
            return Err(version.unused());
        }
        let path = find(path, settings.create).map_err(Error::database)?;
        blocking(move || Self::start(path, settings, version)).await?
    }

    fn start(path: PathBuf, settings: Settings, version: Arc<VersionGuard>) -> Result<Self, Error> {
        let mut writing = connect(&path)?;
        writing.pragma_update(None, "synchronous", if settings.sync { "FULL" } else { "OFF" })?;
        migrate::migrate(&mut writing, &path, &version)?;
        writing.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864;
            PRAGMA wal_autocheckpoint = 4096; PRAGMA cache_size = -16384",
        )?;
        let readers = Arc::new(Readers::new(&path, version.clone())?);
        let room = Arc::<Room>::default();
        let space = Space::new(path.clone(), room.clone());
        let queue = Queue::start(writing, space, version)?;
        Ok(Self { path, readers, room, queue })
    }

    pub async fn write<T, E, F>(
        &self,
        job: impl FnOnce(Writer) -> F + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.queue.write(job).await
    }

    pub async fn serve_alone(&self) -> Result<(), Error> {
        let (path, room) = (self.path.clone(), self.room.clone());
        blocking(move || room.keep_spare_in(|| lock::Lock::take(&path))).await?
    }

    pub async fn close(&self) {
        // The writer goes last, and so folds the log into the file.
        self.readers.close().await;
        self.queue.close().await;
        self.room.release();
    }
}

/// The file's one true path, which is never taken for `:memory:` or a URI.
fn find(path: &Path, create: bool) -> io::Result<PathBuf> {
    if create {
        create_private(path)?;
    }
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is a folder, not a file"));
    }
    path.canonicalize()
}
