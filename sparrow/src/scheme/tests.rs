//! What reconciliation absorbs, so that no exchange would show a fault in it.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::*;
use crate::kernel::tests::{product, small_sample, wide_sample};
use crate::{ReceiverSecret, SenderSecret};

fn centred(value: i64) -> i64 {
    (value + i64::from(Q / 2)).rem_euclid(Q.into()) - i64::from(Q / 2)
}

/// Polynomials of small noise from a stream, by the definition.
fn noise(stream: &mut Stream, count: usize) -> Vec<Poly> {
    let row = |words: &[u8; 32]| std::array::from_fn(|i| small_sample(words.as_chunks().0[i]));
    let poly = |_| std::array::from_fn(|_| row(&stream.take()));
    (0..count).map(poly).collect()
}

#[test]
fn the_matrix_is_the_published_one() {
    let file: Value = serde_json::from_str(include_str!("../../tests/vectors.json")).unwrap();
    let entries = sample_matrix().into_flattened().into_flattened();
    let bytes: Vec<u8> = entries.iter().flat_map(|entry| entry.to_le_bytes()).collect();
    assert_eq!(file["matrix_sha256_of_le32"], hex::encode(Sha256::digest(bytes)));
}

/// Unforgeability needs f.
#[test]
fn decapsulation_adds_f() {
    let opener = Sparrow::opener(Kernel::best(), &[7; 32]);
    let w = Sparrow::receiver_values(Kernel::best(), &opener, &[0; PUBLIC_KEY_LEN]);
    let f = noise(&mut Stream::new("receiver key", &[&[7; 32]]), 2 * K + 1)[2 * K];
    assert_eq!(w.map(|w| centred(w.into()) as i32), f.as_flattened());
}

#[test]
fn a_simulation_follows_the_definition() {
    let (_, sender) = SenderSecret::from_seeds(&[[2; 32]]).remove(0);
    let own = noise(&mut Stream::new("receiver key", &[&[1; 32]]), 2 * K);
    let mut stream = Stream::new("simulate", &[&[3; 32]]);
    let (fresh, coins) = (noise(&mut stream, 2 * K), stream.take());
    let ((s, e), (fresh_s, fresh_e)) = (own.split_at(K), fresh.split_at(K));
    let b = unpack(sender.as_bytes());
    let [bs, se, es] = [product(&*b, s), product(fresh_s, e), product(fresh_e, s)];
    let expected = |i: usize| centred(bs[i] + se[i] - es[i] + i64::from(wide_sample(&coins, i)));

    let v = Sparrow::simulated_values(Kernel::best(), &[1; 32], sender.as_bytes(), &[3; 32]);
    assert_eq!(v.values.map(|v| centred(v.into())), std::array::from_fn(expected));
    assert_eq!(*v.dither, *stream.take());
}

/// A judge who has the receiver's secret sees v − w. Its variance is 2·64·18·16 + 128² + 4.
#[test]
fn real_and_simulated_exchanges_have_the_same_spread() {
    const EXCHANGES: usize = 2000;
    let (kernel, mut rng, mut squares) = (Kernel::best(), StdRng::seed_from_u64(1), [0, 0]);
    for _ in 0..EXCHANGES {
        let [own, theirs, coins]: [Seed; 3] = rng.random();
        let (to, from) =
            (public_key(kernel, Side::Receiver, &own), public_key(kernel, Side::Sender, &theirs));
        let w = Sparrow::receiver_values(kernel, &Sparrow::opener(kernel, &own), &from);
        let real = Sparrow::sender_values(kernel, &theirs, &to, &coins);
        let simulated = Sparrow::simulated_values(kernel, &own, &from, &coins);
        for (sum, v) in squares.iter_mut().zip([real, simulated]) {
            let differences = v.values.iter().zip(&*w).map(|(&v, &w)| i64::from(v) - i64::from(w));
            *sum += differences.map(|difference| centred(difference).pow(2)).sum::<i64>();
        }
    }
    // The standard error is about 0.5.
    let spreads = squares.map(|sum| (sum as f64 / (EXCHANGES * N) as f64).sqrt());
    println!("real and simulated: {spreads:.1?}");
    assert!(spreads.iter().all(|spread| (spread - 230.8).abs() < 2.0), "{spreads:?}");
}

#[test]
fn a_hundred_thousand_honest_exchanges_agree() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..100_000 {
        let (receiver_secret, receiver) = ReceiverSecret::generate(&mut rng);
        let (sender_secret, sender) = SenderSecret::generate(&mut rng);
        let (key, ciphertext) = sender_secret.encapsulate(&receiver);
        assert_eq!(receiver_secret.decapsulate_batch(&[(&sender, &ciphertext)]), Ok(vec![key]));
    }
}
