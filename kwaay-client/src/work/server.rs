//! Calls to the server: what every request carries, and what every answer says about this device.

use bytes::Bytes;
use kwaay_core::Time;
use kwaay_proto::{
    Answer, Bounded, Call, Code, Fetch, Piece, Refusal, Removal, Request, TAG_LEN, Wait,
};
use prost::Message;
use sha2::{Digest, Sha256};

use super::{Engine, Line};
use crate::error::{Error, Removed, Result};
use crate::rules::policy::{self, MAX_PAUSE};
use crate::rules::trust::FIRST_DEVICE;
use crate::rules::{expire, restores};
use crate::store::{Acknowledgements, Tx};
use crate::{Delay, NetworkError, NetworkFault};

/// How many bytes of a refusal's message are kept.
const MAX_REASON: usize = 400;

/// How often one call starts over with smaller pieces.
const MAX_SHRINKS: usize = 8;

/// A call's result, and what came with it.
pub(crate) struct Answered<T> {
    pub result: T,
    /// The version of the device's stock of prekeys, and the server's time.
    pub stock: i64,
    pub time: i64,
}

impl Engine {
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Result> {
        Ok(self.exchange(&call).await?.result)
    }

    /// Makes a call, and once more if the server had closed a connection that was kept for it.
    pub async fn exchange<C: Call>(&self, call: &C) -> Result<Answered<C::Result>> {
        match self.attempt(call).await {
            Err(error) if was_closed(&error) => self.attempt(call).await,
            outcome => outcome,
        }
    }

    /// Makes a call that the server gets at most once.
    pub async fn attempt<C: Call>(&self, call: &C) -> Result<Answered<C::Result>> {
        let (bytes, mut shrinks) = (Bytes::from(call.encode_to_vec()), 0);
        loop {
            let line = self.store.read(|tx| check_pause(tx).map(|()| Line::of(&tx.device))).await?;
            let outcome = match bytes.len() > line.up {
                true => self.in_pieces::<C>(&bytes, line).await,
                false => self.request::<C>(bytes.clone(), Bytes::new()).await,
            };
            shrinks += 1;
            match outcome {
                Err(Failure::TooLarge(_)) if shrinks < MAX_SHRINKS => {}
                Err(Failure::TooLarge(error) | Failure::Other(error)) => return Err(error),
                Ok(answered) => return Ok(answered),
            }
        }
    }

    /// The server says how much it has, so a call that broke off resumes.
    async fn in_pieces<C: Call>(
        &self,
        call: &Bytes,
        line: Line,
    ) -> Result<Answered<C::Result>, Failure> {
        let (id, size, mut held) = (Bytes::from(Sha256::digest(call).to_vec()), line.budget(), 0);
        for _ in 0..2 * call.len().div_ceil(size) {
            if call.len() - held <= size {
                return self.request::<C>(call.slice(held..), id).await;
            }
            let piece =
                Piece { id: id.clone(), offset: held as u32, bytes: call.slice(held..held + size) };
            let answered =
                self.request::<Piece>(piece.encode_to_vec().into(), Bytes::new()).await?;
            held = call.len().min(answered.result.bytes as usize);
        }
        Err(Error::BadAnswer("it does not keep the pieces of a request".into()).into())
    }

    async fn request<C: Call>(
        &self,
        call: Bytes,
        pieces: Bytes,
    ) -> Result<Answered<C::Result>, Failure> {
        let token = self.token().await?;
        let head = |tx: &mut Tx<'_>| {
            Ok((tx.device.spent, tx.device.tags.clone(), tx.incoming().unacknowledged()?))
        };
        let (spent, tags, Acknowledgements { pages, ids }) = self.store.read(head).await?;
        let request =
            Request { spent, call, tags: tags.into(), acknowledged: ids, pieces }.encode_to_vec();
        let (sent, clock) = (request.len(), &self.store.runtime.clock);

        let (asked, answering) =
            (clock(), self.way.transport.attempt(C::NAME, token, request.into()));
        let is_poll = C::NAME == Wait::NAME;
        let answer = if is_poll {
            answering.await
        } else {
            self.store.runtime.delays.watch(Delay::Server, answering).await
        };
        let answered = clock();
        let Answer { spent: known, time, refusal, result, tag, stock } =
            match answer.and_then(is_whole) {
                Ok(answer) => answer,
                Err(error) => {
                    return Err(self.unanswered(error, sent, C::NAME == Fetch::NAME).await?.into());
                }
            };

