//! `kwaay-core` behind the common trait.

use std::collections::HashMap;
use std::time::SystemTime;

use kwaay_core::{
    Handshake, Identity, Peer, PrekeyId, PrekeyUse, ReceiverPrekeySecret, SenderPrekeySecret,
    SessionKey, SignedPrekey, Suite, Time,
};
use prost::Message;

use crate::{Contact, Error, Key, Party};

/// A K-Waay device.
#[derive(Debug)]
pub struct KWaay {
    party: kwaay_core::Party,
    contact: Contact,
    receiver_secrets: HashMap<PrekeyId, ReceiverPrekeySecret>,
    sender_secrets: Vec<SenderPrekeySecret>,
}

impl KWaay {
    /// Makes an identity.
    pub fn new(suite: Suite, name: &str) -> Result<Self, Error> {
        let party = kwaay_core::Party::generate(suite, name, &mut rand::rng())?;
        let identity = party.peer().identity().as_bytes().to_vec();
        let contact = Contact { name: name.to_owned(), identity };
        Ok(Self { party, contact, receiver_secrets: HashMap::new(), sender_secrets: Vec::new() })
    }

    /// [`Party::send`], with a key that can start a ratchet.
    pub fn start(&mut self, to: &Contact, prekey: &[u8]) -> Result<(SessionKey, Vec<u8>), Error> {
        let peer = Peer::new(&to.name, Identity::from_bytes(&to.identity)?)?;
        let prekey = SignedPrekey::from_bytes(prekey)?.verify(&peer, now())?;
        let secret = self.sender_secrets.pop().ok_or(Error::NoPrekey)?;
        let (key, handshake) = self.party.send(secret, &prekey)?;
        Ok((key, handshake.to_bytes()))
    }

    /// [`Party::receive`], with a key that can start a ratchet.
    pub fn accept(&mut self, from: &Contact, handshake: Handshake) -> Result<SessionKey, Error> {
        let id = *handshake.prekey_id();
        let checked = self.party.check(handshake, from.name.as_bytes(), &id, now())?;
        if checked.sender().identity().as_bytes() != from.identity {
            return Err(Error::WrongSender);
        }
        let secret = self.receiver_secrets.remove(&id).ok_or(Error::NoPrekey)?;
        Ok(self.party.receive(secret, checked)?)
    }
}

impl Party for KWaay {
    fn contact(&self) -> &Contact {
        &self.contact
    }

    fn init_receiver(&mut self, count: usize) -> Vec<Vec<u8>> {
        let (secrets, batch) =
            self.party.receiver_prekeys(PrekeyUse::OneTime, count, now(), &mut rand::rng());
        self.receiver_secrets.extend(secrets.into_iter().map(|secret| (*secret.id(), secret)));
        batch.prekeys().map(|(_, prekey)| prekey.encode_to_vec()).collect()
    }

    fn init_sender(&mut self, count: usize) -> Option<Vec<u8>> {
        let (secrets, batch) = self.party.sender_prekeys(count, now(), &mut rand::rng());
        self.sender_secrets.extend(secrets);
        Some(batch.to_bytes())
    }

    fn send(&mut self, to: &Contact, prekey: &[u8]) -> Result<(Key, Vec<u8>), Error> {
        let (key, message) = self.start(to, prekey)?;
        Ok((Key::copy_of(key.expose()), message))
    }

    fn receive(&mut self, from: &Contact, message: &[u8]) -> Result<Key, Error> {
        Ok(Key::copy_of(self.accept(from, Handshake::from_bytes(message)?)?.expose()))
    }
}

fn now() -> Time {
    SystemTime::now().into()
}
