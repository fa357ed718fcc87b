//! Messages that are lost, late, repeated or changed.

use kwaay_core::*;
use proptest::prelude::*;

use crate::support::*;

fn with_u32(message: &[u8], at: usize, value: u32) -> Vec<u8> {
    [&message[..at], &value.to_be_bytes(), &message[at + 4..]].concat()
}

fn say_many(side: &mut Side, count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|_| side.say()).collect()
}

#[derive(Clone, Debug)]
enum Step {
    Send,
    Deliver(prop::sample::Index),
    Lose(prop::sample::Index),
    Reload,
    Wait,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => Just(Step::Send),
        6 => any::<prop::sample::Index>().prop_map(Step::Deliver),
        1 => any::<prop::sample::Index>().prop_map(Step::Lose),
        1 => Just(Step::Reload),
        1 => Just(Step::Wait),
    ]
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn whatever_arrives_decrypts_exactly_once(
        suite in prop::sample::select(&Suite::ALL[..]),
        steps in prop::collection::vec((0..2usize, step()), 0..250),
    ) {
        let mut sides: [Side; 2] = World::new(suite).sessions().into();
        let first = sides[0].say();
        sides[1].hears(&first);
        let mut inboxes = [vec![], vec![]];
        let deliver = |side: &mut Side, (text, message): (Vec<u8>, Vec<u8>)| {
            side.refusal(&flipped(&message, message.len() - 1));
            assert_eq!(side.session.decrypt(&message), Ok(text));
            assert_eq!(side.refusal(&message), DecryptError::NoKey);
        };
        for (number, (who, step)) in steps.into_iter().enumerate() {
            let (side, waiting) = (&mut sides[who], inboxes[who].len());
            match step {
                Step::Send => {
                    let text = vec![number as u8; number];
                    let message = side.try_say(&text).unwrap();
                    inboxes[1 - who].push((text, message));
                }
                Step::Deliver(_) | Step::Lose(_) if waiting == 0 => {}
                Step::Deliver(at) => deliver(side, inboxes[who].remove(at.index(waiting))),
                Step::Lose(at) => drop(inboxes[who].remove(at.index(waiting))),
                Step::Reload => side.reload(|_| ()),
                Step::Wait => side.now = Time::from_unix(side.now.unix() + 4 * DAY),
            }
        }
        for (side, inbox) in sides.iter_mut().zip(inboxes) {
            inbox.into_iter().rev().for_each(|sent| deliver(side, sent));
        }
    }
}

#[test]
fn the_handshakes_sender_writes_first() {
    for mut world in World::all() {
        let (mut alice, mut bob) = world.sessions();
        assert_eq!(bob.try_say(b""), Err(EncryptError::NotEstablished));
        alice.reload(|_| ());
        bob.reload(|_| ());

        // Nor does a sender take turn 0 from its own copy.
        let stored = alice.session.export();
        let first = alice.tell(&mut bob);
        assert_eq!(
            Session::import(&stored).unwrap().decrypt(&first),
            Err(DecryptError::TooFarAhead)
        );
        assert_eq!(alice.refusal(&first), DecryptError::TooFarAhead);
        bob.tell(&mut alice);
        assert_eq!(alice.refusal(&first), DecryptError::NoKey);
    }
}

#[test]
fn a_message_names_its_session() {
    for mut world in World::all() {
        let ((mut alice, bob), (_, mut other)) = (world.sessions(), world.sessions());
        let message = alice.say();
        assert_eq!(&Session::id_of(&message).unwrap(), bob.session.id());
        assert_eq!(other.refusal(&message), DecryptError::WrongSession);
        let renamed = [&[1], &other.session.id()[..], &message[wire::TURN..]].concat();
        assert_eq!(other.refusal(&renamed), DecryptError::Forged);
    }
}

#[test]
fn a_changed_or_cut_message_fails_and_changes_nothing() {
    for mut world in World::all() {
        let (mut sender, mut receiver) = world.sessions();
        for _turn in 0..4 {
            let messages = say_many(&mut sender, 3);
            // A new turn, a later message of it, and a skipped one.
            for message in [1, 2, 0].map(|index| &messages[index]) {
                for at in positions(message.len()) {
                    receiver.refusal(&flipped(message, at));
                    receiver.refusal(&message[..at]);
                }
                receiver.refusal(&[&message[..], &[0]].concat());
                receiver.hears(message);
            }
            std::mem::swap(&mut sender, &mut receiver);
        }
    }
}

