//! Opening envelopes, in the order in which each sender posted them. A session's new state, the
//! plaintext, and the receipt or reset that is owed all commit together.

use bytes::Bytes;
use kwaay_core::{Address, Fingerprint, Handshake, Session, SessionId};
use kwaay_proto::{
    Bounded, Delivery, ENVELOPE_VERSION, Envelope, MAX_PAGE_ITEMS, PROTOCOL, Page, Payload,
    envelope, payload,
};
use prost::Message;
use zeroize::Zeroizing;

use super::policy::SKIPS;
use super::trust::{self, Standing};
use super::{deliver, news, pins, resets, sessions};
use crate::error::Result;
use crate::format::{is_valid, open_shared, text_of};
use crate::store::{Arrival, ArrivalKind, DOMAIN, HeldPayload, NoticeKind, Tx};

/// The most ended sessions that one payload can have erased.
const MAX_REPLACED: usize = 8;

/// Takes in a page of the mailbox, which may then be acknowledged.
pub(crate) fn take_page(tx: &mut Tx<'_>, page: Page) -> Result<()> {
    let (mut opener, mut ids) = (Opener::default(), Vec::new());
    let mut any_kept = tx.incoming().any()?;
    for delivery in page.deliveries.into_iter().take(MAX_PAGE_ITEMS) {
        tx.device.arrivals += 1;
        ids.extend(delivery.id.clone().filter(|id| id.sender.len() + id.id.len() < 128));
        let Some((arrival, handshake)) = read(tx, delivery)? else { continue };
        // With any other prekey the handshake is left out. Its message then fails, and is reset.
        let prekey = Handshake::peek_prekey_id(handshake.clone());
        let is_awaited =
            prekey.map_or(Ok(false), |prekey| tx.prekeys().is_open_to(&prekey, &arrival.sender))?;
        if is_awaited || (any_kept && tx.incoming().any_from(&arrival.sender)?) {
            any_kept = true;
            tx.incoming()
                .keep(&arrival, prekey.filter(|_| is_awaited).map(|prekey| (prekey, handshake)))?;
        } else {
            opener.open(tx, &arrival, false)?;
        }
    }
    if !ids.is_empty() {
        tx.incoming().owe_acknowledgement(tx.device.arrivals, ids)?;
    }
    opener.finish(tx)
}

/// Opens a page of the envelopes that no longer wait for a handshake, and tells whether there were any.
pub(crate) fn open_kept(tx: &mut Tx<'_>) -> Result<bool> {
    let (mut opener, ready) = (Opener::default(), tx.incoming().ready()?);
    for arrival in &ready {
        opener.open(tx, arrival, true)?;
        tx.incoming().remove(arrival.seq)?;
    }
    opener.finish(tx).map(|()| !ready.is_empty())
}

/// An envelope and its handshake. What is dropped here gets no receipt: its sender posts it again
/// each day, and in the end learns that it is unconfirmed.
fn read(tx: &Tx<'_>, delivery: Delivery) -> Result<Option<(Arrival, Bytes)>> {
    let Some(sender) = delivery.id.and_then(|id| id.sender.parse::<Address>().ok()) else {
        return Ok(None);
    };
    if sender == *tx.address || tx.contacts().is_blocked(&sender.account)? {
        return Ok(None);
    }
    if delivery.envelope.is_empty() {
        // The server says that this device was linked or removed.
        let is_known = tx.contacts().roster(&sender.account)?.is_some();
        return if is_known {
            tx.contacts().doubt(&sender.account).map(|()| None)
        } else {
            Ok(None)
        };
    }
    let Envelope { version, content } = Envelope::decode(delivery.envelope).unwrap_or_default();
    if version > ENVELOPE_VERSION {
        return tx.notices().add(NoticeKind::NewerFormat, &sender.account).map(|()| None);
    }
    let (session, kind, content, handshake) = match content.filter(|_| version == ENVELOPE_VERSION)
    {
        Some(envelope::Content::Ciphertext(sealed)) => {
            let kind =
                if delivery.ephemeral { ArrivalKind::Ephemeral } else { ArrivalKind::Ciphertext };
            (Session::id_of(&sealed.message).ok(), kind, sealed.message, sealed.handshake)
        }
        Some(envelope::Content::Reset(reset)) => {
            (reset.session_id.as_array().copied(), ArrivalKind::Reset, reset.prekey, Bytes::new())
        }
        None => return Ok(None),
    };
    Ok(session.map(|session| {
        let digest =
            DOMAIN.digest("envelope", &[sender.to_string().as_bytes(), &session, &content]);
        let (seq, arrived_at) = (tx.device.arrivals, tx.now);
        (
            Arrival {
                seq,
                sender,
                digest,
                session,
                kind,
                arrived_at,
                content,
                body: delivery.body,
            },
            handshake,
        )
    }))
}

