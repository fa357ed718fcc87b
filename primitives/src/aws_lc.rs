//! The parts of ML-KEM and ML-DSA that come from AWS-LC and not from liboqs.
//!
//! AWS-LC makes ML-KEM keys and decapsulates in about 85% of the time. And the AVX2 verifier of
//! liboqs 0.13 departs from FIPS 204 twice: it leaves out the bound on `z`, and `UseHint` steps the
//! wrong way when the low bits are zero.
//!
//! Nothing here draws coins: AWS-LC takes 40 ms to seed its generator, once in every process. So
//! encapsulation and signing stay with liboqs.

use std::ffi::c_int;
use std::ptr::{NonNull, null, null_mut};

use aws_lc_sys as ffi;

use crate::Secret;
use crate::kem::SEED_LEN;

/// A parameter set of ML-KEM.
#[derive(Clone, Copy)]
pub(crate) struct MlKem {
    nid: c_int,
    /// The last number of its object identifier.
    arc: u8,
}

impl MlKem {
    /// The one that liboqs calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "ML-KEM-512" => Some(Self { nid: ffi::NID_MLKEM512, arc: 1 }),
            "ML-KEM-768" => Some(Self { nid: ffi::NID_MLKEM768, arc: 2 }),
            "ML-KEM-1024" => Some(Self { nid: ffi::NID_MLKEM1024, arc: 3 }),
            _ => None,
        }
    }

    /// Fills both keys, which have this set's lengths, from a seed.
    pub fn derive(self, seed: &Secret<SEED_LEN>, public: &mut [u8], secret: &mut [u8]) {
        // The only stable way to hand AWS-LC a seed is as a private key of RFC 9935.
        const BEFORE_ARC: &[u8] =
            b"\x30\x54\x02\x01\x00\x30\x0b\x06\x09\x60\x86\x48\x01\x65\x03\x04\x04";
        const BEFORE_SEED: &[u8] = b"\x04\x42\x80\x40";
        let der =
            zeroize::Zeroizing::new([BEFORE_ARC, &[self.arc], BEFORE_SEED, seed.expose()].concat());
        let mut input = ffi::CBS { data: der.as_ptr(), len: der.len() };
        // SAFETY: the input and both outputs come with their lengths.
        let filled = unsafe {
            let key = Owned::new(ffi::EVP_parse_private_key(&mut input), ffi::EVP_PKEY_free);
            ffi::EVP_PKEY_get_raw_public_key(key.get(), public.as_mut_ptr(), &mut public.len()) == 1
                && ffi::EVP_PKEY_get_raw_private_key(
                    key.get(),
                    secret.as_mut_ptr(),
                    &mut secret.len(),
                ) == 1
        };
        assert!(filled, "every seed gives a key pair");
    }

    /// Fills `shared`, unless `key`, which has this set's length, fails the check of its hash.
    pub fn decapsulate(self, key: &[u8], ciphertext: &[u8], shared: &mut [u8]) -> bool {
        // SAFETY: every buffer comes with its length.
        succeeded(unsafe {
            let key = ffi::EVP_PKEY_kem_new_raw_secret_key(self.nid, key.as_ptr(), key.len());
            let key = Owned::new(key, ffi::EVP_PKEY_free);
            let context = ffi::EVP_PKEY_CTX_new(key.get(), null_mut());
            ffi::EVP_PKEY_decapsulate(
                Owned::new(context, ffi::EVP_PKEY_CTX_free).get(),
                shared.as_mut_ptr(),
                &mut shared.len(),
                ciphertext.as_ptr(),
                ciphertext.len(),
            ) == 1
        })
    }
}

/// A parameter set of ML-DSA.
#[derive(Clone, Copy)]
pub(crate) struct MlDsa(c_int);

impl MlDsa {
    /// The one that liboqs calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "ML-DSA-44" => Some(Self(ffi::NID_MLDSA44)),
            "ML-DSA-65" => Some(Self(ffi::NID_MLDSA65)),
            "ML-DSA-87" => Some(Self(ffi::NID_MLDSA87)),
            _ => None,
        }
    }

    /// FIPS 204, Algorithm 3, with an empty context. `key` has this set's length.
    pub fn verify(self, key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        // SAFETY: every buffer comes with its length.
        succeeded(unsafe {
            let key = ffi::EVP_PKEY_pqdsa_new_raw_public_key(self.0, key.as_ptr(), key.len());
            let key = Owned::new(key, ffi::EVP_PKEY_free);
            let context = Owned::new(ffi::EVP_MD_CTX_new(), ffi::EVP_MD_CTX_free);
            ffi::EVP_DigestVerifyInit(context.get(), null_mut(), null(), null_mut(), key.get()) == 1
                && ffi::EVP_DigestVerify(
                    context.get(),
                    signature.as_ptr(),
                    signature.len(),
                    message.as_ptr(),
                    message.len(),
                ) == 1
        })
    }
}

/// Empties the thread's queue of errors after a failure: it is shared with all who use AWS-LC.
fn succeeded(success: bool) -> bool {
    if !success {
        // SAFETY: it takes no arguments and may run at any time.
        unsafe { ffi::ERR_clear_error() };
    }
    success
}

/// One of AWS-LC's objects, which is freed, and so wiped, on drop.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `object` must be new or null, and `free` the function that frees it.
    unsafe fn new(object: *mut T, free: unsafe extern "C" fn(*mut T)) -> Self {
        Self(NonNull::new(object).expect("AWS-LC is out of memory"), free)
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`.
        unsafe { self.1(self.get()) }
    }
}
