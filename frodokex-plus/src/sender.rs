use crate::confirm::{Ciphertext, SharedKey, confirm};
use crate::kernel::KeySigns;
use crate::matrix::A_TRANSPOSED;
use crate::params::Square;
use crate::public::{Fingerprint, ReceiverPublic, SenderPublic};
use crate::reconcile::{self, Coins};
use crate::secret::{Secret, Seed, secret_key};
use crate::wipe::scrubbed;
use crate::xof::Xof;

/// The secret behind a [`SenderPublic`]. It makes one ciphertext and is wiped on drop.
pub struct SenderSecret(Secret);

secret_key!(SenderSecret, SenderPublic, format: 0x11, matrix: A_TRANSPOSED, signs: key_signs);

impl SenderSecret {
    /// Makes the shared key and the ciphertext that gives it to `receiver`.
    ///
    /// Each hint tells whoever chose the receiver key something about this secret, so the call
    /// spends it. If the ciphertext is lost or refused, send the same one again or take a new key.
    ///
    /// ```compile_fail,E0382
    /// # use frodokex_plus::{ReceiverPublic, SenderSecret};
    /// fn twice(secret: SenderSecret, bob: &ReceiverPublic, carol: &ReceiverPublic) {
    ///     secret.encapsulate(bob);
    ///     secret.encapsulate(carol);
    /// }
    /// ```
    ///
    /// Nor can it be cloned:
    ///
    /// ```compile_fail,E0599
    /// fn copy(secret: frodokex_plus::SenderSecret) {
    ///     secret.clone();
    /// }
    /// ```
    pub fn encapsulate(self, receiver: &ReceiverPublic) -> (SharedKey, Ciphertext) {
        scrubbed(|| {
            let Secret { seed, fingerprint, kernel } = &self.0;
            let mut v = kernel.0.product(&key_stream(seed).take(), receiver.0.packed());
            let coins = Xof::new("noise", &[&**seed, receiver.fingerprint()]).take();
            seal(&mut v, &coins, receiver.fingerprint(), fingerprint)
        })
    }
}

/// Encapsulation from the product on, which simulation shares.
pub(crate) fn seal(
    v: &mut Square,
    coins: &Coins,
    receiver: &Fingerprint,
    sender: &Fingerprint,
) -> (SharedKey, Ciphertext) {
    let (hint, raw) = reconcile::help(v, coins);
    let (tag, key) = confirm(receiver, sender, &hint, &raw);
    (key, Ciphertext::new(&hint, &tag))
}

/// S, then D.
fn key_stream(seed: &Seed) -> Xof {
    Xof::new("sender key", &[seed])
}

fn key_signs(seed: &Seed) -> KeySigns {
    let mut stream = key_stream(seed);
    KeySigns { s: stream.take(), d: stream.take() }
}
