//! Fetching an attachment. It grows in a hidden file, where a later try carries on, and gets its
//! name only once all of it is what the sender meant.

use std::fs;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kwaay_primitives::Digest;
use kwaay_proto::{CHUNK, Code, GetChunk, chunk_len};
use tempfile::TempPath;

use super::Engine;
use super::pipeline::Pipeline;
use crate::error::{FileError, Result};
use crate::format::{FileCipher, file_digest};
use crate::store::{Lock, blocking};
use crate::{Attachment, Progress, platform};

/// The most bytes of a name's stem and of its ending.
const STEM: usize = 200;
const ENDING: usize = 32;

/// The hidden file, and the digests of the chunks in it.
struct Part {
    path: PathBuf,
    lock: Lock,
    digests: Vec<Digest>,
}

impl Engine {
    pub async fn download(
        &self,
        attachment: &Attachment,
        folder: &Path,
        tell: impl Fn(Progress),
    ) -> Result<PathBuf> {
        let (file, digest, total) = (attachment.file, attachment.digest, attachment.length);
        // Under a name that the sender cannot know.
        let name = self.store.read(move |tx| tx.settings().keyed_digest(&[&file, &digest])).await?;
        let path = folder.join(format!(".kwaay-{}.part", hex::encode(&name[..12])));
        let cipher = Arc::new(FileCipher::new(&attachment.key, total));
        let resuming = Arc::clone(&cipher);
        let mut part =
            blocking(move || Ok(Part::resume(&path, &resuming).map_err(FileError::io(&path))?))
                .await?;

        let missing = part.digests.len() as u32..cipher.chunks;
        let mut chunks = Pipeline::new(
            missing.map(move |index| self.get(attachment, Arc::clone(&cipher), index)),
        );
        loop {
            tell(Progress { done: total.min((part.digests.len() * CHUNK) as u64), total });
            match chunks.next().await {
                Ok(Some((chunk, digest))) => {
                    part = blocking(move || part.append(&chunk, digest)).await?
                }
                Ok(None) => break,
                Err(error @ crate::Error::File(_)) => return Err(part.discard(error)),
                Err(error) => return Err(error),
            }
        }
        if file_digest(&part.digests) != digest {
            return Err(part.discard(FileError::Damaged.into()));
        }
        let (folder, name) = (folder.to_owned(), attachment.name.clone());
        blocking(move || Ok(part.finish(&folder, &name).map_err(FileError::io(&folder))?)).await
    }

    async fn get(
        &self,
        attachment: &Attachment,
        cipher: Arc<FileCipher>,
        index: u32,
    ) -> Result<(Vec<u8>, Digest)> {
        let bytes = match self.call(GetChunk { file: attachment.file.to_vec().into(), index }).await
        {
            Err(error) if error.code() == Some(Code::UnknownFile) => {
                return Err(FileError::Expired.into());
            }
            answer => answer?.bytes,
        };
        let has_length = chunk_len(attachment.length, index) == Some(bytes.len());
        let open = move || {
            let mut chunk = Vec::from(bytes);
            let digest =
                cipher.open(index, &mut chunk).filter(|_| has_length).ok_or(FileError::Damaged)?;
            Ok((chunk, digest))
        };
        blocking(open).await
    }
}

impl Part {
    /// A call that was cancelled holds the file until its last write ends, so this waits a little.
    fn lock(path: &Path) -> io::Result<Lock> {
        for _ in 0..100 {
            match Lock::try_take(platform::private_file(path)?)? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(std::time::Duration::from_millis(20)),
            }
        }
        Err(io::Error::new(ErrorKind::WouldBlock, "another process is downloading this attachment"))
    }

    /// Encrypting the whole chunks again gives their digests.
    fn resume(path: &Path, cipher: &FileCipher) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut lock = Self::lock(path)?;
        let whole = (lock.0.metadata()?.len() / CHUNK as u64).min(u64::from(cipher.chunks) - 1);
        let (mut chunk, mut digests) = (Vec::new(), Vec::new());
        for index in 0..whole as u32 {
            chunk.resize(CHUNK, 0);
            lock.0.read_exact(&mut chunk)?;
            digests.push(cipher.seal(index, &mut chunk));
        }
        lock.0.set_len(whole * CHUNK as u64)?;
        lock.0.seek(SeekFrom::End(0))?;
        Ok(Self { path: path.into(), lock, digests })
    }

    fn append(mut self, chunk: &[u8], digest: Digest) -> Result<Self> {
        self.lock.0.write_all(chunk).map_err(FileError::io(&self.path))?;
        self.digests.push(digest);
        Ok(self)
    }

    fn discard(self, error: crate::Error) -> crate::Error {
        let _ = fs::remove_file(&self.path);
        error
    }

    /// Gives it the first free name.
    fn finish(self, folder: &Path, name: &str) -> io::Result<PathBuf> {
        self.lock.0.sync_data()?;
        let (mut part, mut copy) = (TempPath::try_from_path(&self.path)?, 0);
        loop {
            let target = folder.join(safe_name(name, copy));
            match part.persist_noclobber(&target) {
                Ok(()) => return platform::sync_folder(folder).map(|()| target),
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {
                    (part, copy) = (taken.path, copy + 1)
                }
                Err(failed) => return Err(failed.error),
            }
        }
    }
}

/// A name that stays in its folder, is neither hidden nor an option, and cannot steer a terminal.
fn safe_name(name: &str, copy: u32) -> String {
    let is_steering = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default().replace(is_steering, "_");
    let options = sanitize_filename::Options { windows: true, truncate: false, replacement: "_" };
    let name =
        sanitize_filename::sanitize_with_options(last.trim_start_matches(['.', '-', ' ']), options);
    let (stem, ending) = name
        .split_at(name.rfind('.').filter(|dot| name.len() - dot <= ENDING).unwrap_or(name.len()));
    let stem = Some(&stem[..stem.floor_char_boundary(STEM)])
        .filter(|stem| !stem.is_empty())
        .unwrap_or("attachment");
    if copy == 0 { format!("{stem}{ending}") } else { format!("{stem} ({copy}){ending}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_senders_name_is_only_ever_a_plain_file_name() {
        for (sent, saved) in [
            ("plan.pdf", "plan.pdf"),
            ("../../.ssh/authorized_keys", "authorized_keys"),
            ("C:\\a\\.bashrc", "bashrc"),
            ("..", "attachment"),
            ("", "attachment"),
            ("-rf", "rf"),
            ("a\x1b[2J\u{202e}fdp.exe", "a_[2J_fdp.exe"),
            ("NUL", "_"),
        ] {
            assert_eq!(safe_name(sent, 0), saved);
        }
        assert_eq!(safe_name("plan.pdf", 2), "plan (2).pdf");
        assert!(safe_name(&format!("{}.txt", "é".repeat(125)), u32::MAX).len() <= 255);
    }
}
