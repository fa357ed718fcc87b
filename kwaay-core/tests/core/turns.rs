//! ML-KEM offers, and what a leaked state is worth.

use kwaay_core::*;

use crate::support::*;

const OFFER: u8 = 1;
const ANSWER: u8 = 2;

/// The flags of `from`'s next message, which `to` hears.
fn flags(from: &mut Side, to: &mut Side) -> u8 {
    from.tell(to)[wire::FLAGS]
}

/// A session after both first turns, in which Alice has sent one message and heard one.
fn established(world: &mut World) -> (Side, Side) {
    let (mut alice, mut bob) = world.sessions();
    assert_eq!(flags(&mut alice, &mut bob), 0);
    assert_eq!(flags(&mut bob, &mut alice), 0);
    (alice, bob)
}

#[test]
fn an_offer_is_due_after_50_messages_either_way() {
    for mut world in World::all() {
        for (messages, expected) in [(49, 0), (50, OFFER)] {
            let (mut alice, mut bob) = established(&mut world);
            for _ in 2..messages {
                assert_eq!(flags(&mut bob, &mut alice), 0);
            }
            alice.reload(|_| ());
            assert_eq!(flags(&mut alice, &mut bob), expected);
        }
    }
}

#[test]
fn offers_are_counted_from_the_last_offer() {
    for mut world in World::all() {
        let (mut alice, mut bob) = established(&mut world);
        for round in 1..=51 {
            let offer = if round % 25 == 0 { OFFER } else { 0 };
            let answer = if round > 1 && round % 25 == 1 { ANSWER } else { 0 };
            assert_eq!(flags(&mut alice, &mut bob), offer | answer, "round {round}");
            assert_eq!(flags(&mut bob, &mut alice), offer * (OFFER | ANSWER), "round {round}");
        }
    }
}

#[test]
fn an_offer_is_due_after_7_days_or_when_the_clock_went_back() {
    for mut world in World::all() {
        let (mut alice, mut bob) = established(&mut world);
        for (seconds, expected) in [
            (7 * DAY - 1, 0),
            (7 * DAY, OFFER),
            (14 * DAY - 1, 0),
            (7 * DAY, 0),
            (7 * DAY - 1, OFFER),
        ] {
            alice.now = after(seconds);
            alice.reload(|_| ());
            assert_eq!(flags(&mut alice, &mut bob) & OFFER, expected, "at {seconds}");
            assert_eq!(flags(&mut bob, &mut alice), expected * ANSWER);
        }
    }
}

#[test]
fn the_7_days_count_from_the_handshake_and_not_from_the_first_reply() {
    for (seconds, expected) in [(7 * DAY - 1, 0), (7 * DAY, OFFER)] {
        let (mut alice, mut bob) = World::new(Suite::Compact).sessions();
        assert_eq!(flags(&mut alice, &mut bob), 0);
        bob.now = after(seconds);
        bob.reload(|_| ());
        assert_eq!(flags(&mut bob, &mut alice), expected);
    }
}

#[test]
fn an_answer_must_come_exactly_when_an_offer_was_made() {
    let (mut alice, mut bob) = World::new(Suite::Pq512).offering_sessions();
    alice.tell(&mut bob);

    // A peer that holds the right keys, but has dropped the offer from its state.
    let state = bob.session.export();
    let offer_at = stored::TURN + 1 + 8 + 32 + 32;
    let forgetful = [&state[..offer_at], &[0], &state[offer_at + 1 + 800..]].concat();
    let unanswered =
        Session::import(&forgetful).unwrap().encrypt(b"", bob.now, &mut rng()).unwrap();
    assert_eq!(unanswered[wire::FLAGS], OFFER);
    assert_eq!(alice.refusal(&unanswered), DecryptError::Forged);

    let state = alice.session.export();
    let seed_at = stored::OFFER_SEED;
    let forgetful = [&state[..seed_at - 1], &[0], &state[seed_at + 64..]].concat();
    let mut forgetful = Session::import(&forgetful).unwrap();
    assert_eq!(forgetful.decrypt(&bob.say()), Err(DecryptError::Forged));
    assert_eq!(forgetful.decrypt(&unanswered).unwrap(), b"");
}

#[test]
fn an_offer_is_stored_only_until_it_is_answered() {
    let (mut alice, mut bob) = World::new(Suite::Pq512).offering_sessions();
    let offer = &alice.tell(&mut bob)[wire::OFFER..][..800];
    assert!(contains(&bob.session.export(), offer));
    bob.say();
    assert!(!contains(&bob.session.export(), offer));
}

#[test]
fn used_secrets_leave_the_state() {
    for mut world in World::all() {
        let (mut alice, mut bob) = world.offering_sessions();
        let handshake_key = alice.session.export()[stored::ROOT..][..32].to_vec();
        let first = alice.tell(&mut bob);
        for side in [&alice, &bob] {
            assert!(!contains(&side.session.export(), &handshake_key));
        }
        assert_eq!(bob.refusal(&first), DecryptError::NoKey);

        let during = alice.session.export();
        bob.tell(&mut alice);
        for at in [stored::ROOT, stored::CHAIN_KEY, stored::X25519, stored::OFFER_SEED] {
            assert!(!contains(&alice.session.export(), &during[at..][..32]));
        }
    }
}

#[test]
fn a_session_heals_from_a_leak_of_both_states() {
    for mut world in World::all() {
        let (mut alice, mut bob) = established(&mut world);
        alice.tell(&mut bob);
        let leak = |side: &Side| Session::import(&side.session.export()).unwrap();
        let (mut as_alice, mut as_bob) = (leak(&alice), leak(&bob));

        // The leaked secrets cover this turn and the answer to it, and no more.
        assert!(as_bob.decrypt(&alice.tell(&mut bob)).is_ok());
        assert!(as_alice.decrypt(&bob.tell(&mut alice)).is_ok());
        let mut thieves = [as_alice, as_bob];
        for _ in 0..3 {
            for message in [alice.tell(&mut bob), bob.tell(&mut alice)] {
                for thief in &mut thieves {
                    assert!(thief.decrypt(&message).is_err());
                    // Taking a turn of its own brings a thief in step, but not the key.
                    thief.encrypt(b"", NOW, &mut world.rng).unwrap();
                    assert!(thief.decrypt(&message).is_err());
                }
            }
        }
    }
}

/// A quantum attacker gets every X25519 secret, here straight from the state.
#[test]
fn an_offer_heals_against_a_thief_who_breaks_x25519() {
    for mut world in World::all() {
        let (mut alice, mut bob) = established(&mut world);
        for (days, heals) in [(0, false), (7, true)] {
            alice.now = after(days * DAY);
            alice.tell(&mut bob);
            let mut known = alice.session.export();
            if known[stored::OFFER_SEED - 1] == 1 {
                known[stored::OFFER_SEED..][..64].fill(0);
            }
            let read = Session::import(&known).unwrap().decrypt(&bob.tell(&mut alice));
            assert_eq!(read.err(), heals.then_some(DecryptError::Forged));
        }
    }
}
