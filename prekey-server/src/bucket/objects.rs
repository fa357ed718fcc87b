use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Error;

/// S3-compatible storage for the chunks of files. The feature `s3` provides its constructor.
#[derive(Clone)]
pub struct Bucket(pub(crate) Arc<dyn Objects>);

/// What the server asks of a bucket.
#[async_trait]
pub(crate) trait Objects: Send + Sync {
    async fn put(&self, file: i64, index: u32, bytes: Bytes) -> Result<(), Error>;

    async fn get(&self, file: i64, index: u32) -> Result<Option<Bytes>, Error>;

    /// Deletes all chunks of a file, those that the database does not know too.
    async fn erase(&self, file: i64) -> Result<(), Error>;
}

impl Bucket {
    /// Finds out whether it can be written, listed and deleted from.
    pub async fn check(&self) -> Result<(), Error> {
        // No file has the id 0.
        self.0.put(0, 0, Bytes::from_static(b"check")).await?;
        self.0.erase(0).await
    }
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bucket").finish_non_exhaustive()
    }
}
