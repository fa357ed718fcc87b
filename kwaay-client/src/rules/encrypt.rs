//! Turning payloads into stored envelopes. A retry posts those bytes again: only a new session
//! encrypts a message anew.

use bytes::Bytes;
use kwaay_core::{Address, Session, SessionId};
use kwaay_proto::{
    self as proto, Ciphertext, ENVELOPE_VERSION, PROTOCOL, Payload, Receipt, Replaced, envelope,
    payload,
};
use prost::Message;

use super::sessions;
use crate::error::Result;
use crate::format::pad;
use crate::store::{Envelope, Peer, Tx};

/// The session that this transaction sends on to one device. It must be [closed](Channel::close).
pub(crate) struct Channel {
    peer: Address,
    session: Session,
    replaces: Vec<Replaced>,
    /// What the next message must carry, if it is the first.
    handshake: Option<Vec<u8>>,
    is_used: bool,
}

/// The session to send on. After a reset there is none, since the others are in doubt too and the
/// reset's prekey is sure to work.
pub(crate) fn session_for(tx: &Tx<'_>, peer: &Peer) -> Result<Option<SessionId>> {
    match &peer.fingerprint {
        Some(identity) if tx.peers().reset_prekey(&peer.address)?.is_none() => {
            tx.sessions().latest(&peer.address, identity)
        }
        _ => Ok(None),
    }
}

pub(crate) fn has_plaintext(tx: &Tx<'_>, peer: &Address) -> Result<bool> {
    Ok(tx.deliveries().next_to_encrypt(peer)?.is_some() || tx.peers().is_owed_receipts(peer)?)
}

impl Channel {
    pub fn open(tx: &Tx<'_>, peer: &Peer) -> Result<Option<Self>> {
        let Some(id) = session_for(tx, peer)? else { return Ok(None) };
        let (replaces, found) =
            (tx.sessions().ended(&peer.address)?, tx.sessions().find(&peer.address, &id)?);
        let handshake = tx.sessions().handshake(&peer.address, &id)?;
        Ok(found.map(|(session, _)| Self {
            peer: peer.address.clone(),
            session,
            replaces,
            handshake,
            is_used: false,
        }))
    }

    /// Whether the peer can open a message that overtakes all that waits to be posted.
    pub fn is_established(&self, tx: &Tx<'_>) -> Result<bool> {
        Ok(self.handshake.is_none() && tx.envelopes().next_unposted(&self.peer, 0)?.is_none())
    }

    pub fn handshake_bytes(&self) -> usize {
        self.handshake.as_ref().map_or(0, Vec::len)
    }

    /// An envelope that is not stored yet. `None` if the session's counters have run out.
    pub fn encrypt(&mut self, tx: &Tx<'_>, payload: Payload) -> Result<Option<Envelope>> {
        let plaintext =
            pad(&Payload { protocol: PROTOCOL, replaces: self.replaces.clone(), ..payload });
        let encrypted = self.session.encrypt(&plaintext, tx.time(), &mut *tx.rng());
        let (peer, id) = (&self.peer, self.session.id());
        let Ok(message) = encrypted else { return sessions::end(tx, peer, id).map(|()| None) };
        let handshake = self.handshake.take();
        if handshake.is_some() {
            tx.sessions().drop_handshake(peer, id)?;
        }
        self.is_used = true;
        let (opens, handshake) = (handshake.is_some(), handshake.unwrap_or_default().into());
        let content =
            envelope::Content::Ciphertext(Ciphertext { handshake, message: message.into() });
        Ok(Some(Envelope { session: Some(*id), opens, ..wrap(peer, tx.random(), content) }))
    }

    /// Stores an envelope with receipts that the peer is owed, if there are any.
    pub fn add_receipts(&mut self, tx: &Tx<'_>, riding: bool) -> Result<Option<Envelope>> {
        let texts = tx.peers().take_receipts(&self.peer)?;
        if texts.is_empty() {
            return Ok(None);
        }
        let content = Some(payload::Content::Receipt(Receipt { texts }));
        let envelope = self.encrypt(tx, Payload { content, ..Payload::default() })?;
        envelope.map(|envelope| tx.envelopes().add(Envelope { riding, ..envelope })).transpose()
    }

    /// Stores the session's new state, which commits before any of its ciphertexts leaves.
    pub fn close(mut self, tx: &Tx<'_>) -> Result<()> {
        if self.is_used { tx.sessions().save(&self.peer, &mut self.session) } else { Ok(()) }
    }
}

/// An envelope that is on no session and for no message.
pub(crate) fn wrap(peer: &Address, id: [u8; 16], content: envelope::Content) -> Envelope {
    let bytes = Bytes::from(
        proto::Envelope { version: ENVELOPE_VERSION, content: Some(content) }.encode_to_vec(),
    );
    let peer = peer.clone();
    Envelope {
        seq: 0,
        peer,
        id,
        session: None,
        message: None,
        shared: false,
        opens: false,
        riding: false,
        bytes,
    }
}
