use kwaay_split_kem::*;
use rand::RngExt;

use crate::rng;

type Outcome = Result<Vec<SharedKey>, BatchAborted>;
/// Many senders who wrote to one receiver.
struct Exchange<S: Scheme> {
    receiver: ReceiverSecret<S>,
    sent: Vec<(SenderPublic<S>, Ciphertext)>,
    keys: Vec<SharedKey>,
}

impl<S: Scheme> Exchange<S> {
    fn new(senders: usize) -> Self {
        let mut rng = rng(senders as u64);
        let (receiver, public) = ReceiverSecret::<S>::generate(&mut rng);
        let (keys, sent) = SenderSecret::<S>::generate_batch(senders, &mut rng)
            .into_iter()
            .map(|(secret, sender)| {
                let (key, ciphertext) = secret.encapsulate(&public);
                (key, (sender, ciphertext))
            })
            .unzip();
        Self { receiver, sent, keys }
    }

    fn entries(&self) -> Vec<(&SenderPublic<S>, &Ciphertext)> {
        self.sent.iter().map(|(sender, ciphertext)| (sender, ciphertext)).collect()
    }

    /// Opens the entries in every way, with copies of the secret, and checks that all agree.
    fn open(&self, entries: &[(&SenderPublic<S>, &Ciphertext)]) -> Outcome {
        let copy =
            || ReceiverSecret::<S>::import(&*self.receiver.export()).expect("our own export");
        let outcome = copy().decapsulate_batch(entries);
        #[cfg(feature = "rayon")]
        assert_eq!(copy().par_decapsulate_batch(entries), outcome);
        outcome
    }
}

fn a_batch_of_any_allowed_size_gives_every_key_in_order<S: Scheme>() {
    for size in [0, 1, 2, MAX_BATCH] {
        let exchange = Exchange::<S>::new(size);
        assert_eq!(exchange.open(&exchange.entries()).unwrap(), exchange.keys);
        assert!(exchange.keys.windows(2).all(|pair| pair[0] != pair[1]));
    }
}

fn a_batch_over_the_limit_is_refused<S: Scheme>() {
    let exchange = Exchange::<S>::new(1);
    assert!(exchange.open(&exchange.entries().repeat(MAX_BATCH)).is_ok());
    assert_eq!(exchange.open(&exchange.entries().repeat(MAX_BATCH + 1)), Err(BatchAborted));
}

fn one_bad_entry_anywhere_voids_the_batch<S: Scheme>() {
    let exchange = Exchange::<S>::new(40);
    for bad in 0..40 {
        let mut entries = exchange.entries();
        entries[bad].0 = entries[(bad + 1) % 40].0;
        assert_eq!(exchange.open(&entries), Err(BatchAborted));
    }
}

fn every_bit_of_a_ciphertext_counts<S: Scheme>() {
    let exchange = Exchange::<S>::new(1);
    let (sender, ciphertext) = &exchange.sent[0];
    for bit in 0..8 * CIPHERTEXT_LEN {
        let mut bytes = *ciphertext.as_bytes();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let changed = Ciphertext::from_bytes(&bytes).unwrap();
        assert_eq!(exchange.open(&[(sender, &changed)]), Err(BatchAborted));
    }
}

/// Reconciliation absorbs so small a change, so only the fingerprint in the tag can catch it.
fn a_sender_key_that_is_off_by_one_is_refused<S: Scheme>() {
    let exchange = Exchange::<S>::new(1);
    let (sender, ciphertext) = &exchange.sent[0];
    let mut bytes = sender.as_bytes().to_vec();
    bytes[0] ^= 1;
    let changed = SenderPublic::<S>::from_bytes(&bytes).unwrap();
    assert_eq!(exchange.open(&[(&changed, ciphertext)]), Err(BatchAborted));
}

fn a_ciphertext_for_another_receiver_is_refused<S: Scheme>() {
    assert_eq!(Exchange::<S>::new(1).open(&Exchange::<S>::new(2).entries()), Err(BatchAborted));
}

fn a_key_does_not_depend_on_the_batch_it_is_made_in<S: Scheme>() {
    let mut rng = rng(1);
    let seeds: Vec<[u8; 32]> = (0..300).map(|_| rng.random()).collect();
    let alone: Vec<_> =
        seeds.chunks(1).map(|seed| ReceiverSecret::<S>::from_seeds(seed).remove(0)).collect();
    for count in (0..=13).chain([33, 128, 129, 300]) {
        let together = ReceiverSecret::<S>::from_seeds(&seeds[..count]);
        assert_eq!(together.len(), count);
        for (a, b) in together.iter().zip(&alone) {
            assert_eq!((a.0.export(), &a.1), (b.0.export(), &b.1));
        }
    }
}

fn simulations_are_accepted_and_never_share_a_receiver_key<S: Scheme>() {
    let mut rng = rng(2);
    let (_, sender) = SenderSecret::<S>::generate(&mut rng);
    let mut seen = std::collections::HashSet::new();
    for _ in 0..100 {
        let (secret, public, ciphertext, key) = simulate(&sender, &mut rng);
        assert!(seen.insert(*public.fingerprint()));
        assert_eq!(secret.fingerprint(), public.fingerprint());
        assert_eq!(secret.decapsulate_batch(&[(&sender, &ciphertext)]), Ok(vec![key]));
    }
}

for_each_scheme!(
    a_batch_of_any_allowed_size_gives_every_key_in_order,
    a_batch_over_the_limit_is_refused,
    one_bad_entry_anywhere_voids_the_batch,
    every_bit_of_a_ciphertext_counts,
    a_sender_key_that_is_off_by_one_is_refused,
    a_ciphertext_for_another_receiver_is_refused,
    a_key_does_not_depend_on_the_batch_it_is_made_in,
    simulations_are_accepted_and_never_share_a_receiver_key,
);
