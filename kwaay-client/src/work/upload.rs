//! Bringing attachments to the server. A message is addressed only once all of its are whole there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kwaay_proto::{CHUNK, Chunks, Code, DropFile, PutChunk, chunk_count};

use super::pipeline::Pipeline;
use super::{Engine, Spool};
use crate::attachment::OnProgress;
use crate::error::{Error, Result};
use crate::rules::policy::MAX_PAUSE;
use crate::rules::{outbox, queue};
use crate::store::{FileId, FileRow, Tx, blocking};
use crate::{Cause, Progress, StoreError};

/// The least seconds before a refused file is tried again.
const RETRY: u32 = 60;

impl Engine {
    /// Uploads what is due, of one message or of all, and tells whether any became whole. `fresh`
    /// has the files that the server has nothing of.
    pub async fn upload(
        &self,
        message: Option<i64>,
        mut fresh: HashMap<FileId, Spool>,
        tell: Option<OnProgress>,
    ) -> Result<bool> {
        let mut files = self.store.read(|tx| tx.files().due()).await?;
        files.retain(|file| message.is_none_or(|message| message == file.message));
        let mut progress = Progress { done: 0, total: files.iter().map(|file| file.length).sum() };
        let mut advance = |bytes| {
            progress.done += bytes;
            tell.iter().for_each(|tell| tell(progress));
        };
        let mut any_whole = false;
        for file in files {
            let outcome = self.upload_file(file, fresh.remove(&file.id), &mut advance).await;
            let is_whole = outcome.as_ref().is_ok_and(|&is_whole| is_whole);
            if !self
                .store
                .write(move |tx| {
                    settle(tx, &file, outcome).and_then(|()| tx.files().contains(&file.id))
                })
                .await?
            {
                Spool::remove(&self.store.folder, &file.id);
            }
            any_whole |= is_whole;
        }
        Ok(any_whole)
    }

    /// Frees the room of files that will not be sent. If the server is away, they expire there.
    pub async fn withdraw(&self, files: &[FileId]) {
        files.iter().for_each(|file| Spool::remove(&self.store.folder, file));
        for file in files {
            if self.call(DropFile { file: file.to_vec().into() }).await.is_err() {
                break;
            }
        }
    }

    /// `false` if another process has it, or its message has ended.
    async fn upload_file(
        &self,
        file: FileRow,
        fresh: Option<Spool>,
        advance: &mut impl FnMut(u64),
    ) -> Result<bool> {
        let (spool, present) = match fresh {
            Some(spool) => (spool, HashSet::new()),
            None => match Spool::open(&self.store.folder, &file.id)
                .map_err(StoreError::file(&self.store.folder))?
            {
                Some(spool) => (
                    spool,
                    HashSet::from_iter(
                        self.call(Chunks { file: file.id.to_vec().into() }).await?.indexes,
                    ),
                ),
                None => return Ok(false),
            },
        };
        let size = |index: u32| (file.length - u64::from(index) * CHUNK as u64).min(CHUNK as u64);
        let (there, missing): (Vec<u32>, Vec<u32>) =
            (0..chunk_count(file.length) as u32).partition(|index| present.contains(index));
        advance(there.into_iter().map(size).sum());
        let spool = Arc::new(spool);
        let mut chunks = Pipeline::new(
            missing.into_iter().map(move |index| self.put(Arc::clone(&spool), file, index)),
        );
        while let Some(index) = chunks.next().await? {
            if !self.store.read(move |tx| tx.files().contains(&file.id)).await? {
                return Ok(false);
            }
            advance(size(index));
        }
        Ok(true)
    }

    async fn put(
        &self,
        spool: Arc<Spool>,
        FileRow { id, length, .. }: FileRow,
        index: u32,
    ) -> Result<u32> {
        let folder = self.store.folder.clone();
        let bytes =
            blocking(move || Ok(spool.chunk(length, index).map_err(StoreError::file(folder))?))
                .await?;
        self.call(PutChunk { file: id.to_vec().into(), length, index, bytes: bytes.into() })
            .await
            .map(|_| index)
    }
}

fn settle(tx: &mut Tx<'_>, file: &FileRow, outcome: Result<bool>) -> Result<()> {
    match outcome {
        _ if !tx.files().contains(&file.id)? => Ok(()),
        Ok(true) => tx.files().remove(&file.id).and_then(|()| queue::release(tx, file.message)),
        Ok(false) => Ok(()),
        Err(error) if error.code() == Some(Code::TooLarge) => {
            outbox::end_message(tx, file.message, Cause::TooLarge)
        }
        // A backup of the folder may be from after the file was uploaded and removed.
        Err(Error::Store(StoreError::File { source, .. })) if is_lost(&source) => {
            outbox::end_message(tx, file.message, Cause::Store)
        }
        Err(error @ Error::Refused(_)) => {
            let pause = if let Error::Refused(refusal) = &error { refusal.retry_after } else { 0 };
            tx.files().put_off(
                &file.id,
                tx.now + i64::from(pause.clamp(RETRY, MAX_PAUSE)),
                (&error).into(),
            )
        }
        Err(error) => Err(error),
    }
}

fn is_lost(error: &std::io::Error) -> bool {
    matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::UnexpectedEof)
}