/// Opens envelopes, and writes a session once for a run of them.
#[derive(Default)]
struct Opener(Option<InUse>);

struct InUse {
    peer: Address,
    session: Session,
    fingerprint: Fingerprint,
    /// Known once a message of this run has decrypted.
    standing: Option<Standing>,
}

impl Opener {
    fn open(&mut self, tx: &mut Tx<'_>, arrival: &Arrival, was_kept: bool) -> Result<()> {
        let Arrival { sender, digest, session, kind, .. } = arrival;
        if !self.is_on(sender, session) || *kind == ArrivalKind::Reset {
            self.put_back(tx)?;
            if tx.contacts().is_blocked(&sender.account)? {
                return Ok(());
            }
            tx.peers().meet(sender)?;
        }
        if *kind == ArrivalKind::Reset {
            return resets::obey(tx, sender, session, &arrival.content);
        }
        if tx.incoming().has_seen(digest)? {
            return confirm_again(tx, arrival);
        }
        match self.decrypt(tx, arrival, was_kept)? {
            Some(plaintext) => self.take(tx, arrival, plaintext),
            // It is never sent again, so there is nothing to repair.
            None if *kind == ArrivalKind::Ephemeral => Ok(()),
            None => self.put_back(tx).and_then(|()| resets::owe(tx, sender, session)),
        }
    }

    fn is_on(&self, sender: &Address, session: &SessionId) -> bool {
        self.0.as_ref().is_some_and(|used| used.peer == *sender && used.session.id() == session)
    }

    /// A session is stored only once a message has decrypted on it.
    fn decrypt(
        &mut self,
        tx: &Tx<'_>,
        arrival: &Arrival,
        was_kept: bool,
    ) -> Result<Option<Vec<u8>>> {
        let Arrival { seq, sender, session: id, content, .. } = arrival;
        let in_use = |(session, fingerprint)| InUse {
            peer: sender.clone(),
            session,
            fingerprint,
            standing: None,
        };
        if let Some((identity, mut session)) =
            if was_kept { tx.incoming().agreed(*seq)? } else { None }
        {
            let Some(plaintext) = decrypt_within_allowance(tx, sender, &mut session, content)?
            else {
                return Ok(None);
            };
            self.put_back(tx)?;
            sessions::start(tx, sender, &identity, &mut session, None)?;
            self.0 = Some(in_use((session, *identity.fingerprint())));
            return Ok(Some(plaintext));
        }
        // A reset that waits will have these messages sent again.
        if self.0.is_none() && !tx.peers().has_reset(sender, id)? {
            self.0 = tx.sessions().find(sender, id)?.map(in_use);
        }
        self.0.as_mut().map_or(Ok(None), |used| {
            decrypt_within_allowance(tx, sender, &mut used.session, content)
        })
    }

    fn take(&mut self, tx: &mut Tx<'_>, arrival: &Arrival, plaintext: Vec<u8>) -> Result<()> {
        let Arrival { seq, sender, digest, session, .. } = arrival;
        let Some(used) = &mut self.0 else { return Ok(()) };
        let (fingerprint, content) = (used.fingerprint, decode(plaintext, &arrival.body));
        let standing = match used.standing {
            Some(standing) => standing,
            None => *used.standing.insert(judge(tx, arrival, &fingerprint, &content)?),
        };
        // Its key is gone. What is not noted as seen earns a reset with its repost, and is
        // encrypted anew each day until this device can take it.
        let mut payload = match content {
            Ok(payload) => payload,
            Err(_) if standing == Standing::Removed => return Ok(()),
            Err(Unreadable::Newer) => {
                return tx.notices().add(NoticeKind::NewerFormat, &sender.account);
            }
            Err(Unreadable::WrongBody) => {
                return self.put_back(tx).and_then(|()| resets::owe(tx, sender, session));
            }
            Err(Unreadable::Malformed) => {
                tx.notices().add(NoticeKind::Malformed, &sender.account)?;
                return tx.incoming().note_seen(digest, None);
            }
        };
        for replaced in std::mem::take(&mut payload.replaces).iter().take(MAX_REPLACED) {
            if replaced.session_id != session[..] {
                sessions::erase_replaced(tx, sender, &fingerprint, replaced)?;
            }
        }
        let is_signal = matches!(payload.content, Some(payload::Content::Signal(_)));
        let stored = match standing {
            Standing::Trusted => {
                // News can change what is trusted.
                if matches!(payload.content, Some(payload::Content::News(_))) {
                    self.put_back(tx)?;
                }
                deliver::take(tx, *seq, sender, &fingerprint, payload)?
            }
            Standing::Unknown if !is_signal => {
                let (held, identity) = (
                    HeldPayload { seq: *seq, envelope: *digest },
                    tx.sessions().identity(sender, session)?,
                );
                if !deliver::hold(tx, &held, sender, &identity, &payload)? {
                    return Ok(());
                }
                None
            }
            _ => None,
        };
        if is_signal { Ok(()) } else { tx.incoming().note_seen(digest, stored.as_ref()) }
    }

