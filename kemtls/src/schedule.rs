//! The key schedule, with a type for each stage. Each stage is consumed to make the next.
//!
//! KEMTLS runs `Early(0) → Handshake → Authenticated → Master` ("Post-Quantum Hybrid KEMTLS",
//! Figure 2). PDK puts the server's KEM secret into `Early` and has no `Authenticated` stage
//! ("More efficient post-quantum KEMTLS with pre-distributed public keys", Figures 2 and 3).

use std::sync::LazyLock;

use hkdf::{Hkdf, HkdfExtract};
use hmac::{Hmac, KeyInit, Mac};
use kwaay_primitives::{Digest, Secret};
use sha2::{Digest as _, Sha256};
use zeroize::{Zeroize, Zeroizing};

use crate::Error;
use crate::kem::SharedSecret;

const ZEROS: [u8; 32] = [0; 32];

static EMPTY_HASH: LazyLock<Digest> = LazyLock::new(|| Sha256::digest([]).into());

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Client,
    Server,
}

impl Side {
    pub fn peer(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Client => "c ",
            Self::Server => "s ",
        }
    }
}

/// ES.
pub(crate) struct EarlySecret(Prk);

impl EarlySecret {
    /// `server` is the secret encapsulated to a pre-distributed key.
    pub fn new(server: Option<&SharedSecret>) -> Self {
        Self(Prk::extract(&ZEROS, server))
    }

    pub fn traffic(&self, transcript: &Digest) -> TrafficSecret {
        self.0.traffic("", "early data", transcript)
    }

    pub fn into_handshake(self, ephemeral: &SharedSecret) -> HandshakeSecret {
        HandshakeSecret(self.0.next(Some(ephemeral)))
    }
}

/// HS.
pub(crate) struct HandshakeSecret(Prk);

impl HandshakeSecret {
    pub fn traffic(&self, sender: Side, transcript: &Digest) -> TrafficSecret {
        self.0.traffic(sender.prefix(), "hs traffic", transcript)
    }

    pub fn into_authenticated(self, server: &SharedSecret) -> AuthenticatedSecret {
        AuthenticatedSecret(self.0.next(Some(server)))
    }

    /// For PDK only, where the server's secret is already in.
    pub fn into_pdk_master(self, client: Option<&SharedSecret>) -> MasterSecret {
        MasterSecret(self.0.next(client))
    }
}

/// AHS.
pub(crate) struct AuthenticatedSecret(Prk);

impl AuthenticatedSecret {
    pub fn traffic(&self, sender: Side, transcript: &Digest) -> TrafficSecret {
        self.0.traffic(sender.prefix(), "ahs traffic", transcript)
    }

    pub fn into_master(self, client: Option<&SharedSecret>) -> MasterSecret {
        MasterSecret(self.0.next(client))
    }
}

/// MS. Unlike in RFC 8446 the Finished keys come from here: only this stage depends on the
/// client's secret key.
pub(crate) struct MasterSecret(Prk);

impl MasterSecret {
    pub fn traffic(&self, sender: Side, transcript: &Digest) -> TrafficSecret {
        self.0.traffic(sender.prefix(), "ap traffic", transcript)
    }

    pub fn finished(&self, sender: Side, transcript: &Digest) -> Digest {
        self.mac(sender, transcript).finalize().into_bytes().into()
    }

    pub fn verify(&self, sender: Side, transcript: &Digest, tag: &Digest) -> Result<(), Error> {
        self.mac(sender, transcript).verify_slice(tag).map_err(|_| Error::BadFinished)
    }

    fn mac(&self, sender: Side, transcript: &Digest) -> Hmac<Sha256> {
        let key: Secret<32> = self.0.expand_label(sender.prefix(), "finished", &[]);
        let mac = Hmac::new_from_slice(key.expose()).expect("HMAC takes keys of any length");
        mac.chain_update(transcript)
    }
}

/// The secret that protects one direction of one stage, as in RFC 8446, section 7.1.
#[derive(Debug, PartialEq, Eq)]
pub struct TrafficSecret(pub(crate) Secret<32>);

impl TrafficSecret {
    /// The ChaCha20-Poly1305 key and IV (RFC 8446, section 7.3).
    pub fn key_and_iv(&self) -> (Secret<32>, Secret<12>) {
        let prk = self.prk();
        (prk.expand_label("", "key", &[]), prk.expand_label("", "iv", &[]))
    }

    /// The secret after a KeyUpdate (RFC 8446, section 7.2).
    pub fn updated(&self) -> Self {
        self.prk().traffic("", "traffic upd", &[])
    }

    fn prk(&self) -> Prk {
        Prk(Box::new(Hkdf::from_prk(self.0.expose()).expect("it is as long as a digest")))
    }
}

/// A keyed HMAC state, which wipes itself. Boxed, so that a move leaves no copy behind.
struct Prk(Box<Hkdf<Sha256>>);

impl Prk {
    /// An absent secret counts as 32 zero bytes.
    fn extract(salt: &[u8], secret: Option<&SharedSecret>) -> Self {
        let mut extract = HkdfExtract::<Sha256>::new(Some(salt));
        for part in secret.map_or([&ZEROS[..], &[]], SharedSecret::expose) {
            extract.input_ikm(part);
        }
        let (mut copy, hkdf) = extract.finalize();
        copy.as_mut_slice().zeroize();
        Self(Box::new(hkdf))
    }

    fn next(self, secret: Option<&SharedSecret>) -> Self {
        let salt: Secret<32> = self.expand_label("", "derived", &*EMPTY_HASH);
        Self::extract(salt.expose(), secret)
    }

    fn traffic(&self, prefix: &str, label: &str, context: &[u8]) -> TrafficSecret {
        TrafficSecret(self.expand_label(prefix, label, context))
    }

    /// `HKDF-Expand-Label` (RFC 8446, section 7.1) for the label `prefix ‖ label`.
    fn expand_label<const N: usize>(&self, prefix: &str, label: &str, context: &[u8]) -> Secret<N> {
        const PROTOCOL: &[u8] = b"tls13 ";
        let info: [&[u8]; 7] = [
            &(N as u16).to_be_bytes(),
            &[(PROTOCOL.len() + prefix.len() + label.len()) as u8],
            PROTOCOL,
            prefix.as_bytes(),
            label.as_bytes(),
            &[context.len() as u8],
            context,
        ];
        let mut output = Zeroizing::new([0; N]);
        self.0.expand_multi_info(&info, &mut *output).expect("no output is longer than a digest");
        Secret::copy_of(&output)
    }
}
