use subtle::Choice;

use crate::confirm::{Ciphertext, SharedKey, confirm};
use crate::error::BatchAborted;
use crate::kernel::KeySigns;
use crate::matrix::A;
use crate::params::{MAX_BATCH, N_BAR, Signs, sign, transpose};
use crate::public::{ReceiverPublic, SenderPublic};
use crate::reconcile::reconcile;
use crate::secret::{Secret, Seed, secret_key};
use crate::wipe::{Wiped, scrubbed};
use crate::xof::Xof;

/// The secret behind a [`ReceiverPublic`]. It opens one batch and is wiped on drop.
pub struct ReceiverSecret(pub(crate) Secret);

secret_key!(ReceiverSecret, ReceiverPublic, format: 0x01, matrix: A, signs: key_signs);

impl ReceiverSecret {
    /// Opens every ciphertext made for this key, and gives all their keys, in order, or none.
    ///
    /// Whether a single ciphertext is valid tells about the secret. So every entry takes the same
    /// work, the error names none, and the call spends the secret whatever its outcome. More than
    /// [`MAX_BATCH`] entries are refused at once.
    ///
    /// ```compile_fail,E0382
    /// # use frodokex_plus::{Ciphertext, ReceiverSecret, SenderPublic};
    /// fn retry(secret: ReceiverSecret, entries: &[(&SenderPublic, &Ciphertext)]) {
    ///     if secret.decapsulate_batch(entries).is_err() {
    ///         secret.decapsulate_batch(&entries[1..]);
    ///     }
    /// }
    /// ```
    ///
    /// Nor can it be cloned:
    ///
    /// ```compile_fail,E0599
    /// fn copy(secret: frodokex_plus::ReceiverSecret) {
    ///     secret.clone();
    /// }
    /// ```
    pub fn decapsulate_batch(
        self,
        entries: &[(&SenderPublic, &Ciphertext)],
    ) -> Result<Vec<SharedKey>, BatchAborted> {
        let opener = scrubbed(|| Opener::new(&self.0, entries.len()))?;
        all_or_nothing(entries.iter().map(|entry| scrubbed(|| opener.open(entry))).collect())
    }

    /// [`Self::decapsulate_batch`] on the threads of the current `rayon` pool.
    #[cfg(feature = "rayon")]
    pub fn par_decapsulate_batch(
        self,
        entries: &[(&SenderPublic, &Ciphertext)],
    ) -> Result<Vec<SharedKey>, BatchAborted> {
        use rayon::prelude::*;

        /// Fewer entries than this take less time than waking a thread.
        const ENTRIES_A_THREAD: usize = 8;
        let opener = scrubbed(|| Opener::new(&self.0, entries.len()))?;
        let entries = entries.par_iter().with_min_len(ENTRIES_A_THREAD);
        all_or_nothing(entries.map(|entry| scrubbed(|| opener.open(entry))).collect())
    }
}

/// A receiver secret, expanded once for a whole batch.
struct Opener<'a> {
    secret: &'a Secret,
    s: Wiped<Signs>,
    f: Wiped<[u8; N_BAR]>,
}

impl<'a> Opener<'a> {
    fn new(secret: &'a Secret, entries: usize) -> Result<Self, BatchAborted> {
        if entries > MAX_BATCH {
            return Err(BatchAborted);
        }
        let mut stream = key_stream(&secret.seed);
        Ok(Self { secret, s: stream.take(), f: stream.take() })
    }

    fn open(&self, &(sender, ciphertext): &(&SenderPublic, &Ciphertext)) -> (Choice, SharedKey) {
        let mut w = self.secret.kernel.0.product(&self.s, sender.0.packed());
        transpose(&mut w);
        for (row, &signs) in w.iter_mut().zip(&*self.f) {
            for (column, entry) in row.iter_mut().enumerate() {
                *entry = entry.wrapping_add(sign(signs, column).into());
            }
        }
        let hint = ciphertext.hint();
        let raw = reconcile(&w, &hint);
        let (tag, key) = confirm(&self.secret.fingerprint, sender.fingerprint(), &hint, &raw);
        (ciphertext.has_tag(&tag), key)
    }
}

fn all_or_nothing(mut opened: Vec<(Choice, SharedKey)>) -> Result<Vec<SharedKey>, BatchAborted> {
    // Which entry failed is secret, so each verdict is wiped once it is counted.
    let mut valid = Choice::from(1);
    for (verdict, _) in &mut opened {
        valid &= std::mem::replace(verdict, Choice::from(0));
    }
    zeroize::optimization_barrier(opened.as_slice());
    reveal_verdict(valid, opened.into_iter().map(|(_, key)| key).collect())
}

/// The one branch on a secret. The proof of security lets the attacker learn this bit, once for
/// each key. It is a function of its own so that the constant-time check can exempt it alone.
#[inline(never)]
fn reveal_verdict(valid: Choice, keys: Vec<SharedKey>) -> Result<Vec<SharedKey>, BatchAborted> {
    if valid.into() { Ok(keys) } else { Err(BatchAborted) }
}

/// S, then F, then D.
fn key_stream(seed: &Seed) -> Xof {
    Xof::new("receiver key", &[seed])
}

pub(crate) fn key_signs(seed: &Seed) -> KeySigns {
    let mut stream = key_stream(seed);
    let (s, _f) = (stream.take(), stream.take::<N_BAR>());
    KeySigns { s, d: stream.take() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packing::{blank, pack_row};
    use crate::params::{N, Q, Square};
    use crate::public::Public;

    /// Unforgeability needs F, but reconciliation absorbs it in any honest exchange. So this
    /// sender's key puts the product right beside a boundary of the rounding.
    #[test]
    fn decapsulation_adds_f() {
        let (seed, hint, edge) = ([7; 32], [0; 8], 3 * Q / 64);
        let mut packed = blank();
        packed[0] = pack_row([edge; N_BAR]);
        let sender = SenderPublic(Public::new(packed));
        let stream = Xof::new("receiver key", &[&seed]).take::<{ N + N_BAR }>();
        let accepts = |times_f: i32| {
            let entry = |i: usize, j| {
                edge as i32 * i32::from(sign(stream[0], j))
                    + times_f * i32::from(sign(stream[N + i], j))
            };
            let w: Square = std::array::from_fn(|i| std::array::from_fn(|j| entry(i, j)));
            let (secret, public) = ReceiverSecret::from_seeds(&[seed]).remove(0);
            let raw = reconcile(&w, &hint);
            let (tag, _) = confirm(public.fingerprint(), sender.fingerprint(), &hint, &raw);
            secret.decapsulate_batch(&[(&sender, &Ciphertext::new(&hint, &tag))]).is_ok()
        };
        assert_eq!([1, 0, -1].map(accepts), [true, false, false]);
    }
}
