use std::sync::Mutex;

use zeroize::Zeroizing;

use crate::error::Result;
use crate::handshake::{now, rng};
use crate::spendable::lock;
use crate::{Bytes, SessionKey};

/// A ratchet between two devices. The handshake's sender writes first.
#[derive(uniffi::Object)]
pub struct Session(Mutex<kwaay_core::Session>);

#[uniffi::export]
impl Session {
    /// Starts a session, and spends `key`.
    #[uniffi::constructor]
    pub fn new(key: &SessionKey) -> Result<Self> {
        Ok(Self(kwaay_core::Session::new(key.key.spend()?).into()))
    }

    /// Reads what `export` gave.
    #[uniffi::constructor]
    pub fn restore(exported: Vec<u8>) -> Result<Self> {
        Ok(Self(kwaay_core::Session::import(&Zeroizing::new(exported))?.into()))
    }

    /// Its keys, for an encrypted store. Replace the stored copy after every message.
    pub fn export(&self) -> Vec<u8> {
        lock(&self.0).export().to_vec()
    }

    /// Encrypts up to 1 MiB.
    pub fn encrypt(&self, plaintext: Bytes) -> Result<Bytes> {
        Ok(Bytes(lock(&self.0).encrypt(&plaintext.0, now(), &mut rng())?))
    }

    /// Decrypts a message, once. They may come in any order.
    pub fn decrypt(&self, message: Bytes) -> Result<Bytes> {
        Ok(Bytes(lock(&self.0).decrypt(&message.0)?))
    }
}
