//! Signed batches of prekeys.

use std::collections::HashSet;

use bytes::Bytes;
use kwaay_core::*;
use kwaay_proto as proto;
use prost::Message;

use crate::support::*;

/// Why Bob's prekey is refused after `edit`.
fn refusal(world: &World, edit: impl FnOnce(&mut proto::Prekey)) -> Option<VerifyError> {
    let mut framed = world.prekey.to_proto();
    edit(&mut framed);
    match SignedPrekey::from_bytes(&framed.encode_to_vec()) {
        Ok(prekey) => prekey.verify(world.bob.peer(), NOW).err(),
        Err(error) => Some(error.into()),
    }
}

fn set(field: &mut Bytes, at: usize, new: &[u8]) {
    *field = [&field[..at], new, &field[at + new.len()..]].concat().into();
}

#[test]
fn every_prekey_of_a_batch_verifies_alone() {
    for World { bob, mut rng, .. } in World::all() {
        for count in [1, 2, 5, MAX_PREKEYS] {
            let (secrets, made) = bob.receiver_prekeys(PrekeyUse::OneTime, count, NOW, &mut rng);
            let batch = PrekeyBatch::from_bytes(&made.to_bytes()).unwrap();
            let batch = batch.verify(bob.peer(), NOW).unwrap();
            assert_eq!((batch.id(), batch.to_bytes()), (made.id(), made.to_bytes()));
            assert_eq!((batch.kind(), batch.expires()), (PrekeyKind::OneTime, after(90 * DAY)));
            assert_eq!(batch.prekeys().map(|(id, _)| id).collect::<HashSet<_>>().len(), count);
            for ((id, framed), secret) in batch.prekeys().zip(&secrets) {
                let prekey = SignedPrekey::from_proto(&framed).unwrap();
                let prekey = prekey.verify(bob.peer(), NOW).unwrap();
                assert_eq!((prekey.id(), secret.id(), prekey.owner()), (&id, &id, bob.peer()));
                assert_eq!(prekey.to_proto(), framed);
                assert!(secrets.iter().all(|other| !contains(&framed.path, other.id())));
            }
        }
    }
}

#[test]
fn a_batch_of_sender_prekeys_publishes_what_handshakes_carry() {
    for World { alice, mut rng, .. } in World::all() {
        let (secrets, batch) = alice.sender_prekeys(4, NOW, &mut rng);
        let batch = PrekeyBatch::from_bytes(&batch.to_bytes()).unwrap();
        assert_eq!(batch.kind(), PrekeyKind::Sender);
        let published: Vec<_> = batch.prekeys().map(|(_, framed)| framed).collect();
        assert_eq!(published, secrets.iter().map(|s| s.prekey().to_proto()).collect::<Vec<_>>());
        assert_eq!(secrets[0].use_by(), after(30 * DAY));

        let keys = [&published[0].keys[..], &[0]].concat().into();
        let longer =
            SignedSenderPrekey::from_proto(&proto::Prekey { keys, ..published[0].clone() });
        assert_eq!(longer.unwrap_err(), DecodeError::TooLong("sender prekey"));
    }
}

#[test]
fn threads_make_the_same_prekeys() {
    for suite in Suite::ALL {
        let [one, all] = [Threads::One, Threads::All].map(|threads| {
            let World { bob, mut rng, .. } = World::new(suite);
            let bob = bob.with_threads(threads);
            let receiving = bob.receiver_prekeys(PrekeyUse::OneTime, 21, NOW, &mut rng).1;
            (receiving.id(), bob.sender_prekeys(21, NOW, &mut rng).1.id())
        });
        assert_eq!(one, all);
        assert_ne!(one.0, one.1);
    }
}

#[test]
#[should_panic = "a batch has 1 to 128 prekeys"]
fn asking_for_too_large_a_batch_names_the_limit() {
    World::new(Suite::Pq512).alice.sender_prekeys(MAX_PREKEYS + 1, NOW, &mut rng());
}

#[test]
fn a_prekey_lives_90_days_and_its_makers_clock_may_be_two_ahead() {
    for World { bob, mut rng, .. } in World::all() {
        let (_, batch) = bob.receiver_prekeys(PrekeyUse::Shared, 1, after(DAY - 1), &mut rng);
        let prekey = SignedPrekey::from_proto(&batch.prekeys().next().unwrap().1).unwrap();
        assert_eq!(prekey.expires(), after(90 * DAY));
        for (now, expected) in [
            (Time::from_unix(i64::MIN), Some(VerifyError::FromTheFuture)),
            (after(-2 * DAY - 1), Some(VerifyError::FromTheFuture)),
            (after(-2 * DAY), None),
            (after(90 * DAY - 1), None),
            (after(90 * DAY), Some(VerifyError::Expired)),
            (Time::from_unix(i64::MAX), Some(VerifyError::Expired)),
        ] {
            assert_eq!(prekey.clone().verify(bob.peer(), now).err(), expected);
            assert_eq!(batch.clone().verify(bob.peer(), now).err(), expected);
        }
        for (absurd, day) in [(i64::MIN, 0), (i64::MAX, u32::MAX.into())] {
            let secret = bob.sender_prekey(Time::from_unix(absurd), &mut rng);
            assert_eq!(secret.prekey().expires().unix(), day * DAY);
        }
    }
}

#[test]
fn a_prekey_belongs_to_one_address_and_one_identity() {
    for world in World::all() {
        let (alice, bob) = (world.alice.peer().identity(), world.bob.peer().identity());
        for other in [Peer::new("bob", alice.clone()), Peer::new("bob2", bob.clone())] {
            let verified = (*world.prekey).clone().verify(&other.unwrap(), NOW);
            assert_eq!(verified.unwrap_err(), VerifyError::WrongOwner);
        }
    }
}

