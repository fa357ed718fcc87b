//! What a sender does with another device's prekeys: claim one, then use it in a handshake.

use std::time::Duration;

use bytes::Bytes;
use kwaay_core::PrekeyId;
use kwaay_proto::{self as proto, Code};
use prost::Message;

use super::caller::Caller;
use super::prekeys::{MARGIN, SHARED, STRIDE, remove_prekeys};
use super::recipient::{Named, Recipient};
use crate::db::{Sql, Value, params};
use crate::error::{Fault, Outcome};

/// The owner may come online and refill at any moment.
const SOON: Duration = Duration::from_secs(2);

/// A sender device's row for a shared prekey.
#[derive(Default)]
struct Entry {
    paid: bool,
    used: bool,
}

impl Caller {
    pub(super) async fn claim(self, call: proto::Claim) -> Outcome<proto::Prekey> {
        let to = Named::parse(call.recipient)?;
        let (settled, prekey) = tokio::join!(biased; self.settle(), self.claim_from(to));
        settled.and(prekey)
    }

    pub(super) async fn claim_from(&self, named: Named) -> Outcome<proto::Prekey> {
        let claimed = self.write(|me, sql| async move {
            let to = Recipient::lock(&sql, &named.address).await?;
            to.check_known_as(&named)?;
            if let Some(seq) = me.claim_one_time(&sql, &to).await? {
                return Ok((to, me.id, seq));
            }
            me.state.metrics.empty_pools.inc();
            let seq = me.claim_shared(&sql, &to).await?;
            Ok((to, SHARED, seq))
        });
        let (to, holder, seq) = claimed.await?;
        let prekey = self.read_prekey(&to, holder, seq).await?;
        self.state.metrics.claimed(if holder == SHARED { "shared" } else { "one_time" });
        Ok(prekey)
    }

    /// Joins a prekey's two stored halves. It is mostly read from the disk, weeks after its upload,
    /// so this comes after the commit, when no other call has to wait for it.
    async fn read_prekey(&self, to: &Recipient, holder: i64, seq: i64) -> Outcome<proto::Prekey> {
        let select = "SELECT (SELECT body FROM batches WHERE device = $1 AND seq = $4),
                (SELECT keys FROM prekey_keys WHERE device = $1 AND seq = $3)
            FROM prekeys WHERE device = $1 AND holder = $2 AND seq = $3";
        let found = self.read().maybe(select, params![to.id, holder, seq, seq / STRIDE]).await?;
        let (common, own): (Vec<u8>, Vec<u8>) = found.ok_or_else(|| {
            let why = format!("the prekey of {} was just used or withdrawn", to.address);
            Fault::later(Code::NoPrekeys, Duration::ZERO, why)
        })?;
        let mut prekey = proto::Prekey::decode(Bytes::from(common)).map_err(Fault::damaged)?;
        prekey.merge(Bytes::from(own)).map_err(Fault::damaged)?;
        Ok(prekey)
    }

