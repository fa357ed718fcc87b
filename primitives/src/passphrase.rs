//! Argon2id (RFC 9106) from libsodium.

use crate::{Error, Secret, libraries};

/// The length of a salt.
pub const SALT_LEN: usize = 16;

// The passes and memory of RFC 9106's choice for small machines. Stored keys depend on them.
const PASSES: u64 = 3;
const MEMORY: usize = 64 << 20;

/// Stretches `passphrase` into a key.
pub fn derive_key(passphrase: &[u8], salt: &[u8; SALT_LEN]) -> Result<Secret<32>, Error> {
    libraries::init();
    let mut key = Secret::<32>::zero();
    // SAFETY: the key and the passphrase come with their lengths, and the salt has 16 bytes.
    let status = unsafe {
        libsodium_sys::crypto_pwhash(
            key.expose_mut().as_mut_ptr(),
            32,
            passphrase.as_ptr().cast(),
            passphrase.len() as u64,
            salt.as_ptr(),
            PASSES,
            MEMORY,
            libsodium_sys::crypto_pwhash_ALG_ARGON2ID13 as i32,
        )
    };
    if status == 0 { Ok(key) } else { Err(Error::OutOfMemory) }
}
