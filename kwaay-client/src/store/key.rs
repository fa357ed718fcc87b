//! The store's key, and the encryption of values under it.

use std::io::Write;
use std::path::Path;
use std::{fmt, fs};

use kwaay_primitives::aead::{self, NONCE_LEN, TAG_LEN};
use kwaay_primitives::{Secret, passphrase};
use rand::CryptoRng;
use zeroize::{Zeroize, Zeroizing};

use super::{DOMAIN, PAGE_SIZE};
use crate::StoreError;

/// What protects the secrets and messages in a store.
#[non_exhaustive]
pub enum StoreKey {
    /// A random key from the app, such as one kept in the system's keychain.
    Bytes([u8; 32]),
    /// A passphrase, stretched with Argon2id each time that the store is opened.
    Passphrase(String),
    /// A random key in the file `key` beside the store, which only its owner can read. That
    /// protects a copy of the database, but not a copy of the whole folder.
    KeyFile,
}

impl StoreKey {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Bytes(_) => "key",
            Self::Passphrase(_) => "passphrase",
            Self::KeyFile => "key file",
        }
    }

    /// Writes the key file of a new store, unless there is one.
    pub(super) fn prepare(
        &self,
        folder: &Path,
        rng: &mut impl CryptoRng,
    ) -> Result<(), StoreError> {
        let path = folder.join("key");
        if !matches!(self, Self::KeyFile) || path.exists() {
            return Ok(());
        }
        let text = Zeroizing::new(hex::encode(Secret::<32>::random(rng).expose()));
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            fs::File::open(folder)?.sync_all()
        };
        write().map_err(StoreError::file(&path))
    }

    pub(super) fn cipher(&self, folder: &Path, salt: &[u8; 16]) -> Result<Cipher, StoreError> {
        let key = match self {
            Self::Bytes(key) => Secret::copy_of(key),
            Self::Passphrase(text) if text.is_empty() => return Err(StoreError::EmptyPassphrase),
            Self::Passphrase(text) => passphrase::derive_key(text.as_bytes(), salt)
                .map_err(|error| StoreError::Database(error.to_string()))?,
            Self::KeyFile => {
                let path = folder.join("key");
                let text = Zeroizing::new(fs::read(&path).map_err(StoreError::file(path))?);
                let mut key = Zeroizing::new([0; 32]);
                hex::decode_to_slice(text.trim_ascii(), &mut *key)
                    .map_err(|_| StoreError::WrongKey(self.kind()))?;
                Secret::copy_of(&key)
            }
        };
        Ok(Cipher(key))
    }
}

impl Drop for StoreKey {
    fn drop(&mut self) {
        match self {
            Self::Bytes(key) => key.zeroize(),
            Self::Passphrase(text) => text.zeroize(),
            Self::KeyFile => {}
        }
    }
}

impl fmt::Debug for StoreKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoreKey({})", self.kind())
    }
}

/// Seals values as `length ‖ ciphertext ‖ zeros ‖ salt`, each under a key derived from its salt.
///
/// `secure_delete` misses the copies of a row that SQLite leaves behind when it rebalances a tree.
/// But the tail of a row that is longer than a page lies in overflow pages, which are not
/// rebalanced, and are zeroed or cut off the file when freed. The padding puts the salt there, and without the salt any leftover
/// is noise, even to someone with the store's key.
pub(super) struct Cipher(Secret<32>);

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
