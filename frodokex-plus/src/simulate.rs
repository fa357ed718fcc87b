use rand_core::CryptoRng;

use crate::confirm::{Ciphertext, SharedKey};
use crate::params::{Signs, Square, sign, transpose};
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
    let own = key_signs(&receiver.seed);
    let mut fresh = Xof::new("simulate", &[seed]);
    let mut v = receiver.kernel.0.product(&own.s, sender.0.packed());
    transpose(&mut v);
    add_product(&mut v, 1, &fresh.take(), &own.d);
    add_product(&mut v, -1, &fresh.take(), &own.s);
    seal(&mut v, &fresh.take(), &receiver.fingerprint, sender.fingerprint())
}

/// Adds `factor`·leftᵀ·right to `v`.
fn add_product(v: &mut Square, factor: i32, left: &Signs, right: &Signs) {
    for (i, row) in v.iter_mut().enumerate() {
        for (j, entry) in row.iter_mut().enumerate() {
            let terms = left.iter().zip(right).map(|(left, right)| sign(left >> i ^ right >> j, 0));
            let sum = i32::from(terms.fold(0, i16::wrapping_add));
            *entry = entry.wrapping_add(sum.wrapping_mul(factor));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::params::N;

    /// Reconciliation absorbs these terms, so a simulated exchange would not show a wrong one.
    #[test]
    fn products_of_signs_follow_the_definition() {
        let signs = key_signs(&[7; 32]);
        let mut v = [[5; 8]; 8];
        add_product(&mut v, -1, &signs.s, &signs.d);
        for (index, &entry) in v.as_flattened().iter().enumerate() {
            let rows = signs.s.iter().zip(&*signs.d);
            let sum: i16 = rows.map(|(&s, &d)| sign(s, index / 8) * sign(d, index % 8)).sum();
            assert_eq!(entry, 5 - i32::from(sum));
        }
    }

    /// Without either term it would still be accepted, and a judge could tell it from a real one.
    #[test]
    fn a_simulation_has_both_of_the_papers_terms() {
        let (receiver, public) = ReceiverSecret::from_seeds(&[[1; 32]]).remove(0);
        let (_, sender) = crate::SenderSecret::from_seeds(&[[2; 32]]).remove(0);
        let own = key_signs(&[1; 32]);
        let p = crate::packing::unpack(sender.0.packed());
        for seed in (0..8).map(|byte| [byte; 32]) {
            let mut fresh = Xof::new("simulate", &[&seed]);
            let (s, d) = (fresh.take::<N>(), fresh.take::<N>());
            let entry = |i: usize, j| {
                let noise = |n: usize| {
                    sign(s[n], i) * sign(own.d[n], j) - sign(d[n], i) * sign(own.s[n], j)
                };
                (0..N).map(|n| i32::from(noise(n) + p[i].0[n] * sign(own.s[n], j))).sum()
            };
            let mut v = std::array::from_fn(|i| std::array::from_fn(|j| entry(i, j)));
            let expected = seal(&mut v, &fresh.take(), public.fingerprint(), sender.fingerprint());
            assert_eq!(forge(&receiver.0, &sender, &seed), expected);
        }
    }
}
