//! Secrets in stores and in logs.

use kwaay_core::*;

use crate::support::*;

#[test]
fn stored_parties_and_prekeys_carry_on() {
    for mut world in World::all() {
        world.alice = Party::import(&world.alice.export()).unwrap();
        world.bob = Party::import(&world.bob.export()).unwrap();
        let secret = SenderPrekeySecret::import(&world.sender_secret().export()).unwrap();
        let (key, handshake) = world.alice.send(secret, &world.prekey).unwrap();
        assert_eq!(world.open(&handshake.to_bytes()).unwrap().expose(), key.expose());
    }
}

#[test]
fn a_stored_secret_must_match_its_public_side() {
    let mut world = World::new(Suite::Hybrid);
    let party = world.bob.export();
    let kem_seed = party.len() - 64 - 32 - 2560 - 64;
    for at in [kem_seed, party.len() - 70, party.len() - 40, party.len() - 8] {
        let imported = Party::import(&flipped(&party, at));
        assert_eq!(imported.unwrap_err(), DecodeError::Invalid("identity secret"));
    }
    // Low bits of t₀, the last part of the signing key, hardly ever spoil a signature.
    assert!(Party::import(&flipped(&party, party.len() - 64 - 32 - 13)).is_err());
    let invalid = DecodeError::Invalid("sender prekey secret");
    let fingerprint = flipped(&world.sender_secret().export(), 2 + 33);
    assert_eq!(SenderPrekeySecret::import(&fingerprint).unwrap_err(), invalid);
    let suite = flipped(&World::new(Suite::Pq512).sender_secret().export(), 1);
    assert_eq!(SenderPrekeySecret::import(&suite).unwrap_err(), invalid);
}

#[track_caller]
fn assert_hides(value: &impl std::fmt::Debug, secret: &[u8]) {
    let shown = format!("{value:?}");
    for piece in secret.chunks_exact(8) {
        let list = format!("{piece:?}");
        let bytes = format!("{:?}", bytes::Bytes::copy_from_slice(piece));
        for form in [&list[1..list.len() - 1], &bytes[2..bytes.len() - 1], &hex::encode(piece)] {
            assert!(!shown.contains(form));
        }
    }
}

#[test]
fn debug_output_holds_no_secret() {
    for mut world in World::all() {
        let x25519_len =
            if matches!(world.suite(), Suite::Hybrid | Suite::Compact) { 32 } else { 0 };
        let party = world.bob.export();
        let identity_end = 2 + 4 + 3 + 4 + world.bob.peer().identity().as_bytes().len();
        // An ML-DSA signing key starts with the public seed.
        assert_hides(&world.bob, &party[identity_end..][..64]);
        assert_hides(&world.bob, &party[identity_end + 64 + 32..]);

        let receiver = world.secret();
        assert_hides(&receiver, &receiver.export()[99..131]);
        assert_hides(&receiver, &receiver.export()[163..]);
        let sender = world.sender_secret();
        assert_hides(&sender, &sender.export()[3..35]);
        assert_hides(&sender, &sender.export()[67..][..x25519_len]);
        let (key, _) = world.send();
        assert_hides(&key, key.expose());

        let (mut alice, mut bob) = world.offering_sessions();
        alice.say();
        alice.tell(&mut bob);
        bob.say();
        let state = bob.session.export();
        let skipped_key = state.len() - 32;
        for at in [stored::ROOT, stored::CHAIN_KEY, stored::X25519, stored::OFFER_SEED, skipped_key]
        {
            assert_hides(&bob.session, &state[at..][..32]);
            assert_hides(&state, &state[at..][..32]);
        }
    }
}
