use kwaay_primitives::aead::NONCE_LEN;
use kwaay_primitives::{Digest, Secret, SecretBytes, kem, x25519};
use rand_core::CryptoRng;

use super::SessionId;
use super::chain::{Chain, MAX_JUMP, jump};
use super::header::{Header, Message};
use super::skipped::Skipped;
use crate::seeded_kem::{SeededKem, encapsulate};
use crate::{DAY, DecodeError, SessionKey, Suite, Time};

/// The most bytes in a plaintext: 1 MiB of content, and 1 KiB for the caller's own framing.
pub const MAX_PLAINTEXT: usize = kwaay_proto::MAX_BODY + 1024;

/// A turn makes an ML-KEM offer after this many messages, sent or received, or this many seconds
/// since the last. That heals a leak of the state against a passive quantum attacker. The handshake
/// counts as the first offer, since it has just mixed in a fresh ML-KEM secret.
const OFFER_MESSAGES: u32 = 50;
const OFFER_AGE: i64 = 7 * DAY;

/// One side of an encrypted conversation. Messages may be lost or arrive in any order.
#[derive(Debug)]
pub struct Session {
    pub(super) suite: Suite,
    pub(super) sid: Digest,
    /// Whether this side sent the handshake, and so takes turn 0.
    pub(super) is_sender: bool,
    /// The handshake key until turn 0, then the root key.
    pub(super) root: Secret<32>,
    /// This side's turn, while it is the latest.
    pub(super) sending: Option<Sending>,
    /// The other side's latest turn.
    pub(super) receiving: Option<Receiving>,
    /// How many messages this side's last finished turn had.
    pub(super) previous: u32,
    pub(super) skipped: Skipped,
    pub(super) messages_since_offer: u32,
    /// `None` only in a stored session of version 1 that has not had a turn.
    pub(super) last_offer: Option<Time>,
}

#[derive(Debug)]
pub(super) struct Sending {
    pub chain: Chain,
    pub secret: x25519::SecretKey,
    pub public: x25519::PublicKey,
    pub offer: Option<SeededKem>,
    pub answer: Option<Vec<u8>>,
}

#[derive(Debug)]
pub(super) struct Receiving {
    pub chain: Chain,
    pub public: x25519::PublicKey,
    /// Until this side has answered it.
    pub offer: Option<kem::PublicKey>,
}

/// Where the key of a message comes from, as far as its header tells.
enum Source {
    /// The other side's latest turn, after so many keys.
    Chain(u32),
    /// The skipped key at this position.
    Skipped(usize),
    /// The other side's new turn, after so many keys of the old and the new one.
    NewTurn(u32),
}

/// Why nothing was encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncryptError {
    /// The plaintext is over [`MAX_PLAINTEXT`].
    #[error("the plaintext is over 1 MiB; split it")]
    TooLarge,
    /// The handshake's receiver has no session until a message has confirmed the key.
    #[error("decrypt the sender's first message before replying")]
    NotEstablished,
    /// A counter has reached 2³².
    #[error("the session has used up its message numbers; start another")]
    Exhausted,
}

/// Why a message did not decrypt. The session is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecryptError {
    /// It is malformed.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// It names another session.
    #[error("the message belongs to another session")]
    WrongSession,
    /// Its key is gone.
    #[error("the message was decrypted before, or is too old")]
    NoKey,
    /// Too much is missing before it.
    #[error("the message is over {MAX_JUMP} messages or a whole turn ahead; start a new session")]
    TooFarAhead,
    /// It was changed, or made under another key.
    #[error("the message does not authenticate")]
    Forged,
}

impl Session {
    /// Starts a session. The handshake's sender writes first.
    pub fn new(key: SessionKey) -> Self {
        Self {
            suite: key.peer().identity().suite(),
            sid: key.sid,
            is_sender: key.is_sender,
            root: key.key,
            sending: None,
            receiving: None,
            previous: 0,
            skipped: Skipped::default(),
            messages_since_offer: 0,
            last_offer: Some(key.at),
        }
    }

    /// What its messages call it. Both sides have the same.
    pub fn id(&self) -> &SessionId {
        &self.sid.as_chunks().0[0]
    }

    /// The session that `message` claims to belong to.
    pub fn id_of(message: &[u8]) -> Result<SessionId, DecodeError> {
        Message::session(message)
    }

