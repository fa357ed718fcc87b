//! What an owner does with its mailbox.

use bytes::Bytes;
use kwaay_proto::{self as proto, Delivery, Done, LetterId, MAX_PAGE_BYTES, MAX_PAGE_ITEMS, Room};

use super::bodies::read_bodies;
use super::caller::Caller;
use super::letters::acknowledge;
use super::refusals::check_items;
use crate::Error;
use crate::db::params;
use crate::error::Outcome;
use crate::state::State;

/// The letters of device `$1` that may be handed out at the time `$2`.
pub(super) const LIVE: &str = "FROM letters WHERE device = $1 AND (expires = 0 OR expires > $2)";

/// A letter's sender, id, envelope and body, whether it is ephemeral, and whether another follows.
type Row = (String, Vec<u8>, Vec<u8>, i64, bool, bool);

impl Caller {
    pub(super) async fn fetch(self, call: proto::Fetch) -> Outcome<proto::Page> {
        self.settle().await?;
        Ok(page(&self.state, self.id, call.room).await?)
    }

    pub(super) async fn acknowledge(self, call: proto::Acknowledge) -> Outcome<Done> {
        check_items(call.ids.len())?;
        if call.ids.is_empty() {
            return Ok(Done {});
        }
        self.write(|me, sql| async move {
            me.lock(&sql).await?;
            acknowledge(&sql, me.id, &call.ids).await?;
            Ok(Done {})
        })
        .await
    }
}

/// There is no cursor: a page starts at the oldest envelope that is not acknowledged.
pub(super) async fn page(
    state: &State,
    device: i64,
    room: Option<Room>,
) -> Result<proto::Page, Error> {
    let (sql, now) = (state.db.read(), state.now());
    let Room { page, single } = room.unwrap_or(Room { page: u32::MAX, single: u32::MAX });
    let select = format!(
        "SELECT sender, id, envelope, body, expires > 0,
            seq < (SELECT seq {LIVE} ORDER BY seq DESC LIMIT 1)
        {LIVE} AND seq <= (
            SELECT max(seq) FROM (
                SELECT seq, sum(size) OVER so_far AS bytes, count(*) OVER so_far AS place
                FROM (SELECT seq, size {LIVE} ORDER BY seq LIMIT $3) AS oldest
                WINDOW so_far AS (ORDER BY seq)
            ) AS page WHERE bytes <= $4 OR (place = 1 AND bytes <= $5)
        ) ORDER BY seq"
    );
    let with = params![device, now, MAX_PAGE_ITEMS, MAX_PAGE_BYTES.min(page as usize), single];
    let rows: Vec<Row> = sql.all(select, with).await?;
    let mut more = match rows.last() {
        Some(&(.., more)) => more,
        None if page.max(single) as usize >= MAX_PAGE_BYTES => false,
        None => {
            let any = format!("SELECT 1 {LIVE} LIMIT 1");
            sql.maybe::<()>(any, params![device, now]).await?.is_some()
        }
    };

    let named = rows.iter().map(|&(_, _, _, body, ..)| body).filter(|&body| body > 0);
    let mut bodies = read_bodies(sql, named.collect()).await?;
    bodies.insert(0, Bytes::new());
    let mut deliveries = Vec::with_capacity(rows.len());
    for (sender, id, envelope, body, ephemeral, _) in rows {
        let Some(body) = bodies.get(&body).cloned() else {
            // Its letter was removed a moment ago, so the next page will do without it.
            more = true;
            break;
        };
        let id = Some(LetterId { sender, id: id.into() });
        deliveries.push(Delivery { id, envelope: envelope.into(), body, ephemeral });
    }
    Ok(proto::Page { deliveries, more })
}
