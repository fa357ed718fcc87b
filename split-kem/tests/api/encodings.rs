use frodokex_plus::FrodoKexPlus;
use kwaay_sparrow::Sparrow;
use kwaay_split_kem::*;

use crate::rng;

/// q, and the bits of a coefficient.
fn packing<S: Scheme>() -> (u32, usize) {
    if S::PUBLIC_KEY_LEN == 21_780 { (31_751, 15) } else { (261_761, 18) }
}

fn set(key: &mut [u8], bits: usize, index: usize, value: u32) {
    for bit in 0..bits {
        let (byte, shift) = ((bits * index + bit) / 8, (bits * index + bit) % 8);
        key[byte] = key[byte] & !(1 << shift) | ((value >> bit & 1) as u8) << shift;
    }
}

fn public_keys_survive_encoding<S: Scheme>() {
    let (_, receiver) = ReceiverSecret::<S>::generate(&mut rng(1));
    let (_, sender) = SenderSecret::<S>::generate(&mut rng(1));
    assert_eq!(ReceiverPublic::<S>::from_bytes(receiver.as_bytes()), Ok(receiver));
    assert_eq!(SenderPublic::<S>::from_bytes(sender.as_bytes()), Ok(sender));
}

fn a_coefficient_of_q_or_more_is_refused_wherever_it_is<S: Scheme>() {
    let (q, bits) = packing::<S>();
    let count = S::PUBLIC_KEY_LEN * 8 / bits;
    for background in [0, q - 1] {
        let mut key = vec![0; S::PUBLIC_KEY_LEN];
        (0..count).for_each(|index| set(&mut key, bits, index, background));
        for index in (0..64).chain((64..count).step_by(97)).chain(count - 64..count) {
            for value in [q, (1 << bits) - 1, q - 1, background] {
                set(&mut key, bits, index, value);
                let expected = (value >= q).then_some(DecodeError::Coefficient);
                assert_eq!(ReceiverPublic::<S>::from_bytes(&key).err(), expected);
                assert_eq!(SenderPublic::<S>::from_bytes(&key).err(), expected);
            }
        }
    }
}

fn two_unreduced_coefficients_do_not_cancel<S: Scheme>() {
    let (q, bits) = packing::<S>();
    for other in 1..=16 {
        let mut key = vec![0; S::PUBLIC_KEY_LEN];
        [0, other].into_iter().for_each(|index| set(&mut key, bits, index, q));
        assert_eq!(SenderPublic::<S>::from_bytes(&key), Err(DecodeError::Coefficient));
    }
}

fn wrong_lengths_are_named<S: Scheme>() {
    fn check<T>(expected: usize, decode: fn(&[u8]) -> Result<T, DecodeError>) {
        for found in [0, 1, expected - 1, expected + 1, 1 << 20] {
            assert_eq!(
                decode(&vec![0; found]).err(),
                Some(DecodeError::Length { expected, found })
            );
        }
    }
    check(S::PUBLIC_KEY_LEN, ReceiverPublic::<S>::from_bytes);
    check(S::PUBLIC_KEY_LEN, SenderPublic::<S>::from_bytes);
    check(S::PUBLIC_KEY_LEN, |bytes| SenderPublic::<S>::from_shared(bytes.to_vec().into()));
    check(CIPHERTEXT_LEN, Ciphertext::from_bytes);
    check(SECRET_KEY_LEN, ReceiverSecret::<S>::import);
    check(SECRET_KEY_LEN, SenderSecret::<S>::import);
}

fn an_export_is_a_format_byte_the_seed_and_the_fingerprint<S: Scheme>() {
    let (receiver, receiver_public) = ReceiverSecret::<S>::from_seeds(&[[1; 32]]).remove(0);
    let (sender, sender_public) = SenderSecret::<S>::from_seeds(&[[2; 32]]).remove(0);
    assert_eq!(
        receiver.export()[..],
        [&[S::FORMATS[0]][..], &[1; 32], receiver_public.fingerprint()].concat()
    );
    assert_eq!(
        sender.export()[..],
        [&[S::FORMATS[1]][..], &[2; 32], sender_public.fingerprint()].concat()
    );

    let imported = SenderSecret::<S>::import(&*sender.export()).unwrap();
    assert_eq!(imported.encapsulate(&receiver_public), sender.encapsulate(&receiver_public));
}

fn a_secret_cannot_be_imported_as_the_other_side<S: Scheme>() {
    let receiver = ReceiverSecret::<S>::generate(&mut rng(3)).0.export();
    let sender = SenderSecret::<S>::generate(&mut rng(3)).0.export();
    assert!(matches!(SenderSecret::<S>::import(&*receiver), Err(DecodeError::Format { .. })));
    assert!(matches!(ReceiverSecret::<S>::import(&*sender), Err(DecodeError::Format { .. })));
}

fn debug_output_shows_no_secret<S: Scheme>() {
    let (sender, public) = SenderSecret::<S>::generate(&mut rng(4));
    let (receiver, _, _, key) = simulate(&public, &mut rng(5));
    assert_eq!(
        format!("{sender:?} {receiver:?} {key:?}"),
        "SenderSecret { .. } ReceiverSecret { .. } SharedKey { .. }"
    );
    let shown = format!("SenderPublic(fingerprint {:02x?})", public.fingerprint());
    assert_eq!(format!("{public:?}"), shown);
}

#[test]
fn a_secret_cannot_be_imported_into_the_other_scheme() {
    assert_eq!([FrodoKexPlus::FORMATS, Sparrow::FORMATS], [[0x01, 0x11], [0x21, 0x31]]);
    let secret = kwaay_sparrow::SenderSecret::generate(&mut rng(3)).0.export();
    let refusal = frodokex_plus::SenderSecret::import(&*secret).unwrap_err();
    assert_eq!(refusal, DecodeError::Format { expected: 0x11, found: 0x31 });
}

for_each_scheme!(
    public_keys_survive_encoding,
    a_coefficient_of_q_or_more_is_refused_wherever_it_is,
    two_unreduced_coefficients_do_not_cancel,
    wrong_lengths_are_named,
    an_export_is_a_format_byte_the_seed_and_the_fingerprint,
    a_secret_cannot_be_imported_as_the_other_side,
    debug_output_shows_no_secret,
);
