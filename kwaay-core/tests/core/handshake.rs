//! `Send`, the public checks, and `simulate`.

use bytes::Bytes;
use kwaay_core::*;
use kwaay_proto as proto;

use crate::support::*;

#[test]
fn both_sides_get_one_key_and_each_others_name() {
    for mut world in World::all() {
        let (alice, handshake) = world.send();
        let bytes = handshake.to_bytes();
        assert_eq!(Handshake::from_bytes(&bytes).unwrap().to_bytes(), bytes);
        assert_eq!(handshake.prekey_id(), world.prekey.id());
        assert_eq!(
            Handshake::peek_prekey_id(bytes.clone().into()).as_ref(),
            Some(world.prekey.id())
        );

        let checked = world.check(&bytes, "alice").unwrap();
        assert_eq!(
            (checked.sender(), checked.prekey_id()),
            (world.alice.peer(), world.prekey.id())
        );
        let bob = world.bob.receive(world.secret(), checked).unwrap();
        assert_eq!(alice.expose(), bob.expose());
        assert_eq!((alice.peer(), bob.peer()), (world.bob.peer(), world.alice.peer()));
        assert_ne!(world.send().0.expose(), alice.expose());
    }
}

#[test]
fn the_whole_handshake_runs_on_a_256_kib_stack() {
    for suite in Suite::ALL {
        let run = move || {
            let mut world = World::new(suite);
            world.alice = Party::import(&world.alice.export()).unwrap();
            let (mut alice, mut bob) = world.sessions();
            alice.tell(&mut bob);
            bob.tell(&mut alice);
        };
        std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap();
    }
}

#[test]
fn a_changed_field_never_gives_the_senders_key() {
    fn prekey(framed: &mut proto::Handshake) -> &mut proto::Prekey {
        framed.sender_prekey.as_mut().unwrap()
    }
    let checked_in_public: [fn(&mut proto::Handshake) -> &mut Bytes; 6] = [
        |framed| &mut framed.identity,
        |framed| &mut framed.receiver_prekey_id,
        |framed| &mut prekey(framed).header,
        |framed| &mut prekey(framed).signature,
        |framed| &mut prekey(framed).path,
        |framed| &mut prekey(framed).keys,
    ];
    for mut world in World::all() {
        let (key, handshake) = world.send();
        let mut framed = proto::Handshake::default();
        edited(&handshake, |original| framed = original.clone());
        for (number, field) in checked_in_public.into_iter().enumerate() {
            let original = field(&mut framed).clone();
            for at in positions(original.len()) {
                let bytes = edited(&handshake, |f| *field(f) = flipped(&original, at).into());
                assert!(world.check(&bytes, "alice").is_err(), "field {number}, byte {at}");
            }
        }
        for index in [0, 2, 3, 5, u32::MAX] {
            let bytes = edited(&handshake, |framed| prekey(framed).index = index);
            assert_eq!(world.check(&bytes, "alice").unwrap_err(), VerifyError::BadSignature);
        }
        let len = framed.ciphertexts.len();
        for at in positions(len) {
            let bytes = edited(&handshake, |f| f.ciphertexts = flipped(&f.ciphertexts, at).into());
            let opened = world.open(&bytes);
            // ML-KEM answers damage with a wrong key, and the split-KEM with none.
            assert_eq!(opened.is_some(), at < len - frodokex_plus::CIPHERTEXT_LEN, "byte {at}");
            assert!(opened.is_none_or(|opened| opened.expose() != key.expose()));
        }
    }
}

#[test]
fn another_prekey_of_the_same_sender_does_not_fit() {
    for mut world in World::all() {
        let (_, handshake) = world.send();
        let other = world.sender_secret().prekey().to_proto();
        let bytes = edited(&handshake, |framed| framed.sender_prekey = Some(other));
        let checked = world.check(&bytes, "alice").unwrap();
        assert_eq!(world.bob.receive(world.secret(), checked).unwrap_err(), BatchError::Aborted);
    }
}

#[test]
fn a_relabelled_handshake_is_refused() {
    for mut world in World::all() {
        let bytes = world.send().1.to_bytes();
        assert_eq!(world.check(&bytes, "carol").unwrap_err(), VerifyError::WrongOwner);
        assert_eq!(world.check(&bytes, "").unwrap_err(), DecodeError::Truncated("address").into());

        // Anyone can call itself Alice, but not under her identity.
        let (_, forged) = world.send_as("alice");
        assert_ne!(world.open(&forged.to_bytes()).unwrap().peer(), world.alice.peer());
        let identity = world.alice.peer().identity().as_bytes().to_vec();
        let bytes = edited(&forged, |framed| framed.identity = identity.into());
        assert_eq!(world.check(&bytes, "alice").unwrap_err(), VerifyError::WrongOwner);
    }
}