    fn put_back(&mut self, tx: &Tx<'_>) -> Result<()> {
        match self.0.take() {
            Some(InUse { peer, mut session, standing: Some(_), .. }) => {
                tx.sessions().save(&peer, &mut session)?;
                tx.sessions().touch(&peer, session.id())
            }
            _ => Ok(()),
        }
    }

    fn finish(mut self, tx: &mut Tx<'_>) -> Result<()> {
        self.put_back(tx)?;
        deliver::review(tx)
    }
}

/// Stepping over keys is work that costs the sender nothing, so each account has an allowance.
fn decrypt_within_allowance(
    tx: &Tx<'_>,
    sender: &Address,
    session: &mut Session,
    message: &[u8],
) -> Result<Option<Vec<u8>>> {
    // A few are the everyday loss of ephemeral messages.
    if let skips @ 16.. = session.skips(message) as usize {
        let until = tx.contacts().get(&sender.account)?.map_or(0, |contact| contact.skips_until);
        if skips > SKIPS.left(until, tx.now) {
            return Ok(None);
        }
        tx.contacts().set_skips_until(&sender.account, SKIPS.used(until, tx.now, skips))?;
    }
    Ok(session.decrypt(message).ok())
}

/// Judges an identity that has just proved itself, and pins it if it is the first.
fn judge(
    tx: &mut Tx<'_>,
    arrival: &Arrival,
    fingerprint: &Fingerprint,
    content: &Result<Payload, Unreadable>,
) -> Result<Standing> {
    let Arrival { sender, session, .. } = arrival;
    if trust::standing(tx, sender, fingerprint)? == Standing::Unknown {
        pins::meet(tx, sender, &tx.sessions().identity(sender, session)?)?;
    }
    let standing = trust::standing(tx, sender, fingerprint)?;
    if let (Standing::Trusted, Ok(payload)) = (standing, content) {
        news::note_protocol(tx, sender, payload.protocol < PROTOCOL)?;
    }
    Ok(standing)
}

enum Unreadable {
    Newer,
    Malformed,
    /// The shared body is not the one that the sender named.
    WrongBody,
}

/// A payload with its shared body in place, and without its padding.
fn decode(plaintext: Vec<u8>, body: &[u8]) -> Result<Payload, Unreadable> {
    let decode = |bytes: Vec<u8>| {
        Payload::decode_bounded(Bytes::from_owner(Zeroizing::new(bytes)))
            .or(Err(Unreadable::Malformed))
    };
    let mut payload = Payload { padding: Bytes::new(), ..decode(plaintext)? };
    if let Some(payload::Content::Shared(shared)) = &payload.content {
        payload.content = decode(open_shared(shared, body).ok_or(Unreadable::WrongBody)?)?.content;
    }
    match &payload.content {
        None => Err(Unreadable::Newer),
        Some(payload::Content::Shared(_)) => Err(Unreadable::Malformed),
        _ if text_of(&payload).is_some_and(|text| !is_valid(text)) => Err(Unreadable::Malformed),
        _ => Ok(payload),
    }
}

/// A repeated message means that its receipt was lost.
fn confirm_again(tx: &Tx<'_>, Arrival { sender, digest, .. }: &Arrival) -> Result<()> {
    let Some(stored) = tx.incoming().confirmable(digest)? else { return Ok(()) };
    match trust::standing(tx, sender, &stored.fingerprint)? {
        Standing::Trusted => tx.peers().owe_receipt(sender, &stored.id, stored.sent_at),
        // The contact was forgotten. A later repeat is confirmed once it is pinned again.
        _ if trust::pinned(tx, &sender.account)?.is_none() => tx.contacts().doubt(&sender.account),
        _ => Ok(()),
    }
}
