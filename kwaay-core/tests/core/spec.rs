//! A second implementation, from `docs/protocol.md` and the primitives. It takes wire bytes and
//! exported secrets from the core, and must arrive at the same keys.

use kwaay_core::{AccountCode, DAY, Party, Peer, Roster, Session, Suite};
use kwaay_primitives::{Digest, Domain, Secret, aead, ed25519, kem, merkle, signature, x25519};
use kwaay_proto as proto;
use kwaay_split_kem::{Ciphertext, ReceiverSecret, Scheme, SenderPublic};
use prost::Message;
use sha2::{Digest as _, Sha256};

use crate::support::{NOW, World, after, stored};

/// A column of the table of suites.
#[derive(Clone, Copy)]
struct Spec {
    code: u8,
    domain: Domain,
    split_key: usize,
    split_decapsulate: fn([&[u8]; 3]) -> Vec<u8>,
    kem: kem::Kem,
    kem_key: usize,
    kem_ciphertext: usize,
    scheme: signature::Scheme,
    verifying_key: usize,
    signing_key: usize,
    signature: usize,
    /// The length of an X25519 or Ed25519 key that only `hybrid` and `compact` have.
    classical: usize,
}

const SPLIT_CIPHERTEXT: usize = 72;

fn take<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    bytes.split_off(..len).unwrap()
}

/// `bytes` cut into fields, which must use it up.
#[track_caller]
fn fields<const N: usize>(mut bytes: &[u8], lengths: [usize; N]) -> [&[u8]; N] {
    assert_eq!(lengths.iter().sum::<usize>(), bytes.len());
    lengths.map(|len| take(&mut bytes, len))
}

fn dh(secret: &[u8], public: &[u8]) -> Vec<u8> {
    let secret = x25519::SecretKey::import(secret.try_into().unwrap());
    secret.diffie_hellman(&x25519::PublicKey::from_bytes(public).unwrap()).expose().to_vec()
}

fn split_decapsulate<S: Scheme>([secret, sender, ciphertext]: [&[u8]; 3]) -> Vec<u8> {
    let entry =
        (&SenderPublic::from_bytes(sender).unwrap(), &Ciphertext::from_bytes(ciphertext).unwrap());
    let keys = ReceiverSecret::<S>::import(secret).unwrap().decapsulate_batch(&[entry]);
    keys.unwrap()[0].as_bytes().to_vec()
}

impl Spec {
    fn of(suite: Suite) -> Self {
        let pq512 = Self {
            code: 2,
            domain: Domain::new("K-Waay v1 pq512"),
            split_key: 21_780,
            split_decapsulate: split_decapsulate::<frodokex_plus::FrodoKexPlus>,
            kem: kem::Kem::ml_kem_512(),
            kem_key: 800,
            kem_ciphertext: 768,
            scheme: signature::Scheme::ml_dsa_44(),
            verifying_key: 1312,
            signing_key: 2560,
            signature: 2420,
            classical: 0,
        };
        match suite.name() {
            "hybrid" => Self {
                code: 1,
                domain: Domain::new("K-Waay v1 hybrid"),
                kem: kem::Kem::ml_kem_768(),
                kem_key: 1184,
                kem_ciphertext: 1088,
                classical: 32,
                ..pq512
            },
            "pq512-falcon" => Self {
                code: 3,
                domain: Domain::new("K-Waay v1 pq512-falcon"),
                scheme: signature::Scheme::falcon_512(),
                verifying_key: 897,
                signing_key: 1281,
                signature: 666,
                ..pq512
            },
            "compact" => Self {
                code: 4,
                domain: Domain::new("K-Waay v1 compact"),
                split_key: 2592,
                split_decapsulate: split_decapsulate::<kwaay_sparrow::Sparrow>,
                ..Self::of(Suite::Hybrid)
            },
            _ => pq512,
        }
    }

    /// The KEM key, the verifying key, the Ed25519 key and the X25519 key.
    fn identity(self, bytes: &[u8]) -> [&[u8]; 4] {
        assert_eq!(bytes[..2], [1, self.code]);
        fields(&bytes[2..], [self.kem_key, self.verifying_key, self.classical, self.classical])
    }

    fn fingerprint(self, identity: &[u8]) -> Digest {
        self.domain.digest("identity", &[identity])
    }

    fn verify(self, identity: &[u8], purpose: &str, signed: &[&[u8]], signature: &[u8]) {
        let [_, key, ed25519_key, _] = self.identity(identity);
        let [lattice, classical] = fields(signature, [self.signature, 2 * self.classical]);
        let message = self.domain.encode(purpose, signed);
        self.scheme.verifying_key(key).unwrap().verify(&message, lattice).unwrap();
        if self.classical > 0 {
            let key = ed25519::VerifyingKey::from_bytes(ed25519_key).unwrap();
            key.verify(&message, classical).unwrap();
        }
    }

