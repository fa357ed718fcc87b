//! An attachment's ciphertext, in the device's folder until the server has all of it. The user's
//! file is read once, so it may change or go as soon as `send` has returned.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;
use std::sync::{Mutex, PoisonError};
use std::thread;

use kwaay_primitives::Digest;
use kwaay_primitives::aead::TAG_LEN;
use kwaay_proto::{CHUNK, MAX_FILE, chunk_len};
use sha2::{Digest as _, Sha256};

use crate::draft::Source;
use crate::error::{FileError, Result};
use crate::format::{FileCipher, file_digest};
use crate::store::{FileId, Lock, Tx};
use crate::{Attachment, StoreError, platform};

const PREFIX: &str = "upload-";

/// While it lives, no other process uploads or removes it.
pub(crate) struct Spool {
    path: PathBuf,
    lock: Mutex<Lock>,
    /// Whether a queued message needs it. If not, dropping it removes it.
    pub is_needed: bool,
}

impl Spool {
    /// Encrypts a file. With `digests` it also gives the SHA-256 of the plaintext.
    pub fn create(
        folder: &Path,
        source: &Source,
        (file, key): (FileId, [u8; 32]),
        digests: bool,
    ) -> Result<(Self, Attachment, Digest)> {
        let read_error = |error| FileError::io(&source.path)(error);
        let before = check(&source.path)?;
        let mut input = File::open(&source.path).map_err(read_error)?;
        let path = path(folder, &file);
        let created = platform::private_file(&path)
            .and_then(|output| Lock::try_take(output)?.ok_or(ErrorKind::WouldBlock.into()));
        let spool =
            Self { lock: created.map_err(StoreError::file(&path))?.into(), path, is_needed: false };

        let (length, mut plain) = (before.len(), Sha256::new());
        let cipher = FileCipher::new(&key, length);
        // One thread reads and encrypts, while another writes.
        let (queue, sealed) = sync_channel::<Vec<u8>>(4);
        let (chunks, written) = thread::scope(|scope| {
            let writer = scope.spawn(|| spool.write(sealed.into_iter(), folder));
            let mut seal = |index| {
                let mut chunk = vec![0; chunk_len(length, index).unwrap_or(TAG_LEN)];
                chunk.truncate(chunk.len() - TAG_LEN);
                input.read_exact(&mut chunk)?;
                plain.update(if digests { &chunk[..] } else { &[] });
                let digest = cipher.seal(index, &mut chunk);
                queue.send(chunk).map(|()| digest).map_err(io::Error::other)
            };
            let chunks: io::Result<Vec<_>> = (0..cipher.chunks).map(&mut seal).collect();
            drop(queue);
            (chunks, writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        written.map_err(StoreError::file(&spool.path))?;
        let after = input.metadata().map_err(read_error)?;
        let has_more = input.read(&mut [0]).map_err(read_error)? > 0;
        if has_more || (after.len(), after.modified().ok()) != (length, before.modified().ok()) {
            return Err(FileError::Changed(source.path.clone()).into());
        }
        let (name, media_type) = (source.name.clone(), Some(source.media_type.clone()));
        let attachment = Attachment {
            name,
            media_type,
            length,
            file,
            key,
            digest: file_digest(&chunks.map_err(read_error)?),
        };
        Ok((spool, attachment, plain.finalize().into()))
    }

    /// `None` while another process has it.
    pub fn open(folder: &Path, file: &FileId) -> io::Result<Option<Self>> {
        let path = path(folder, file);
        Ok(Lock::try_take(File::open(&path)?)?.map(|lock| Self {
            path,
            lock: lock.into(),
            is_needed: true,
        }))
    }

    pub fn chunk(&self, length: u64, index: u32) -> io::Result<Vec<u8>> {
        let mut chunk = vec![0; chunk_len(length, index).unwrap_or(0)];
        let file = &mut self.lock.lock().unwrap_or_else(PoisonError::into_inner).0;
        file.seek(SeekFrom::Start(u64::from(index) * (CHUNK + TAG_LEN) as u64))?;
        file.read_exact(&mut chunk).map(|()| chunk)
    }

    pub fn remove(folder: &Path, file: &FileId) {
        let _ = fs::remove_file(path(folder, file));
    }

    fn write(&self, mut chunks: impl Iterator<Item = Vec<u8>>, folder: &Path) -> io::Result<()> {
        let file = &mut self.lock.lock().unwrap_or_else(PoisonError::into_inner).0;
        chunks.try_for_each(|chunk| file.write_all(&chunk))?;
        file.sync_data()?;
        platform::sync_folder(folder)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if !self.is_needed {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Refuses what cannot be attached, before any work is done.
pub(crate) fn check(path: &Path) -> Result<fs::Metadata> {
    let file = fs::metadata(path).map_err(FileError::io(path))?;
    if !file.is_file() {
        return Err(FileError::io(path)(io::Error::other("it is not a regular file")).into());
    }
    if file.len() > MAX_FILE { Err(FileError::TooLarge(path.into()).into()) } else { Ok(file) }
}

/// Removes those that a crash has left, or whose messages have ended.
pub(super) fn remove_unused(tx: &Tx<'_>, folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let file =
            name.to_str().and_then(|name| hex::FromHex::from_hex(name.strip_prefix(PREFIX)?).ok());
        if let Some(file) = file
            && !tx.files().contains(&file)?
            && let Ok(Some(mut spool)) = Spool::open(folder, &file)
        {
            spool.is_needed = false;
        }
    }
    Ok(())
}

fn path(folder: &Path, file: &FileId) -> PathBuf {
    folder.join(format!("{PREFIX}{}", hex::encode(file)))
}