    /// Encrypts a message, and then does what [`Session::expire`] does.
    pub fn encrypt(
        &mut self,
        plaintext: &[u8],
        now: Time,
        rng: &mut impl CryptoRng,
    ) -> Result<Vec<u8>, EncryptError> {
        if plaintext.len() > MAX_PLAINTEXT {
            return Err(EncryptError::TooLarge);
        }
        let mut sending = match self.sending.take_if(|sending| sending.chain.index < u32::MAX) {
            Some(sending) => sending,
            None if self.sending.is_some() => return Err(EncryptError::Exhausted),
            None => self.start_turn(now, rng)?,
        };
        let mut nonce = [0; NONCE_LEN];
        rng.fill_bytes(&mut nonce);
        let header = Header {
            session: self.id(),
            turn: sending.chain.turn,
            index: sending.chain.index,
            previous: self.previous,
            x25519: sending.public,
            offer: sending.offer.as_ref().map(|offer| offer.public.as_bytes()),
            answer: sending.answer.as_deref(),
            nonce,
        };
        let (chain, key) = sending.chain.step(self.suite);
        let message = header.seal(&key, &self.sid, plaintext);
        sending.chain = chain;
        self.sending = Some(sending);
        self.messages_since_offer = self.messages_since_offer.saturating_add(1);
        self.expire(now);
        Ok(message)
    }

    /// Decrypts a message. Each decrypts once, and a failure changes nothing.
    ///
    /// It keeps the keys of missing messages, so call [`Session::expire`] afterwards.
    pub fn decrypt(&mut self, message: &[u8]) -> Result<Vec<u8>, DecryptError> {
        let message = Message::decode(self.suite, message)?;
        let plaintext = match self.source(&message.header)? {
            Source::Chain(_) => self.follow_chain(&message)?,
            Source::Skipped(position) => {
                let plaintext = message.open(&self.skipped.0[position].key, &self.sid)?;
                self.skipped.0.remove(position);
                plaintext
            }
            Source::NewTurn(_) => self.follow_turn(&message)?,
        };
        self.messages_since_offer = self.messages_since_offer.saturating_add(1);
        Ok(plaintext)
    }

    /// How many keys of missing messages [`Session::decrypt`] would derive on the way to this
    /// message's, at one hash each: up to twice [`MAX_JUMP`]. It is 0 for a message that would be
    /// refused before any such work.
    ///
    /// It reads only the header, so a caller can give each sender a budget before doing the work.
    pub fn skips(&self, message: &[u8]) -> u32 {
        let Ok(message) = Message::decode(self.suite, message) else { return 0 };
        match self.source(&message.header) {
            Ok(Source::Chain(skips) | Source::NewTurn(skips)) => skips,
            Ok(Source::Skipped(_)) | Err(_) => 0,
        }
    }

    /// Erases the keys of messages that have been missing for [`SKIPPED_KEY_LIFE`], and says when
    /// to call it again, or `None` if no such key is left. Store the session afterwards.
    ///
    /// [`Session::decrypt`] is not told the time, so a key's life starts at the first call of this
    /// or of [`Session::encrypt`] after it was made. If the clock has gone back to before that
    /// call, its life starts now.
    ///
    /// [`SKIPPED_KEY_LIFE`]: crate::SKIPPED_KEY_LIFE
    pub fn expire(&mut self, now: Time) -> Option<Time> {
        self.skipped.expire(now)
    }

    /// Every check that takes no cryptography.
    fn source(&self, header: &Header<'_>) -> Result<Source, DecryptError> {
        let &Header { session, turn, index, previous, .. } = header;
        if session != self.id() {
            return Err(DecryptError::WrongSession);
        }
        match &self.receiving {
            Some(theirs) if turn == theirs.chain.turn && index >= theirs.chain.index => {
                return Ok(Source::Chain(jump(theirs.chain.index, index)?));
            }
            Some(theirs) if turn <= theirs.chain.turn => {
                let position = self.skipped.position(turn, index);
                return position.map(Source::Skipped).ok_or(DecryptError::NoKey);
            }
            _ => {}
        }
        let expected = match &self.sending {
            Some(ours) => ours.chain.turn.checked_add(1),
            None => (!self.is_sender && self.receiving.is_none()).then_some(0),
        };
        if expected != Some(turn) {
            return Err(DecryptError::TooFarAhead);
        }
        if self.own_offer().is_some() != header.answer.is_some() {
            return Err(DecryptError::Forged);
        }
        let rest = self.receiving.as_ref().map_or(Ok(0), |old| jump(old.chain.index, previous))?;
        Ok(Source::NewTurn(rest + jump(0, index)?))
    }

