use kwaay_primitives::{Digest, Secret, SecretBytes};

use super::message::Ciphertexts;
use crate::split_kem::SharedKey;
use crate::{Peer, Time};

/// What a handshake gives each side. Use it as it is, or start a [`Session`](crate::Session).
///
/// Authentication is implicit: nobody but [`SessionKey::peer`] can have this key, but after a
/// damaged handshake nobody has it at all. The first message that decrypts confirms it.
#[derive(Debug)]
pub struct SessionKey {
    pub(crate) key: Secret<32>,
    pub(crate) sid: Digest,
    pub(crate) is_sender: bool,
    /// When this side verified the other's prekey, just before the key was made.
    pub(crate) at: Time,
    peer: Peer,
}

impl SessionKey {
    /// The shared key.
    pub fn expose(&self) -> &[u8; 32] {
        self.key.expose()
    }

    /// The other side. It is for the caller to judge whether this identity goes with this address.
    pub fn peer(&self) -> &Peer {
        &self.peer
    }
}

/// All that is public in a handshake.
pub(super) struct Transcript<'a> {
    pub sender: &'a Peer,
    pub receiver: &'a Peer,
    pub sender_prekey: Digest,
    pub receiver_prekey: Digest,
    pub ciphertexts: &'a Ciphertexts,
}

/// All that is secret in it.
pub(super) struct Secrets {
    pub to_identity: SecretBytes,
    pub to_prekey: SecretBytes,
    pub split: SharedKey,
    /// Deviation: suites with classical keys add X3DH's three secrets. They pair the sender's identity
    /// with the receiver's prekey, the sender's prekey with the receiver's identity, and both prekeys.
    pub x25519: Option<[Secret<32>; 3]>,
}

impl Transcript<'_> {
    /// `k ← KDF(Kℓ, Kk, Ks, sid)`, for the sender or the receiver.
    pub fn key(&self, secrets: &Secrets, is_sender: bool, at: Time) -> SessionKey {
        let domain = self.receiver.identity().suite().domain();
        let sid = domain.digest(
            "sid",
            &[
                self.sender.address(),
                self.receiver.address(),
                self.sender.identity().fingerprint(),
                self.receiver.identity().fingerprint(),
                &self.sender_prekey,
                &self.receiver_prekey,
                &self.ciphertexts.to_identity,
                &self.ciphertexts.to_prekey,
                self.ciphertexts.split.as_bytes(),
            ],
        );
        let mut inputs: Vec<&[u8]> = vec![
            secrets.to_identity.expose(),
            secrets.to_prekey.expose(),
            secrets.split.as_bytes(),
        ];
        inputs.extend(secrets.x25519.iter().flatten().map(|secret| &secret.expose()[..]));
        let peer = if is_sender { self.receiver } else { self.sender }.clone();
        SessionKey { key: domain.kdf("handshake key", &sid, &inputs), sid, is_sender, at, peer }
    }
}
