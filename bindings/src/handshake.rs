//! The handshake alone: bytes in, bytes out, with no server and no store.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use kwaay_core::{
    AccountCode, Batch, Handshake, Identity, PrekeyUse, ReceiverPrekeySecret, SafetyNumber,
    SenderPrekeySecret, SignedPrekey, Time,
};
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use zeroize::Zeroizing;

use crate::Suite;
use crate::error::{Fault, Result};
use crate::spendable::Spendable;

/// One's own address and long-term secret keys.
#[derive(uniffi::Object)]
pub struct Party(kwaay_core::Party);

#[uniffi::export]
impl Party {
    /// Makes an identity. `address` has 1 to 255 bytes, and the suite is hybrid unless set.
    #[uniffi::constructor(default(suite = None))]
    pub fn new(address: String, suite: Option<Suite>) -> Result<Self> {
        let suite = suite.map(Into::into).unwrap_or_default();
        Ok(Self(kwaay_core::Party::generate(suite, address, &mut rng())?))
    }

    /// Reads what `export` gave.
    #[uniffi::constructor]
    pub fn restore(exported: Vec<u8>) -> Result<Self> {
        Ok(Self(kwaay_core::Party::import(&Zeroizing::new(exported))?))
    }

    /// Everything, secrets included, for an encrypted store.
    pub fn export(&self) -> Vec<u8> {
        self.0.export().to_vec()
    }

    /// The public side.
    pub fn peer(&self) -> Peer {
        self.0.peer().into()
    }

    /// Makes a prekey that others send handshakes to: one sender, or if `shared`, a batch of them.
    #[uniffi::method(default(shared = false))]
    pub fn receiver_prekey(&self, shared: bool) -> ReceiverSecret {
        let usage = if shared { PrekeyUse::Shared } else { PrekeyUse::OneTime };
        let (secret, prekey) = self.0.receiver_prekey(usage, now(), &mut rng());
        ReceiverSecret { secret: Spendable::new(secret), prekey: Some(prekey.to_bytes()) }
    }

    /// Makes a prekey that starts one handshake. For deniability, publish it before it is used.
    pub fn sender_prekey(&self) -> SenderSecret {
        self.0.sender_prekey(now(), &mut rng()).into()
    }

    /// Agrees on a key with `to`, and spends `secret`. A prekey that is rejected spends nothing.
    pub fn send(&self, secret: &SenderSecret, to: Peer, prekey: Vec<u8>) -> Result<Initiated> {
        let to = to.decode()?;
        let (ours, theirs) = (self.0.suite(), to.identity().suite());
        if ours != theirs {
            return Err(kwaay_core::VerifyError::SuiteMismatch { ours, theirs }.into());
        }
        let prekey = SignedPrekey::from_bytes(&prekey)?.verify(&to, now())?;
        let (key, handshake) = self.0.send(secret.secret.spend()?, &prekey)?;
        Ok(Initiated { key: SessionKey::of(key), handshake: handshake.to_bytes() })
    }

    /// Opens the only handshake for a prekey, which came from the address `sender`, and spends
    /// `secret`. A handshake that is rejected spends nothing.
    pub fn receive(
        &self,
        secret: &ReceiverSecret,
        sender: String,
        handshake: Vec<u8>,
    ) -> Result<Arc<SessionKey>> {
        let handshake = Handshake::from_bytes(&handshake)?;
        let checked = self.0.check(handshake, sender.as_bytes(), &secret.id()?, now())?;
        Ok(SessionKey::of(self.0.receive(secret.secret.spend()?, checked)?))
    }

    /// Opens all the handshakes for a shared prekey, spends `secret`, and gives the keys by sender.
    /// A handshake that fails the public checks is left out, and of one sender's the last counts.
    /// The rest give every key or none. If none is left, nothing is spent.
    pub fn batch_receive(
        &self,
        secret: &ReceiverSecret,
        handshakes: Vec<Incoming>,
    ) -> Result<HashMap<String, Arc<SessionKey>>> {
        let entries = handshakes.into_iter().map(|entry| (entry.handshake, entry.sender)).collect();
        let checked = self.0.check_all(entries, &secret.id()?, now());
        let batch = Batch::new(checked.into_iter().flatten().collect())?;
        let keys = self.0.batch_receive(secret.secret.spend()?, batch)?;
        let keys = keys.into_iter().map(SessionKey::of);
        Ok(keys.map(|key| (key.peer.address.clone(), key)).collect())
    }
}

/// An address and the public identity that goes with it.
#[derive(Clone, PartialEq, Eq, Hash, uniffi::Record)]
#[uniffi::export(Debug, Display, Eq, Hash)]
pub struct Peer {
    /// Its address.
    pub address: String,
    /// Its public keys.
    pub identity: Vec<u8>,
}

