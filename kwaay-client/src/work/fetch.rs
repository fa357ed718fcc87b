//! Moving envelopes from the mailbox into the store. The next request acknowledges them.

use kwaay_proto::{Fetch, LetterId, MAX_PAGE_BYTES, Page, Room};

use super::{Engine, Line};
use crate::StoreError;
use crate::error::Result;
use crate::rules::open;
use crate::store::Tx;

/// A sync stops fetching after this many pages, so that a flood of mail cannot keep it going.
pub(super) const PAGES: usize = 64;

/// The same for a sealed batch. An honest server's mailbox has fewer.
const SEALED_PAGES: usize = 1024;

/// With less room than this on the disk, no mail is asked for.
const LEAST_ROOM: usize = 4 << 10;

impl Engine {
    /// Fetches until the mailbox is empty, the inbox is full, or enough has come for one sync.
    /// Tells whether mail may be left.
    pub(super) async fn fetch(&self) -> Result<bool> {
        for _ in 0..PAGES {
            let Some(room) = self.room().await? else { break };
            let (ids, more) = self.fetch_page(room).await?;
            if !more || ids.is_empty() {
                return if more { self.is_left_for_later(room).await } else { Ok(false) };
            }
        }
        Ok(true)
    }

    /// Fetches until all of `wanted` is stored. Those belong to a sealed batch, which would be
    /// opened without them, so they may overfill the inbox once over.
    pub(super) async fn fetch_sealed(&self, mut wanted: Vec<LetterId>) -> Result<()> {
        for _ in 0..SEALED_PAGES {
            let room = if wanted.is_empty() {
                None
            } else {
                self.room_within(2 * self.inbox_limit).await?
            };
            let Some(room) = room else { break };
            let (stored, more) = self.fetch_page(room).await?;
            wanted.retain(|id| more && !stored.is_empty() && !stored.contains(id));
        }
        Ok(())
    }

    /// How much mail to ask for. `None` until messages have been read.
    pub(super) async fn room(&self) -> Result<Option<Room>> {
        self.room_within(self.inbox_limit).await
    }

    async fn room_within(&self, limit: usize) -> Result<Option<Room>> {
        let look = |tx: &mut Tx<'_>| {
            Ok((tx.inbox().bytes()?, tx.incoming().bytes()?, Line::of(&tx.device)))
        };
        let (unread, unopened, line) = self.store.read(look).await?;
        // What is not opened yet will need its room once more.
        let disk = self.store.room(MAX_PAGE_BYTES + unopened).await?;
        let disk = disk.saturating_sub(unopened).min(MAX_PAGE_BYTES);
        if disk < LEAST_ROOM && unread + unopened == 0 {
            return Err(StoreError::DiskFull.into());
        }
        let room = Room { page: line.down.min(disk) as u32, single: disk as u32 };
        Ok((disk >= LEAST_ROOM && unread + unopened < limit).then_some(room))
    }

    /// The server has mail, and gave none of it for `room`. Tells whether reading will make room.
    pub(super) async fn is_left_for_later(&self, room: Room) -> Result<bool> {
        let is_short = (room.single as usize) < MAX_PAGE_BYTES;
        let has_mail = |tx: &mut Tx<'_>| Ok(tx.inbox().count()? > 0 || tx.incoming().any()?);
        match is_short && !self.store.read(has_mail).await? {
            true => Err(StoreError::DiskFull.into()),
            false => Ok(is_short),
        }
    }

    async fn fetch_page(&self, room: Room) -> Result<(Vec<LetterId>, bool)> {
        let page: Page = self.call(Fetch { room: Some(room) }).await?;
        let (ids, more) = (
            page.deliveries.iter().filter_map(|delivery| delivery.id.clone()).collect(),
            page.more,
        );
        if !page.deliveries.is_empty() {
            self.store.write(|tx| open::take_page(tx, page)).await?;
        }
        Ok((ids, more))
    }
}