#[test]
fn a_handshake_is_for_one_prekey_and_expires_with_its_senders() {
    for mut world in World::all() {
        let (_, handshake) = world.send();
        let check = |id, now| world.bob.check(handshake.clone(), b"alice", id, now).err();
        assert_eq!(check(&[0; 32], NOW), Some(VerifyError::WrongPrekey));
        assert_eq!(check(world.prekey.id(), after(90 * DAY - 1)), None);
        assert_eq!(check(world.prekey.id(), after(90 * DAY)), Some(VerifyError::Expired));
    }
}

#[test]
fn a_sender_spends_only_its_own_prekeys() {
    for mut world in World::all() {
        let secret = world.sender_secret();
        let namesake = world.party(world.suite(), "alice");
        assert_eq!(namesake.send(secret, &world.prekey).unwrap_err(), VerifyError::WrongOwner);
    }
}

#[test]
fn two_suites_meeting_is_a_clear_error() {
    for mut world in World::all() {
        let theirs = world.suite();
        for ours in Suite::ALL.into_iter().filter(|&suite| suite != theirs) {
            let mismatch = VerifyError::SuiteMismatch { ours, theirs };
            let carol = world.party(ours, "carol");
            let secret = carol.sender_prekey(NOW, &mut world.rng);
            assert_eq!(carol.send(secret, &world.prekey).unwrap_err(), mismatch);

            let (_, handshake) = world.send();
            let checked = carol.check(handshake, b"alice", world.prekey.id(), NOW);
            assert_eq!(checked.unwrap_err(), mismatch);

            let published = world.sender_secret().prekey().clone();
            assert_eq!(published.clone().verify(carol.peer(), NOW).unwrap_err(), mismatch);
            let published = published.verify(world.alice.peer(), NOW).unwrap();
            let simulated = carol.simulate(&published, PrekeyUse::OneTime, NOW, &mut world.rng);
            assert_eq!(simulated.unwrap_err(), mismatch);
        }
    }
}

#[test]
fn a_receiver_alone_makes_a_conversation_that_it_accepts() {
    for mut world in World::all() {
        let published = world.sender_secret().prekey().to_bytes();
        let published = SignedSenderPrekey::from_bytes(&published).unwrap();
        let published = published.verify(world.alice.peer(), NOW).unwrap();
        let World { bob, alice, rng, .. } = &mut world;
        let Simulation { secret, prekey, handshake, key, .. } =
            bob.simulate(&published, PrekeyUse::Shared, NOW, rng).unwrap();
        assert_eq!(prekey.verify(bob.peer(), NOW).unwrap().kind(), PrekeyKind::Shared);

        let bytes = handshake.to_bytes();
        let checked = bob.check(Handshake::from_bytes(&bytes).unwrap(), b"alice", secret.id(), NOW);
        let opened = bob.receive(secret, checked.unwrap()).unwrap();
        assert_eq!(opened.peer(), alice.peer());
        let forged = Session::new(key).encrypt(b"never said", NOW, rng).unwrap();
        assert_eq!(Session::new(opened).decrypt(&forged).unwrap(), b"never said");
        assert_eq!(bytes.len(), world.send().1.to_bytes().len());
    }
}

#[test]
fn a_compact_first_message_is_a_third_of_a_hybrid_one() {
    let sizes = [Suite::Hybrid, Suite::Compact].map(|suite| {
        let mut world = World::new(suite);
        let (key, handshake) = world.send();
        let message = Session::new(key).encrypt(&[0; 100], NOW, &mut world.rng).unwrap();
        (handshake.to_bytes().len(), message.len())
    });
    assert_eq!(sizes, [(29_272, 190), (10_082, 190)]);
}

/// The handshake's framing lets a sender pair any identity with any prekey.
#[test]
fn a_prekey_of_another_split_kem_never_reaches_a_secret() {
    let (mut hybrid, mut compact) = (World::new(Suite::Hybrid), World::new(Suite::Compact));
    let foreign = hybrid.sender_secret().prekey().to_proto();
    let bytes = edited(&compact.send().1, |framed| framed.sender_prekey = Some(foreign));
    let mismatch = VerifyError::SuiteMismatch { ours: Suite::Compact, theirs: Suite::Hybrid };
    assert_eq!(compact.check(&bytes, "alice").unwrap_err(), mismatch);

    let id = compact.prekey.id().to_vec().into();
    let bytes = edited(&hybrid.send().1, |framed| framed.receiver_prekey_id = id);
    let checked = Handshake::from_bytes(&bytes).unwrap().verify(b"alice", NOW).unwrap();
    assert_eq!(
        compact.bob.receive(compact.secret(), checked).unwrap_err(),
        BatchError::WrongPrekey
    );
}
