//! The calls of `server.proto`: who is calling, what they ask, and the rules for each.

mod accounts;
mod claim;
mod mailbox;
mod post;
mod prekeys;
mod register;

use std::sync::Arc;

pub(crate) use accounts::{delete_account, delete_device};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use kwaay_core::{Address, PrekeyBatch};
use kwaay_proto::{self as proto, Call, Code, MAX_PAGE_BYTES, MAX_PAGE_ITEMS, Token};
pub(crate) use mailbox::remove_letters;
pub(crate) use prekeys::remove_prekeys;
use prost::Message;
pub(crate) use register::{Verdict, Vetting, invite_hash};

use crate::db::{Sql, params};
use crate::error::{Fault, Outcome};
use crate::service::{DOMAIN, State, positive};
use crate::{Error, Limits};

/// A call whose token has been looked up, and whose body need not have been read yet.
pub(crate) struct Context {
    state: Arc<State>,
    name: &'static str,
    token_hash: [u8; 32],
    /// `None` only for a registration.
    caller: Option<Caller>,
}

/// A successful call's part of its answer.
pub(crate) struct Reply {
    pub spent: i64,
    pub result: Bytes,
}

/// An authenticated device, and the service that it calls.
#[derive(Clone)]
struct Caller {
    state: Arc<State>,
    id: i64,
    address: Address,
    fingerprint: Vec<u8>,
    spent: i64,
}

impl Context {
    pub async fn authenticate(state: &Arc<State>, name: &str, token: &Token) -> Outcome<Self> {
        let name = proto::call_named(name).ok_or_else(no_such_call)?;
        let token_hash = DOMAIN.digest("token", &[token]);
        let id = positive(&token_hash);
        let select = "SELECT account, number, fingerprint, spent, joining_until FROM devices
            WHERE id = $1 AND token_hash = $2 AND (joining_until = 0 OR joining_until > $3)";
        let row: Option<(String, i64, _, _, i64)> =
            state.db.read().maybe(select, params![id, &token_hash, state.now()]).await?;
        let registering = name == proto::Register::NAME;
        let caller = match row {
            None if registering => None,
            None => return Err(Fault::unknown_token()),
            Some((account, number, fingerprint, spent, joining_until)) => {
                if let Some(wait) = state.requests.draw(id, state.micros()) {
                    let why = "this device makes too many requests";
                    return Err(Fault::later(Code::RateLimited, wait, why));
                }
                if joining_until > 0 && !registering {
                    return Err(not_linked());
                }
                let account = account.parse().map_err(Fault::damaged)?;
                let address = Address { account, device: number as u32 };
                Some(Caller { state: state.clone(), id, address, fingerprint, spent })
            }
        };
        Ok(Self { state: state.clone(), name, token_hash, caller })
    }

    /// The calling device, unless it is new.
    pub fn device(&self) -> Option<i64> {
        self.caller.as_ref().map(|caller| caller.id)
    }

    /// Refuses a request of this many bytes if no valid one is as large.
    pub fn check_size(&self, bytes: u64) -> Outcome<()> {
        let framing = 16 << 10;
        let max = framing
            + match self.name {
                proto::Register::NAME => 2 * PrekeyBatch::MAX_ENCODED + (512 << 10),
                proto::Upload::NAME => PrekeyBatch::MAX_ENCODED,
                proto::Post::NAME => MAX_PAGE_BYTES + 32 * MAX_PAGE_ITEMS,
                proto::Acknowledge::NAME | proto::Retire::NAME => 128 * MAX_PAGE_ITEMS,
                _ => 0,
            };
        if bytes > max as u64 {
            let why = format!("a request to {} has at most {max} bytes", self.name);
            return Err(Fault::new(Code::TooLarge, why));
        }
        Ok(())
    }

