//! ChaCha20-Poly1305 (RFC 8439) from libsodium.

use std::ptr;

use crate::{Error, Secret, libraries};

/// The length of a nonce.
pub const NONCE_LEN: usize = 12;

/// The length of the tag behind each ciphertext.
pub const TAG_LEN: usize = 16;

/// Appends the ciphertext and tag of `plaintext` to `output`. A nonce must never repeat under a key.
pub fn seal(
    key: &Secret<32>,
    nonce: &[u8; NONCE_LEN],
    associated: &[u8],
    plaintext: &[u8],
    output: &mut Vec<u8>,
) {
    libraries::init();
    let added = plaintext.len() + TAG_LEN;
    output.reserve(added);
    // SAFETY: libsodium writes exactly `added` bytes, into the capacity reserved above.
    unsafe {
        libsodium_sys::crypto_aead_chacha20poly1305_ietf_encrypt(
            output.spare_capacity_mut().as_mut_ptr().cast(),
            ptr::null_mut(),
            plaintext.as_ptr(),
            plaintext.len() as u64,
            associated.as_ptr(),
            associated.len() as u64,
            ptr::null(),
            nonce.as_ptr(),
            key.expose().as_ptr(),
        );
        output.set_len(output.len() + added);
    }
}

/// The plaintext of what [`seal`] appended.
pub fn open(
    key: &Secret<32>,
    nonce: &[u8; NONCE_LEN],
    associated: &[u8],
    sealed: &[u8],
) -> Result<Vec<u8>, Error> {
    libraries::init();
    let len = sealed.len().checked_sub(TAG_LEN).ok_or(Error::BadCiphertext)?;
    let mut plaintext = Vec::with_capacity(len);
    // SAFETY: libsodium writes at most `len` bytes, and all of them when it succeeds.
    unsafe {
        let status = libsodium_sys::crypto_aead_chacha20poly1305_ietf_decrypt(
            plaintext.as_mut_ptr(),
            ptr::null_mut(),
            ptr::null_mut(),
            sealed.as_ptr(),
            sealed.len() as u64,
            associated.as_ptr(),
            associated.len() as u64,
            nonce.as_ptr(),
            key.expose().as_ptr(),
        );
        if status != 0 {
            return Err(Error::BadCiphertext);
        }
        plaintext.set_len(len);
    }
    Ok(plaintext)
}
