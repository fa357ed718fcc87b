//! What every protocol's connections are made with.

use kwaay_kemtls::{Kem, Scheme};
use kwaay_primitives::kem::Kem as PostQuantum;

pub const HOST: &str = "example.org";

/// Whether its public key fits into a hello. Classic McEliece's can only be pre-distributed.
pub fn can_travel(kem: Kem) -> bool {
    kem.public_key_len() <= usize::from(u16::MAX)
}

/// The ML-KEM and ML-DSA of `kem`'s security level.
pub fn level(kem: Kem) -> (PostQuantum, Scheme) {
    match kem.post_quantum().level() {
        ..=2 => (PostQuantum::ml_kem_512(), Scheme::ml_dsa_44()),
        3 => (PostQuantum::ml_kem_768(), Scheme::ml_dsa_65()),
        4.. => (PostQuantum::ml_kem_1024(), Scheme::ml_dsa_87()),
    }
}
