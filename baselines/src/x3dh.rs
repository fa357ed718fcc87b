//! X3DH and PQXDH, with a signed prekey and a one-time prekey. Ed25519 stands in for XEdDSA.

use kwaay_primitives::kem::{self, Kem};
use kwaay_primitives::x25519::{KEY_LEN, PublicKey, SecretKey};
use kwaay_primitives::{Digest, Secret, SecretBytes, ed25519};

use crate::device::{DOMAIN, Flow, Generated, Run};
use crate::party::cut;
use crate::signer::Signer;
use crate::{Error, Key};

pub(crate) struct X3dh {
    identity: SecretKey,
    signed_prekey: SecretKey,
    /// PQXDH's one-time KEM.
    kem: Option<Kem>,
}

impl X3dh {
    pub fn classical(signer: &Signer) -> Generated<Self> {
        Self::generate(signer, None)
    }

    pub fn post_quantum(signer: &Signer) -> Generated<Self> {
        Self::generate(signer, Some(Kem::ml_kem_1024()))
    }

    fn generate(signer: &Signer, kem: Option<Kem>) -> Generated<Self> {
        let ((identity, long_term), (signed_prekey, mut semi_static)) = (key_pair(), key_pair());
        semi_static.extend(signer.sign(&statement(&semi_static)));
        Generated { flow: Self { identity, signed_prekey, kem }, long_term, semi_static }
    }
}

impl Flow for X3dh {
    type Prekey = (SecretKey, Option<kem::SecretKey>);

    fn signs_prekeys(&self) -> bool {
        self.kem.is_some()
    }

    fn prekey(&self) -> (Self::Prekey, Vec<u8>) {
        let (secret, mut public) = key_pair();
        let (kem_secret, kem_public) = self.kem.map(Kem::generate).unzip();
        public.extend_from_slice(kem_public.as_ref().map_or(&[], |key| key.as_bytes()));
        ((secret, kem_secret), public)
    }

    fn send(&self, run: &Run<'_>, prekey: &[u8]) -> Result<(Key, Vec<u8>), Error> {
        let lengths = [KEY_LEN, ed25519::SIGNATURE_LEN];
        let [signed, signature] = cut("signed prekey", run.receiver.semi_static, lengths)?;
        run.signer.verify(run.receiver.verifying, &statement(signed), signature)?;
        let lengths = [KEY_LEN, self.kem.map_or(0, Kem::public_key_len)];
        let [one_time, kem_key] = cut("prekey", prekey, lengths)?;

        let signed = PublicKey::from_bytes(signed)?;
        let (ephemeral, mut ciphertext) = key_pair();
        let secrets = [
            self.identity.diffie_hellman(&signed),
            ephemeral.diffie_hellman(&PublicKey::from_bytes(run.receiver.long_term)?),
            ephemeral.diffie_hellman(&signed),
            ephemeral.diffie_hellman(&PublicKey::from_bytes(one_time)?),
        ];
        let encapsulated = self.kem.map(|kem| kem.public_key(kem_key)?.encapsulate());
        let (kem_secret, kem_ciphertext) = encapsulated.transpose()?.unzip();
        ciphertext.extend(kem_ciphertext.unwrap_or_default());
        Ok((derive(&run.sid(&ciphertext), &secrets, kem_secret), ciphertext))
    }

    fn receive(
        &self,
        run: &Run<'_>,
        (one_time, kem_key): Self::Prekey,
        ciphertext: &[u8],
    ) -> Result<Key, Error> {
        let lengths = [KEY_LEN, self.kem.map_or(0, Kem::ciphertext_len)];
        let [ephemeral, kem_ciphertext] = cut("ciphertext", ciphertext, lengths)?;
        let ephemeral = PublicKey::from_bytes(ephemeral)?;
        let secrets = [
            self.signed_prekey.diffie_hellman(&PublicKey::from_bytes(run.sender.long_term)?),
            self.identity.diffie_hellman(&ephemeral),
            self.signed_prekey.diffie_hellman(&ephemeral),
            one_time.diffie_hellman(&ephemeral),
        ];
        let kem_secret = kem_key.map(|key| key.decapsulate(kem_ciphertext)).transpose()?;
        Ok(derive(&run.sid(ciphertext), &secrets, kem_secret))
    }
}

fn key_pair() -> (SecretKey, Vec<u8>) {
    let secret = SecretKey::generate(&mut rand::rng());
    let public = secret.public_key().as_bytes().to_vec();
    (secret, public)
}

fn statement(signed_prekey: &[u8]) -> Vec<u8> {
    DOMAIN.encode("signed prekey", &[signed_prekey])
}

fn derive(sid: &Digest, x25519: &[Secret<KEY_LEN>; 4], kem: Option<SecretBytes>) -> Key {
    let x25519 = x25519.iter().map(|secret| &secret.expose()[..]);
    let secrets: Vec<_> = x25519.chain(kem.as_ref().map(|secret| secret.expose())).collect();
    DOMAIN.kdf("x3dh key", sid, &secrets)
}
