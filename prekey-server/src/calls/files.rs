//! Who may store, read and drop the chunks of a file.

use std::time::Duration;

use kwaay_proto::{self as proto, Code, Done, chunk_len};

use super::caller::Caller;
use crate::db::{Sql, params};
use crate::error::{Fault, Outcome};
use crate::state::DOMAIN;
use crate::{Error, files};

/// A smaller file counts as this large, which bounds an account's rows.
const LEAST: usize = 64 << 10;

/// A row of `files` that is not dropped.
struct File {
    id: i64,
    /// Whether it is of the caller's account.
    own: bool,
    length: i64,
    expired: bool,
}

impl Caller {
    pub(super) async fn put_chunk(self, call: proto::PutChunk) -> Outcome<Done> {
        let (hash, proto::PutChunk { length, index, bytes, .. }) = (hash(&call.file)?, call);
        let max = self.limits().file_quota.min(self.limits().file_bytes as u64);
        if length > max {
            return Err(Fault::new(Code::TooLarge, format!("a file has at most {max} bytes")));
        }
        let size = bytes.len();
        if chunk_len(length, index) != Some(size) {
            let why = format!("a file of {length} bytes has no chunk {index} of {size} bytes");
            return Err(Fault::invalid(why));
        }

        let length = length as i64;
        let file = match self.live_file(&hash).await? {
            Some(file) => file,
            None => {
                self.write(move |me, sql| async move { me.begin_file(&sql, &hash, length).await })
                    .await?
            }
        };
        if !file.own || file.length != length {
            return Err(Fault::invalid("another file has this id"));
        }
        // A stored chunk never changes, in a bucket as little as in the database.
        let select = "SELECT 1 FROM chunks WHERE file = $1 AND seq = $2";
        if self.read().maybe::<()>(select, params![file.id, index]).await?.is_none() {
            files::put(&self.state, (file.id, index), bytes, self.file_expiry()).await?;
            self.state.metrics.file_bytes("uploaded", size as u64);
        }
        Ok(Done {})
    }

    pub(super) async fn chunks(self, call: proto::Chunks) -> Outcome<proto::ChunkList> {
        let Some(file) = self.live_file(&hash(&call.file)?).await?.filter(|file| file.own) else {
            return Ok(proto::ChunkList::default());
        };
        let select = "SELECT seq FROM chunks WHERE file = $1 ORDER BY seq";
        let stored: Vec<(i64,)> = self.read().all(select, params![file.id]).await?;
        Ok(proto::ChunkList { indexes: stored.into_iter().map(|(seq,)| seq as u32).collect() })
    }

    pub(super) async fn get_chunk(self, call: proto::GetChunk) -> Outcome<proto::Chunk> {
        let unknown = || {
            let why = "the server has no such file or chunk; it may have expired or been removed";
            Fault::new(Code::UnknownFile, why)
        };
        let file = self.live_file(&hash(&call.file)?).await?.ok_or_else(unknown)?;
        let bytes = files::get(&self.state, file.id, call.index).await?.ok_or_else(unknown)?;
        self.state.metrics.file_bytes("downloaded", bytes.len() as u64);
        Ok(proto::Chunk { bytes })
    }

    pub(super) async fn drop_file(self, call: proto::DropFile) -> Outcome<Done> {
        if let Some(file) = self.live_file(&hash(&call.file)?).await?.filter(|file| file.own) {
            files::discard(&self.state, file.id, i64::MAX).await?;
        }
        Ok(Done {})
    }

    /// Charges a new file to the caller's account, unless another call was first.
    async fn begin_file(&self, sql: &Sql, hash: &[u8; 32], length: i64) -> Outcome<File> {
        let (account, now) = (&self.address.account, self.state.now());
        sql.lock::<()>("SELECT 1 FROM accounts WHERE name = $1", params![account]).await?;
        self.lock(sql).await?;
        let mut id = self.state.keyed_hash("file", &[hash, &self.state.micros().to_be_bytes()]);
        loop {
            match self.find_file(sql, hash).await? {
                Some(file) if file.expired => _ = files::give_up(sql, file.id, now, now).await?,
                Some(file) => return Ok(file),
                None => {}
            }
            self.check_quota(sql, length).await?;
            let insert = "INSERT INTO files VALUES ($1, $2, $3, $4, $5, 0)
                ON CONFLICT DO NOTHING RETURNING id";
            let with = params![id, hash, account, length, self.file_expiry()];
            if sql.maybe::<()>(insert, with).await?.is_some() {
                self.state.metrics.file_bytes("begun", length as u64);
                return Ok(File { id, own: true, length, expired: false });
            }
            // Either the id is taken, or another account has just taken the hash.
            id = id % i64::MAX + 1;
        }
    }

    async fn check_quota(&self, sql: &Sql, length: i64) -> Outcome<()> {
        let select = "SELECT CAST(COALESCE(sum(CASE WHEN length < $3 THEN $3 ELSE length END), 0)
                AS BIGINT)
            FROM files WHERE account = $1 AND length(account) > 0 AND expires > $2";
        let with = params![&self.address.account, self.state.now(), LEAST];
        let ((used,), quota): ((i64,), _) =
            (sql.one(select, with).await?, self.limits().file_quota);
        if (used + length) as u64 > quota {
            let why = format!(
                "this account's files take {used} of its {quota} bytes until some expire, and this \
                 one has {length}"
            );
            return Err(Fault::later(Code::OverQuota, Duration::from_secs(60), why));
        }
        Ok(())
    }

    async fn live_file(&self, hash: &[u8; 32]) -> Result<Option<File>, Error> {
        Ok(self.find_file(self.read(), hash).await?.filter(|file| !file.expired))
    }

    async fn find_file(&self, sql: &Sql, hash: &[u8; 32]) -> Result<Option<File>, Error> {
        let select = "SELECT id, account = $2, length, expires <= $3 FROM files
            WHERE hash = $1 AND dropped = 0";
        let found = sql.maybe(select, params![hash, &self.address.account, self.state.now()]);
        Ok(found.await?.map(|(id, own, length, expired)| File { id, own, length, expired }))
    }

    fn file_expiry(&self) -> i64 {
        self.state.now().saturating_add_unsigned(self.limits().mailbox_age.as_secs())
    }
}

/// What is stored of a file's id, since that lets anyone download it.
fn hash(file: &[u8]) -> Outcome<[u8; 32]> {
    if file.len() != 32 {
        return Err(Fault::invalid("a file's id has 32 bytes"));
    }
    Ok(DOMAIN.digest("file", &[file]))
}
