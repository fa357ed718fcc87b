//! Parties, handshakes and sessions to test with.

use kwaay_core::*;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;
use rand::SeedableRng;
use rand::rngs::StdRng;

/// A midnight, so that a prekey made now has all of its 90 days.
pub const NOW: Time = Time::from_unix(20_000 * DAY);

/// `NOW`, moved by some seconds.
pub fn after(seconds: i64) -> Time {
    Time::from_unix(NOW.unix() + seconds)
}

pub fn rng() -> StdRng {
    StdRng::seed_from_u64(1)
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn flipped(bytes: &[u8], position: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[position] ^= 1;
    bytes
}

/// Every position near the two ends, where the small fields are, and a spread of the others.
pub fn positions(len: usize) -> impl Iterator<Item = usize> {
    (0..len).filter(move |&at| at < 72 || at + 72 >= len || at % (len / 24) == 0)
}

pub fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// `handshake` after `edit` has changed its framing.
pub fn edited(handshake: &Handshake, edit: impl FnOnce(&mut kwaay_proto::Handshake)) -> Vec<u8> {
    let mut framed = kwaay_proto::Handshake::decode(&handshake.to_bytes()[..]).unwrap();
    edit(&mut framed);
    framed.encode_to_vec()
}

/// Alice, Bob and a prekey of Bob's.
pub struct World {
    pub rng: StdRng,
    pub alice: Party,
    pub bob: Party,
    pub prekey: VerifiedPrekey,
    secret: ReceiverPrekeySecret,
}

impl World {
    pub fn new(suite: Suite) -> Self {
        let mut rng = rng();
        let alice = Party::generate(suite, "alice", &mut rng).unwrap();
        let bob = Party::generate(suite, "bob", &mut rng).unwrap();
        let (mut secrets, batch) = bob.receiver_prekeys(PrekeyUse::Shared, 3, NOW, &mut rng);
        let prekey = SignedPrekey::from_proto(&batch.prekeys().nth(1).unwrap().1).unwrap();
        let prekey = prekey.verify(bob.peer(), NOW).unwrap();
        Self { rng, alice, bob, prekey, secret: secrets.remove(1) }
    }

    /// One in each suite.
    pub fn all() -> impl Iterator<Item = Self> {
        Suite::ALL.into_iter().map(Self::new)
    }

    pub fn suite(&self) -> Suite {
        self.bob.suite()
    }

    /// A copy of the secret of Bob's prekey. Only a test may use more than one.
    pub fn secret(&self) -> ReceiverPrekeySecret {
        ReceiverPrekeySecret::import(&self.secret.export()).unwrap()
    }

    pub fn party(&mut self, suite: Suite, address: &str) -> Party {
        Party::generate(suite, address, &mut self.rng).unwrap()
    }

    /// A sender prekey of Alice's that has a Merkle path.
    pub fn sender_secret(&mut self) -> SenderPrekeySecret {
        self.alice.sender_prekeys(3, NOW, &mut self.rng).0.remove(1)
    }

    /// Alice's handshake to the prekey.
    pub fn send(&mut self) -> (SessionKey, Handshake) {
        let secret = self.sender_secret();
        self.alice.send(secret, &self.prekey).unwrap()
    }

    /// A new party's handshake to the prekey.
    pub fn send_as(&mut self, address: &str) -> (SessionKey, Handshake) {
        let sender = self.party(self.suite(), address);
        sender.send(sender.sender_prekey(NOW, &mut self.rng), &self.prekey).unwrap()
    }

    pub fn check(&self, bytes: &[u8], from: &str) -> Result<CheckedHandshake, VerifyError> {
        self.bob.check(Handshake::from_bytes(bytes)?, from.as_bytes(), self.prekey.id(), NOW)
    }

    /// Bob's key from what claims to be Alice's handshake.
    pub fn open(&self, bytes: &[u8]) -> Option<SessionKey> {
        self.bob.receive(self.secret(), self.check(bytes, "alice").ok()?).ok()
    }

    /// Alice's and Bob's side of a new session.
    pub fn sessions(&mut self) -> (Side, Side) {
        let (alice, handshake) = self.send();
        let bob = self.open(&handshake.to_bytes()).unwrap();
        let mut side = |key| Side {
            session: Session::new(key),
            now: NOW,
            rng: StdRng::from_rng(&mut self.rng),
        };
        (side(alice), side(bob))
    }

    /// The same a week later, so that both first turns make an offer.
    pub fn offering_sessions(&mut self) -> (Side, Side) {
        let (alice, bob) = self.sessions();
        (Side { now: after(7 * DAY), ..alice }, Side { now: after(7 * DAY), ..bob })
    }
}

/// A session with its own clock.
pub struct Side {
    pub session: Session,
    pub now: Time,
    pub rng: StdRng,
}

impl Side {
    pub fn try_say(&mut self, text: &[u8]) -> Result<Vec<u8>, EncryptError> {
        self.session.encrypt(text, self.now, &mut self.rng)
    }

    pub fn say(&mut self) -> Vec<u8> {
        self.try_say(b"text").unwrap()
    }

    #[track_caller]
    pub fn hears(&mut self, message: &[u8]) {
        assert_eq!(self.session.decrypt(message).unwrap(), b"text");
    }

    /// Says something that `other` hears at once.
    #[track_caller]
    pub fn tell(&mut self, other: &mut Self) -> Vec<u8> {
        let message = self.say();
        other.hears(&message);
        message
    }

    /// Why `message` fails, having checked that it changed nothing.
    #[track_caller]
    pub fn refusal(&mut self, message: &[u8]) -> DecryptError {
        let before = self.session.export();
        let error = self.session.decrypt(message).unwrap_err();
        assert!(self.session.export() == before);
        error
    }

    /// Stores and loads the session, with `edit` applied in between.
    pub fn reload(&mut self, edit: impl FnOnce(&mut [u8])) {
        let mut stored = self.session.export();
        edit(&mut stored);
        self.session = Session::import(&stored).unwrap();
        assert!(self.session.export() == stored);
    }
}

/// Offsets in a ratchet message.
pub mod wire {
    pub const TURN: usize = 17;
    pub const INDEX: usize = 21;
    pub const PREVIOUS: usize = 25;
    pub const FLAGS: usize = 29;
    pub const X25519: usize = 30;
    pub const OFFER: usize = 62;
}

/// Offsets in an exported session that is in its own turn.
pub mod stored {
    pub const ROOT: usize = 35;
    pub const TURN: usize = 68;
    pub const INDEX: usize = 72;
    pub const CHAIN_KEY: usize = 76;
    pub const X25519: usize = 108;
    pub const OFFER_SEED: usize = 173;
}
