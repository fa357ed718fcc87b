//! Filling a post, and taking in its verdicts.
//!
//! A message is encrypted only in the commit that sends it on its way, and each request that
//! carries it counts as one that may have brought it, until the server is known not to have taken it.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use kwaay_core::{Address, DAY, Name, SessionId};
use kwaay_proto::payload::Content;
use kwaay_proto::{
    self as proto, Code, Letter, MAX_PAGE_BYTES, MAX_PAGE_ITEMS, Parcel, Payload, Post, Shared,
    Verdict,
};
use prost::Message;

use super::encrypt::Channel;
use super::{news, outbox, policy, resets, sessions, trust};
use crate::error::{Error, Result};
use crate::format::Body;
use crate::store::{Envelope, Peer, Tx};
use crate::{Cause, State, StoreError};

/// The bytes that a parcel, and a letter, take besides their content.
const PARCEL_BYTES: usize = 128;
const LETTER_BYTES: usize = 32;

/// About what a ratchet message adds to its payload.
const HEADER_BYTES: usize = 256;

/// Other processes leave a device to the one that is posting to it, for some seconds and as long
/// as a slow line would take.
const LEASE: i64 = 5;
const SLOW_LINE: usize = 16 << 10;

/// The most letters for a device whose last post had no answer. Each try counts them all.
const PROBE: usize = 8;

/// The letters that may go beside a large body even on a slow line: the first for eight devices.
const BESIDE: usize = 320 << 10;

/// A post, and what its verdicts will be about.
#[derive(Default)]
pub(crate) struct Load {
    pub post: Post,
    pub tickets: Vec<Ticket>,
    /// How many resets were made for it.
    pub resets: usize,
    bytes: usize,
    letters: usize,
    messages: HashSet<i64>,
    bodies: HashMap<i64, LoadedBody>,
}

/// The envelopes of one parcel.
pub(crate) struct Ticket {
    peer: Address,
    stubs: Vec<Stub>,
}

struct Stub {
    envelope: i64,
    session: Option<SessionId>,
    message: Option<i64>,
}

struct LoadedBody {
    body: Body,
    /// Its place among the post's bodies from 1, and what names it, once a letter needs it.
    shared: Option<(u32, Shared)>,
}

/// A device as a claim or a post names it. `None` if it is in no pinned roster.
pub(crate) fn recipient(tx: &Tx<'_>, peer: &Address) -> Result<Option<proto::Recipient>> {
    Ok(trust::pinned(tx, &peer.account)?.and_then(|roster| {
        let fingerprint = roster.identity(peer.device)?.fingerprint().to_vec().into();
        Some(proto::Recipient {
            address: peer.to_string(),
            fingerprint,
            statements: roster.statements(),
        })
    }))
}