    /// Verifies a prekey from a batch of three, and gives its id and its digest.
    fn prekey(self, prekey: &proto::Prekey, kind: u8, address: &[u8], owner: &[u8]) -> [Digest; 2] {
        let expiry = (NOW.unix() / 86_400 + 90) as u32;
        let header = [
            &[1, self.code, kind, 3][..],
            &expiry.to_be_bytes(),
            &self.fingerprint(owner),
            address,
        ];
        assert_eq!(prekey.header, header.concat());

        let kem_key = if kind == 3 { 0 } else { self.kem_key };
        let [split, kem, x25519] = fields(&prekey.keys, [self.split_key, kem_key, self.classical]);
        let id = self.domain.digest("prekey id", &[&Sha256::digest(split), kem, x25519]);
        let path = prekey.path.as_chunks().0;
        let root = merkle::root_from_path(&id, prekey.index as usize, 3, path).unwrap();
        self.verify(owner, "prekey batch", &[&prekey.header, &root], &prekey.signature);

        let index = prekey.index.to_be_bytes();
        let whole = [&prekey.header[..], &prekey.signature, &index, &prekey.path, &id];
        [id, self.domain.digest("signed prekey", &whole)]
    }

    fn decapsulate(self, seed: &[u8], ciphertext: &[u8]) -> Vec<u8> {
        let (key, _) = self.kem.from_seed(&Secret::copy_of(seed.try_into().unwrap())).unwrap();
        key.decapsulate(ciphertext).unwrap().expose().to_vec()
    }

    /// Bob's side of Alice's handshake: `sid` and the secrets in their order.
    fn receive(self, world: &World, handshake: &[u8]) -> (Digest, Vec<Vec<u8>>) {
        let party = world.bob.export();
        let identity_len = 2 + self.kem_key + self.verifying_key + 2 * self.classical;
        let (signing, classical) = (self.signing_key, self.classical);
        let [_, bob, _, identity, identity_seed, signing, checksum, _, identity_x25519] =
            fields(&party, [6, 3, 4, identity_len, 64, signing, 32, classical, classical]);
        assert_eq!(self.domain.xof::<32>("signing key", &[signing]).expose(), checksum);
        let secret = world.secret().export();
        let [_, owner, id, digest, split, prekey_seed, prekey_x25519] =
            fields(&secret, [2, 32, 32, 32, 65, 64, classical]);
        let prekey = proto::Prekey::decode(&world.prekey.to_bytes()[..]).unwrap();
        assert_eq!(self.prekey(&prekey, 2, bob, identity), [id, digest]);
        assert_eq!(owner, self.fingerprint(identity));

        let handshake = proto::Handshake::decode(handshake).unwrap();
        let theirs = handshake.sender_prekey.unwrap();
        let [_, their_digest] = self.prekey(&theirs, 3, b"alice", &handshake.identity);
        assert_eq!(handshake.receiver_prekey_id, id);
        let lengths = [self.kem_ciphertext, self.kem_ciphertext, SPLIT_CIPHERTEXT];
        let [ct_l, ct_k, ct_s] = fields(&handshake.ciphertexts, lengths);
        let fingerprint = self.fingerprint(&handshake.identity);
        let transcript =
            [b"alice", bob, &fingerprint, owner, &their_digest, digest, ct_l, ct_k, ct_s];

        let [their_split, their_x25519] = fields(&theirs.keys, [self.split_key, classical]);
        let mut secrets = vec![
            self.decapsulate(identity_seed, ct_l),
            self.decapsulate(prekey_seed, ct_k),
            (self.split_decapsulate)([split, their_split, ct_s]),
        ];
        if classical > 0 {
            secrets.push(dh(prekey_x25519, self.identity(&handshake.identity)[3]));
            secrets.push(dh(identity_x25519, their_x25519));
            secrets.push(dh(prekey_x25519, their_x25519));
        }
        (self.domain.digest("sid", &transcript), secrets)
    }

    fn key(self, sid: &Digest, secrets: &[Vec<u8>]) -> Secret<32> {
        let secrets: Vec<_> = secrets.iter().map(Vec::as_slice).collect();
        self.domain.kdf("handshake key", sid, &secrets)
    }
}

#[test]
fn the_handshake_key_is_as_documented_and_needs_every_secret() {
    for mut world in World::all() {
        let spec = Spec::of(world.suite());
        let (key, handshake) = world.send();
        let (sid, secrets) = spec.receive(&world, &handshake.to_bytes());
        assert_eq!(spec.key(&sid, &secrets).expose(), key.expose());
        assert_eq!(secrets.len(), if spec.classical > 0 { 6 } else { 3 });
        for unknown in 0..secrets.len() {
            let mut guess = secrets.clone();
            guess[unknown].fill(0);
            assert_ne!(spec.key(&sid, &guess).expose(), key.expose());
        }
    }
}