    fn own_offer(&self) -> Option<&SeededKem> {
        self.sending.as_ref()?.offer.as_ref()
    }

    fn start_turn(&mut self, now: Time, rng: &mut impl CryptoRng) -> Result<Sending, EncryptError> {
        let secret = x25519::SecretKey::generate(rng);
        let (turn, shared, encapsulated) = match &mut self.receiving {
            Some(theirs) => (
                theirs.chain.turn.checked_add(1).ok_or(EncryptError::Exhausted)?,
                Some(secret.diffie_hellman(&theirs.public)),
                theirs.offer.take().as_ref().map(encapsulate),
            ),
            None if self.is_sender => (0, None, None),
            None => return Err(EncryptError::NotEstablished),
        };
        let (kem_shared, answer) = encapsulated.unzip();
        let (root, chain) = self.root_step(turn, shared, kem_shared);
        self.root = root;

        // A clock that went back also makes an offer due: it may have been far ahead before.
        let recent = self.last_offer.is_some_and(|at| (at..at.plus(OFFER_AGE)).contains(&now));
        let offer = (!recent || self.messages_since_offer >= OFFER_MESSAGES).then(|| {
            (self.last_offer, self.messages_since_offer) = (Some(now), 0);
            SeededKem::new(self.suite, Secret::random(rng))
        });
        Ok(Sending { chain, public: secret.public_key(), secret, offer, answer })
    }

    /// Decrypts a message that is ahead in the other side's latest turn.
    fn follow_chain(&mut self, message: &Message<'_>) -> Result<Vec<u8>, DecryptError> {
        let (suite, mut skipped) = (self.suite, Skipped::default());
        let chain = &mut self.receiving.as_mut().ok_or(DecryptError::NoKey)?.chain;
        let (next, key) = chain.skip_to(suite, message.header.index, &mut skipped).step(suite);
        let plaintext = message.open(&key, &self.sid)?;
        *chain = next;
        self.skipped.append(skipped);
        Ok(plaintext)
    }

    /// Decrypts the first message to arrive of the other side's new turn.
    fn follow_turn(&mut self, message: &Message<'_>) -> Result<Vec<u8>, DecryptError> {
        let header = &message.header;
        let kem_shared = self.own_offer().zip(header.answer).map(|(key, to)| key.decapsulate(to));
        let offer = header.offer.map(|offer| self.suite.kem().public_key(offer));
        let offer = offer.transpose().map_err(DecodeError::from)?;
        let shared = self.sending.as_ref().map(|ours| ours.secret.diffie_hellman(&header.x25519));
        let (root, chain) = self.root_step(header.turn, shared, kem_shared);

        let mut skipped = Skipped::default();
        if let Some(before) = &self.receiving {
            before.chain.skip_to(self.suite, header.previous, &mut skipped);
        }
        let (chain, key) = chain.skip_to(self.suite, header.index, &mut skipped).step(self.suite);
        let plaintext = message.open(&key, &self.sid)?;

        // Authentic, so this side's turn is over: its X25519 and ML-KEM secrets are erased.
        self.previous = self.sending.take().map_or(0, |ours| ours.chain.index);
        self.root = root;
        self.receiving = Some(Receiving { chain, public: header.x25519, offer });
        self.skipped.append(skipped);
        Ok(plaintext)
    }

    /// The next root key and the chain of `turn`. Turn 0 has no secret to mix in, and so only
    /// expands the handshake key.
    fn root_step(
        &self,
        turn: u32,
        x25519: Option<Secret<32>>,
        kem: Option<SecretBytes>,
    ) -> (Secret<32>, Chain) {
        let (domain, root) = (self.suite.domain(), self.root.expose());
        let kem = kem.as_ref().map_or(&[][..], |secret| secret.expose());
        let (root, key) = match x25519 {
            Some(x25519) => domain.kdf("root step", root, &[x25519.expose(), kem]),
            None => domain.xof("first turn", &[root]),
        }
        .halves();
        (root, Chain { turn, index: 0, key })
    }
}