    /// The `seq` of the prekey that this device holds already, or else of the oldest unclaimed one.
    async fn claim_one_time(&self, sql: &Sql, to: &Recipient) -> Outcome<Option<i64>> {
        const OWN: &str =
            "SELECT seq FROM prekeys WHERE device = $1 AND holder = $2 AND expires > $3";
        let take = format!(
            "UPDATE prekeys SET holder = $2 WHERE device = $1 AND holder = 0 AND seq = (
                SELECT seq FROM prekeys WHERE device = $1 AND holder = 0 AND expires > $3
                ORDER BY seq LIMIT 1
            ) AND NOT EXISTS ({OWN}) RETURNING seq"
        );
        let with = params![to.id, self.id, self.state.now() + MARGIN];
        let Some((seq,)) = sql.maybe::<(i64,)>(take, with.clone()).await? else {
            return Ok(sql.maybe(OWN, with).await?.map(|(seq,)| seq));
        };
        // A refusal rolls the update back.
        self.draw_claim(sql, to).await?;
        self.restock(sql, to.id, &seq.to_be_bytes()).await?;
        Ok(Some(seq))
    }

    /// An account stays with the shared prekey that it was given, and otherwise a keyed hash picks
    /// one. So it can spoil only that batch, and cannot choose which.
    async fn claim_shared(&self, sql: &Sql, to: &Recipient) -> Outcome<i64> {
        let select = "SELECT seq, handshakes, EXISTS (SELECT 1 FROM entries AS e
                WHERE e.device = $1 AND e.seq = prekeys.seq AND e.alias = $2)
            FROM prekeys WHERE device = $1 AND holder = $3 AND expires > $4";
        let with = params![to.id, self.alias(), SHARED, self.state.now() + MARGIN];
        let offered: Vec<(i64, i64, bool)> = sql.all(select, with).await?;
        let (account, owner) = (self.address.account.as_str(), to.address.to_string());
        let tied = offered.into_iter().max_by_key(|&(seq, _, given)| {
            let fields = [account.as_bytes(), owner.as_bytes(), &seq.to_be_bytes()];
            (given, self.state.keyed_hash("tie", &fields))
        });
        let Some((seq, handshakes, _)) = tied else {
            let why = format!("{owner} has no prekeys left until it comes online");
            return Err(Fault::later(Code::NoPrekeys, SOON, why));
        };

        let entry = self.entry(sql, to, seq).await?.unwrap_or_default();
        self.pay_for(sql, to, &entry, handshakes).await?;
        if !entry.paid {
            let insert = "INSERT INTO entries VALUES ($1, $2, $3, $4, 1, 0)
                ON CONFLICT (device, seq, alias, holder) DO UPDATE SET paid = 1";
            sql.run(insert, self.entry_key(to, seq)).await?;
        }
        Ok(seq)
    }

    /// Records a handshake on a prekey. Returns whether that is a shared one, on which a newer
    /// handshake replaces an older. A refusal comes before any write.
    pub(super) async fn use_prekey(
        &self,
        sql: &Sql,
        to: &Recipient,
        id: &PrekeyId,
    ) -> Outcome<bool> {
        let closed = |why| Fault::new(Code::PrekeyClosed, format!("{why}; claim another"));
        let not_given = || closed("the handshake's prekey was not given to this device");
        let select = "SELECT 1 FROM seals WHERE device = $1 AND id = $2";
        if let Some(()) = sql.maybe(select, params![to.id, id]).await? {
            return Err(closed("the handshake's prekey is sealed"));
        }
        let select = "SELECT holder, seq, handshakes FROM prekeys WHERE device = $1 AND id = $2";
        match sql.maybe(select, params![to.id, id]).await? {
            // It came with a reset, or this is a repost.
            None => Ok(false),
            Some((SHARED, seq, handshakes)) => {
                let entry = self.entry(sql, to, seq).await?.ok_or_else(not_given)?;
                self.pay_for(sql, to, &entry, handshakes).await?;
                let update = "UPDATE entries SET paid = 0, used = 1
                    WHERE device = $1 AND seq = $2 AND alias = $3 AND holder = $4";
                sql.run(update, self.entry_key(to, seq)).await?;
                if !entry.used {
                    let update = "UPDATE prekeys SET handshakes = handshakes + 1
                        WHERE device = $1 AND holder = $2 AND seq = $3";
                    sql.run(update, params![to.id, SHARED, seq]).await?;
                }
                Ok(true)
            }
            Some((holder, seq, _)) if holder == self.id => {
                remove_prekeys(sql, to.id, vec![seq]).await?;
                self.restock(sql, to.id, id).await?;
                Ok(false)
            }
            Some(_) => Err(not_given()),
        }
    }

    /// Checks that a shared prekey has room for this device's next handshake, and counts that as a
    /// claim, once. Counting at the claim spares the sender a prekey of its own; a sender that
    /// skips the claim is counted at the post.
    async fn pay_for(&self, sql: &Sql, to: &Recipient, entry: &Entry, taken: i64) -> Outcome<()> {
        if !entry.used && taken as usize >= self.limits().shared_handshakes {
            let why = format!("the shared prekey of {} is full until it comes online", to.address);
            return Err(Fault::later(Code::MailboxFull, SOON, why));
        }
        if entry.paid { Ok(()) } else { self.draw_claim(sql, to).await }
    }

    async fn draw_claim(&self, sql: &Sql, to: &Recipient) -> Outcome<()> {
        let rate = self.limits().claim_rate;
        let Some(wait) = rate.draw(sql, (to.id, self.alias()), self.state.micros()).await? else {
            return Ok(());
        };
        let why = format!("this account has claimed too many prekeys of {}", to.address);
        Err(Fault::later(Code::TooManyClaims, wait, why))
    }

    async fn entry(&self, sql: &Sql, to: &Recipient, seq: i64) -> Outcome<Option<Entry>> {
        let select = "SELECT paid = 1, used = 1 FROM entries
            WHERE device = $1 AND seq = $2 AND alias = $3 AND holder = $4";
        let found = sql.maybe(select, self.entry_key(to, seq)).await?;
        Ok(found.map(|(paid, used)| Entry { paid, used }))
    }

    fn entry_key(&self, to: &Recipient, seq: i64) -> Vec<Value> {
        params![to.id, seq, self.alias(), self.id]
    }
}
