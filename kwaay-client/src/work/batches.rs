//! The requests around opening prekeys.

use futures_util::future::try_join_all;
use kwaay_core::PrekeyId;
use kwaay_proto::{Acknowledge, Seal};

use super::Engine;
use crate::OpenedBatch;
use crate::error::Result;
use crate::rules::{batches, open, prekeys};
use crate::store::{Kind, Prekey, Tx};

/// Fetching a sealed batch can bring handshakes for further prekeys. After this many rounds those
/// are left to the next sync.
const ROUNDS: usize = 4;

impl Engine {
    /// Opens every prekey that has handshakes waiting, and then the messages behind them.
    pub async fn open_batches(&self) -> Result<Vec<OpenedBatch>> {
        let mut opened = Vec::new();
        for _ in 0..ROUNDS {
            let look =
                |tx: &mut Tx<'_>| Ok((tx.incoming().any()?, tx.incoming().waiting_prekeys()?));
            let (true, waiting) = self.store.read(look).await? else { break };
            self.seal(&waiting).await?;
            let mut prekeys: Vec<_> = waiting.iter().map(|prekey| prekey.id).collect();
            while !prekeys.is_empty() {
                opened.extend(self.open_some(&mut prekeys).await?);
            }
            while self.store.write(open::open_kept).await? {}
        }
        Ok(opened)
    }

    async fn open_some(&self, prekeys: &mut Vec<PrekeyId>) -> Result<Vec<OpenedBatch>> {
        let mut list = std::mem::take(prekeys);
        let frozen;
        (frozen, *prekeys) =
            self.store.write(move |tx| Ok((batches::freeze_some(tx, &mut list)?, list))).await?;
        if frozen.is_empty() {
            return Ok(Vec::new());
        }
        // The server confirms the spend first, so that a copy of this store cannot make it again.
        self.call(Acknowledge::default()).await?;
        let open_all = |tx: &mut Tx<'_>| {
            let opened = frozen
                .into_iter()
                .filter_map(|frozen| batches::decapsulate(tx, frozen).transpose());
            let opened = opened.collect::<Result<_>>()?;
            open::open_kept(tx).map(|_| opened)
        };
        self.store.write(open_all).await
    }

    /// Closes the shared ones to new handshakes, and fetches those that got in.
    async fn seal(&self, waiting: &[Prekey]) -> Result<()> {
        let open = waiting
            .iter()
            .filter(|prekey| prekey.kind == Kind::Shared && prekey.opened_at.is_none());
        let ids: Vec<_> = open.map(|prekey| prekey.id).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let sealing = ids.clone();
        let withdraw = move |tx: &mut Tx<'_>| {
            sealing.iter().try_for_each(|id| tx.prekeys().set_offered(id, false))?;
            Ok(prekeys::ready(tx, Kind::Shared)?.is_empty())
        };
        if self.store.note(withdraw).await? {
            // Replacements go up first, so that there is no moment with nothing to claim.
            self.publish_missing().await?;
        }
        let sealed =
            try_join_all(ids.iter().map(|id| self.call(Seal { prekey_id: id.to_vec().into() })))
                .await?;
        self.fetch_sealed(sealed.into_iter().flat_map(|sealed| sealed.waiting).collect()).await
    }
}
