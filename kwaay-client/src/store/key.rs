//! Where the store's key comes from.

use std::io::Write;
use std::path::Path;
use std::{fmt, fs};

use kwaay_primitives::{Secret, passphrase};
use rand::CryptoRng;
use unicode_normalization::UnicodeNormalization;
use zeroize::{Zeroize, Zeroizing};

use super::Cipher;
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

/// Which kind of [`StoreKey`] a store has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyKind {
    /// [`StoreKey::Bytes`].
    Bytes,
    /// [`StoreKey::Passphrase`].
    Passphrase,
    /// [`StoreKey::KeyFile`].
    KeyFile,
}

impl KeyKind {
    /// What the store calls it, and errors too.
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Bytes => "key",
            Self::Passphrase => "passphrase",
            Self::KeyFile => "key file",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        [Self::Bytes, Self::Passphrase, Self::KeyFile]
            .into_iter()
            .find(|kind| kind.as_str() == name)
    }
}

impl fmt::Display for KeyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl StoreKey {
    pub(super) fn kind(&self) -> KeyKind {
        match self {
            Self::Bytes(_) => KeyKind::Bytes,
            Self::Passphrase(_) => KeyKind::Passphrase,
            Self::KeyFile => KeyKind::KeyFile,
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
            Self::Passphrase(text) => {
                // Keyboards differ in how they spell an accent. NFC at most triples the length,
                // so this never moves and leaves no copy.
                let mut normal = Zeroizing::new(String::with_capacity(3 * text.len()));
                normal.extend(text.nfc());
                passphrase::derive_key(normal.as_bytes(), salt)
                    .map_err(|error| StoreError::Database(error.to_string()))?
            }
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
