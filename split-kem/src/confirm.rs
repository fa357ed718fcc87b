//! Key confirmation: the transform that turns a raw key into a tag and the shared key.

use std::fmt;

use subtle::{Choice, ConstantTimeEq};
use zeroize::ZeroizeOnDrop;

use crate::error::exactly;
use crate::reconcile::{HINT_LEN, Hint, RawKey};
use crate::wipe::Wiped;
use crate::{DecodeError, Fingerprint, Xof};

/// The length of a ciphertext: the hint and the confirmation tag.
pub const CIPHERTEXT_LEN: usize = HINT_LEN + TAG_LEN;

const TAG_LEN: usize = 64;

/// What the sender transmits beside its public key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ciphertext([u8; CIPHERTEXT_LEN]);

impl Ciphertext {
    /// Accepts any [`CIPHERTEXT_LEN`] bytes. Only decapsulation can tell if they are valid.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        exactly(bytes).copied().map(Self)
    }

    /// The encoding.
    pub fn as_bytes(&self) -> &[u8; CIPHERTEXT_LEN] {
        &self.0
    }

    /// The hint and the tag become public here: the proof of security gives both to the attacker.
    pub(crate) fn new(hint: &Hint, tag: &Tag) -> Self {
        let mut bytes = [0; CIPHERTEXT_LEN];
        bytes[..HINT_LEN].copy_from_slice(hint);
        bytes[HINT_LEN..].copy_from_slice(&**tag);
        Self(bytes)
    }

    pub(crate) fn hint(&self) -> Hint {
        std::array::from_fn(|i| self.0[i])
    }

    pub(crate) fn has_tag(&self, tag: &Tag) -> Choice {
        self.0[HINT_LEN..].ct_eq(&**tag)
    }
}

/// The key that both sides get. It is wiped on drop and compared in constant time.
pub struct SharedKey(Wiped<[u8; 32]>);

impl SharedKey {
    /// The key itself.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl ConstantTimeEq for SharedKey {
    fn ct_eq(&self, other: &Self) -> Choice {
        self.as_bytes().ct_eq(other.as_bytes())
    }
}

impl PartialEq for SharedKey {
    fn eq(&self, other: &Self) -> bool {
        self.ct_eq(other).into()
    }
}

impl Eq for SharedKey {}

impl ZeroizeOnDrop for SharedKey {}

impl fmt::Debug for SharedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedKey").finish_non_exhaustive()
    }
}

/// Secret until it is sent: a receiver computes the right tag for a wrong ciphertext too.
pub(crate) type Tag = Wiped<[u8; TAG_LEN]>;

pub(crate) fn confirm(
    domain: &str,
    receiver: &Fingerprint,
    sender: &Fingerprint,
    hint: &Hint,
    raw: &RawKey,
) -> (Tag, SharedKey) {
    let mut xof = Xof::new(domain, "confirm", &[receiver, sender, hint, &**raw]);
    (xof.take(), SharedKey(xof.take()))
}
