//! Truncated, oversized and random input, for every decoder.

use kwaay_core::*;
use proptest::prelude::*;
use rand::RngExt;

use crate::support::*;

/// A valid encoding, and its decoder followed by its encoder.
struct Format {
    name: &'static str,
    sample: Vec<u8>,
    recode: fn(&[u8]) -> Result<Vec<u8>, DecodeError>,
}

/// The formats without protobuf framing, which have one encoding.
fn fixed(world: &mut World) -> Vec<Format> {
    let (mut alice, mut bob) = world.offering_sessions();
    alice.say();
    alice.tell(&mut bob);
    bob.say();
    vec![
        Format {
            name: "identity",
            sample: world.bob.peer().identity().as_bytes().to_vec(),
            recode: |bytes| Ok(Identity::from_bytes(bytes)?.as_bytes().to_vec()),
        },
        Format {
            name: "identity secret",
            sample: world.bob.export().to_vec(),
            recode: |bytes| Ok(Party::import(bytes)?.export().to_vec()),
        },
        Format {
            name: "receiver prekey secret",
            sample: world.secret().export().to_vec(),
            recode: |bytes| Ok(ReceiverPrekeySecret::import(bytes)?.export().to_vec()),
        },
        Format {
            name: "sender prekey secret",
            sample: world.sender_secret().export().to_vec(),
            recode: |bytes| Ok(SenderPrekeySecret::import(bytes)?.export().to_vec()),
        },
        Format {
            name: "session",
            sample: bob.session.export().to_vec(),
            recode: |bytes| Ok(Session::import(bytes)?.export().to_vec()),
        },
    ]
}

/// The framed formats, each with its limit.
fn framed(world: &mut World) -> Vec<(Format, usize)> {
    let prekey = Format {
        name: "prekey",
        sample: world.prekey.to_bytes(),
        recode: |bytes| Ok(SignedPrekey::from_bytes(bytes)?.to_bytes()),
    };
    let handshake = Format {
        name: "handshake",
        sample: world.send().1.to_bytes(),
        recode: |bytes| Ok(Handshake::from_bytes(bytes)?.to_bytes()),
    };
    let batch = Format {
        name: "prekey batch",
        sample: world.alice.sender_prekeys(2, NOW, &mut world.rng).1.to_bytes(),
        recode: |bytes| Ok(PrekeyBatch::from_bytes(bytes)?.to_bytes()),
    };
    vec![(prekey, 32_768), (handshake, 40_960), (batch, 3_038_208)]
}

fn every_format(world: &mut World) -> Vec<Format> {
    fixed(world).into_iter().chain(framed(world).into_iter().map(|(format, _)| format)).collect()
}

#[test]
fn what_is_encoded_decodes_and_no_part_of_it_does() {
    for mut world in World::all() {
        for Format { name, sample, recode } in every_format(&mut world) {
            assert!(recode(&sample).unwrap() == sample, "{name}");
            for len in positions(sample.len()) {
                assert!(recode(&sample[..len]).is_err(), "{name} cut to {len}");
            }
        }
    }
}

#[test]
fn trailing_bytes_and_newer_versions_are_refused_by_name() {
    for mut world in World::all() {
        for Format { name, sample, recode } in fixed(&mut world) {
            assert_eq!(recode(&[&sample[..], &[0]].concat()), Err(DecodeError::TooLong(name)));
            assert_eq!(sample[0], if name == "session" { 2 } else { 1 }, "{name}");
            for found in [0, sample[0] + 1] {
                let unknown = recode(&[&[found], &sample[1..]].concat());
                assert_eq!(unknown, Err(DecodeError::Version { what: name, found }));
            }
            let newer = recode(&[&[sample[0], 99], &sample[2..]].concat());
            assert_eq!(newer, Err(DecodeError::UnknownSuite(99)));
        }
    }
}

#[test]
fn unknown_framing_is_ignored_up_to_a_limit() {
    for (Format { name, sample, recode }, limit) in framed(&mut World::new(Suite::Hybrid)) {
        let padded = |len: usize| {
            // Field 15, with its length as a varint of four bytes.
            let padding = len - sample.len() - 5;
            let varint = [0, 7, 14].map(|shift| (padding >> shift) as u8 | 0x80);
            [&sample[..], &[0x7a], &varint, &[(padding >> 21) as u8], &vec![0; padding]].concat()
        };
        assert!(recode(&padded(limit)).unwrap() == sample, "{name}");
        assert_eq!(recode(&padded(limit + 1)), Err(DecodeError::TooLong(name)));
    }
}

#[test]
fn a_handshakes_fields_have_exact_lengths() {
    for mut world in World::all() {
        let (_, handshake) = world.send();
        let refusal = |edit: fn(&mut kwaay_proto::Handshake)| {
            Handshake::from_bytes(&edited(&handshake, edit)).unwrap_err()
        };
        let longer = refusal(|f| f.ciphertexts = [&f.ciphertexts[..], &[0]].concat().into());
        assert_eq!(longer, DecodeError::TooLong("handshake's ciphertext"));
        let shorter = refusal(|f| f.ciphertexts = f.ciphertexts.slice(1..));
        assert_eq!(shorter, DecodeError::Truncated("handshake's ciphertext"));
        assert_eq!(refusal(|f| f.sender_prekey = None), DecodeError::Truncated("handshake"));
        assert_eq!(
            refusal(|f| f.receiver_prekey_id.truncate(31)),
            DecodeError::Invalid("prekey id")
        );
    }
}

#[test]
fn damaged_input_is_refused_or_else_encodes_back_to_itself() {
    for mut world in World::all() {
        for Format { name, sample, recode } in fixed(&mut world) {
            for at in positions(sample.len()) {
                let mut bytes = sample.clone();
                bytes[at] ^= world.rng.random_range(1..=255u8);
                // A sender's secret holds its framed prekey, whose unknown fields are dropped.
                let same = |again: Vec<u8>| again == bytes || name == "sender prekey secret";
                assert!(recode(&bytes).map_or(true, same), "{name}, byte {at}");
            }
        }
    }
}

#[test]
fn random_input_is_refused() {
    let mut world = World::new(Suite::Hybrid);
    let (formats, bob) = (every_format(&mut world), world.sessions().1.session.export());
    let account = "bob".parse().unwrap();
    proptest!(seeded(300), |(suite in 1..5u8, noise in prop::collection::vec(any::<u8>(), 0..150))| {
        for bytes in [noise.clone(), [&[1, suite], &noise[..]].concat()] {
            for Format { name, recode, .. } in &formats {
                prop_assert!(recode(&bytes).is_err(), "{name}");
            }
            prop_assert!(Handshake::peek_prekey_id(bytes.clone().into()).is_none());
            prop_assert!(Roster::import(&account, &bytes).is_err());
            prop_assert!(Session::import(&bob).unwrap().decrypt(&bytes).is_err());
        }
    });
}

#[test]
fn an_address_has_1_to_255_bytes() {
    let party = |len| Party::generate(Suite::Pq512, vec![0xff; len], &mut rng());
    assert_eq!(party(0).unwrap_err(), DecodeError::Truncated("address"));
    assert_eq!(party(256).unwrap_err(), DecodeError::TooLong("address"));
    for party in [1, 255].map(|len| party(len).unwrap()) {
        let prekey = party.sender_prekey(NOW, &mut rng()).prekey().to_bytes();
        assert!(SignedSenderPrekey::from_bytes(&prekey).unwrap().verify(party.peer(), NOW).is_ok());
    }
}