#[test]
fn no_changed_prekey_verifies() {
    let fields: [fn(&mut proto::Prekey) -> &mut Bytes; 4] =
        [|p| &mut p.header, |p| &mut p.signature, |p| &mut p.path, |p| &mut p.keys];
    for world in World::all() {
        assert_eq!(refusal(&world, |_| ()), None);
        for (number, field) in fields.into_iter().enumerate() {
            let original = field(&mut world.prekey.to_proto()).clone();
            let resized = [1, 32].into_iter().flat_map(|by| {
                [original[..original.len() - by].to_vec(), [&original[..], &vec![0; by]].concat()]
            });
            for new in positions(original.len()).map(|at| flipped(&original, at)).chain(resized) {
                let refusal = refusal(&world, |prekey| *field(prekey) = new.into());
                assert!(refusal.is_some(), "field {number}");
            }
        }
        for index in [0, 2, 3, 5, 257, u32::MAX] {
            let refusal = refusal(&world, |prekey| prekey.index = index);
            assert_eq!(refusal, Some(VerifyError::BadSignature));
        }
    }
}

#[test]
fn a_bad_header_names_its_field() {
    for mut world in World::all() {
        for (at, byte, expected) in [
            (0, 2, DecodeError::Version { what: "prekey header", found: 2 }.into()),
            (1, 99, DecodeError::UnknownSuite(99).into()),
            (2, 0, DecodeError::Invalid("kind of prekey").into()),
            (2, 3, DecodeError::Invalid("kind of prekey").into()),
            (2, 1, VerifyError::BadSignature),
            (3, 0, DecodeError::Invalid("number of prekeys").into()),
            (3, 129, DecodeError::Invalid("number of prekeys").into()),
            (3, 4, VerifyError::BadSignature),
        ] {
            assert_eq!(refusal(&world, |p| set(&mut p.header, at, &[byte])), Some(expected));
        }
        let wrong_kind = Some(DecodeError::Invalid("kind of prekey"));
        assert_eq!(SignedSenderPrekey::from_bytes(&world.prekey.to_bytes()).err(), wrong_kind);
        let senders = world.sender_secret().prekey().to_bytes();
        assert_eq!(SignedPrekey::from_bytes(&senders).err(), wrong_kind);
    }
}

#[test]
fn both_halves_of_a_hybrid_signature_must_verify() {
    let mut world = World::new(Suite::Hybrid);
    let ours = world.prekey.to_proto().signature;
    let other = world.bob.sender_prekey(NOW, &mut world.rng).prekey().to_proto().signature;
    for (lattice, classical) in [(&ours, &other), (&other, &ours)] {
        let mixed = [&lattice[..2420], &classical[2420..]].concat();
        let refusal = refusal(&world, |prekey| prekey.signature = mixed.into());
        assert_eq!(refusal, Some(VerifyError::BadSignature));
    }
}

#[test]
fn a_falcon_signature_has_no_second_form() {
    // Nearly every signature ends in padding.
    let mut worlds = std::iter::repeat_with(|| World::new(Suite::Pq512Falcon));
    let world = worlds.find(|world| world.prekey.to_proto().signature[665] == 0).unwrap();
    let padded = world.prekey.to_proto().signature;
    let short = padded.slice(..=padded.iter().rposition(|&byte| byte != 0).unwrap());
    let expected = DecodeError::Invalid("length of the prekey signature");
    assert_eq!(refusal(&world, |prekey| prekey.signature = short), Some(expected.into()));
    let dirty = refusal(&world, |prekey| set(&mut prekey.signature, 665, &[1]));
    assert_eq!(dirty, Some(VerifyError::BadSignature));
}

#[test]
fn malformed_keys_are_refused_when_they_are_read() {
    let world = World::new(Suite::Hybrid);
    let kem = frodokex_plus::PUBLIC_KEY_LEN;
    let with = |at, new: &[u8]| refusal(&world, |prekey| set(&mut prekey.keys, at, new)).unwrap();
    assert!(matches!(with(0, &[0xff; 2]), VerifyError::Decode(DecodeError::SplitKem(_))));
    assert!(matches!(with(kem, &[0xff; 2]), VerifyError::Decode(DecodeError::Key(_))));
    assert!(matches!(with(kem + 1184, &[0; 32]), VerifyError::Decode(DecodeError::Key(_))));
}

#[test]
fn an_upload_must_hold_exactly_the_signed_keys() {
    for World { alice, bob, mut rng, .. } in World::all() {
        let (_, batch) = bob.receiver_prekeys(PrekeyUse::OneTime, 2, NOW, &mut rng);
        let framed = proto::PrekeyBatch::decode(&batch.to_bytes()[..]).unwrap();
        let (a, b) = framed.keys.split_at(framed.keys.len() / 2);
        let with = |keys: &[&[u8]]| {
            let framed = proto::PrekeyBatch { keys: keys.concat().into(), ..framed.clone() };
            PrekeyBatch::from_bytes(&framed.encode_to_vec())
        };
        let swapped = with(&[b, a]).unwrap().verify(bob.peer(), NOW);
        assert_eq!(swapped.unwrap_err(), VerifyError::BadSignature);
        assert_eq!(batch.verify(alice.peer(), NOW).unwrap_err(), VerifyError::WrongOwner);
        assert!(matches!(with(&[a, a]), Err(DecodeError::Invalid(_))));
        assert_eq!(with(&[]).unwrap_err(), DecodeError::Truncated("prekey batch"));
        assert_eq!(with(&[a, &b[1..]]).unwrap_err(), DecodeError::Truncated("prekey batch"));
        assert_eq!(with(&[a]).unwrap_err(), DecodeError::Truncated("receiver prekey"));
        assert!(with(&[a, b, a]).is_err());
    }
}
