use subtle::Choice;

use crate::confirm::confirm;
use crate::wipe::scrubbed;
use crate::{BatchAborted, Ciphertext, Receiver, Scheme, SecretKey, SenderPublic, SharedKey};

/// The most ciphertexts that one receiver secret opens.
pub const MAX_BATCH: usize = 1024;

/// The secret behind a [`ReceiverPublic`](crate::ReceiverPublic). It opens one batch.
pub type ReceiverSecret<S> = SecretKey<S, Receiver>;

impl<S: Scheme> ReceiverSecret<S> {
    /// Opens every ciphertext made for this key, and gives all their keys, in order, or none.
    ///
    /// Whether a single ciphertext is valid tells about the secret. So every entry takes the same
    /// work, the error names none, and the call spends the secret whatever its outcome. More than
    /// [`MAX_BATCH`] entries are refused at once.
    ///
    /// ```compile_fail,E0382
    /// # use kwaay_split_kem::*;
    /// fn retry<S: Scheme>(secret: ReceiverSecret<S>, entries: &[(&SenderPublic<S>, &Ciphertext)]) {
    ///     if secret.decapsulate_batch(entries).is_err() {
    ///         secret.decapsulate_batch(&entries[1..]);
    ///     }
    /// }
    /// ```
    pub fn decapsulate_batch(
        self,
        entries: &[(&SenderPublic<S>, &Ciphertext)],
    ) -> Result<Vec<SharedKey>, BatchAborted> {
        let opener = self.opener(entries.len())?;
        all_or_nothing(entries.iter().map(|entry| self.open(&opener, entry)).collect())
    }

    /// [`Self::decapsulate_batch`] on the threads of the current `rayon` pool.
    #[cfg(feature = "rayon")]
    pub fn par_decapsulate_batch(
        self,
        entries: &[(&SenderPublic<S>, &Ciphertext)],
    ) -> Result<Vec<SharedKey>, BatchAborted> {
        use rayon::prelude::*;

        /// Fewer entries than this take less time than waking a thread.
        const ENTRIES_A_THREAD: usize = 8;
        let opener = self.opener(entries.len())?;
        let entries = entries.par_iter().with_min_len(ENTRIES_A_THREAD);
        all_or_nothing(entries.map(|entry| self.open(&opener, entry)).collect())
    }

    fn opener(&self, entries: usize) -> Result<S::Opener, BatchAborted> {
        if entries > MAX_BATCH {
            return Err(BatchAborted);
        }
        Ok(scrubbed(|| S::opener(self.kernel, &self.seed)))
    }

    fn open(
        &self,
        opener: &S::Opener,
        &(sender, ciphertext): &(&SenderPublic<S>, &Ciphertext),
    ) -> (Choice, SharedKey) {
        scrubbed(|| {
            let w = S::receiver_values(self.kernel, opener, sender.as_bytes());
            let hint = ciphertext.hint();
            let raw = S::MODULUS.reconcile(&w, &hint);
            let (tag, key) =
                confirm(S::DOMAIN, self.fingerprint(), sender.fingerprint(), &hint, &raw);
            (ciphertext.has_tag(&tag), key)
        })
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
