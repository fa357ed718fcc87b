//! ML-DSA verification from AWS-LC. The AVX2 verifier of liboqs 0.13 departs from FIPS 204 twice:
//! it leaves out the bound on `z`, and `UseHint` steps the wrong way when the low bits are zero.

use std::ffi::c_int;
use std::ptr::{null, null_mut};

use aws_lc_sys as ffi;

/// AWS-LC's number for the scheme that liboqs calls `name`, if that is ML-DSA.
pub(crate) fn nid(name: &str) -> Option<c_int> {
    match name {
        "ML-DSA-44" => Some(ffi::NID_MLDSA44),
        "ML-DSA-65" => Some(ffi::NID_MLDSA65),
        "ML-DSA-87" => Some(ffi::NID_MLDSA87),
        _ => None,
    }
}

/// FIPS 204, Algorithm 3, with an empty context.
pub(crate) fn verify(nid: c_int, key: &[u8], message: &[u8], signature: &[u8]) -> bool {
    // SAFETY: every buffer comes with its length. The key and the context are used only if they
    // are not null, and freed once.
    unsafe {
        let key = ffi::EVP_PKEY_pqdsa_new_raw_public_key(nid, key.as_ptr(), key.len());
        let context = ffi::EVP_MD_CTX_new();
        assert!(!key.is_null() && !context.is_null(), "AWS-LC is out of memory");
        let (signature, signature_len) = (signature.as_ptr(), signature.len());
        let (message, message_len) = (message.as_ptr(), message.len());
        let valid = ffi::EVP_DigestVerifyInit(context, null_mut(), null(), null_mut(), key) == 1
            && ffi::EVP_DigestVerify(context, signature, signature_len, message, message_len) == 1;
        ffi::EVP_MD_CTX_free(context);
        ffi::EVP_PKEY_free(key);
        if !valid {
            // The thread's error queue is shared with whoever else uses AWS-LC.
            ffi::ERR_clear_error();
        }
        valid
    }
}
