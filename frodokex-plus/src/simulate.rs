use rand_core::CryptoRng;

use crate::confirm::{Ciphertext, SharedKey};
use crate::public::{ReceiverPublic, SenderPublic};
use crate::receiver::{ReceiverSecret, key_signs};
use crate::secret::{Secret, Seed, random_seeds};
use crate::sender::seal;
use crate::wipe::scrubbed;
use crate::xof::Xof;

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
pub fn simulate(
    sender: &SenderPublic,
    rng: &mut impl CryptoRng,
) -> (ReceiverSecret, ReceiverPublic, Ciphertext, SharedKey) {
    let (secret, public) = ReceiverSecret::generate(rng);
    let (key, ciphertext) = scrubbed(|| forge(&secret.0, sender, &random_seeds(1, rng)[0]));
    (secret, public, ciphertext, key)
}

/// V = S′ᵀ·D − D′ᵀ·S + Pᵀ·S + E, where S′ and D′ stand in for the sender's secret.
fn forge(receiver: &Secret, sender: &SenderPublic, seed: &Seed) -> (SharedKey, Ciphertext) {
    let kernel = receiver.kernel.0;
    let own = key_signs(&receiver.seed);
    let (s, d) = (kernel.spread(&own.s), kernel.spread(&own.d));
    let mut fresh = Xof::new("simulate", &[seed]);

    let plus = kernel.product(&kernel.spread(&fresh.take()), &d);
    let minus = kernel.product(&kernel.spread(&fresh.take()), &s);
    let mut v = kernel.product(&kernel.unpack(sender.0.packed()), &s);
    let noise = plus.as_flattened().iter().zip(minus.as_flattened());
    for (entry, (&plus, &minus)) in v.as_flattened_mut().iter_mut().zip(noise) {
        *entry = entry.wrapping_add(plus).wrapping_sub(minus);
    }
    seal(&mut v, &fresh.take(), &receiver.fingerprint, sender.fingerprint())
}
