//! What the secret keys of both sides have in common.

use std::fmt;
use std::marker::PhantomData;

use rand_core::CryptoRng;
use zeroize::{ZeroizeOnDrop, Zeroizing};

use crate::error::exactly;
use crate::wipe::{Wiped, scrubbed};
use crate::{DecodeError, Fingerprint, PublicKey, Role, Scheme, Seed};

/// The length of an exported secret key: a format byte, the seed and the fingerprint.
pub const SECRET_KEY_LEN: usize = 65;

/// The secret behind a [`PublicKey`]. It works once, and is wiped on drop.
///
/// It cannot be cloned:
///
/// ```compile_fail,E0599
/// # use kwaay_split_kem::*;
/// fn copy<S: Scheme, R: Role>(secret: SecretKey<S, R>) {
///     secret.clone();
/// }
/// ```
pub struct SecretKey<S: Scheme, R> {
    pub(crate) seed: Wiped<Seed>,
    pub(crate) kernel: S::Kernel,
    fingerprint: Fingerprint,
    role: PhantomData<R>,
}

impl<S: Scheme, R: Role> SecretKey<S, R> {
    const FORMAT: u8 = S::FORMATS[R::SIDE as usize];

    /// Makes a key pair.
    pub fn generate(rng: &mut impl CryptoRng) -> (Self, PublicKey<S, R>) {
        Self::generate_batch(1, rng).swap_remove(0)
    }

    /// Makes `count` independent key pairs, which can be faster than one by one.
    pub fn generate_batch(count: usize, rng: &mut impl CryptoRng) -> Vec<(Self, PublicKey<S, R>)> {
        Self::from_seeds(&random_seeds(count, rng))
    }

    /// Derives a key pair from each seed, by the fastest method for that many.
    ///
    /// A seed is the secret key: it must be uniformly random, and never used again.
    pub fn from_seeds(seeds: &[Seed]) -> Vec<(Self, PublicKey<S, R>)> {
        Self::from_seeds_on(S::best_kernel(), seeds)
    }

    /// [`Self::from_seeds`] on a chosen kernel, which the secrets then keep using.
    pub fn from_seeds_on(kernel: S::Kernel, seeds: &[Seed]) -> Vec<(Self, PublicKey<S, R>)> {
        let pair = |(seed, key): (&Seed, Vec<u8>)| {
            // A·s + e becomes public here: under LWE it hides s and e.
            let public = PublicKey::new(key.into());
            (Self::new(seed, *public.fingerprint(), kernel), public)
        };
        scrubbed(|| seeds.iter().zip(S::public_keys(kernel, R::SIDE, seeds)).map(pair).collect())
    }

    /// The same secret, for use on a chosen kernel.
    #[must_use]
    pub fn with_kernel(self, kernel: S::Kernel) -> Self {
        Self { kernel, ..self }
    }

    /// The fingerprint of the matching public key.
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    /// The secret for storage: a format byte, the seed and the fingerprint.
    ///
    /// The caller must see to it that of all copies only one is ever used.
    pub fn export(&self) -> Zeroizing<[u8; SECRET_KEY_LEN]> {
        let mut bytes = Zeroizing::new([Self::FORMAT; SECRET_KEY_LEN]);
        bytes[1..33].copy_from_slice(&*self.seed);
        bytes[33..].copy_from_slice(&self.fingerprint);
        bytes
    }

    /// Reads what [`Self::export`] wrote. It trusts the stored fingerprint, and so needs no key
    /// generation.
    pub fn import(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [found, rest @ ..] = exactly::<SECRET_KEY_LEN>(bytes)?;
        if *found != Self::FORMAT {
            return Err(DecodeError::Format { expected: Self::FORMAT, found: *found });
        }
        let parts = rest.as_chunks().0;
        Ok(Self::new(&parts[0], parts[1], S::best_kernel()))
    }

    fn new(seed: &Seed, fingerprint: Fingerprint, kernel: S::Kernel) -> Self {
        Self { seed: Wiped::copy_of(seed), kernel, fingerprint, role: PhantomData }
    }
}

impl<S: Scheme, R> ZeroizeOnDrop for SecretKey<S, R> {}

impl<S: Scheme, R: Role> fmt::Debug for SecretKey<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}Secret {{ .. }}", R::SIDE)
    }
}

pub(crate) fn random_seeds(count: usize, rng: &mut impl CryptoRng) -> Zeroizing<Vec<Seed>> {
    let mut seeds = Zeroizing::new(vec![[0; 32]; count]);
    rng.fill_bytes(seeds.as_flattened_mut());
    seeds
}
