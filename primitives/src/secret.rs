use std::fmt;

use rand_core::CryptoRng;
use subtle::ConstantTimeEq;
use zeroize::Zeroize;

/// Secret bytes of a fixed length.
pub type Secret<const N: usize> = SecretBox<[u8; N]>;

/// Secret bytes whose length depends on the algorithm.
pub type SecretBytes = SecretBox<[u8]>;

/// Bytes that are wiped on drop, compared in constant time and hidden from `Debug`. They live on
/// the heap, so that a move leaves no copy behind.
pub struct SecretBox<T: AsRef<[u8]> + AsMut<[u8]> + ?Sized>(Box<T>);

impl<T: AsRef<[u8]> + AsMut<[u8]> + ?Sized> SecretBox<T> {
    /// The bytes themselves.
    pub fn expose(&self) -> &T {
        &self.0
    }

    pub(crate) fn expose_mut(&mut self) -> &mut [u8] {
        (*self.0).as_mut()
    }
}

impl<const N: usize> Secret<N> {
    /// Draws a fresh secret.
    pub fn random(rng: &mut (impl CryptoRng + ?Sized)) -> Self {
        let mut secret = Self::zero();
        rng.fill_bytes(secret.expose_mut());
        secret
    }

    /// Copies `bytes`, which the caller should wipe.
    pub fn copy_of(bytes: &[u8; N]) -> Self {
        let mut secret = Self::zero();
        secret.expose_mut().copy_from_slice(bytes);
        secret
    }

    pub(crate) fn zero() -> Self {
        Self(Box::new([0; N]))
    }
}

impl Secret<64> {
    /// The first and the second 32 bytes.
    pub fn halves(&self) -> (Secret<32>, Secret<32>) {
        let (halves, _) = self.0.as_chunks();
        (Secret::copy_of(&halves[0]), Secret::copy_of(&halves[1]))
    }
}

impl SecretBytes {
    /// Copies `bytes`, which the caller should wipe.
    pub fn copy_of_slice(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub(crate) fn zeros(len: usize) -> Self {
        Self(vec![0; len].into())
    }
}

impl<T: AsRef<[u8]> + AsMut<[u8]> + ?Sized> Drop for SecretBox<T> {
    fn drop(&mut self) {
        self.expose_mut().zeroize();
    }
}

impl<T: AsRef<[u8]> + AsMut<[u8]> + ?Sized> PartialEq for SecretBox<T> {
    fn eq(&self, other: &Self) -> bool {
        self.expose().as_ref().ct_eq(other.expose().as_ref()).into()
    }
}

impl<T: AsRef<[u8]> + AsMut<[u8]> + ?Sized> Eq for SecretBox<T> {}

impl<T: AsRef<[u8]> + AsMut<[u8]> + ?Sized> fmt::Debug for SecretBox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