impl Peer {
    fn decode(&self) -> Result<kwaay_core::Peer> {
        Ok(kwaay_core::Peer::new(&self.address, Identity::from_bytes(&self.identity)?)?)
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer").field("address", &self.address).finish_non_exhaustive()
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl From<&kwaay_core::Peer> for Peer {
    fn from(peer: &kwaay_core::Peer) -> Self {
        let address = String::from_utf8_lossy(peer.address()).into_owned();
        Self { address, identity: peer.identity().as_bytes().to_vec() }
    }
}

/// The 60 digits of two peers, in either order. If both people see the same, nobody is in between.
#[uniffi::export]
pub fn safety_number(one: Peer, other: Peer) -> Result<String> {
    let code = |peer: kwaay_core::Peer| AccountCode::new(peer.address(), peer.identity());
    Ok(SafetyNumber::new(code(one.decode()?), code(other.decode()?)).to_string())
}

/// The secret behind a receiver's prekey. It opens one handshake, or one batch.
#[derive(uniffi::Object)]
pub struct ReceiverSecret {
    secret: Spendable<ReceiverPrekeySecret>,
    prekey: Option<Vec<u8>>,
}

#[uniffi::export]
impl ReceiverSecret {
    /// Reads what `export` gave. Delete the stored copy before the secret is used.
    #[uniffi::constructor]
    pub fn restore(exported: Vec<u8>) -> Result<Self> {
        let secret = ReceiverPrekeySecret::import(&Zeroizing::new(exported))?;
        Ok(Self { secret: Spendable::new(secret), prekey: None })
    }

    /// Moves the secret into bytes for an encrypted store. This object is then spent.
    pub fn export(&self) -> Result<Vec<u8>> {
        Ok(self.secret.spend()?.export().to_vec())
    }

    /// The signed prekey, to hand to senders. It is not part of an export.
    pub fn prekey(&self) -> Result<Vec<u8>> {
        let why = "a restored secret does not hold its prekey; keep that when you export";
        self.prekey.clone().ok_or_else(|| Fault::Other.error(why))
    }
}

impl ReceiverSecret {
    fn id(&self) -> Result<kwaay_core::PrekeyId> {
        self.secret.look(|secret| *secret.id())
    }
}

/// The secret behind a sender's prekey. It starts one handshake, within 30 days.
#[derive(uniffi::Object)]
pub struct SenderSecret {
    secret: Spendable<SenderPrekeySecret>,
    prekey: Vec<u8>,
}

#[uniffi::export]
impl SenderSecret {
    /// Reads what `export` gave. Delete the stored copy before the secret is used.
    #[uniffi::constructor]
    pub fn restore(exported: Vec<u8>) -> Result<Self> {
        Ok(SenderPrekeySecret::import(&Zeroizing::new(exported))?.into())
    }

    /// Moves the secret into bytes for an encrypted store. This object is then spent.
    pub fn export(&self) -> Result<Vec<u8>> {
        Ok(self.secret.spend()?.export().to_vec())
    }

    /// The signed prekey, to publish where anyone can read it.
    pub fn prekey(&self) -> Vec<u8> {
        self.prekey.clone()
    }
}

impl From<SenderPrekeySecret> for SenderSecret {
    fn from(secret: SenderPrekeySecret) -> Self {
        Self { prekey: secret.prekey().to_bytes(), secret: Spendable::new(secret) }
    }
}

/// What a handshake gives each side. It starts one session, or is exported for another use.
#[derive(uniffi::Object)]
pub struct SessionKey {
    pub(crate) key: Spendable<kwaay_core::SessionKey>,
    peer: Peer,
}

#[uniffi::export]
impl SessionKey {
    /// The other side. It is for the caller to judge whether this identity goes with this address.
    pub fn peer(&self) -> Peer {
        self.peer.clone()
    }

    /// Moves out the 32 shared bytes, for a channel of the caller's own. This object is then spent.
    pub fn export(&self) -> Result<Vec<u8>> {
        Ok(self.key.spend()?.expose().to_vec())
    }
}

impl SessionKey {
    fn of(key: kwaay_core::SessionKey) -> Arc<Self> {
        Arc::new(Self { peer: key.peer().into(), key: Spendable::new(key) })
    }
}

/// The sender's side of a handshake.
#[derive(uniffi::Record)]
pub struct Initiated {
    /// The key.
    pub key: Arc<SessionKey>,
    /// What the receiver needs to get the same key.
    pub handshake: Vec<u8>,
}

/// A handshake as it arrived.
#[derive(uniffi::Record)]
pub struct Incoming {
    /// The address that it came from.
    pub sender: String,
    /// The handshake.
    pub handshake: Vec<u8>,
}

pub(crate) fn now() -> Time {
    SystemTime::now().into()
}

/// The system's generator, since one in memory would repeat itself in a forked child.
pub(crate) fn rng() -> UnwrapErr<SysRng> {
    UnwrapErr(SysRng)
}
