//! `BatchReceive`.

use kwaay_core::*;

use crate::support::*;

/// `count` senders' keys, and their handshakes with their addresses.
fn crowd(world: &mut World, count: usize) -> (Vec<SessionKey>, Vec<(Vec<u8>, String)>) {
    let send = |number| {
        let address = format!("sender {number}");
        let (key, handshake) = world.send_as(&address);
        (key, (handshake.to_bytes(), address))
    };
    (0..count).map(send).unzip()
}

/// Opens the entries that pass the public checks.
fn open(world: &World, entries: &[(Vec<u8>, String)]) -> Result<Vec<SessionKey>, BatchError> {
    let checked = world.bob.check_all(entries.to_vec(), world.prekey.id(), NOW);
    world.bob.batch_receive(world.secret(), Batch::new(checked.into_iter().flatten().collect())?)
}

fn exposed(keys: &[SessionKey]) -> Vec<&[u8; 32]> {
    keys.iter().map(SessionKey::expose).collect()
}

fn edit(entry: &mut (Vec<u8>, String), edit: impl FnOnce(&mut kwaay_proto::Handshake)) {
    entry.0 = edited(&Handshake::from_bytes(&entry.0).unwrap(), edit);
}

#[test]
fn a_batch_gives_every_key_or_none_on_any_number_of_threads() {
    for mut world in World::all() {
        let (keys, entries) = crowd(&mut world, 20);
        for threads in [Threads::One, Threads::All] {
            world.bob = world.bob.with_threads(threads);
            let opened = open(&world, &entries).unwrap();
            assert_eq!(exposed(&opened), exposed(&keys));
            for (key, (_, address)) in opened.iter().zip(&entries) {
                assert_eq!(key.peer().address(), address.as_bytes());
            }
            for spoiler in [0, 9, 19] {
                let mut entries = entries.clone();
                edit(&mut entries[spoiler], |framed| {
                    let last = framed.ciphertexts.len() - 1;
                    framed.ciphertexts = flipped(&framed.ciphertexts, last).into();
                });
                assert_eq!(open(&world, &entries).unwrap_err(), BatchError::Aborted);
            }
        }
    }
}

#[test]
fn a_failed_public_check_drops_only_its_entry() {
    for mut world in World::all() {
        let (keys, mut entries) = crowd(&mut world, 5);
        edit(&mut entries[1], |framed| {
            let prekey = framed.sender_prekey.as_mut().unwrap();
            prekey.signature = flipped(&prekey.signature, 5).into();
        });
        entries[2].0.truncate(1000);
        entries[3].1 = "someone else".into();
        let checked = world.bob.check_all(entries.clone(), world.prekey.id(), NOW);
        assert_eq!(
            checked.into_iter().map(Result::err).collect::<Vec<_>>(),
            [
                None,
                Some(VerifyError::BadSignature),
                Some(DecodeError::Invalid("handshake").into()),
                Some(VerifyError::WrongOwner),
                None
            ]
        );
        assert_eq!(exposed(&open(&world, &entries).unwrap()), [keys[0].expose(), keys[4].expose()]);
        assert_eq!(open(&world, &entries[1..4]).unwrap_err(), BatchError::Empty);
    }
}

#[test]
fn a_damaged_kem_ciphertext_spoils_only_its_own_key() {
    for mut world in World::all() {
        let (keys, mut entries) = crowd(&mut world, 2);
        edit(&mut entries[0], |f| f.ciphertexts = flipped(&f.ciphertexts, 0).into());
        let opened = open(&world, &entries).unwrap();
        assert_ne!(opened[0].expose(), keys[0].expose());
        assert_eq!(opened[1].expose(), keys[1].expose());
    }
}

#[test]
fn of_one_senders_entries_the_last_stays() {
    for mut world in World::all() {
        let senders = ["a", "b", "a", "c", "b"];
        let sent = senders.map(|address| world.send_as(address));
        let check = |at: usize| world.check(&sent[at].1.to_bytes(), senders[at]).unwrap();
        let batch = Batch::new((0..5).map(check).collect()).unwrap();
        let left: Vec<_> = batch.entries().iter().map(|entry| entry.sender().address()).collect();
        assert_eq!(left, [b"a", b"c", b"b"]);
        let opened = world.bob.batch_receive(world.secret(), batch).unwrap();
        assert_eq!(exposed(&opened), [2, 3, 4].map(|at| sent[at].0.expose()));
    }
}

#[test]
fn the_largest_batch_opens_and_one_more_sender_is_refused() {
    let mut world = World::new(Suite::Pq512);
    let (keys, entries) = crowd(&mut world, 1025);
    let checked = world.bob.check_all(entries, world.prekey.id(), NOW);
    let mut checked: Vec<_> = checked.into_iter().map(Result::unwrap).collect();
    assert_eq!(Batch::new(checked.clone()).err(), Some(BatchError::TooLarge));

    // A sender counts once.
    checked[1024] = checked[1023].clone();
    let opened = world.bob.batch_receive(world.secret(), Batch::new(checked).unwrap()).unwrap();
    assert!(exposed(&opened) == exposed(&keys[..1024]));
}

#[test]
fn entries_secret_and_party_must_belong_together() {
    for mut world in World::all() {
        let bytes = world.send().1.to_bytes();
        let entry = world.check(&bytes, "alice").unwrap();
        let (secret, prekey) = world.bob.receiver_prekey(PrekeyUse::OneTime, NOW, &mut world.rng);
        assert_eq!(world.bob.receive(secret, entry.clone()).unwrap_err(), BatchError::WrongPrekey);

        // A sender's later handshake to another prekey must not hide the mix-up.
        let secret = world.sender_secret();
        let prekey = prekey.verify(world.bob.peer(), NOW).unwrap();
        let elsewhere = world.alice.send(secret, &prekey).unwrap().1.verify(b"alice", NOW).unwrap();
        let mixed = Batch::new(vec![entry.clone(), elsewhere]);
        assert_eq!(mixed.err(), Some(BatchError::WrongPrekey));

        let namesake = world.party(world.suite(), "bob");
        assert_eq!(namesake.receive(world.secret(), entry).unwrap_err(), BatchError::WrongOwner);
    }
}

/// `Handshake::verify` knows no receiver, so it lets any suite through.
#[test]
fn an_entry_of_another_suite_is_refused_before_it_is_decapsulated() {
    for world in World::all() {
        for mut other in World::all().filter(|other| other.suite() != world.suite()) {
            let id = world.prekey.id().to_vec();
            let bytes = edited(&other.send().1, |framed| framed.receiver_prekey_id = id.into());
            let entry = Handshake::from_bytes(&bytes).unwrap().verify(b"alice", NOW).unwrap();
            let opened = world.bob.receive(world.secret(), entry);
            assert_eq!(opened.unwrap_err(), BatchError::WrongPrekey);
        }
    }
}

#[test]
fn a_stored_secret_with_another_suite_byte_is_refused() {
    let mut world = World::new(Suite::Pq512);
    let bytes = world.send().1.to_bytes();
    let secret = ReceiverPrekeySecret::import(&flipped(&world.secret().export(), 1)).unwrap();
    let opened = world.bob.receive(secret, world.check(&bytes, "alice").unwrap());
    assert_eq!(opened.unwrap_err(), BatchError::WrongPrekey);
}
