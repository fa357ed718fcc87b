//! Making a ciphertext, with the sender's secret or without.

use rand_core::CryptoRng;

use crate::confirm::confirm;
use crate::secret::random_seeds;
use crate::wipe::scrubbed;
use crate::{
    Ciphertext, Fingerprint, Masked, ReceiverPublic, ReceiverSecret, Scheme, SecretKey, Sender,
    SenderPublic, SharedKey,
};

/// The secret behind a [`SenderPublic`]. It makes one ciphertext.
pub type SenderSecret<S> = SecretKey<S, Sender>;

impl<S: Scheme> SenderSecret<S> {
    /// Makes the shared key and the ciphertext that gives it to `receiver`.
    ///
    /// Each hint tells whoever chose the receiver key something about this secret, so the call
    /// spends it. If the ciphertext is lost or refused, send the same one again or take a new key.
    ///
    /// ```compile_fail,E0382
    /// # use kwaay_split_kem::*;
    /// fn twice<S: Scheme>(secret: SenderSecret<S>, bob: &ReceiverPublic<S>) {
    ///     secret.encapsulate(bob);
    ///     secret.encapsulate(bob);
    /// }
    /// ```
    pub fn encapsulate(self, receiver: &ReceiverPublic<S>) -> (SharedKey, Ciphertext) {
        let (key, id) = (receiver.as_bytes(), receiver.fingerprint());
        scrubbed(|| {
            finish::<S>(&S::sender_values(self.kernel, &self.seed, key, id), id, self.fingerprint())
        })
    }
}

/// Forges an exchange with `sender`, who takes no part: a fresh receiver key pair, a ciphertext
/// that it accepts as that sender's, and their shared key. So a real exchange proves nothing.
///
/// The key pair is always fresh, as simulations with one receiver secret on chosen sender keys
/// would soon give that secret away.
///
/// ```
/// # let mut rng = rand::rng();
/// let (_, alice) = frodokex_plus::SenderSecret::generate(&mut rng);
/// let (secret, _public, ciphertext, key) = frodokex_plus::simulate(&alice, &mut rng);
/// assert_eq!(secret.decapsulate_batch(&[(&alice, &ciphertext)]), Ok(vec![key]));
/// ```
pub fn simulate<S: Scheme>(
    sender: &SenderPublic<S>,
    rng: &mut impl CryptoRng,
) -> (ReceiverSecret<S>, ReceiverPublic<S>, Ciphertext, SharedKey) {
    let (secret, public) = ReceiverSecret::<S>::generate(rng);
    let (key, ciphertext) = scrubbed(|| {
        let coins = &random_seeds(1, rng)[0];
        let v = S::simulated_values(secret.kernel, &secret.seed, sender.as_bytes(), coins);
        finish::<S>(&v, public.fingerprint(), sender.fingerprint())
    });
    (secret, public, ciphertext, key)
}

/// Encapsulation from V on.
fn finish<S: Scheme>(
    v: &Masked,
    receiver: &Fingerprint,
    sender: &Fingerprint,
) -> (SharedKey, Ciphertext) {
    let hint = S::MODULUS.hint(v);
    let raw = S::MODULUS.reconcile(&v.values, &hint);
    let (tag, key) = confirm(S::DOMAIN, receiver, sender, &hint, &raw);
    (key, Ciphertext::new(&hint, &tag))
}
