//! X25519 (RFC 7748) from AWS-LC, which makes a key in half of libsodium's time, and a shared
//! secret in 85%.

use std::ffi::c_int;

use rand_core::CryptoRng;

use crate::error::array;
use crate::{Error, Secret, libraries};

/// The length of a secret key, a public key and a shared secret.
pub const KEY_LEN: usize = 32;

/// A secret scalar.
#[derive(Debug)]
pub struct SecretKey(Secret<KEY_LEN>);

impl SecretKey {
    /// Draws a fresh key.
    pub fn generate(rng: &mut (impl CryptoRng + ?Sized)) -> Self {
        Self(Secret::random(rng))
    }

    /// Reads what [`SecretKey::export`] gave.
    pub fn import(bytes: &[u8; KEY_LEN]) -> Self {
        Self(Secret::copy_of(bytes))
    }

    /// The scalar.
    pub fn export(&self) -> &[u8; KEY_LEN] {
        self.0.expose()
    }

    /// Computes the public key.
    pub fn public_key(&self) -> PublicKey {
        libraries::init();
        let mut public = [0; KEY_LEN];
        // SAFETY: both buffers have 32 bytes.
        unsafe {
            aws_lc_sys::X25519_public_from_private(public.as_mut_ptr(), self.export().as_ptr())
        };
        PublicKey(public)
    }

    /// The secret shared with the owner of `public`.
    pub fn diffie_hellman(&self, public: &PublicKey) -> Secret<KEY_LEN> {
        self.multiply(public, aws_lc_sys::X25519, 1)
    }

    /// The same from libsodium. It is the yardstick of the benchmarks.
    #[doc(hidden)]
    pub fn diffie_hellman_by_libsodium(&self, public: &PublicKey) -> Secret<KEY_LEN> {
        self.multiply(public, libsodium_sys::crypto_scalarmult, 0)
    }

    fn multiply(
        &self,
        public: &PublicKey,
        x25519: unsafe extern "C" fn(*mut u8, *const u8, *const u8) -> c_int,
        success: c_int,
    ) -> Secret<KEY_LEN> {
        libraries::init();
        let mut shared = Secret::zero();
        let output = shared.expose_mut().as_mut_ptr();
        // SAFETY: both functions take the output, the scalar and the point, of 32 bytes each.
        let status = unsafe { x25519(output, self.export().as_ptr(), public.0.as_ptr()) };
        assert_eq!(status, success, "only a low-order key fails, and `PublicKey` holds none");
        shared
    }
}

/// A canonically encoded point that is not of low order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey([u8; KEY_LEN]);

/// 2²⁵⁵ − 20, the largest field element, as its high and low half. It is of low order too.
const MINUS_ONE: (u128, u128) = (u128::MAX >> 1, u128::MAX - 19);

/// The other coordinates of low order on the curve and its twist.
const LOW_ORDER: [(u128, u128); 4] = [
    (0, 0),
    (0, 1),
    (0x00b8495f16056286fdb1329ceb8d09da, 0x6ac49ff1fae35616aeb8413b7c7aebe0),
    (0x57119fd0dd4e22d8868e1c58c45c4404, 0x5bef839c55b1d0b1248c50a3bc959c5f),
];

impl PublicKey {
    /// Reads a key. Low order is refused here, where no secret is involved yet.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let bytes = array::<KEY_LEN>("the X25519 key", bytes)?;
        let (halves, _) = bytes.as_chunks();
        let value = (u128::from_le_bytes(halves[1]), u128::from_le_bytes(halves[0]));
        if value >= MINUS_ONE || LOW_ORDER.contains(&value) {
            return Err(Error::InvalidKey("the X25519 key"));
        }
        Ok(Self(*bytes))
    }

    /// The standard encoding.
    pub fn as_bytes(&self) -> &[u8; KEY_LEN] {
        &self.0
    }
}
