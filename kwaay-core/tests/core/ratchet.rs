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
                // Never so long that a skipped key expires.
 Step::Wait => side.now = after((side.now.unix() - NOW.unix() + 4 * DAY) % (29 * DAY)),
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
        let (mut sender, mut receiver) = world.offering_sessions();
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
        let (mut alice, mut bob) = world.offering_sessions();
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

        bob.session.expire(NOW);
        let mut stored = bob.session.export();
        let count_at = stored.len() - 2_000 * 49 - 4;
        stored[count_at + 3] += 1;
        stored.extend([0; 41]);
        assert_eq!(Session::import(&stored).unwrap_err(), DecodeError::TooLong("session"));
        missing[1..].iter().for_each(|message| bob.hears(message));
    }
}

#[test]
fn a_skipped_key_lives_30_days_from_when_the_session_is_next_told_the_time() {
    let (mut alice, mut bob) = World::new(Suite::Pq512).sessions();
    assert_eq!(bob.session.expire(NOW), None);
    let old = say_many(&mut alice, 2);
    alice.tell(&mut bob);
    assert_eq!(bob.session.expire(after(DAY)), Some(after(31 * DAY)));
    let (new, _) = (say_many(&mut alice, 2), alice.tell(&mut bob));
    bob.reload(|_| ());
    assert_eq!(bob.session.expire(after(5 * DAY)), Some(after(31 * DAY)));
    assert_eq!(bob.session.expire(after(31 * DAY - 1)), Some(after(31 * DAY)));
    bob.hears(&old[0]);

    bob.reload(|_| ());
    assert_eq!(bob.session.expire(after(31 * DAY)), Some(after(35 * DAY)));
    assert_eq!(bob.refusal(&old[1]), DecryptError::NoKey);
    bob.hears(&new[0]);
    assert_eq!(bob.session.expire(after(35 * DAY)), None);
    assert_eq!(bob.refusal(&new[1]), DecryptError::NoKey);
}

#[test]
fn encrypting_expires_keys_and_a_clock_that_was_ahead_keeps_none() {
    let (mut alice, mut bob) = World::new(Suite::Pq512).sessions();
    let (withheld, _) = (alice.say(), alice.tell(&mut bob));
    for (days, opens) in [(900, true), (0, true), (29, true), (30, false)] {
        bob.now = after(days * DAY);
        bob.say();
        let mut stolen = Session::import(&bob.session.export()).unwrap();
        assert_eq!(stolen.decrypt(&withheld).is_ok(), opens, "on day {days}");
    }
}

#[test]
fn a_session_of_version_1_opens_and_its_keys_expire() {
    let read = |name| {
        std::fs::read(format!("{}/../tests/fixtures/v1/hybrid/{name}", env!("CARGO_MANIFEST_DIR")))
    };
    let (stored, late) = (read("bob.session").unwrap(), read("late").unwrap());
    for (days, expected) in [(29, Ok(b"late".to_vec())), (30, Err(DecryptError::NoKey))] {
        let mut session = Session::import(&stored).unwrap();
        assert_eq!(session.expire(NOW), Some(after(30 * DAY)));
        let mut session = Session::import(&session.export()).unwrap();
        session.expire(after(days * DAY));
        assert_eq!(session.decrypt(&late), expected);
    }
}

#[test]
fn the_work_of_a_message_is_known_from_its_header() {
    let mut world = World::new(Suite::Pq512);
    let ((mut alice, mut bob), (_, other)) = (world.sessions(), world.sessions());
    let first = say_many(&mut alice, 10);
    let skips = |side: &Side| first.iter().map(|m| side.session.skips(m)).collect::<Vec<_>>();
    assert_eq!(skips(&bob), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    assert_eq!([skips(&alice), skips(&other)], [[0; 10]; 2]);
    bob.hears(&first[4]);
    assert_eq!(skips(&bob), [0, 0, 0, 0, 0, 0, 1, 2, 3, 4]);
    assert_eq!(bob.session.skips(&first[9][..70]), 0);

    // A new turn also steps over the rest of the one before.
    bob.tell(&mut alice);
    let next = say_many(&mut alice, 3).remove(2);
    assert_eq!(bob.session.skips(&next), 5 + 2);
    for (previous, index, expected) in [(25_005, 25_000, 50_000), (25_006, 9, 0), (9, 25_001, 0)] {
        let claim = with_u32(&with_u32(&next, wire::PREVIOUS, previous), wire::INDEX, index);
        assert_eq!(bob.session.skips(&claim), expected);
    }
    assert_eq!(bob.session.skips(&with_u32(&next, wire::TURN, 4)), 0);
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
