//! A configuration that follows its files, so that a renewed certificate needs no restart.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Error;

/// The files are read again for a new connection, but no more often than this.
const RECHECK: Duration = Duration::from_secs(1);

/// Makes the configuration of the files' paths and contents.
type Configure<T> = fn(&[PathBuf], &[Vec<u8>]) -> Result<T, Error>;

pub(super) struct Reloading<T> {
    files: Vec<PathBuf>,
    configure: Configure<T>,
    loaded: Mutex<Loaded<T>>,
}

struct Loaded<T> {
    config: T,
    /// The outcome of the last read, good or bad, so that each change is logged once.
    seen: Result<[u8; 32], Error>,
    checked: Instant,
}

impl<T: Clone> Reloading<T> {
    pub fn new(files: Vec<PathBuf>, configure: Configure<T>) -> Result<Self, Error> {
        let contents = read(&files)?;
        let (config, seen) = (configure(&files, &contents)?, Ok(digest(&contents)));
        let loaded = Mutex::new(Loaded { config, seen, checked: Instant::now() });
        Ok(Self { files, configure, loaded })
    }

    /// The latest configuration that was valid.
    pub fn get(&self) -> T {
        let mut loaded = self.loaded.lock();
        if loaded.checked.elapsed() >= RECHECK {
            let contents = read(&self.files);
            let seen = contents.as_deref().map(digest).map_err(Clone::clone);
            if seen != loaded.seen {
                match contents.and_then(|contents| (self.configure)(&self.files, &contents)) {
                    Ok(config) => {
                        loaded.config = config;
                        tracing::info!("loaded the renewed certificate");
                    }
                    Err(error) => tracing::warn!(%error, "keeping the previous certificate"),
                }
            }
            (loaded.seen, loaded.checked) = (seen, Instant::now());
        }
        loaded.config.clone()
    }
}

fn read(files: &[PathBuf]) -> Result<Vec<Vec<u8>>, Error> {
    let read = |path: &PathBuf| {
        crate::pem::read(path)
            .map_err(|error| Error::Setup(format!("cannot read {}: {error}", path.display())))
    };
    files.iter().map(read).collect()
}

fn digest(contents: &[Vec<u8>]) -> [u8; 32] {
    let parts: Vec<_> = contents.iter().map(Vec::as_slice).collect();
    crate::state::DOMAIN.digest("certificate", &parts)
}