    /// Runs the call on an encoded `Request`.
    pub async fn dispatch(mut self, request: Bytes, vetting: Vetting) -> Outcome<Reply> {
        self.check_size(request.len() as u64)?;
        let proto::Request { spent, call, .. } = decode(request)?;
        if spent < 0 {
            return Err(Fault::invalid("the count of spent prekeys is negative"));
        }
        if let Some(caller) = self.caller.as_mut().filter(|caller| caller.spent < spent) {
            caller.spent = caller.raise_spent(spent).await?;
        }
        let spent = self.caller.as_ref().map_or(spent, |caller| caller.spent);
        let caller = self.caller.clone().ok_or_else(Fault::unknown_token);
        let result = match self.name {
            proto::Register::NAME => run(call, |call| self.register(call, spent, vetting)),
            proto::Lookup::NAME => caller?.run(call, Caller::lookup),
            proto::Joining::NAME => caller?.run(call, Caller::joining),
            proto::Link::NAME => caller?.run(call, Caller::link),
            proto::Upload::NAME => caller?.run(call, Caller::upload),
            proto::SenderPrekeys::NAME => caller?.run(call, Caller::sender_prekeys),
            proto::Claim::NAME => caller?.run(call, Caller::claim),
            proto::Post::NAME => caller?.run(call, Caller::post),
            proto::Fetch::NAME => caller?.run(call, Caller::fetch),
            proto::Wait::NAME => return caller?.wait(decode(call)?).await,
            proto::Acknowledge::NAME => caller?.run(call, Caller::acknowledge),
            proto::Seal::NAME => caller?.run(call, Caller::seal),
            proto::Status::NAME => caller?.run(call, Caller::status),
            proto::Retire::NAME => caller?.run(call, Caller::retire),
            proto::DeleteAccount::NAME => caller?.run(call, Caller::delete_account),
            _ => return Err(no_such_call()),
        };
        Ok(Reply { spent, result: result?.await? })
    }
}

type Running = Outcome<BoxFuture<'static, Outcome<Bytes>>>;

/// Starts a handler. It is boxed so that an idle long poll is not as large as the largest call.
fn run<C: Call, F>(call: Bytes, handler: impl FnOnce(C) -> F) -> Running
where
    F: Future<Output = Outcome<C::Result>> + Send + 'static,
{
    let running = handler(decode(call)?);
    Ok(Box::pin(async { Ok(running.await?.encode_to_vec().into()) }))
}

impl Caller {
    fn run<C: Call, F>(self, call: Bytes, handler: fn(Self, C) -> F) -> Running
    where
        F: Future<Output = Outcome<C::Result>> + Send + 'static,
    {
        run(call, |call| handler(self, call))
    }

    fn limits(&self) -> &Limits {
        &self.state.options.limits
    }

    fn read(&self) -> &Sql {
        self.state.db.read()
    }

    /// Runs `job` in a transaction, which a refusal rolls back.
    async fn write<T: Send + 'static, F>(
        &self,
        job: impl FnOnce(Self, Sql) -> F + Send + 'static,
    ) -> Outcome<T>
    where
        F: Future<Output = Outcome<T>> + Send + 'static,
    {
        let caller = self.clone();
        self.state.db.write(|sql| job(caller, sql)).await
    }

    /// Locks the caller's own mailbox and prekeys. It may have been removed since it was
    /// authenticated, and its token may even have been registered anew.
    async fn lock(&self, sql: &Sql) -> Outcome<()> {
        let select = "SELECT 1 FROM devices WHERE id = $1 AND account = $2 AND joining_until = 0";
        let found = sql.lock(select, params![self.id, &self.address.account]).await?;
        found.ok_or_else(Fault::unknown_token)
    }

    async fn raise_spent(&self, spent: i64) -> Outcome<i64> {
        let raise = "UPDATE devices SET spent = CASE WHEN spent < $2 THEN $2 ELSE spent END
            WHERE id = $1 RETURNING spent";
        let with = params![self.id, spent];
        let raised =
            self.write(move |_, sql| async move { Ok(sql.maybe(raise, with).await?) }).await?;
        raised.map(|(spent,)| spent).ok_or_else(Fault::unknown_token)
    }
}

/// Locks a device's mailbox and prekeys, if it still exists.
pub(crate) async fn lock_device(sql: &Sql, device: i64) -> Result<(), Error> {
    sql.lock::<()>("SELECT 1 FROM devices WHERE id = $1", params![device]).await.map(drop)
}

fn decode<M: proto::Bounded>(bytes: Bytes) -> Outcome<M> {
    M::decode_bounded(bytes).map_err(|error| match error {
        proto::BoundsError::TooManyParts => too_many_items(),
        error => Fault::invalid(format!("the request is malformed: {error}")),
    })
}

fn check_items(items: usize) -> Outcome<()> {
    if items > MAX_PAGE_ITEMS { Err(too_many_items()) } else { Ok(()) }
}

fn too_many_items() -> Fault {
    Fault::new(Code::TooLarge, format!("a request has at most {MAX_PAGE_ITEMS} envelopes or ids"))
}

pub(crate) fn no_such_call() -> Fault {
    Fault::invalid("the server has no such call; check its URL, and that it is up to date")
}

fn not_linked() -> Fault {
    Fault::new(Code::NotLinked, "no device of the account has linked this one yet")
}
