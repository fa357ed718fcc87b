//! The requests that keep the server's prekeys in step with the store's.

use bytes::Bytes;
use kwaay_primitives::Digest;
use kwaay_proto::{Call, MAX_PAGE_ITEMS, Retire, Status, Stock, Upload};

use super::server::Answered;
use super::{Engine, Line};
use crate::error::{Error, Result};
use crate::rules::prekeys;
use crate::store::Tx;

/// How many seconds pass after a failed refill before anything but `sync` tries again.
const RETRY: i64 = 60;

/// What a stocktaking found.
pub(crate) struct Taken {
    /// The prekeys to retire.
    unwanted: Vec<Bytes>,
    pub sender_batches: Vec<Bytes>,
    /// The server's time.
    pub time: i64,
}

impl Engine {
    /// Tops up every pool, if one needs it. A failure is noted for the app and stops nothing else.
    pub async fn refill(&self) -> Result<()> {
        let look = |tx: &mut Tx<'_>| {
            Ok((
                tx.device.refill_at <= tx.now && prekeys::needs_refill(tx)?,
                prekeys::is_stock_known(tx),
            ))
        };
        let (true, is_known) = self.store.read(look).await? else { return Ok(()) };
        let refill = async {
            if !is_known {
                // First, since the server counts old prekeys too.
                self.retire(self.take_stock().await?).await?;
            }
            self.top_up().await
        };
        self.noting_failure(refill.await).await
    }

    /// Tops up every pool by what the store knows.
    pub(super) async fn publish_missing(&self) -> Result<()> {
        self.noting_failure(self.top_up().await).await
    }

    pub async fn take_stock(&self) -> Result<Taken> {
        self.restock(Status {}, None).await
    }

    /// Makes a call that gives the stock, and brings the store into line with that.
    pub(super) async fn restock(
        &self,
        call: impl Call<Result = Stock>,
        uploading: Option<Digest>,
    ) -> Result<Taken> {
        let since = self.store.read(|tx| Ok(tx.device.uploads)).await?;
        let Answered { result, stock, time } = self.exchange(&call).await?;
        let reconcile = move |tx: &mut Tx<'_>| {
            // The answer covers the upload itself, but none that another call has made meanwhile.
            let is_alone = tx.device.uploads == since;
            uploading.map_or(Ok(()), |batch| prekeys::uploaded(tx, &batch))?;
            let (since, sender_batches) =
                (if is_alone { tx.device.uploads } else { since }, result.sender_batches.clone());
            let unwanted = prekeys::reconcile(tx, result, stock, since)?;
            tx.device.stock_taken = tx.device.stock_taken.filter(|_| is_alone);
            Ok(Taken { unwanted, sender_batches, time })
        };
        self.store.note(reconcile).await
    }

    pub(super) async fn retire(&self, Taken { unwanted, .. }: Taken) -> Result<()> {
        for ids in unwanted.chunks(MAX_PAGE_ITEMS) {
            self.restock(Retire { prekey_ids: ids.to_vec(), all: false }, None).await?;
        }
        Ok(())
    }

    /// Each signed batch is a request of its own, so a broken line loses only one.
    async fn top_up(&self) -> Result<()> {
        self.store.write(|tx| prekeys::top_up(tx, Line::of(&tx.device).budget())).await?;
        let mut last = None;
        while let Some(upload) = self.store.read(|tx| tx.prekeys().next_upload()).await? {
            match self.restock(Upload { batch: upload.batch }, Some(upload.id)).await {
                Ok(taken) => last = Some(taken),
                Err(refusal @ Error::Refused(_)) => {
                    self.store.note(move |tx| tx.prekeys().refused(&upload.id)).await?;
                    return Err(refusal);
                }
                Err(error) => return Err(error),
            }
        }
        match last {
            Some(taken) => self.retire(taken).await,
            None => Ok(()),
        }
    }

    async fn noting_failure(&self, result: Result<()>) -> Result<()> {
        let failure = match result {
            Err(error) if !error.is_the_servers() => return Err(error),
            result => result.err(),
        };
        let note = move |tx: &mut Tx<'_>| {
            let failure = failure
                .inspect(|error| tx.remember_words(tx.me(), error))
                .map(|error| (&error).into());
            (tx.device.refill_failure, tx.device.refill_at) =
                (failure, failure.map_or(0, |_| tx.now + RETRY));
            Ok(())
        };
        self.store.note(note).await
    }
}
