//! A request from its token to the call that it names.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kwaay_core::PrekeyBatch;
use kwaay_proto::{self as proto, Call, Code, MAX_PAGE_BYTES, MAX_PAGE_ITEMS, Token};
use prost::Message;
use subtle::ConstantTimeEq;

use super::caller::{Caller, Errands, Reply, Standing};
use super::count::Report;
use super::refusals::{check_items, no_such_call, too_many_items};
use super::register::{Vetting, register};
use super::wait::LongPoll;
use crate::db::params;
use crate::error::{Fault, Outcome};
use crate::state::{State, positive};

/// Room for a message's small fields.
const FRAMING: usize = 16 << 10;

/// Room for the longest list of ids.
const IDS: usize = 128 * MAX_PAGE_ITEMS;

/// Room for the most parcels and letters, less their envelopes and bodies.
const PARCELS: usize = 256 * MAX_PAGE_ITEMS;

/// A call whose token has been looked up, and whose body need not have been read yet.
pub(crate) struct Context {
    state: Arc<State>,
    name: &'static str,
    token_hash: [u8; 32],
    /// `None` only for a first registration, and for `recognise`.
    caller: Option<Caller>,
}

/// A call that has done all its writing.
pub(crate) enum Served {
    Answered(Reply),
    Waiting(LongPoll),
}

impl Context {
    pub async fn authenticate(state: &Arc<State>, name: &str, token: &Token) -> Outcome<Self> {
        let name = proto::call_named(name).ok_or_else(no_such_call)?;
        let token_hash = proto::token_hash(token);
        let caller = match name {
            proto::Recognise::NAME => None,
            _ => Caller::find(state, &token_hash, name == proto::Register::NAME).await?,
        };
        Ok(Self { state: state.clone(), name, token_hash, caller })
    }

    /// Looks the token up again, since the device may have been removed while its body arrived.
    pub async fn again(self) -> Outcome<Self> {
        let Some(_) = self.caller else { return Ok(self) };
        let registering = self.name == proto::Register::NAME;
        Ok(Self { caller: Caller::find(&self.state, &self.token_hash, registering).await?, ..self })
    }

    /// The calling device, unless it is new.
    pub fn device(&self) -> Option<i64> {
        self.caller.as_ref().map(|caller| caller.id)
    }

    /// Refuses a request of this many bytes if no valid one is as large.
    pub fn check_size(&self, bytes: u64) -> Outcome<()> {
        let acknowledged = if self.caller.is_some() { IDS } else { 0 };
        check_size(self.name, bytes, acknowledged)
    }

    /// Runs the call on an encoded `Request`. A long poll has yet to wait.
    pub async fn dispatch(self, request: Bytes, vetting: Vetting) -> Outcome<Served> {
        self.check_size(request.len() as u64)?;
        let proto::Request { spent, call, tags, acknowledged, pieces } = decode(request)?;
        check_items(acknowledged.len())?;
        let report = Report::new(spent, &tags)?;
        let Some(caller) = self.caller.clone() else {
            return self.serve_stranger(call, report, vetting).await.map(Served::Answered);
        };
        let caller = caller.with_errands(Errands { report: report.clone(), acknowledged });
        let result = async {
            let call = if pieces.is_empty() { call } else { caller.assemble(pieces, call).await? };
            check_size(self.name, call.len() as u64, 0)?;
            let me = caller.clone();
            match self.name {
                proto::Wait::NAME => Box::pin(me.wait(decode(call)?)).await.map(Served::Waiting),
                proto::Register::NAME => {
                    me.settle().await?;
                    self.serve_stranger(call, report, vetting).await.map(Served::Answered)
                }
                name => {
                    let result = me.start(name, call)?.await?;
                    caller.settle().await?;
                    Ok(Served::Answered(Reply { standing: caller.standing(), result }))
                }
            }
        };
        let result = result.await;
        if let Err(Fault::Refused(_)) = result {
            caller.settle().await?;
        }
        result
    }

    /// The two calls that need no known token.
    async fn serve_stranger(self, call: Bytes, report: Report, vetting: Vetting) -> Outcome<Reply> {
        if self.name == proto::Register::NAME {
            let token = (self.token_hash, self.caller.is_some());
            let standing =
                Box::pin(register(self.state, token, decode(call)?, report, vetting)).await?;
            return Ok(Reply { standing, result: Bytes::new() });
        }
        let result = recognise(&self.state, decode(call)?).await?.encode_to_vec().into();
        Ok(Reply { standing: Standing::default(), result })
    }
}

