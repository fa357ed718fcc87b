use std::collections::HashSet;

use bytes::Bytes;
use kwaay_primitives::{Secret, x25519};

use super::key::{Secrets, Transcript};
use super::{CheckedHandshake, Handshake, SessionKey};
use crate::{
    MAX_BATCH, Party, PrekeyId, ReceiverPrekeySecret, Time, VerifiedSenderPrekey, VerifyError,
};

/// All the handshakes for one prekey, from distinct senders.
#[derive(Debug)]
pub struct Batch(Vec<CheckedHandshake>);

impl Batch {
    /// Gathers handshakes in their order. Of one sender's, the last stays.
    ///
    /// It takes no secret: after an error the prekey is untouched.
    pub fn new(mut entries: Vec<CheckedHandshake>) -> Result<Self, BatchError> {
        let prekey_id = entries.first().ok_or(BatchError::Empty)?.prekey_id;
        if entries.iter().any(|entry| entry.prekey_id != prekey_id) {
            return Err(BatchError::WrongPrekey);
        }
        let mut senders = HashSet::new();
        entries.reverse();
        entries.retain(|entry| senders.insert(entry.sender().address().to_vec()));
        entries.reverse();
        if entries.len() > MAX_BATCH {
            return Err(BatchError::TooLarge);
        }
        Ok(Self(entries))
    }

    /// The entries, in the order of the keys that they will give.
    pub fn entries(&self) -> &[CheckedHandshake] {
        &self.0
    }
}

/// Why a batch gave no keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    /// There is nothing to open.
    #[error("the batch has no handshake; keep the prekey")]
    Empty,
    /// The size of a batch enters the security bound.
    #[error("a batch holds at most {MAX_BATCH} handshakes")]
    TooLarge,
    /// The entries and the secret do not all belong to one prekey.
    #[error("the batch has a handshake for another prekey or suite")]
    WrongPrekey,
    /// Another identity made the prekey.
    #[error("the prekey secret belongs to another identity")]
    WrongOwner,
    /// Some split-KEM ciphertext was bad. Which one would tell about the secret.
    #[error("the batch was spoiled and its prekey is spent; every sender must start again")]
    Aborted,
}

impl Party {
    /// The public checks on a handshake that came from the address `from`. No secret is touched,
    /// so a failure drops this handshake alone.
    pub fn check(
        &self,
        handshake: Handshake,
        from: &[u8],
        prekey_id: &PrekeyId,
        now: Time,
    ) -> Result<CheckedHandshake, VerifyError> {
        self.suite().expect(handshake.identity.suite())?;
        if handshake.prekey_id != *prekey_id {
            return Err(VerifyError::WrongPrekey);
        }
        handshake.verify(from, now)
    }

    /// Decodes and [`check`](Party::check)s many pairs of handshake and sender's address, on as
    /// many threads as this party may use.
    pub fn check_all(
        &self,
        handshakes: Vec<(impl Into<Bytes> + Send, impl AsRef<[u8]> + Send)>,
        prekey_id: &PrekeyId,
        now: Time,
    ) -> Vec<Result<CheckedHandshake, VerifyError>> {
        self.threads.map(handshakes, |(bytes, from)| {
            self.check(Handshake::from_shared(bytes.into())?, from.as_ref(), prekey_id, now)
        })
    }

    /// Opens the only handshake for a prekey: a batch of one.
    pub fn receive(
        &self,
        secret: ReceiverPrekeySecret,
        handshake: CheckedHandshake,
    ) -> Result<SessionKey, BatchError> {
        Ok(self.batch_receive(secret, Batch(vec![handshake]))?.remove(0))
    }

    /// Opens all the handshakes for a prekey, and gives every key or none.
    ///
    /// The secret is spent either way. A second try would tell an attacker which entry failed:
    ///
    /// ```compile_fail,E0382
    /// # use kwaay_core::*;
    /// fn retry(bob: &Party, secret: ReceiverPrekeySecret, all: Batch, fewer: Batch) {
    ///     if bob.batch_receive(secret, all).is_err() {
    ///         bob.batch_receive(secret, fewer);
    ///     }
    /// }
    /// ```
    pub fn batch_receive(
        &self,
        secret: ReceiverPrekeySecret,
        Batch(entries): Batch,
    ) -> Result<Vec<SessionKey>, BatchError> {
        let fits = |entry: &CheckedHandshake| {
            entry.prekey_id == secret.id && entry.sender_prekey.header.suite == self.suite()
        };
        if secret.owner != *self.peer().identity().fingerprint() {
            return Err(BatchError::WrongOwner);
        }
        if secret.suite != self.suite() || !entries.iter().all(fits) {
            return Err(BatchError::WrongPrekey);
        }
        let splits =
            entries.iter().map(|entry| (&entry.sender_prekey.keys.split, &entry.ciphertexts.split));
        let split_keys = secret.split.decapsulate_batch(splits, self.threads.share(entries.len()));
        // Public from here: the verdict on the whole batch, which the paper's proof allows.
        let split_keys = split_keys.map_err(|_| BatchError::Aborted)?;

        Ok(self.threads.map(entries.iter().zip(split_keys).collect(), |(entry, split)| {
            let CheckedHandshake { sender_prekey, ciphertexts, .. } = entry;
            let secrets = Secrets {
                to_identity: self.kem.decapsulate(&ciphertexts.to_identity),
                to_prekey: secret.kem.decapsulate(&ciphertexts.to_prekey),
                split,
                x25519: self.receiver_x25519(secret.x25519.as_ref(), sender_prekey),
            };
            let transcript = Transcript {
                sender: entry.sender(),
                receiver: self.peer(),
                sender_prekey: sender_prekey.digest(),
                receiver_prekey: secret.digest,
                ciphertexts,
            };
            transcript.key(&secrets, false, sender_prekey.at)
        }))
    }

    /// The three X25519 secrets, from the receiver's side. All are of this party's suite.
    pub(super) fn receiver_x25519(
        &self,
        own: Option<&x25519::SecretKey>,
        sender: &VerifiedSenderPrekey,
    ) -> Option<[Secret<32>; 3]> {
        let (own, theirs) = (own?, sender.keys.x25519.as_ref()?);
        Some([
            own.diffie_hellman(sender.owner().identity().x25519()?),
            self.x25519.as_ref()?.diffie_hellman(theirs),
            own.diffie_hellman(theirs),
        ])
    }
}