impl Load {
    pub fn is_empty(&self) -> bool {
        self.letters == 0
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn accounts(&self) -> Vec<Name> {
        self.tickets.iter().map(|ticket| ticket.peer.account.clone()).collect()
    }

    /// Adds what waits for a device, in order, while the post stays within `budget` bytes. An empty
    /// post takes a letter of any size.
    pub fn add(&mut self, tx: &Tx<'_>, peer: &Peer, budget: usize) -> Result<()> {
        self.resets += resets::enqueue_owed(tx, peer)?;
        let mut envelopes: Vec<Envelope> = Vec::new();
        if self.add_stored(tx, peer, budget, &mut envelopes)?
            && let Some(mut channel) = Channel::open(tx, peer)?
        {
            self.add_new(tx, peer, &mut channel, budget, &mut envelopes)?;
            channel.close(tx)?;
        }
        if !envelopes.is_empty() {
            let until = tx.now + LEASE + (self.bytes / SLOW_LINE) as i64;
            tx.peers().update(&peer.address, |peer| peer.leased_until = until)?;
        }
        self.add_parcel(tx, &peer.address, envelopes)
    }

    /// Tells whether all of them went in.
    fn add_stored(
        &mut self,
        tx: &Tx<'_>,
        peer: &Peer,
        budget: usize,
        envelopes: &mut Vec<Envelope>,
    ) -> Result<bool> {
        while let Some(envelope) = tx
            .envelopes()
            .next_unposted(&peer.address, envelopes.last().map_or(0, |last| last.seq))?
        {
            let shared = envelope.message.filter(|_| envelope.shared);
            let body = shared.map_or(Ok(0), |message| self.cost(tx, message, true))?;
            if is_probe(peer, envelopes) || !self.has_room(envelope.bytes.len() + body, budget) {
                return Ok(false);
            }
            shared.map(|message| self.share(tx, message)).transpose()?;
            self.count(&envelope);
            envelopes.push(envelope);
        }
        Ok(true)
    }

    fn add_new(
        &mut self,
        tx: &Tx<'_>,
        peer: &Peer,
        channel: &mut Channel,
        budget: usize,
        envelopes: &mut Vec<Envelope>,
    ) -> Result<()> {
        while let Some(message) = tx.deliveries().next_to_encrypt(&peer.address)? {
            let shared = self.body(tx, message)?.body.is_shared_with(peer.outdated);
            let cost = self.cost(tx, message, shared)?;
            if is_probe(peer, envelopes)
                || !self.has_room(cost + HEADER_BYTES + channel.handshake_bytes(), budget)
            {
                return Ok(());
            }
            let content = match shared {
                true => Some(Content::Shared(self.share(tx, message)?.1)),
                false => self.body(tx, message)?.body.payload.content.clone(),
            };
            let payload = Payload { content, ..about(tx, message, &peer.address)? };
            let Some(envelope) = channel.encrypt(tx, payload)? else { return Ok(()) };
            let envelope =
                tx.envelopes().add(Envelope { message: Some(message), shared, ..envelope })?;
            self.count(&envelope);
            envelopes.push(envelope);
        }
        while self.has_room(HEADER_BYTES + channel.handshake_bytes(), budget) {
            let Some(envelope) = channel.add_receipts(tx, false)? else { return Ok(()) };
            self.count(&envelope);
            envelopes.push(envelope);
        }
        Ok(())
    }

    /// Adds envelopes as they are. One that is not stored is ephemeral.
    pub fn add_parcel(
        &mut self,
        tx: &Tx<'_>,
        peer: &Address,
        envelopes: Vec<Envelope>,
    ) -> Result<()> {
        let Some(recipient) = recipient(tx, peer)?.filter(|_| !envelopes.is_empty()) else {
            return Ok(());
        };
        let (mut letters, mut stubs) = (Vec::new(), Vec::new());
        for Envelope { seq, id, session, message, shared, bytes, .. } in envelopes {
            let body =
                message.filter(|_| shared).map(|message| self.share(tx, message)).transpose()?;
            message.map_or(Ok(()), |message| outbox::expose(tx, message, &peer.account, 1))?;
            let body = body.map_or(0, |(place, _)| place);
            letters.push(Letter {
                id: id.to_vec().into(),
                envelope: bytes,
                body,
                ephemeral: seq == 0,
            });
            stubs.push(Stub { envelope: seq, session, message });
        }
        self.bytes += PARCEL_BYTES;
        self.post.parcels.push(Parcel { recipient: Some(recipient), letters });
        self.tickets.push(Ticket { peer: peer.clone(), stubs });
        Ok(())
    }

    pub fn has_room(&self, bytes: usize, budget: usize) -> bool {
        // A large body fills the budget, and the letters that share it must still fit beside it.
        let body = self
            .post
            .bodies
            .first()
            .map(Bytes::len)
            .filter(|&body| body > budget / 2 && bytes < BESIDE / 8);
        let total = self.bytes + bytes + PARCEL_BYTES + LETTER_BYTES;
        let limit = body.map_or(budget, |body| body + BESIDE.max(budget / 2)).min(MAX_PAGE_BYTES);
        self.is_empty() || (self.letters < MAX_PAGE_ITEMS && total <= limit)
    }

    /// Whether it has a letter of the message that is next for `peer`.
    pub fn has_next_for(&self, tx: &Tx<'_>, peer: &Address) -> Result<bool> {
        let next = match tx.envelopes().next_unposted(peer, 0)? {
            Some(envelope) => envelope.message,
            None => tx.deliveries().next_to_encrypt(peer)?,
        };
        Ok(next.is_some_and(|message| self.messages.contains(&message)))
    }

    pub fn count(&mut self, envelope: &Envelope) {
        (self.letters, self.bytes) =
            (self.letters + 1, self.bytes + envelope.bytes.len() + LETTER_BYTES);
        self.messages.extend(envelope.message);
    }

    /// About the bytes that a message's content would add.
    fn cost(&mut self, tx: &Tx<'_>, message: i64, shared: bool) -> Result<usize> {
        let loaded = self.body(tx, message)?;
        Ok(if shared && loaded.shared.is_some() {
            0
        } else {
            loaded.body.payload.encoded_len() * 17 / 16
        })
    }

    fn body(&mut self, tx: &Tx<'_>, message: i64) -> Result<&mut LoadedBody> {
        use std::collections::hash_map::Entry::{Occupied, Vacant};
        Ok(match self.bodies.entry(message) {
            Occupied(loaded) => loaded.into_mut(),
            Vacant(place) => {
                let body = outbox::body(tx, message)?
                    .ok_or(StoreError::damaged("a message has no body"))?;
                place.insert(LoadedBody { body, shared: None })
            }
        })
    }

    /// Puts a message's shared body into the post, unless it is there.
    fn share(&mut self, tx: &Tx<'_>, message: i64) -> Result<(u32, Shared)> {
        let place = self.post.bodies.len() as u32 + 1;
        let loaded = self.body(tx, message)?;
        if let Some(shared) = &loaded.shared {
            return Ok(shared.clone());
        }
        let (ciphertext, shared) = loaded.body.share();
        let shared = loaded.shared.insert((place, shared)).clone();
        self.bytes += ciphertext.len();
        self.post.bodies.push(ciphertext);
        Ok(shared)
    }
}

fn is_probe(peer: &Peer, envelopes: &[Envelope]) -> bool {
    peer.cause.is_some() && envelopes.len() >= PROBE
}

/// What a payload for `peer` says of a message, besides its content.
fn about(tx: &Tx<'_>, message: i64, peer: &Address) -> Result<Payload> {
    let row = tx.outbox().get(message)?;
    let author = row
        .as_ref()
        .map(|row| row.author)
        .filter(|&author| author != tx.address.device)
        .unwrap_or(0);
    let is_copy = peer.account == *tx.me() && row.is_some_and(|row| row.conversation.is_none());
    let to = if is_copy {
        tx.outbox().recipients(message)?.pop().and_then(|to| to.identity)
    } else {
        None
    };
    Ok(Payload {
        author,
        to_identity: to.map_or(Bytes::new(), |to| to.to_vec().into()),
        ..Payload::default()
    })
}

/// Encrypts the receipts that can be left to the next long poll: those on established sessions.
pub(crate) fn mount_receipts(tx: &Tx<'_>) -> Result<()> {
    for peer in tx.peers().due(tx.now, i64::MIN)? {
        if tx.peers().is_owed_receipts(&peer.address)?
            && let Some(mut channel) = Channel::open(tx, &peer)?
            && channel.is_established(tx)?
        {
            while channel.add_receipts(tx, true)?.is_some() {}
            channel.close(tx)?;
        }
    }
    Ok(())
}

/// The post for a long poll. What does not fit is posted by itself.
pub(crate) fn riders(tx: &Tx<'_>, budget: usize) -> Result<Load> {
    let (mut load, riding) = (Load::default(), tx.envelopes().riding(2 * MAX_PAGE_ITEMS)?);
    for envelopes in riding.chunk_by(|one, other| one.peer == other.peer) {
        let mut taken = Vec::new();
        for envelope in envelopes {
            if load.has_room(envelope.bytes.len(), budget) {
                load.count(envelope);
                taken.push(envelope.clone());
            } else {
                tx.envelopes().set_check(envelope.seq, None)?;
            }
        }
        load.add_parcel(tx, &envelopes[0].peer, taken)?;
    }
    Ok(load)
}

/// Takes in the verdict on a parcel.
pub(crate) fn settle(
    tx: &Tx<'_>,
    ticket: &Ticket,
    verdict: &Verdict,
    refusal: Option<Error>,
) -> Result<()> {
    let peer = &ticket.peer;
    let (taken, left) = ticket.stubs.split_at(ticket.stubs.len().min(verdict.accepted as usize));
    for stub in taken {
        match stub.message {
            None => tx.envelopes().remove(stub.envelope)?,
            Some(message) => {
                // It is checked on each day until its receipt comes, in case the server loses it.
                tx.envelopes().set_check(stub.envelope, Some(tx.now + DAY))?;
                outbox::posted(tx, message, peer)?;
            }
        }
    }
    if !taken.is_empty() {
        news::note_protocol(tx, peer, verdict.outdated)?;
        tx.peers()
            .update(peer, |peer| (peer.failures, peer.cause, peer.leased_until) = (0, None, 0))?;
    }
    let Some(refused) = left.first() else { return Ok(()) };
    let error =
        refusal.unwrap_or(Error::BadAnswer("it gave no reason for leaving a letter".into()));
    release(tx, peer, left, policy::is_final(error.code()))?;
    if matches!(error.code(), Some(Code::PrekeyClosed | Code::Invalid | Code::TooLarge)) {
        give_up(tx, peer, refused, error.code() == Some(Code::TooLarge))?;
    }
    back_off(tx, peer, &error, (&error).into())
}

/// No verdict came. The device `backs_off` if the fault may be with this very request.
pub(crate) fn fail(
    tx: &Tx<'_>,
    ticket: &Ticket,
    error: &Error,
    never_taken: bool,
    backs_off: bool,
) -> Result<()> {
    release(tx, &ticket.peer, &ticket.stubs, never_taken)?;
    if backs_off {
        return back_off(tx, &ticket.peer, error, error.into());
    }
    tx.peers()
        .update(&ticket.peer, |peer| (peer.cause, peer.leased_until) = (Some(error.into()), 0))
}

fn release(tx: &Tx<'_>, peer: &Address, stubs: &[Stub], never_taken: bool) -> Result<()> {
    for stub in stubs {
        match stub.message {
            Some(message) if never_taken => outbox::expose(tx, message, &peer.account, -1)?,
            Some(_) => {}
            None => tx.envelopes().set_check(stub.envelope, None)?,
        }
    }
    Ok(())
}

/// Drops an envelope that the server will never take. It may hold the handshake, so its session
/// ends with it, and the next try spends another sender prekey.
fn give_up(tx: &Tx<'_>, peer: &Address, stub: &Stub, is_too_large: bool) -> Result<()> {
    if let Some(message) = stub.message.filter(|_| is_too_large) {
        match tx
            .outbox()
            .recipient(message, &peer.account)?
            .filter(|recipient| recipient.state.is_under_way())
        {
            Some(recipient) => outbox::end(tx, recipient, Cause::TooLarge)?,
            None => outbox::end_deliveries(tx, message, &peer.account, State::Unconfirmed)?,
        }
        outbox::close_if_done(tx, message)?;
    }
    // Later messages are encrypted anew too, so that none overtakes it on another session.
    tx.envelopes().remove(stub.envelope)?;
    tx.envelopes().remove_unposted(peer)?;
    stub.session.map_or(Ok(()), |session| sessions::end(tx, peer, &session))
}

/// What follows a refused claim or post. Backoff is kept for each device, so that one full mailbox
/// delays nobody else.
pub(crate) fn back_off(tx: &Tx<'_>, peer: &Address, error: &Error, cause: Cause) -> Result<()> {
    if matches!(error.code(), Some(Code::RosterChanged | Code::UnknownAccount)) {
        tx.contacts().doubt(&peer.account)?;
    }
    tx.remember_words(&peer.account, error);
    let pause = match error {
        Error::Refused(refusal) => refusal.retry_after,
        Error::Busy { seconds, .. } => *seconds,
        _ => 0,
    };
    tx.peers().update(peer, |peer| {
        peer.retry_at = policy::retry_at(tx.now, peer.failures, error.code(), pause);
        (peer.failures, peer.cause, peer.leased_until) =
            (peer.failures.saturating_add(1), Some(cause), 0);
    })
}
