use kwaay_primitives::{Digest, Secret, ed25519, signature, x25519};
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use crate::codec::{Export, Reader, or_empty};
use crate::identity::REGISTRATION;
use crate::seeded_kem::SeededKem;
use crate::{DecodeError, Identity, Peer, Suite, Threads, layout};

/// One's own device: its address and long-term secret keys. It makes prekeys, sends handshakes
/// and receives them.
#[derive(Debug)]
pub struct Party {
    peer: Peer,
    pub(crate) kem: SeededKem,
    signing: signature::SigningKey,
    ed25519: Option<ed25519::SigningKey>,
    pub(crate) x25519: Option<x25519::SecretKey>,
    pub(crate) threads: Threads,
}

impl Party {
    /// Makes an identity (K-Waay, Figure 7, `KeyGen`). `address` is any 1 to 255 bytes.
    pub fn generate(
        suite: Suite,
        address: impl AsRef<[u8]>,
        rng: &mut impl CryptoRng,
    ) -> Result<Self, DecodeError> {
        let kem = SeededKem::new(suite, Secret::random(rng));
        let (signing, verifying) = suite.signature().generate();
        let ed25519 = suite.classical(|| ed25519::SigningKey::generate(rng));
        let x25519 = suite.classical(|| x25519::SecretKey::generate(rng));
        let peer = Peer::new(address, identity(suite, &kem, verifying, &ed25519, &x25519))?;
        Ok(Self { peer, kem, signing, ed25519, x25519, threads: Threads::One })
    }

    /// Sets how many cores large batches of prekeys and of handshakes may use.
    #[must_use]
    pub fn with_threads(self, threads: Threads) -> Self {
        Self { threads, ..self }
    }

    /// The public side: address and identity.
    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    /// Its suite.
    pub fn suite(&self) -> Suite {
        self.peer.identity().suite()
    }

    /// Everything, secrets included, for an encrypted store.
    pub fn export(&self) -> Zeroizing<Vec<u8>> {
        Export::new(layout::PARTY, self.suite())
            .field(self.peer.address())
            .field(self.peer.identity().as_bytes())
            .put(self.kem.seed.expose())
            .put(self.signing.export())
            .put(&checksum(self.suite(), &self.signing))
            .put(or_empty(self.ed25519.as_ref().map(|key| key.export())))
            .put(or_empty(self.x25519.as_ref().map(|key| key.export())))
            .finish()
    }

    /// Reads what [`Party::export`] gave.
    pub fn import(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::versioned(layout::PARTY, bytes)?;
        let suite = reader.suite()?;
        let peer = Peer::new(reader.field()?, Identity::from_bytes(reader.field()?)?)?;
        let kem = SeededKem::new(suite, reader.secret()?);
        let verifying = peer.identity().verifying().clone();
        let signing = verifying.signing_key(reader.take(suite.signature().secret_key_len())?)?;
        let intact = *reader.array()? == checksum(suite, &signing);
        let ed25519 = suite.read_classical(|| reader.array().map(ed25519::SigningKey::import))?;
        let x25519 = suite.read_classical(|| reader.x25519_secret())?;
        if !intact || identity(suite, &kem, verifying, &ed25519, &x25519) != *peer.identity() {
            return Err(DecodeError::Invalid(layout::PARTY.what));
        }
        reader.finish(Self { peer, kem, signing, ed25519, x25519, threads: Threads::One })
    }

    /// Shows a server that whoever registers this address with the token behind `token_hash`
    /// holds this identity's secret keys. The server checks it by [`Peer::verify_registration`].
    pub fn sign_registration(&self, token_hash: &[u8; 32]) -> Vec<u8> {
        self.sign(REGISTRATION, &[self.peer.address(), token_hash])
    }

    /// Only prekey batches, registrations and statements about the own account are ever signed. A
    /// signature on anything that names a peer would undo deniability, so this is not public.
    pub(crate) fn sign(&self, purpose: &str, fields: &[&[u8]]) -> Vec<u8> {
        let message = self.suite().domain().encode(purpose, fields);
        let mut signature = self.signing.sign(&message);
        signature.extend(self.ed25519.iter().flat_map(|key| key.sign(&message)));
        signature
    }
}

/// With a few bits changed, an ML-DSA key signs validly only now and then, so no trial shows it.
fn checksum(suite: Suite, key: &signature::SigningKey) -> Digest {
    *suite.domain().xof("signing key", &[key.export()]).expose()
}

/// The identity behind some secret keys. liboqs cannot derive `verifying` from its signing key.
fn identity(
    suite: Suite,
    kem: &SeededKem,
    verifying: signature::VerifyingKey,
    ed25519: &Option<ed25519::SigningKey>,
    x25519: &Option<x25519::SecretKey>,
) -> Identity {
    let ed25519 = ed25519.as_ref().map(|key| key.verifying_key());
    let x25519 = x25519.as_ref().map(|key| key.public_key());
    Identity::new(suite, kem.public.clone(), verifying, ed25519, x25519)
}
