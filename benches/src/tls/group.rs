//! Our KEMs as key exchanges for rustls, where it has none of its own.

use kwaay_kemtls::{Kem, SecretKey};
use kwaay_primitives::kem::Kem as PostQuantum;
use rustls::crypto::aws_lc_rs::kx_group;
use rustls::crypto::{ActiveKeyExchange, CompletedKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};

/// From the range for private use (RFC 8446, section 4.2.7). Each side has only one group.
const NAME: NamedGroup = NamedGroup::Unknown(0xfe00);

/// rustls's own group for `kem`, or else ours.
pub fn of(kem: Kem) -> &'static dyn SupportedKxGroup {
    native(kem).unwrap_or_else(|| Box::leak(Box::new(Group(kem))))
}

pub fn native(kem: Kem) -> Option<&'static dyn SupportedKxGroup> {
    let groups = [
        (Kem::pure(PostQuantum::ml_kem_768()), kx_group::MLKEM768),
        (Kem::hybrid(PostQuantum::ml_kem_768()), kx_group::X25519MLKEM768),
        (Kem::pure(PostQuantum::ml_kem_1024()), kx_group::MLKEM1024),
    ];
    groups.into_iter().find_map(|(ours, group)| (ours == kem).then_some(group))
}

#[derive(Debug)]
struct Group(Kem);

impl SupportedKxGroup for Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let (secret, public) = self.0.generate();
        Ok(Box::new(Started { secret, public: public.to_bytes() }))
    }

    fn start_and_complete(&self, key: &[u8]) -> Result<CompletedKeyExchange, Error> {
        let encapsulated = self.0.public_key(key).and_then(|key| key.encapsulate());
        let (shared, pub_key) = encapsulated.or(Err(PeerMisbehaved::InvalidKeyShare))?;
        Ok(CompletedKeyExchange { group: NAME, pub_key, secret: shared.expose().concat().into() })
    }

    fn name(&self) -> NamedGroup {
        NAME
    }
}

struct Started {
    secret: SecretKey,
    public: Vec<u8>,
}

impl ActiveKeyExchange for Started {
    fn complete(self: Box<Self>, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        let shared =
            self.secret.decapsulate(ciphertext).or(Err(PeerMisbehaved::InvalidKeyShare))?;
        Ok(shared.expose().concat().into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        NAME
    }
}