impl Served {
    /// Waits, if it is a long poll. Dropping this loses nothing.
    pub async fn finish(self) -> Outcome<Reply> {
        match self {
            Self::Answered(reply) => Ok(reply),
            Self::Waiting(poll) => poll.finish().await,
        }
    }
}

type Running = Outcome<BoxFuture<'static, Outcome<Bytes>>>;

impl Caller {
    fn start(self, name: &str, call: Bytes) -> Running {
        match name {
            proto::Lookup::NAME => self.run(call, Self::lookup),
            proto::Introduce::NAME => self.run(call, Self::introduce),
            proto::Joining::NAME => self.run(call, Self::joining),
            proto::Link::NAME => self.run(call, Self::link),
            proto::Upload::NAME => self.run(call, Self::upload),
            proto::SenderPrekeys::NAME => self.run(call, Self::sender_prekeys),
            proto::Claim::NAME => self.run(call, Self::claim),
            proto::Post::NAME => self.run(call, Self::post),
            proto::Holds::NAME => self.run(call, Self::holds),
            proto::Fetch::NAME => self.run(call, Self::fetch),
            proto::Acknowledge::NAME => self.run(call, Self::acknowledge),
            proto::Seal::NAME => self.run(call, Self::seal),
            proto::Status::NAME => self.run(call, Self::status),
            proto::Retire::NAME => self.run(call, Self::retire),
            proto::DeleteAccount::NAME => self.run(call, Self::delete_account),
            proto::Piece::NAME => self.run(call, Self::piece),
            proto::PutChunk::NAME => self.run(call, Self::put_chunk),
            proto::Chunks::NAME => self.run(call, Self::chunks),
            proto::GetChunk::NAME => self.run(call, Self::get_chunk),
            proto::DropFile::NAME => self.run(call, Self::drop_file),
            _ => Err(no_such_call()),
        }
    }

    /// Starts a handler. It is boxed so that a small call is not as large as the largest.
    fn run<C: Call, F>(self, call: Bytes, handler: fn(Self, C) -> F) -> Running
    where
        F: Future<Output = Outcome<C::Result>> + Send + 'static,
    {
        let running = handler(self, decode(call)?);
        Ok(Box::pin(async { Ok(running.await?.encode_to_vec().into()) }))
    }
}

/// A wrong proof gets the same answer as an unknown device, so that only its owner learns anything.
async fn recognise(state: &State, call: proto::Recognise) -> Outcome<proto::Recognised> {
    if call.device.len() != 8 || call.nonce.len() != 32 {
        return Err(Fault::invalid("a device is recognised by 8 bytes and a nonce of 32"));
    }
    let mut start = [0; 32];
    start[..8].copy_from_slice(&call.device);
    let select = "SELECT token_hash FROM devices
        WHERE id = $1 AND (joining_until = 0 OR joining_until > $2)";
    let found = state.db.read().maybe(select, params![positive(&start), state.now()]).await?;
    let (hash,): (Vec<u8>,) = found.ok_or_else(Fault::unknown_token)?;
    let hash = hash.try_into().map_err(|_| Fault::damaged("a token's hash is not 32 bytes"))?;
    if !bool::from(proto::recognition("asks", &hash, &call.nonce).ct_eq(&call.proof)) {
        return Err(Fault::unknown_token());
    }
    Ok(proto::Recognised { proof: proto::recognition("holds", &hash, &call.nonce).to_vec().into() })
}

/// Refuses more bytes than the largest valid call of this name, and `besides`.
fn check_size(name: &str, bytes: u64, besides: usize) -> Outcome<()> {
    let max = FRAMING
        + besides
        + match name {
            proto::Register::NAME => 2 * PrekeyBatch::MAX_ENCODED + (512 << 10),
            proto::Upload::NAME => PrekeyBatch::MAX_ENCODED,
            proto::Post::NAME | proto::Wait::NAME => MAX_PAGE_BYTES + PARCELS,
            proto::Piece::NAME => MAX_PAGE_BYTES,
            proto::PutChunk::NAME => proto::CHUNK,
            proto::Holds::NAME => PARCELS,
            proto::Acknowledge::NAME | proto::Retire::NAME => IDS,
            _ => 0,
        };
    if bytes > max as u64 {
        let why = format!("a request to {name} has at most {max} bytes");
        return Err(Fault::new(Code::TooLarge, why));
    }
    Ok(())
}

fn decode<M: proto::Bounded>(bytes: Bytes) -> Outcome<M> {
    M::decode_bounded(bytes).map_err(|error| match error {
        proto::BoundsError::TooManyParts => too_many_items(),
        error => Fault::invalid(format!("the request is malformed: {error}")),
    })
}
