//! Where the store's key comes from.

use std::io::Write;
use std::path::Path;
use std::{fmt, fs};

use kwaay_primitives::{Secret, passphrase};
use rand::CryptoRng;
use unicode_normalization::UnicodeNormalization;
use zeroize::{Zeroize, Zeroizing};

use crate::{StoreError, platform};

/// What protects a store.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[non_exhaustive]
pub enum KeyKind {
    /// [`StoreKey::Bytes`].
    #[strum(serialize = "key")]
    Bytes,
    /// [`StoreKey::Passphrase`].
    #[strum(serialize = "passphrase")]
    Passphrase,
    /// [`StoreKey::KeyFile`].
    #[strum(serialize = "key file")]
    KeyFile,
}

const FILE: &str = "key";

impl StoreKey {
    pub(super) fn kind(&self) -> KeyKind {
        match self {
            Self::Bytes(_) => KeyKind::Bytes,
            Self::Passphrase(_) => KeyKind::Passphrase,
            Self::KeyFile => KeyKind::KeyFile,
        }
    }

    /// Writes the key file, if it needs one and there is none.
    pub(super) fn prepare(
        &self,
        folder: &Path,
        rng: &mut impl CryptoRng,
    ) -> Result<(), StoreError> {
        let path = folder.join(FILE);
        if !matches!(self, Self::KeyFile) || path.exists() {
            return Ok(());
        }
        let text = Zeroizing::new(hex::encode(Secret::<32>::random(rng).expose()));
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            platform::sync_folder(folder)
        };
        write().map_err(StoreError::file(&path))
    }

    /// Removes the key file of a store that no longer has one.
    pub(super) fn remove_unused_file(&self, folder: &Path) -> Result<(), StoreError> {
        let path = folder.join(FILE);
        if matches!(self, Self::KeyFile) || !path.exists() {
            return Ok(());
        }
        fs::remove_file(&path).map_err(StoreError::file(path))
    }

    pub(super) fn expect(&self, expected: KeyKind) -> Result<(), StoreError> {
        let given = self.kind();
        if given == expected { Ok(()) } else { Err(StoreError::OtherKind { expected, given }) }
    }

    pub(super) fn derive(&self, folder: &Path, salt: &[u8; 16]) -> Result<Secret<32>, StoreError> {
        Ok(match self {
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
                let path = folder.join(FILE);
                let text = Zeroizing::new(fs::read(&path).map_err(StoreError::file(path))?);
                let mut key = Zeroizing::new([0; 32]);
                hex::decode_to_slice(text.trim_ascii(), &mut *key)
                    .map_err(|_| StoreError::WrongKey(self.kind()))?;
                Secret::copy_of(&key)
            }
        })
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
