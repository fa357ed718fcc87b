//! The protocol of Hashimoto, Katsumata, Kwiatkowski and Prest: with a plain signature (KEM+SIG),
//! or deniable, with a ring signature.

use kwaay_primitives::kem::{self, Kem};
use kwaay_primitives::{Digest, Secret, SecretBytes};
use shake::{ExtendableOutput, Shake256};

use crate::device::{DOMAIN, Flow, Generated, Run};
use crate::party::cut;
use crate::{Error, Key, ring};

const KEY_LEN: usize = 32;

pub(crate) struct Hkkp {
    kem: Kem,
    secret: kem::SecretKey,
    /// `None` in KEM+SIG, where the party's signer signs the session id.
    ring: Option<ring::SigningKey>,
}

pub(crate) struct Prekey {
    secret: kem::SecretKey,
    /// Fresh for each prekey. It signs only forgeries, so it is not expanded.
    ring: Option<ring::Trapdoor>,
}

impl Hkkp {
    pub fn kem_sig() -> Generated<Self> {
        Self::generate(false)
    }

    pub fn deniable() -> Generated<Self> {
        Self::generate(true)
    }

    fn generate(deniable: bool) -> Generated<Self> {
        let kem = Kem::ml_kem_512();
        let (Prekey { secret, ring }, long_term) = key_pairs(kem, deniable);
        let flow = Self { kem, secret, ring: ring.as_ref().map(ring::Trapdoor::expand) };
        Generated { flow, long_term, semi_static: Vec::new() }
    }

    /// The KEM key and the ring key of an identity or a prekey.
    fn parts<'a>(&self, keys: &'a [u8]) -> Result<[&'a [u8]; 2], Error> {
        let ring_len = self.ring.as_ref().map_or(0, |_| ring::PUBLIC_KEY_LEN);
        cut("public key", keys, [self.kem.public_key_len(), ring_len])
    }

    fn ring_key(&self, keys: &[u8]) -> Result<ring::PublicKey, Error> {
        ring::PublicKey::from_bytes(self.parts(keys)?[1])
    }

    /// All of sending but the signature on the session id, which `sign` makes.
    fn encapsulate(
        &self,
        run: &Run<'_>,
        prekey: &[u8],
        sign: impl FnOnce(&Digest) -> Vec<u8>,
    ) -> Result<(Key, Vec<u8>), Error> {
        let encapsulate =
            |keys| Ok::<_, Error>(self.kem.public_key(self.parts(keys)?[0])?.encapsulate()?);
        let (first, mut ciphertext) = encapsulate(run.receiver.long_term)?;
        let (second, to_prekey) = encapsulate(prekey)?;
        ciphertext.extend(to_prekey);
        let sid = run.sid(&ciphertext);
        let (key, masked) = mask([first, second], &sid, &sign(&sid));
        ciphertext.extend(masked);
        Ok((key, ciphertext))
    }
}

impl Flow for Hkkp {
    type Prekey = Prekey;

    fn prekey(&self) -> (Prekey, Vec<u8>) {
        key_pairs(self.kem, self.ring.is_some())
    }

    fn send(&self, run: &Run<'_>, prekey: &[u8]) -> Result<(Key, Vec<u8>), Error> {
        let Some(own) = &self.ring else {
            return self.encapsulate(run, prekey, |sid| run.signer.sign(sid));
        };
        let theirs = self.ring_key(prekey)?;
        self.encapsulate(run, prekey, |sid| own.sign(&theirs, sid))
    }

    fn receive(&self, run: &Run<'_>, prekey: Prekey, ciphertext: &[u8]) -> Result<Key, Error> {
        let each = self.kem.ciphertext_len();
        let (both, masked) =
            ciphertext.split_at_checked(2 * each).ok_or(Error::Malformed("ciphertext"))?;
        let secrets =
            [self.secret.decapsulate(&both[..each])?, prekey.secret.decapsulate(&both[each..])?];
        let sid = run.sid(both);
        let (key, signature) = mask(secrets, &sid, masked);
        match prekey.ring {
            Some(own) => {
                let theirs = self.ring_key(run.sender.long_term)?;
                ring::verify([own.public_key(), &theirs], &sid, &signature)?;
            }
            None => run.signer.verify(run.sender.verifying, &sid, &signature)?,
        }
        Ok(key)
    }

    fn forge(&self, run: &Run<'_>, own: &Prekey, prekey: &[u8]) -> Result<(Key, Vec<u8>), Error> {
        let own = own.ring.as_ref().ok_or(Error::NoForgery)?.expand();
        let theirs = self.ring_key(run.sender.long_term)?;
        self.encapsulate(run, prekey, |sid| own.sign(&theirs, sid))
    }
}

fn key_pairs(kem: Kem, deniable: bool) -> (Prekey, Vec<u8>) {
    let (secret, public) = kem.generate();
    let ring = deniable.then(ring::Trapdoor::generate);
    let ring_key = ring.as_ref().map_or(&[][..], |key| key.public_key().as_bytes());
    let encoded = [public.as_bytes(), ring_key].concat();
    (Prekey { secret, ring }, encoded)
}

/// `key ‖ pad = F(K₁, sid) ⊕ F(K₂, sid)`; gives the key and `signature ⊕ pad`.
///
/// F extracts with HKDF and expands with SHAKE256. HKDF alone would take longer over a pad of
/// 2,420 bytes than the signature does.
fn mask(secrets: [SecretBytes; 2], sid: &Digest, signature: &[u8]) -> (Key, Vec<u8>) {
    let mut masked = [&[0; KEY_LEN], signature].concat();
    let mut stream = vec![0; masked.len()];
    for secret in secrets {
        let seed: Secret<32> = DOMAIN.kdf("hkkp extract", sid, &[secret.expose()]);
        Shake256::digest_xof(seed.expose(), &mut stream);
        masked.iter_mut().zip(&stream).for_each(|(byte, pad)| *byte ^= pad);
    }
    (Key::copy_of(&masked.as_chunks::<KEY_LEN>().0[0]), masked[KEY_LEN..].to_vec())
}
