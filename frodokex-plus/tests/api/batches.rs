use frodokex_plus::*;
use rand::RngExt;

use crate::rng;

type Outcome = Result<Vec<SharedKey>, BatchAborted>;
type Open = fn(ReceiverSecret, &[(&SenderPublic, &Ciphertext)]) -> Outcome;

const OPENERS: &[Open] = &[
    ReceiverSecret::decapsulate_batch,
    #[cfg(feature = "rayon")]
    ReceiverSecret::par_decapsulate_batch,
];

/// Many senders who wrote to one receiver.
struct Exchange {
    receiver: ReceiverSecret,
    sent: Vec<(SenderPublic, Ciphertext)>,
    keys: Vec<SharedKey>,
}

impl Exchange {
    fn new(senders: usize) -> Self {
        let mut rng = rng(senders as u64);
        let (receiver, public) = ReceiverSecret::generate(&mut rng);
        let (keys, sent) = SenderSecret::generate_batch(senders, &mut rng)
            .into_iter()
            .map(|(secret, sender)| {
                let (key, ciphertext) = secret.encapsulate(&public);
                (key, (sender, ciphertext))
            })
            .unzip();
        Self { receiver, sent, keys }
    }

    fn entries(&self) -> Vec<(&SenderPublic, &Ciphertext)> {
        self.sent.iter().map(|(sender, ciphertext)| (sender, ciphertext)).collect()
    }

    /// Opens the entries in every way, with copies of the secret, and checks that all agree.
    fn open(&self, entries: &[(&SenderPublic, &Ciphertext)]) -> Outcome {
        let copy = || ReceiverSecret::import(&*self.receiver.export()).expect("our own export");
        let mut outcomes: Vec<_> = OPENERS.iter().map(|open| open(copy(), entries)).collect();
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
        outcomes.remove(0)
    }
}

#[test]
fn a_batch_of_any_allowed_size_gives_every_key_in_order() {
    for size in [0, 1, 2, MAX_BATCH] {
        let exchange = Exchange::new(size);
        assert_eq!(exchange.open(&exchange.entries()).unwrap(), exchange.keys);
        assert!(exchange.keys.windows(2).all(|pair| pair[0] != pair[1]));
    }
}

#[test]
fn a_batch_over_the_limit_is_refused() {
    let exchange = Exchange::new(1);
    assert!(exchange.open(&exchange.entries().repeat(MAX_BATCH)).is_ok());
    assert_eq!(exchange.open(&exchange.entries().repeat(MAX_BATCH + 1)), Err(BatchAborted));
}

#[test]
fn one_bad_entry_anywhere_voids_the_batch() {
    let exchange = Exchange::new(40);
    for bad in 0..40 {
        let mut entries = exchange.entries();
        entries[bad].0 = entries[(bad + 1) % 40].0;
        assert_eq!(exchange.open(&entries), Err(BatchAborted));
    }
}

#[test]
fn every_bit_of_a_ciphertext_counts() {
    let exchange = Exchange::new(1);
    let (sender, ciphertext) = &exchange.sent[0];
    for bit in 0..8 * CIPHERTEXT_LEN {
        let mut bytes = *ciphertext.as_bytes();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let changed = Ciphertext::from_bytes(&bytes).unwrap();
        assert_eq!(exchange.open(&[(sender, &changed)]), Err(BatchAborted));
    }
}

/// Reconciliation absorbs so small a change, so only the fingerprint in the tag can catch it.
#[test]
fn a_sender_key_that_is_off_by_one_is_refused() {
    let exchange = Exchange::new(1);
    let (sender, ciphertext) = &exchange.sent[0];
    let mut bytes = sender.as_bytes().to_vec();
    bytes[0] ^= 1;
    let changed = SenderPublic::from_bytes(&bytes).unwrap();
    assert_eq!(exchange.open(&[(&changed, ciphertext)]), Err(BatchAborted));
}

#[test]
fn a_ciphertext_for_another_receiver_is_refused() {
    assert_eq!(Exchange::new(1).open(&Exchange::new(2).entries()), Err(BatchAborted));
}

#[test]
fn a_key_does_not_depend_on_the_batch_it_is_made_in() {
    let mut rng = rng(1);
    let seeds: Vec<[u8; 32]> = (0..300).map(|_| rng.random()).collect();
    let alone: Vec<_> =
        seeds.chunks(1).map(|seed| ReceiverSecret::from_seeds(seed).remove(0)).collect();
    for count in (0..=13).chain([33, 128, 129, 300]) {
        let together = ReceiverSecret::from_seeds(&seeds[..count]);
        assert_eq!(together.len(), count);
        for (a, b) in together.iter().zip(&alone) {
            assert_eq!((a.0.export(), &a.1), (b.0.export(), &b.1));
        }
    }
}

#[test]
fn simulations_are_accepted_and_never_share_a_receiver_key() {
    let mut rng = rng(2);
    let (_, sender) = SenderSecret::generate(&mut rng);
    let mut seen = std::collections::HashSet::new();
    for _ in 0..100 {
        let (secret, public, ciphertext, key) = simulate(&sender, &mut rng);
        assert!(seen.insert(*public.fingerprint()));
        assert_eq!(secret.fingerprint(), public.fingerprint());
        assert_eq!(secret.decapsulate_batch(&[(&sender, &ciphertext)]), Ok(vec![key]));
    }
}
