use std::fmt;

use kwaay_client::{Builder, Client, StoreKey};
use zeroize::Zeroizing;

use crate::error::{Fault, Result};

/// How to set up or open a device. With neither `key` nor `passphrase`, the store's key is kept in
/// a file beside it.
#[derive(uniffi::Record)]
#[uniffi::export(Debug, Display)]
pub struct Settings {
    /// The server's URL, which is remembered. Plain `http://` is for loopback only.
    #[uniffi(default = None)]
    pub server: Option<String>,
    /// 32 random bytes that protect the store, such as a key from the system's keychain.
    #[uniffi(default = None)]
    pub key: Option<Vec<u8>>,
    /// A passphrase that protects the store.
    #[uniffi(default = None)]
    pub passphrase: Option<String>,
    /// The certificate, in PEM, of a private authority to trust for the server. It is remembered.
    #[uniffi(default = None)]
    pub authority: Option<String>,
    /// What the server asks of a new account: an invite code, or the app's own login token.
    #[uniffi(default = None)]
    pub invite: Option<String>,
    /// The suite of a new device: hybrid unless set.
    #[uniffi(default = None)]
    pub suite: Option<Suite>,
    /// How many one-time prekeys a new device keeps on the server. Unless it is set, the pool starts
    /// at 4 and follows its use.
    #[uniffi(default = None)]
    pub prekeys: Option<u32>,
    /// A proxy's URL, `http://`, `https://` or `socks5h://`, in place of any that the environment
    /// names. It is not remembered.
    #[uniffi(default = None)]
    pub proxy: Option<String>,
    /// What the account's other devices are to call a new one, such as "Bob's laptop".
    #[uniffi(default = None)]
    pub label: Option<String>,
}

impl Settings {
    pub(crate) fn builder(self, folder: String) -> Result<Builder> {
        let key = store_key(self.key, self.passphrase)?;
        if folder.is_empty() {
            let why = "the folder's path is empty; give each device a folder";
            return Err(Fault::BadFolder.error(why));
        }
        let mut builder = Client::builder(folder, key)
            .invite(self.invite.unwrap_or_default())
            .suite(self.suite.map(Into::into).unwrap_or_default());
        if let Some(url) = self.server {
            builder = builder.server(url);
        }
        if let Some(pem) = self.authority {
            builder = builder.authority(pem);
        }
        if let Some(pool) = self.prekeys {
            builder = builder.prekeys(pool as usize);
        }
        if let Some(url) = self.proxy {
            builder = builder.proxy(url);
        }
        if let Some(label) = self.label {
            builder = builder.label(label);
        }
        Ok(builder)
    }
}

pub(crate) fn store_key(key: Option<Vec<u8>>, passphrase: Option<String>) -> Result<StoreKey> {
    match (key.map(Zeroizing::new), passphrase) {
        (None, None) => Ok(StoreKey::KeyFile),
        (None, Some(passphrase)) => Ok(StoreKey::Passphrase(passphrase)),
        (Some(key), None) => key[..].try_into().map(StoreKey::Bytes).map_err(|_| {
            let why = "a key has 32 random bytes; for a password, give a passphrase instead";
            Fault::BadKey.error(why)
        }),
        (Some(_), Some(_)) => Err(Fault::BadKey.error("give a key or a passphrase, not both")),
    }
}

/// Replaces the generated text, which would show the secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("server", &self.server).finish_non_exhaustive()
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A set of algorithms. Everyone who talks to each other needs the same.
#[derive(Clone, Copy, Debug, uniffi::Enum)]
pub enum Suite {
    /// ML-KEM-768 and ML-DSA-44, with X25519 and Ed25519 in case lattices fall.
    Hybrid,
    /// ML-KEM-512 and ML-DSA-44.
    Pq512,
    /// ML-KEM-512 and Falcon-512.
    Pq512Falcon,
    /// **Experimental.** The hybrid suite with a first message of a third the size. Its deniability
    /// and quantum authentication rest on less studied assumptions.
    Compact,
}

impl From<Suite> for kwaay_core::Suite {
    fn from(suite: Suite) -> Self {
        match suite {
            Suite::Hybrid => Self::Hybrid,
            Suite::Pq512 => Self::Pq512,
            Suite::Pq512Falcon => Self::Pq512Falcon,
            Suite::Compact => Self::Compact,
        }
    }
}