        // Only a proxy's refusal has no time. Any other may well be due to a wrong clock.
        let skew = policy::skew(Time::from(asked).unix(), Time::from(answered).unix(), time);
        if let Some(seconds) = skew.filter(|_| time != 0) {
            return Err(Error::Clock { seconds }.into());
        }
        if let Some(refusal) = refusal {
            return Err(self.refusal(refusal, (time == 0).then_some(sent)).await?);
        }
        let tag: [u8; TAG_LEN] = *tag.as_array().ok_or(Error::OldServer)?;
        if !(0..=spent.max(i64::MAX / 2)).contains(&known) {
            return Err(Error::BadAnswer("the count of spent prekeys".into()).into());
        }
        let (stock, received, took) =
            (stock.cast_signed(), result.len(), answered.duration_since(asked).unwrap_or_default());
        let hear = move |tx: &mut Tx<'_>| {
            restores::hear(tx, known, tag)?;
            tx.incoming().acknowledged(&pages)?;
            tx.device.stock_heard = stock;
            // A device that has asked to join gets no other answer until it is linked.
            tx.device.registered |=
                tx.address.device != FIRST_DEVICE && C::NAME != kwaay_proto::Register::NAME;
            if !is_poll {
                Line::update(&mut tx.device, |line| line.moved(sent, received, took));
            }
            if policy::skew(tx.now, tx.now, time).is_none() {
                expire::clock_is_right(tx)
            } else {
                Ok(())
            }
        };
        self.store.note(hear).await?;
        let result = C::Result::decode_bounded(result)
            .map_err(|error| Error::BadAnswer(error.to_string()))?;
        Ok(Answered { result, stock, time })
    }

    async fn unanswered(&self, error: NetworkError, sent: usize, fetching: bool) -> Result<Error> {
        if !error.fault.never_left() {
            let shrink = move |tx: &mut Tx<'_>| {
                Line::update(&mut tx.device, |line| line.broke(sent, fetching));
                Ok(())
            };
            self.store.note(shrink).await?;
        }
        Ok(error.into())
    }

    /// `by_proxy` has the size of the request if the server never saw it.
    async fn refusal(&self, refusal: Refusal, by_proxy: Option<usize>) -> Result<Failure> {
        let error = refused(refusal);
        let note = move |tx: &mut Tx<'_>| {
            let mut can_shrink = false;
            match (&error, by_proxy) {
                (Error::Busy { seconds, .. }, _) => {
                    tx.device.retry_at = tx.now + i64::from(*seconds)
                }
                (_, Some(sent)) if error.code() == Some(Code::TooLarge) => {
                    Line::update(&mut tx.device, |line| can_shrink = line.refused(sent));
                }
                _ => {}
            }
            Ok(if can_shrink { Failure::TooLarge(error) } else { Failure::Other(error) })
        };
        self.store.note(note).await
    }
}

enum Failure {
    /// A proxy has refused the request's size, and smaller ones are worth a try.
    TooLarge(Error),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Fails while the server has asked to be left alone.
pub(super) fn check_pause(tx: &Tx<'_>) -> Result<()> {
    match u32::try_from(tx.device.retry_at - tx.now) {
        // A longer pause comes from a clock that has since been put back.
        Ok(seconds @ 1..=MAX_PAUSE) => {
            Err(Error::Busy { seconds, reason: "too many requests".into() })
        }
        _ => Ok(()),
    }
}

pub(super) fn was_closed(error: &Error) -> bool {
    matches!(error, Error::Unreachable(error) if error.fault == NetworkFault::Closed)
}

/// No bytes at all decode as an answer too.
fn is_whole(answer: Answer) -> Result<Answer, NetworkError> {
    let is_whole = answer.time != 0 || answer.refusal.is_some();
    is_whole
        .then_some(answer)
        .ok_or(NetworkError::new(NetworkFault::Closed, "the server's answer was cut off"))
}

pub(super) fn refused(mut refusal: Refusal) -> Error {
    refusal.message.truncate(refusal.message.floor_char_boundary(MAX_REASON));
    match (Code::try_from(refusal.code), refusal.removal()) {
        (Ok(Code::UnknownToken), Removal::Unknown) => Error::UnknownDevice,
        (Ok(Code::UnknownToken), Removal::Unlinked) => Removed::Unlinked.into(),
        (Ok(Code::UnknownToken), Removal::AccountDeleted) => Removed::AccountDeleted.into(),
        (_, Removal::Banned) => Removed::Banned.into(),
        (Ok(Code::NameTaken), _) => Error::NameTaken,
        (Ok(Code::NotLinked), _) => Error::NotLinked,
        (Ok(Code::RateLimited | Code::Busy | Code::Internal), _) => {
            Error::Busy { seconds: refusal.retry_after.min(MAX_PAUSE), reason: refusal.message }
        }
        // A code from a later version too, so that it holds up one request and not the device.
        _ => Error::Refused(refusal),
    }
}
