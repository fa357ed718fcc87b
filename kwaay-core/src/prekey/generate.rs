use kwaay_primitives::{Secret, x25519};
use kwaay_split_kem::Role;
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use super::{
    MAX_PREKEYS, PrekeyBatch, PrekeyKind, PrekeyUse, ReceiverKeys, ReceiverPrekeySecret,
    SenderKeys, SenderPrekeySecret, SignedPrekey,
};
use crate::seeded_kem::SeededKem;
use crate::split_kem::{self, ReceiverPublic, ReceiverSecret};
use crate::{Party, Time};

impl Party {
    /// Makes one prekey that others can send handshakes to.
    pub fn receiver_prekey(
        &self,
        usage: PrekeyUse,
        now: Time,
        rng: &mut impl CryptoRng,
    ) -> (ReceiverPrekeySecret, SignedPrekey) {
        let split = self.split_key_pairs(1, rng).remove(0);
        self.receiver_prekey_around(split, usage, now, rng)
    }

    /// Makes `count` prekeys that others can send handshakes to, under one signature. That is
    /// faster than making them one by one. They expire after 90 days.
    ///
    /// # Panics
    ///
    /// Unless `count` is from 1 to [`MAX_PREKEYS`].
    pub fn receiver_prekeys(
        &self,
        usage: PrekeyUse,
        count: usize,
        now: Time,
        rng: &mut impl CryptoRng,
    ) -> (Vec<ReceiverPrekeySecret>, PrekeyBatch) {
        let splits = self.split_key_pairs(count, rng);
        let (prekeys, batch) = self.receiver_prekeys_around(splits, usage, now, rng);
        (prekeys.into_iter().map(|(secret, _)| secret).collect(), batch)
    }

    /// Makes one prekey that starts a handshake.
    pub fn sender_prekey(&self, now: Time, rng: &mut impl CryptoRng) -> SenderPrekeySecret {
        self.sender_prekeys(1, now, rng).0.remove(0)
    }

    /// Makes `count` prekeys that each start a handshake, under one signature. Publish the batch
    /// before using any of them.
    ///
    /// # Panics
    ///
    /// Unless `count` is from 1 to [`MAX_PREKEYS`].
    pub fn sender_prekeys(
        &self,
        count: usize,
        now: Time,
        rng: &mut impl CryptoRng,
    ) -> (Vec<SenderPrekeySecret>, PrekeyBatch) {
        let splits = self.split_key_pairs(count, rng);
        let drawn = splits.into_iter().map(|split| (split, self.draw_x25519(rng))).collect();
        let made = self.threads.map(drawn, |((secret, split), x25519)| {
            let keys = SenderKeys { split, x25519: x25519.as_ref().map(|key| key.public_key()) };
            ((secret, x25519), keys)
        });
        let (secrets, keys): (Vec<_>, _) = made.into_iter().unzip();
        let (batch, prekeys) = PrekeyBatch::sign(self, PrekeyKind::Sender, keys, now);
        let join = |((split, x25519), prekey)| SenderPrekeySecret { split, x25519, prekey };
        (secrets.into_iter().zip(prekeys).map(join).collect(), batch)
    }

    /// Completes a fresh split-KEM key pair to a prekey.
    pub(crate) fn receiver_prekey_around(
        &self,
        split: (ReceiverSecret, ReceiverPublic),
        usage: PrekeyUse,
        now: Time,
        rng: &mut impl CryptoRng,
    ) -> (ReceiverPrekeySecret, SignedPrekey) {
        self.receiver_prekeys_around(vec![split], usage, now, rng).0.remove(0)
    }

    fn receiver_prekeys_around(
        &self,
        splits: Vec<(ReceiverSecret, ReceiverPublic)>,
        usage: PrekeyUse,
        now: Time,
        rng: &mut impl CryptoRng,
    ) -> (Vec<(ReceiverPrekeySecret, SignedPrekey)>, PrekeyBatch) {
        let (suite, owner) = (self.suite(), *self.peer().identity().fingerprint());
        let draw = |split| (split, Secret::random(rng), self.draw_x25519(rng));
        let drawn = splits.into_iter().map(draw).collect();
        let made = self.threads.map(drawn, |((secret, split), kem_seed, x25519)| {
            let kem = SeededKem::new(suite, kem_seed);
            let public = x25519.as_ref().map(|key| key.public_key());
            let keys = ReceiverKeys { split, kem: kem.public.clone(), x25519: public };
            ((secret, kem, x25519), keys)
        });
        let (secrets, keys): (Vec<_>, _) = made.into_iter().unzip();
        let (batch, prekeys) = PrekeyBatch::sign(self, usage.into(), keys, now);
        let pairs = secrets.into_iter().zip(prekeys).map(|((split, kem, x25519), prekey)| {
            let (id, digest) = (*prekey.id(), prekey.digest());
            (ReceiverPrekeySecret { suite, owner, id, digest, split, kem, x25519 }, prekey)
        });
        (pairs.collect(), batch)
    }

    fn draw_x25519(&self, rng: &mut impl CryptoRng) -> Option<x25519::SecretKey> {
        self.suite().classical(|| x25519::SecretKey::generate(rng))
    }

    /// Their seeds are independent, so that a spent prekey cannot be derived from its neighbours.
    fn split_key_pairs<R: Role>(
        &self,
        count: usize,
        rng: &mut impl CryptoRng,
    ) -> Vec<(split_kem::Secret<R>, split_kem::Public<R>)> {
        assert!((1..=MAX_PREKEYS).contains(&count), "a batch has 1 to {MAX_PREKEYS} prekeys");
        let mut seeds = Zeroizing::new(vec![[0; 32]; count]);
        rng.fill_bytes(seeds.as_flattened_mut());
        self.threads.map_runs(&seeds, |seeds| self.suite().split_kem().key_pairs(seeds))
    }
}
