//! Calls to the server, and what every answer says about this device.

use std::sync::atomic::Ordering::Relaxed;

use kwaay_proto::{Answer, Bounded, Call, Code, Refusal, Request};
use prost::Message;

use super::Work;
use crate::Client;
use crate::error::{Error, Result};
use crate::store::Tx;

/// The longest that the server can make this device wait, in seconds.
pub(super) const MAX_PAUSE: u32 = 60 * 60;

/// How far this device's clock may be from the server's, in seconds.
const MAX_SKEW: u64 = 12 * 60 * 60;

/// How many bytes of a refusal's message are kept. It may be stored, and is shown again and again.
const MAX_REASON: usize = 400;

impl Work<'_> {
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Result> {
        let spent = self.spent.load(Relaxed);
        match exchange(self.client, spent, call).await {
            Ok((known, result)) if known <= spent => Ok(result),
            Ok((known, _)) => {
                self.transact(move |tx| restored(tx, known)).await?;
                Err(Error::Cloned)
            }
            Err(busy @ Error::Busy { seconds, .. }) => {
                let sql = "UPDATE device SET retry_at = ?";
                self.transact(move |tx| tx.run(sql, (tx.now + i64::from(seconds),))).await?;
                Err(busy)
            }
            Err(error) => Err(error),
        }
    }

    /// A call that may be the first since a restore.
    pub async fn call_after_restore<C: Call + Clone>(&self, call: C) -> Result<C::Result> {
        match self.call(call.clone()).await {
            Err(Error::Cloned) => self.call(call).await,
            result => result,
        }
    }
}

/// One call. Gives the highest count of spent prekeys that the server knows of, and the result.
pub(crate) async fn exchange<C: Call>(
    client: &Client,
    spent: i64,
    call: C,
) -> Result<(i64, C::Result)> {
    let request =
        Request { spent, call: call.encode_to_vec().into(), ..Default::default() }.encode_to_vec();
    let token = client.store.token.expose();
    let Answer { spent: known, time, refusal, result, .. } =
        client.transport.call(C::NAME, token, request.into()).await?;

    // Only a proxy's refusal has no time. Any other may well be due to a wrong clock.
    let seconds = client.store.now().saturating_sub(time);
    if seconds.unsigned_abs() > MAX_SKEW && (time != 0 || refusal.is_none()) {
        return Err(Error::Clock { seconds });
    }
    let bad = |why| Err(Error::BadAnswer(why));
    match refusal {
        Some(refusal) => Err(refused(refusal)),
        None if known > spent.max(i64::MAX / 2) => bad("the count of spent prekeys".into()),
        None => C::Result::decode_bounded(result)
            .map_or_else(|e| bad(e.to_string()), |r| Ok((known, r))),
    }
}

fn refused(mut refusal: Refusal) -> Error {
    refusal.message.truncate(refusal.message.floor_char_boundary(MAX_REASON));
    match Code::try_from(refusal.code) {
        Ok(Code::UnknownToken) => Error::UnknownDevice,
        Ok(Code::NameTaken) => Error::NameTaken,
        Ok(Code::NotLinked) => Error::NotLinked,
        Ok(Code::RateLimited | Code::Busy | Code::Internal) => {
            Error::Busy { seconds: refusal.retry_after.min(MAX_PAUSE), reason: refusal.message }
        }
        // A code from a later version too, so that it holds up one request and not the device.
        _ => Error::Refused(refusal),
    }
}

/// This store is older than what the server has heard, so any of its secrets may have been used.
fn restored(tx: &mut Tx<'_>, spent: i64) -> Result<()> {
    tracing::warn!("the store is behind the server: dropping its prekeys and sessions");
    tx.run("UPDATE device SET spent = max(spent, ?), restored = 1", (spent,))?;
    start_afresh(tx)
}

/// Drops every prekey secret and session. Unconfirmed messages are then encrypted anew, and the
/// next stocktaking retires the prekeys on the server.
pub(crate) fn start_afresh(tx: &mut Tx<'_>) -> Result<()> {
    for table in ["prekeys", "uploads", "agreed", "sessions", "envelopes"] {
        tx.run(&format!("DELETE FROM {table}"), ())?;
    }
    tx.run("UPDATE peers SET reset_prekey = NULL WHERE reset_prekey IS NOT NULL", ()).map(drop)
}
