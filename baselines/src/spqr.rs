//! SPQR, of Brendel, Fiedler, Günther, Janson and Stebila. Not Signal's ratchet of that name.

use kwaay_primitives::kem::{self, Kem};
use kwaay_primitives::{Digest, SecretBytes};

use crate::device::{DOMAIN, Flow, Generated, Run};
use crate::party::cut;
use crate::{Error, Key, ring};

const NONCE_LEN: usize = 32;

pub(crate) struct Spqr {
    kem: Kem,
    long_term: kem::SecretKey,
    signing: ring::SigningKey,
    semi_static: kem::SecretKey,
    /// Names this party as a signature's designated verifier. It signs only forgeries.
    verifier: ring::Trapdoor,
}

impl Spqr {
    pub fn generate() -> Generated<Self> {
        let kem = Kem::ml_kem_512();
        let key_pairs = || {
            let ((secret, public), ring) = (kem.generate(), ring::Trapdoor::generate());
            let encoded = [public.as_bytes(), ring.public_key().as_bytes()].concat();
            (secret, ring, encoded)
        };
        let (long_term, signing, long_term_keys) = key_pairs();
        let (semi_static, verifier, semi_static_keys) = key_pairs();
        let flow = Self { kem, long_term, signing: signing.expand(), semi_static, verifier };
        Generated { flow, long_term: long_term_keys, semi_static: semi_static_keys }
    }

    /// The KEM key and the ring key.
    fn parts<'a>(&self, keys: &'a [u8]) -> Result<[&'a [u8]; 2], Error> {
        cut("identity", keys, [self.kem.public_key_len(), ring::PUBLIC_KEY_LEN])
    }

    /// Sends as `own`, one of the ring's two members; `other` are the other's keys.
    fn encapsulate(
        &self,
        run: &Run<'_>,
        prekey: &[u8],
        (own, other): (&ring::SigningKey, &[u8]),
    ) -> Result<(Key, Vec<u8>), Error> {
        let [long_term, _] = self.parts(run.receiver.long_term)?;
        let [semi_static, _] = self.parts(run.receiver.semi_static)?;
        let other = ring::PublicKey::from_bytes(self.parts(other)?[1])?;

        let mut ciphertext = rand::random::<[u8; NONCE_LEN]>().to_vec();
        let mut encapsulate = |key| {
            let (secret, encapsulated) = self.kem.public_key(key)?.encapsulate()?;
            ciphertext.extend(encapsulated);
            Ok::<_, Error>(secret)
        };
        let secrets = [encapsulate(long_term)?, encapsulate(semi_static)?, encapsulate(prekey)?];
        let sid = run.sid(&ciphertext);
        ciphertext.extend(own.sign(&other, &sid));
        Ok((derive(&sid, &secrets), ciphertext))
    }
}

impl Flow for Spqr {
    type Prekey = kem::SecretKey;

    fn prekey(&self) -> (Self::Prekey, Vec<u8>) {
        let (secret, public) = self.kem.generate();
        (secret, public.as_bytes().to_vec())
    }

    fn send(&self, run: &Run<'_>, prekey: &[u8]) -> Result<(Key, Vec<u8>), Error> {
        self.encapsulate(run, prekey, (&self.signing, run.receiver.semi_static))
    }

    fn receive(
        &self,
        run: &Run<'_>,
        one_time: Self::Prekey,
        ciphertext: &[u8],
    ) -> Result<Key, Error> {
        let each = self.kem.ciphertext_len();
        let lengths = [NONCE_LEN, each, each, each, ring::SIGNATURE_LEN];
        let [_, first, second, third, signature] = cut("ciphertext", ciphertext, lengths)?;
        let sid = run.sid(&ciphertext[..ciphertext.len() - signature.len()]);
        let sender = ring::PublicKey::from_bytes(self.parts(run.sender.long_term)?[1])?;
        ring::verify([&sender, self.verifier.public_key()], &sid, signature)?;
        let secrets = [
            self.long_term.decapsulate(first)?,
            self.semi_static.decapsulate(second)?,
            one_time.decapsulate(third)?,
        ];
        Ok(derive(&sid, &secrets))
    }

    fn forge(
        &self,
        run: &Run<'_>,
        _: &Self::Prekey,
        prekey: &[u8],
    ) -> Result<(Key, Vec<u8>), Error> {
        self.encapsulate(run, prekey, (&self.verifier.expand(), run.sender.long_term))
    }
}

fn derive(sid: &Digest, secrets: &[SecretBytes; 3]) -> Key {
    DOMAIN.kdf("spqr key", sid, &secrets.each_ref().map(|secret| secret.expose()))
}
