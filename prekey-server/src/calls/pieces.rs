//! Calls that arrive in pieces. These are in the database, so that any process can finish one.

use bytes::Bytes;
use kwaay_proto::{self as proto, Code, Held};
use sha2::{Digest, Sha256};

use super::caller::Caller;
use crate::db::{Sql, params};
use crate::error::{Fault, Outcome};

/// What a device's pieces may take: any one call, or several chunks of a file.
const QUOTA: i64 = 8 << 20;

/// A smaller piece counts as this large, which bounds the rows.
const LEAST: i64 = 2 << 10;

/// How long a call's pieces are kept from its first, in seconds.
const LIFETIME: i64 = 60 * 60;

/// The pieces under one id.
struct Pile {
    id: Vec<u8>,
    bytes: i64,
    cost: i64,
    expires: i64,
    last_seq: i64,
}

impl Caller {
    pub(super) async fn piece(self, call: proto::Piece) -> Outcome<Held> {
        if call.id.len() != Sha256::output_size() {
            return Err(Fault::invalid("the id of a piece is a SHA-256 digest"));
        }
        self.write(|me, sql| async move {
            me.lock(&sql).await?;
            Ok(Held { bytes: me.add_piece(&sql, call).await? as u32 })
        })
        .await
    }

    /// Returns how many bytes are now held under its id.
    async fn add_piece(&self, sql: &Sql, piece: proto::Piece) -> Outcome<i64> {
        let now = self.state.now();
        sql.run("DELETE FROM pieces WHERE device = $1 AND expires <= $2", params![self.id, now])
            .await?;
        let mut others = piles(sql, self.id).await?;
        let seq = others.iter().map(|pile| pile.last_seq).max().unwrap_or(0) + 1;
        let own = others.extract_if(.., |pile| pile.id == piece.id).next();
        let (held, cost, expires) =
            own.map_or((0, 0, now + LIFETIME), |own| (own.bytes, own.cost, own.expires));
        if held != i64::from(piece.offset) || piece.bytes.is_empty() {
            return Ok(held);
        }

        let size = piece.bytes.len() as i64;
        let mut room = QUOTA - cost - size.max(LEAST);
        if room < 0 {
            let why =
                format!("pieces take at most {QUOTA} bytes, each counting as at least {LEAST}");
            return Err(Fault::new(Code::TooLarge, why));
        }
        self.state.take_room(piece.bytes.len())?;
        for pile in others {
            room -= pile.cost;
            if room < 0 {
                let delete = "DELETE FROM pieces WHERE device = $1 AND id = $2";
                sql.run(delete, params![self.id, pile.id]).await?;
            }
        }
        let row = params![self.id, seq, &piece.id, size, expires, &piece.bytes];
        sql.insert("pieces", vec![row]).await?;
        Ok(held + size)
    }

    /// Takes the pieces under `id`, and gives the call that they and `end` make. Only one request
    /// gets them, so that many small ones cannot each claim their memory.
    pub(super) async fn assemble(&self, id: Bytes, end: Bytes) -> Outcome<Bytes> {
        let delete = "DELETE FROM pieces WHERE device = $1 AND id = $2 AND expires > $3
            RETURNING seq, bytes";
        let with = params![self.id, &id, self.state.now()];
        let taken = self.write(move |me, sql| async move {
            me.lock(&sql).await?;
            Ok(sql.all::<(i64, Vec<u8>)>(delete, with).await?)
        });
        let mut pieces = taken.await?;
        pieces.sort_by_key(|&(seq, _)| seq);
        let parts: Vec<&[u8]> = pieces.iter().map(|(_, bytes)| &**bytes).chain([&*end]).collect();
        let whole = parts.concat();
        if Sha256::digest(&whole)[..] != id {
            let why = "the pieces that the server holds do not make this call; upload them again";
            return Err(Fault::new(Code::UnknownPieces, why));
        }
        Ok(whole.into())
    }
}

/// A device's piles, the one that was begun last first.
async fn piles(sql: &Sql, device: i64) -> Outcome<Vec<Pile>> {
    let select = "SELECT id, CAST(sum(size) AS BIGINT),
            CAST(sum(CASE WHEN size < $2 THEN $2 ELSE size END) AS BIGINT), min(expires), max(seq)
        FROM pieces WHERE device = $1 GROUP BY id ORDER BY min(seq) DESC";
    let rows = sql.all(select, params![device, LEAST]).await?.into_iter();
    let pile = |(id, bytes, cost, expires, last_seq)| Pile { id, bytes, cost, expires, last_seq };
    Ok(rows.map(pile).collect())
}
