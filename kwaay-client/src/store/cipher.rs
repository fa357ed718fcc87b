use kwaay_primitives::Secret;
use kwaay_primitives::aead::{self, NONCE_LEN, TAG_LEN};
use rand::CryptoRng;
use zeroize::Zeroizing;

use super::{DOMAIN, PAGE_SIZE};

/// Seals values as `length ‖ ciphertext ‖ zeros ‖ salt`, each under a key derived from its salt.
///
/// `secure_delete` misses the copies of a row that SQLite leaves behind when it rebalances a tree.
/// But the tail of a row that is longer than a page lies in overflow pages, which are not
/// rebalanced, and are zeroed or cut off the file when freed. The padding puts the salt there, and
/// without the salt any leftover is noise, even to someone with the store's key.
pub(super) struct Cipher(pub Secret<32>);

const SALT_LEN: usize = 32;

impl Cipher {
    pub fn seal(&self, purpose: &str, plaintext: &[u8], rng: &mut impl CryptoRng) -> Vec<u8> {
        let salt = Secret::<SALT_LEN>::random(rng);
        let len = plaintext.len() + TAG_LEN;
        let mut sealed = Vec::with_capacity((4 + len).max(PAGE_SIZE) + SALT_LEN);
        sealed.extend((len as u32).to_be_bytes());
        aead::seal(&self.key(purpose, salt.expose()), &[0; NONCE_LEN], &[], plaintext, &mut sealed);
        sealed.resize(sealed.len().max(PAGE_SIZE), 0);
        sealed.extend(salt.expose());
        sealed
    }

    pub fn open(&self, purpose: &str, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (len, rest) = sealed.split_first_chunk()?;
        let (rest, salt) = rest.split_last_chunk()?;
        let ciphertext = rest.get(..u32::from_be_bytes(*len) as usize)?;
        aead::open(&self.key(purpose, salt), &[0; NONCE_LEN], &[], ciphertext).ok().map(Into::into)
    }

    fn key(&self, purpose: &str, salt: &[u8; SALT_LEN]) -> Secret<32> {
        DOMAIN.xof(purpose, &[self.0.expose(), salt])
    }
}
