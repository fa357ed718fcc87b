//! What depends on the operating system.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

/// Makes a folder, and its parents, that only its owner can enter.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens or makes a file that only its owner can read.
pub(crate) fn private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).truncate(false).read(true).write(true).mode(0o600).open(path)
}

/// Makes the names in a folder durable.
pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// The bytes that can still be written on the disk of `path`. If that is not known, many.
pub(crate) fn free_space(path: &Path) -> u64 {
    // Some file systems say zero for both.
    let stats = fs4::statvfs(path).ok().filter(|stats| stats.total_space() > 0);
    stats.map_or(u64::MAX, |stats| stats.available_space())
}

/// What a copy of a file does not share with it. Times are in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Fingerprint {
    pub inode: Option<i64>,
    pub born: Option<i64>,
    pub changed: Option<i64>,
}

impl From<Metadata> for Fingerprint {
    fn from(file: Metadata) -> Self {
        let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            inode: Some(file.ino().cast_signed()),
            born: born.map(|born| born.as_nanos() as i64),
            changed: Some(file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec())),
        }
    }
}
