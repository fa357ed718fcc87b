use frodokex_plus::*;
use rand::Rng;

use crate::rng;

const Q: u16 = 31751;
const COEFFICIENTS: usize = PUBLIC_KEY_LEN * 8 / 15;

fn set(key: &mut [u8], index: usize, value: u16) {
    for bit in 0..15 {
        let (byte, shift) = ((15 * index + bit) / 8, (15 * index + bit) % 8);
        key[byte] = key[byte] & !(1 << shift) | ((value >> bit & 1) as u8) << shift;
    }
}

#[test]
fn public_keys_survive_encoding() {
    let (_, receiver) = ReceiverSecret::generate(&mut rng(1));
    let (_, sender) = SenderSecret::generate(&mut rng(1));
    assert_eq!(ReceiverPublic::from_bytes(receiver.as_bytes()), Ok(receiver));
    assert_eq!(SenderPublic::from_bytes(sender.as_bytes()), Ok(sender));
}

#[test]
fn a_coefficient_of_q_or_more_is_refused_wherever_it_is() {
    for background in [0, Q - 1] {
        let mut key = vec![0; PUBLIC_KEY_LEN];
        (0..COEFFICIENTS).for_each(|index| set(&mut key, index, background));
        for index in
            (0..64).chain((64..COEFFICIENTS).step_by(97)).chain(COEFFICIENTS - 64..COEFFICIENTS)
        {
            for value in [Q, 0x7fff, Q - 1, background] {
                set(&mut key, index, value);
                let expected = (value >= Q).then_some(DecodeError::Coefficient);
                assert_eq!(ReceiverPublic::from_bytes(&key).err(), expected);
                assert_eq!(SenderPublic::from_bytes(&key).err(), expected);
            }
        }
    }
}

#[test]
fn two_unreduced_coefficients_do_not_cancel() {
    for other in 1..=16 {
        let mut key = vec![0; PUBLIC_KEY_LEN];
        [0, other].into_iter().for_each(|index| set(&mut key, index, Q));
        assert_eq!(SenderPublic::from_bytes(&key), Err(DecodeError::Coefficient));
    }
}

#[test]
fn random_bytes_are_no_public_key() {
    let mut bytes = vec![0; PUBLIC_KEY_LEN];
    rng(2).fill_bytes(&mut bytes);
    assert_eq!(SenderPublic::from_bytes(&bytes), Err(DecodeError::Coefficient));
}

#[test]
fn wrong_lengths_are_named() {
    fn check<T>(expected: usize, decode: fn(&[u8]) -> Result<T, DecodeError>) {
        for found in [0, 1, expected - 1, expected + 1, 1 << 20] {
            assert_eq!(
                decode(&vec![0; found]).err(),
                Some(DecodeError::Length { expected, found })
            );
        }
    }
    check(PUBLIC_KEY_LEN, ReceiverPublic::from_bytes);
    check(PUBLIC_KEY_LEN, SenderPublic::from_bytes);
    check(CIPHERTEXT_LEN, Ciphertext::from_bytes);
    check(SECRET_KEY_LEN, ReceiverSecret::import);
    check(SECRET_KEY_LEN, SenderSecret::import);
}

#[test]
fn an_export_is_a_format_byte_the_seed_and_the_fingerprint() {
    let (receiver, receiver_public) = ReceiverSecret::from_seeds(&[[1; 32]]).remove(0);
    let (sender, sender_public) = SenderSecret::from_seeds(&[[2; 32]]).remove(0);
    assert_eq!(
        receiver.export()[..],
        [&[0x01][..], &[1; 32], receiver_public.fingerprint()].concat()
    );
    assert_eq!(sender.export()[..], [&[0x11][..], &[2; 32], sender_public.fingerprint()].concat());

    let imported = SenderSecret::import(&*sender.export()).unwrap();
    assert_eq!(imported.encapsulate(&receiver_public), sender.encapsulate(&receiver_public));
}

#[test]
fn a_secret_cannot_be_imported_as_the_other_side() {
    let receiver = ReceiverSecret::generate(&mut rng(3)).0.export();
    let sender = SenderSecret::generate(&mut rng(3)).0.export();
    assert!(matches!(SenderSecret::import(&*receiver), Err(DecodeError::Format { .. })));
    assert!(matches!(ReceiverSecret::import(&*sender), Err(DecodeError::Format { .. })));
}

#[test]
fn debug_output_shows_no_secret() {
    let (sender, public) = SenderSecret::generate(&mut rng(4));
    let (receiver, _, _, key) = simulate(&public, &mut rng(5));
    assert_eq!(
        format!("{sender:?} {receiver:?} {key:?}"),
        "SenderSecret { .. } ReceiverSecret { .. } SharedKey { .. }"
    );
}
