//! One suite for every protocol.

#![cfg(test)]

use kwaay_baselines::{Contact, Error, Key, Party, Protocol, Sizes};
use kwaay_proto as proto;
use prost::Message;

struct Pair {
    name: &'static str,
    alice: Box<dyn Party>,
    bob: Box<dyn Party>,
}

impl Pair {
    fn new(protocol: Protocol) -> Self {
        let [alice, bob] = ["alice", "bob"].map(|name| protocol.keygen(name).unwrap());
        Self { name: protocol.name(), alice, bob }
    }

    fn prekey(&mut self) -> Vec<u8> {
        self.alice.init_sender(1);
        self.bob.init_receiver(1).remove(0)
    }

    fn send(&mut self) -> (Key, Vec<u8>) {
        let prekey = self.prekey();
        self.alice.send(self.bob.contact(), &prekey).unwrap()
    }

    fn receive(&mut self, message: &[u8]) -> Option<Key> {
        self.bob.receive(self.alice.contact(), message).ok()
    }
}

fn pairs() -> impl Iterator<Item = Pair> {
    Protocol::ALL.into_iter().map(Pair::new)
}

fn namesake(pair: &Pair, name: &str) -> Box<dyn Party> {
    Protocol::named(pair.name).unwrap().keygen(name).unwrap()
}

fn renamed(party: &dyn Party) -> Contact {
    Contact { name: "mallory".into(), ..party.contact().clone() }
}

fn flipped(bytes: &[u8], position: usize) -> Vec<u8> {
    let mut changed = bytes.to_vec();
    changed[position] ^= 1;
    changed
}

#[test]
fn both_sides_agree_on_a_fresh_key_once() {
    for mut pair in pairs() {
        let mut keys = Vec::new();
        pair.alice.init_sender(5);
        for prekey in pair.bob.init_receiver(5) {
            let (key, message) = pair.alice.send(pair.bob.contact(), &prekey).unwrap();
            assert_eq!(pair.receive(&message).as_ref(), Some(&key), "{}", pair.name);
            assert_eq!(pair.receive(&message), None, "{} took a replay", pair.name);
            assert!(!keys.contains(&key), "{}", pair.name);
            keys.push(key);
        }
    }
}

#[test]
fn a_changed_message_never_gives_the_same_key() {
    const STEPS: usize = 24;
    for mut pair in pairs() {
        for step in 0..=STEPS {
            let (key, message) = pair.send();
            let anywhere = flipped(&message, (message.len() - 1) * step / STEPS);
            assert_ne!(pair.receive(&anywhere), Some(key), "{} at {step}", pair.name);

            let (key, message) = pair.send();
            let mut framed = proto::Handshake::decode(&message[..]).unwrap();
            let position = (framed.ciphertexts.len() - 1) * step / STEPS;
            framed.ciphertexts = flipped(&framed.ciphertexts, position).into();
            assert_ne!(pair.receive(&framed.encode_to_vec()), Some(key), "{}", pair.name);
        }
    }
}

#[test]
fn a_wrong_sender_never_gives_the_same_key() {
    for mut pair in pairs() {
        let (key, message) = pair.send();
        let received = pair.bob.receive(&renamed(&*pair.alice), &message);
        assert_ne!(received.ok(), Some(key), "{} under another name", pair.name);

        // An impostor with Alice's name, first with its own identity and then with hers.
        let genuine = proto::Handshake::decode(&message[..]).unwrap().identity;
        let mut impostor = namesake(&pair, "alice");
        impostor.init_sender(1);
        let prekey = pair.prekey();
        let (key, message) = impostor.send(pair.bob.contact(), &prekey).unwrap();
        let received = pair.bob.receive(pair.alice.contact(), &message);
        assert!(matches!(received, Err(Error::WrongSender)), "{}", pair.name);
        let mut framed = proto::Handshake::decode(&message[..]).unwrap();
        framed.identity = genuine;
        assert_ne!(pair.receive(&framed.encode_to_vec()), Some(key), "{}", pair.name);
    }
}