#[test]
fn the_first_turns_are_as_documented() {
    for mut world in World::all() {
        let spec = Spec::of(world.suite());
        let (key, handshake) = world.send();
        let (sid, secrets) = spec.receive(&world, &handshake.to_bytes());
        let mut root = spec.key(&sid, &secrets);
        let mut sides = [key, world.open(&handshake.to_bytes()).unwrap()].map(Session::new);

        // A week passes before turn 2.
        for (turn, flags) in (0u32..).zip([0, 0, 1, 3, 2, 0]) {
            let now = after(if turn < 2 { 0 } else { 7 * DAY });
            let [sender, receiver] = &mut sides;
            let state = receiver.export();
            let mut chain = None;
            // Turn t has t + 1 messages.
            for index in 0..=turn {
                let message = sender.encrypt(b"text", now, &mut world.rng).unwrap();
                receiver.decrypt(&message).unwrap();
                let previous = turn.saturating_sub(1);
                let counters = [turn, index, previous].map(u32::to_be_bytes).concat();
                assert_eq!(message[..30], [&[1], &sid[..16], &counters, &[flags]].concat());
                let offer = usize::from(flags & 1) * spec.kem_key;
                let answer = usize::from(flags >> 1) * spec.kem_ciphertext;
                let [_, x25519, _, answer, nonce, sealed] =
                    fields(&message, [30, 32, offer, answer, 12, 4 + 16]);

                let chain_key = chain.take().unwrap_or_else(|| {
                    let classical = (turn > 0).then(|| dh(&state[stored::X25519..][..32], x25519));
                    let kem = (!answer.is_empty())
                        .then(|| spec.decapsulate(&state[stored::OFFER_SEED..][..64], answer));
                    let mixed = [&classical.unwrap_or_default()[..], &kem.unwrap_or_default()];
                    let (next, key) = match mixed {
                        [[], []] => spec.domain.xof("first turn", &[root.expose()]),
                        _ => spec.domain.kdf("root step", root.expose(), &mixed),
                    }
                    .halves();
                    root = next;
                    key
                });
                let (next, key) = spec.domain.xof("chain step", &[chain_key.expose()]).halves();
                chain = Some(next);
                let associated = [&sid, &message[..message.len() - sealed.len()]].concat();
                let opened = aead::open(&key, nonce.try_into().unwrap(), &associated, sealed);
                assert_eq!(opened.unwrap(), b"text");
            }
            sides.swap(0, 1);
        }
    }
}

#[test]
fn statements_and_safety_numbers_are_as_documented() {
    for mut world in World::all() {
        let spec = Spec::of(world.suite());
        let parties = ["bob/1", "bob/2"].map(|address| world.party(world.suite(), address));
        let [one, two] = parties.each_ref().map(Party::peer).map(|peer| peer.identity());
        let mut roster = Roster::new("bob/1".parse().unwrap(), one.clone());
        let first = spec.fingerprint(one.as_bytes());
        let mut head = spec.domain.digest("first device", &[b"bob", &[0, 0, 0, 1], &first]);
        for new in [Some(two), None] {
            let statement = roster.sign(&parties[0], 2, new).unwrap();
            roster.append(&statement).unwrap();
            let linked = new.map_or(vec![], |new| spec.fingerprint(new.as_bytes()).to_vec());
            let change = [&head[..], &[0, 0, 0, 1], &[0, 0, 0, 2], &linked];
            head = spec.domain.digest("device change", &change);
            spec.verify(one.as_bytes(), "device statement", &[&head], &statement.signature);
        }

        let digest = spec.domain.digest("safety number", &[b"bob", &first]);
        let group = |bytes: &[u8]| {
            let number = bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
            format!("{:05}", number % 100_000)
        };
        let groups: Vec<_> = digest[..30].chunks(5).map(group).collect();
        assert_eq!(AccountCode::new("bob", one).to_string(), groups.join(" "));
    }
}

#[test]
fn a_registration_is_as_documented_and_binds_identity_address_and_token() {
    for mut world in World::all() {
        let twin = world.party(world.suite(), "bob");
        let (bob, signature) = (world.bob.peer(), world.bob.sign_registration(&[7; 32]));
        let (spec, identity) = (Spec::of(world.suite()), bob.identity());
        spec.verify(identity.as_bytes(), "registration", &[b"bob", &[7; 32]], &signature);
        assert!(bob.verify_registration(&[7; 32], &signature));
        assert!(!bob.verify_registration(&[8; 32], &signature));
        assert!(!bob.verify_registration(&[7; 32], &[]));
        for other in [twin.peer(), &Peer::new("eve", identity.clone()).unwrap()] {
            assert!(!other.verify_registration(&[7; 32], &signature));
        }
    }
}
