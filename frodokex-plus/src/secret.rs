//! What the secret keys of both sides have in common.

use rand_core::CryptoRng;
use zeroize::Zeroizing;

use crate::error::{DecodeError, exactly};
use crate::kernel::{Kernel, KeySigns};
use crate::matrix::Matrix;
use crate::params::SECRET_KEY_LEN;
use crate::public::{Fingerprint, Public};
use crate::wipe::{Wiped, scrubbed};

pub(crate) type Seed = [u8; 32];

pub(crate) struct Secret {
    pub(crate) seed: Wiped<Seed>,
    pub(crate) fingerprint: Fingerprint,
    pub(crate) kernel: Kernel,
}

/// The most keys whose working memory is held at once.
const KEYS_AT_ONCE: usize = 128;

impl Secret {
    pub(crate) fn key_pairs(
        kernel: Kernel,
        matrix: &Matrix,
        seeds: &[Seed],
        expand: fn(&Seed) -> KeySigns,
    ) -> Vec<(Self, Public)> {
        let mut pairs = Vec::with_capacity(seeds.len());
        let mut rest = seeds;
        while !rest.is_empty() {
            // A short last chunk would be slow, so the last two share what is left.
            let count = match rest.len() {
                len if len <= KEYS_AT_ONCE => len,
                len => KEYS_AT_ONCE.min(len / 2),
            };
            let (seeds, later) = rest.split_at(count);
            scrubbed(|| {
                let signs: Vec<_> = seeds.iter().map(expand).collect();
                for (seed, packed) in seeds.iter().zip(kernel.0.public_keys(matrix, &signs)) {
                    // A·S + D becomes public here: under LWE it hides S and D.
                    let public = Public::new(packed);
                    pairs.push((Self::new(seed, public.fingerprint, kernel), public));
                }
            });
            rest = later;
        }
        pairs
    }

    pub(crate) fn export(&self, format: u8) -> Zeroizing<[u8; SECRET_KEY_LEN]> {
        let mut bytes = Zeroizing::new([format; SECRET_KEY_LEN]);
        bytes[1..33].copy_from_slice(&*self.seed);
        bytes[33..].copy_from_slice(&self.fingerprint);
        bytes
    }

    pub(crate) fn import(format: u8, bytes: &[u8]) -> Result<Self, DecodeError> {
        let [found, rest @ ..] = exactly::<SECRET_KEY_LEN>(bytes)?;
        if *found != format {
            return Err(DecodeError::Format { expected: format, found: *found });
        }
        let parts = rest.as_chunks().0;
        Ok(Self::new(&parts[0], parts[1], Kernel::best()))
    }

    fn new(seed: &Seed, fingerprint: Fingerprint, kernel: Kernel) -> Self {
        let mut secret = Self { seed: Wiped::blank(), fingerprint, kernel };
        secret.seed.copy_from_slice(seed);
        secret
    }
}

pub(crate) fn random_seeds(count: usize, rng: &mut impl CryptoRng) -> Zeroizing<Vec<Seed>> {
    let mut seeds = Zeroizing::new(vec![[0; 32]; count]);
    rng.fill_bytes(seeds.as_flattened_mut());
    seeds
}

/// Gives a wrapper of [`Secret`] the methods that both sides share.
macro_rules! secret_key {
    ($name:ident, $public:ident, format: $format:expr, matrix: $matrix:expr, signs: $signs:expr) => {
        impl $name {
            /// Makes a key pair.
            pub fn generate(rng: &mut impl rand_core::CryptoRng) -> (Self, $public) {
                Self::generate_batch(1, rng).swap_remove(0)
            }

            /// Makes `count` independent key pairs, faster than one by one.
            pub fn generate_batch(
                count: usize,
                rng: &mut impl rand_core::CryptoRng,
            ) -> Vec<(Self, $public)> {
                Self::from_seeds(&$crate::secret::random_seeds(count, rng))
            }

            /// Derives a key pair from each seed, by the fastest method for that many.
            ///
            /// A seed is the secret key: it must be uniformly random, and never used again.
            pub fn from_seeds(seeds: &[[u8; 32]]) -> Vec<(Self, $public)> {
                Self::from_seeds_on($crate::Kernel::best(), seeds)
            }

            /// [`Self::from_seeds`] on a chosen kernel, which the secrets then keep using.
            pub fn from_seeds_on(
                kernel: $crate::Kernel,
                seeds: &[[u8; 32]],
            ) -> Vec<(Self, $public)> {
                Secret::key_pairs(kernel, &$matrix, seeds, $signs)
                    .into_iter()
                    .map(|(secret, public)| (Self(secret), $public(public)))
                    .collect()
            }

            /// The same secret, for use on a chosen kernel.
            #[must_use]
            pub fn with_kernel(mut self, kernel: $crate::Kernel) -> Self {
                self.0.kernel = kernel;
                self
            }

            /// The fingerprint of the matching public key.
            pub fn fingerprint(&self) -> &[u8; 32] {
                &self.0.fingerprint
            }

            /// The secret for storage: a format byte, the seed and the fingerprint.
            ///
            /// The caller must see to it that of all copies only one is ever used.
            pub fn export(&self) -> zeroize::Zeroizing<[u8; $crate::SECRET_KEY_LEN]> {
                self.0.export($format)
            }

            /// Reads what [`Self::export`] wrote. It trusts the stored fingerprint, and so needs
            /// no key generation.
            pub fn import(bytes: &[u8]) -> Result<Self, $crate::DecodeError> {
                Secret::import($format, bytes).map(Self)
            }
        }

        impl zeroize::ZeroizeOnDrop for $name {}

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use secret_key;