#[test]
fn a_malformed_header_is_named_as_such() {
    for mut world in World::all() {
        let (mut alice, mut bob) = world.sessions();
        let message = alice.try_say(b"").unwrap();
        let mut with = |at: usize, new: &[u8]| {
            bob.refusal(&[&message[..at], new, &message[at + new.len()..]].concat())
        };
        let what = "ratchet message";
        assert_eq!(with(0, &[2]), DecodeError::Version { what, found: 2 }.into());
        assert_eq!(with(wire::FLAGS, &[4]), DecodeError::Invalid(what).into());
        assert!(matches!(with(wire::X25519, &[0; 32]), DecryptError::Decode(DecodeError::Key(_))));
        assert!(matches!(with(wire::OFFER, &[255; 2]), DecryptError::Decode(DecodeError::Key(_))));
        assert_eq!(with(wire::TURN, &[0, 0, 0, 1]), DecryptError::TooFarAhead);
        let cut = bob.refusal(&message[..message.len() - 1]);
        assert_eq!(cut, DecodeError::Truncated(what).into());
        assert_eq!(bob.session.decrypt(&message).unwrap(), b"");
    }
}

#[test]
fn the_largest_plaintext_passes_and_one_byte_more_does_not() {
    assert_eq!(MAX_PLAINTEXT, 1_049_600);
    for mut world in World::all() {
        let (mut alice, mut bob) = world.sessions();
        let (text, before) = (vec![7; MAX_PLAINTEXT + 1], alice.session.export());
        assert_eq!(alice.try_say(&text), Err(EncryptError::TooLarge));
        assert!(alice.session.export() == before);

        let message = alice.try_say(&text[1..]).unwrap();
        let longer = bob.refusal(&[&message[..], &[0]].concat());
        assert_eq!(longer, DecodeError::TooLong("ratchet message").into());
        assert!(bob.session.decrypt(&message).unwrap() == text[1..]);
    }
}

#[test]
fn a_jump_of_25000_decrypts_and_one_more_does_not() {
    let (mut alice, mut bob) = World::new(Suite::Pq512).sessions();
    let messages = say_many(&mut alice, 25_003);
    let start = bob.session.export();
    assert_eq!(bob.refusal(&messages[25_001]), DecryptError::TooFarAhead);
    bob.hears(&messages[25_000]);

    bob.session = Session::import(&start).unwrap();
    bob.hears(&messages[0]);
    assert_eq!(bob.refusal(&messages[25_002]), DecryptError::TooFarAhead);
    bob.hears(&messages[25_001]);

    // The limit holds for the rest of the turn before, too.
    bob.session = Session::import(&start).unwrap();
    bob.hears(&messages[1]);
    bob.tell(&mut alice);
    let next_turn = alice.say();
    assert_eq!(bob.refusal(&next_turn), DecryptError::TooFarAhead);
    bob.hears(&messages[2]);
    for at in [wire::INDEX, wire::PREVIOUS] {
        assert_eq!(bob.refusal(&with_u32(&next_turn, at, u32::MAX)), DecryptError::TooFarAhead);
    }
    bob.hears(&next_turn);
    bob.hears(&messages[25_002]);
}

#[test]
fn the_newest_2000_skipped_keys_are_kept() {
    for mut world in World::all() {
        let (mut alice, mut bob) = world.sessions();
        let mut missing = say_many(&mut alice, 1_500);
        alice.tell(&mut bob);
        bob.tell(&mut alice);
        missing.extend(say_many(&mut alice, 501));
        alice.tell(&mut bob);
        bob.reload(|_| ());
        assert_eq!(bob.refusal(&missing[0]), DecryptError::NoKey);

        let mut stored = bob.session.export();
        let count_at = stored.len() - 2_000 * 40 - 4;
        stored[count_at + 3] += 1;
        stored.extend([0; 40]);
        assert_eq!(Session::import(&stored).unwrap_err(), DecodeError::TooLong("session"));
        missing[1..].iter().for_each(|message| bob.hears(message));
    }
}

#[test]
fn counters_end_in_an_error_and_do_not_wrap() {
    let (mut alice, mut bob) = World::new(Suite::Pq512).sessions();
    alice.tell(&mut bob);
    alice.reload(|bytes| bytes[stored::INDEX..][..4].copy_from_slice(&[255, 255, 255, 254]));
    alice.say();
    assert_eq!(alice.try_say(b""), Err(EncryptError::Exhausted));

    // Between turns, the other side's turn is stored one byte later than one's own would be.
    bob.reload(|bytes| bytes[stored::TURN + 1..][..4].fill(255));
    let before = bob.session.export();
    assert_eq!(bob.try_say(b""), Err(EncryptError::Exhausted));
    assert!(bob.session.export() == before);
}

#[test]
fn a_rolled_back_sender_does_not_reuse_a_key_stream() {
    let (mut alice, mut bob) = World::new(Suite::Hybrid).sessions();
    alice.tell(&mut bob);
    let backup = alice.session.export();
    let first = alice.try_say(&[0; 32]).unwrap();
    alice.session = Session::import(&backup).unwrap();
    let second = alice.try_say(&[0; 32]).unwrap();
    assert!(!contains(&second, &first[first.len() - 48..][..32]));
}