#[test]
fn a_wrong_receiver_never_gives_the_same_key() {
    for mut pair in pairs() {
        let mut impostor = namesake(&pair, "bob");
        let (_, message) = pair.send();
        assert!(impostor.receive(pair.alice.contact(), &message).is_err(), "{}", pair.name);

        // Either the prekey is refused, or its owner cannot get the key that was meant for another.
        pair.alice.init_sender(1);
        let sent = pair.alice.send(pair.bob.contact(), &impostor.init_receiver(1)[0]);
        let signed = pair.name != "x3dh" && !pair.name.ends_with("unsigned");
        assert_eq!(sent.is_err(), signed, "{}", pair.name);
        if let Ok((key, message)) = sent {
            assert_ne!(impostor.receive(pair.alice.contact(), &message).ok(), Some(key));
        }

        let prekey = pair.prekey();
        let sent = pair.alice.send(&renamed(&*pair.bob), &prekey);
        assert_eq!(sent.is_err(), signed, "{}", pair.name);
        if let Ok((key, message)) = sent {
            assert_ne!(pair.receive(&message), Some(key), "{} under another name", pair.name);
        }
    }
}

#[test]
fn a_changed_signed_prekey_of_x3dh_is_refused() {
    let mut pair = Pair::new(Protocol::named("x3dh").unwrap());
    let (prekey, mut bob) = (pair.prekey(), pair.bob.contact().clone());
    bob.identity = flipped(&bob.identity, bob.identity.len() - 70);
    let error = pair.alice.send(&bob, &prekey).unwrap_err();
    assert_eq!(error.to_string(), "the signature does not verify");
}

#[test]
fn input_that_is_cut_short_is_refused() {
    for mut pair in pairs() {
        let (_, message) = pair.send();
        let (prekey, bob) = (pair.prekey(), pair.bob.contact().clone());
        for eighths in 0..8 {
            let part = |bytes: &[u8]| bytes[..bytes.len() * eighths / 8].to_vec();
            let short = Contact { identity: part(&bob.identity), ..bob.clone() };
            assert!(pair.alice.send(&short, &prekey).is_err(), "{}", pair.name);
            assert!(pair.alice.send(&bob, &part(&prekey)).is_err(), "{}", pair.name);
            assert_eq!(pair.receive(&part(&message)), None, "{}", pair.name);
        }
    }
}

#[test]
fn the_receiver_forges_a_transcript_exactly_where_a_ring_signs() {
    for mut pair in pairs() {
        let prekey = pair.prekey();
        let forged = pair.bob.forge(pair.alice.contact(), &prekey);
        if pair.name.starts_with("hkkp") || pair.name.starts_with("spqr") {
            let (key, message) = forged.unwrap();
            assert_eq!(message.len(), pair.send().1.len(), "{}", pair.name);
            assert_eq!(pair.receive(&message), Some(key), "{}", pair.name);
        } else {
            assert!(matches!(forged, Err(Error::NoForgery)), "{}", pair.name);
        }
    }
}

#[test]
fn sizes_match_the_documentation() {
    let expected = [
        ("kwaay-hybrid", [2560, 25480, 24296, 2248]),
        ("kwaay-pq512", [2112, 25000, 24200, 1608]),
        ("kwaay-pq512-falcon", [1697, 23246, 22446, 1608]),
        ("kwaay-compact", [2560, 6292, 5108, 2248]),
        ("x3dh", [160, 32, 0, 32]),
        ("pqxdh", [160, 1664, 0, 1600]),
        ("kem-sig", [2112, 3220, 0, 3956]),
        ("kem-sig-falcon", [1697, 1466, 0, 2202]),
        ("hkkp", [3008, 4116, 0, 2812]),
        ("hkkp-falcon", [2593, 2362, 0, 2812]),
        ("hkkp-unsigned", [1696, 1696, 0, 2812]),
        ("spqr", [4704, 3220, 0, 3612]),
        ("spqr-falcon", [4289, 1466, 0, 3612]),
        ("spqr-unsigned", [3392, 800, 0, 3612]),
    ];
    let measure = |mut pair: Pair| {
        let prekey = pair.prekey();
        let (_, message) = pair.alice.send(pair.bob.contact(), &prekey).unwrap();
        let sizes = Sizes::of(pair.bob.contact(), &prekey, &message).unwrap();
        let parts = [sizes.identity, sizes.prekey, sizes.sender_prekey, sizes.ciphertext];
        assert!(sizes.wire > parts.iter().sum(), "{}", pair.name);
        (pair.name, parts)
    };
    assert_eq!(pairs().map(measure).collect::<Vec<_>>(), expected);
}
