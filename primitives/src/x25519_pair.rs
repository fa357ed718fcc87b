use aws_lc_rs::agreement::{self, PrivateKey, UnparsedPublicKey, X25519};

use crate::Secret;
use crate::x25519::{KEY_LEN, PublicKey, SecretKey};

/// A secret key with its public key, computed by AWS-LC. That makes a key in little over half of
/// libsodium's time, and is somewhat faster at the shared secret.
#[derive(Debug)]
pub struct KeyPair {
    secret: SecretKey,
    loaded: PrivateKey,
}

impl KeyPair {
    /// Computes the public key of `secret`.
    pub fn new(secret: SecretKey) -> Self {
        let loaded = PrivateKey::from_private_key(&X25519, secret.export());
        Self { secret, loaded: loaded.expect("any 32 bytes are a key") }
    }

    /// The secret key.
    pub fn secret_key(&self) -> &SecretKey {
        &self.secret
    }

    /// The public key.
    pub fn public_key(&self) -> PublicKey {
        let public = self.loaded.compute_public_key().expect("it was computed on loading");
        PublicKey::from_bytes(public.as_ref())
            .expect("a clamped scalar gives a point of high order")
    }

    /// The secret shared with the owner of `public`.
    pub fn diffie_hellman(&self, public: &PublicKey) -> Secret<KEY_LEN> {
        let public = UnparsedPublicKey::new(&X25519, public.as_bytes());
        agreement::agree(&self.loaded, public, (), |shared| {
            shared.try_into().map(Secret::copy_of).map_err(drop)
        })
        .expect("only a low-order key fails, and `PublicKey` holds none")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_libsodium() {
        for byte in 0..=255 {
            let pair = KeyPair::new(SecretKey::import(&[byte; KEY_LEN]));
            let peer = SecretKey::import(&[byte ^ 0x5a; KEY_LEN]);
            assert_eq!(pair.public_key(), pair.secret_key().public_key());
            let shared = peer.diffie_hellman(&pair.public_key());
            assert_eq!(pair.diffie_hellman(&peer.public_key()), shared);
        }
    }
}
