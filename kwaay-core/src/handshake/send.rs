use kwaay_primitives::{Secret, x25519};
use rand_core::CryptoRng;

use super::key::{Secrets, Transcript};
use super::message::Ciphertexts;
use super::{Handshake, SessionKey};
use crate::seeded_kem::encapsulate;
use crate::split_kem::{Ciphertext, SharedKey};
use crate::{
    Party, Peer, PrekeyUse, ReceiverPrekeySecret, SenderPrekeySecret, SignedPrekey,
    SignedSenderPrekey, Time, VerifiedPrekey, VerifiedSenderPrekey, VerifyError,
};

/// A handshake that its receiver made alone.
#[derive(Debug)]
#[non_exhaustive]
pub struct Simulation {
    /// The secret of the fresh prekey, which opens the handshake.
    pub secret: ReceiverPrekeySecret,
    /// The fresh prekey.
    pub prekey: SignedPrekey,
    /// The handshake, which passes as the sender's.
    pub handshake: Handshake,
    /// The sender's key, with which the receiver can forge that side of a conversation too.
    pub key: SessionKey,
}

impl Party {
    /// Agrees on a key with the owner of `prekey`, who gets the same key from the handshake.
    ///
    /// It spends the secret. If the handshake is refused, the next try needs another:
    ///
    /// ```compile_fail,E0382
    /// # use kwaay_core::*;
    /// fn twice(alice: &Party, secret: SenderPrekeySecret, prekey: &VerifiedPrekey) {
    ///     alice.send(secret, prekey);
    ///     alice.send(secret, prekey);
    /// }
    /// ```
    pub fn send(
        &self,
        secret: SenderPrekeySecret,
        prekey: &VerifiedPrekey,
    ) -> Result<(SessionKey, Handshake), VerifyError> {
        self.suite().expect(prekey.header.suite)?;
        secret.prekey.header.is_owned_by(self.peer())?;
        let x25519 = self.sender_x25519(secret.x25519.as_ref(), prekey);
        let split = secret.split.encapsulate(&prekey.keys.split);
        Ok(complete(
            (self.peer(), secret.prekey),
            (prekey.owner(), prekey),
            split,
            x25519,
            prekey.at,
        ))
    }

    /// Deniability, made runnable: from any published sender prekey, makes a fresh prekey of this
    /// party's and a handshake to it that this party accepts as that sender's.
    ///
    /// So a transcript does not prove who talked to whom. That is offline deniability, against a
    /// receiver who followed the protocol. It also means that whoever steals an unspent receiver
    /// prekey secret can forge a handshake to its owner.
    pub fn simulate(
        &self,
        sender: &VerifiedSenderPrekey,
        usage: PrekeyUse,
        now: Time,
        rng: &mut impl CryptoRng,
    ) -> Result<Simulation, VerifyError> {
        self.suite().expect(sender.header.suite)?;
        let (pair, split) = sender.keys.split.simulate(rng);
        let (secret, prekey) = self.receiver_prekey_around(pair, usage, now, rng);
        let x25519 = self.receiver_x25519(secret.x25519.as_ref(), sender);
        let sender = (sender.owner(), sender.prekey.clone());
        let (key, handshake) = complete(sender, (self.peer(), &prekey), split, x25519, now);
        Ok(Simulation { secret, prekey, handshake, key })
    }

    /// The three X25519 secrets, from the sender's side. All are of this party's suite.
    fn sender_x25519(
        &self,
        own: Option<&x25519::SecretKey>,
        receiver: &VerifiedPrekey,
    ) -> Option<[Secret<32>; 3]> {
        let (own, theirs) = (own?, receiver.keys.x25519.as_ref()?);
        Some([
            self.x25519.as_ref()?.diffie_hellman(theirs),
            own.diffie_hellman(receiver.owner().identity().x25519()?),
            own.diffie_hellman(theirs),
        ])
    }
}

/// The part of `Send` that needs none of the sender's secrets.
fn complete(
    (sender, sender_prekey): (&Peer, SignedSenderPrekey),
    (receiver, prekey): (&Peer, &SignedPrekey),
    (split, split_ciphertext): (SharedKey, Ciphertext),
    x25519: Option<[Secret<32>; 3]>,
    at: Time,
) -> (SessionKey, Handshake) {
    let (to_identity, identity_ciphertext) = encapsulate(receiver.identity().kem());
    let (to_prekey, prekey_ciphertext) = encapsulate(&prekey.keys.kem);
    let ciphertexts = Ciphertexts {
        to_identity: identity_ciphertext,
        to_prekey: prekey_ciphertext,
        split: split_ciphertext,
    };
    let transcript = Transcript {
        sender,
        receiver,
        sender_prekey: sender_prekey.digest(),
        receiver_prekey: prekey.digest(),
        ciphertexts: &ciphertexts,
    };
    let key = transcript.key(&Secrets { to_identity, to_prekey, split, x25519 }, true, at);
    let identity = sender.identity().clone();
    (key, Handshake { identity, sender_prekey, prekey_id: *prekey.id(), ciphertexts })
}
