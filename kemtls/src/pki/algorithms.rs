//! How certificates and key files name algorithms.

use kwaay_primitives::kem as pq;
use rustls_pki_types::{InvalidSignature, SignatureVerificationAlgorithm, alg_id};
use x509_cert::der::asn1::{Any, BitString, ObjectIdentifier, Utf8StringRef};
use x509_cert::der::{self, Decode};
use x509_cert::{AlgorithmIdentifier, SubjectPublicKeyInfo};

use crate::{Kem, Scheme};

/// A key of the KEM named in the parameters. This arc is derived from a random UUID.
const NAMED_KEM: ObjectIdentifier =
    oid("1.2.840.113556.1.8000.2554.17809.20233.61165.17076.43426.15542500.7051409.1");

/// The SHA-256 digest of a `SubjectPublicKeyInfo` that travels beside the certificate.
pub(super) const DETACHED_KEY: ObjectIdentifier =
    oid("1.2.840.113556.1.8000.2554.17809.20233.61165.17076.43426.15542500.7051409.2");

const ML_KEM: [(fn() -> pq::Kem, ObjectIdentifier); 3] = [
    (pq::Kem::ml_kem_512, oid("2.16.840.1.101.3.4.4.1")),
    (pq::Kem::ml_kem_768, oid("2.16.840.1.101.3.4.4.2")),
    (pq::Kem::ml_kem_1024, oid("2.16.840.1.101.3.4.4.3")),
];

pub(super) static ML_DSA: [MlDsa; 3] = [
    MlDsa { scheme: Scheme::ml_dsa_44, id: alg_id::ML_DSA_44 },
    MlDsa { scheme: Scheme::ml_dsa_65, id: alg_id::ML_DSA_65 },
    MlDsa { scheme: Scheme::ml_dsa_87, id: alg_id::ML_DSA_87 },
];

const fn oid(dotted: &str) -> ObjectIdentifier {
    ObjectIdentifier::new_unwrap(dotted)
}

/// NIST's identifier for pure ML-KEM, and ours for the rest.
pub(super) fn kem_identifier(kem: Kem) -> AlgorithmIdentifier {
    if let Some(&(_, oid)) = ML_KEM.iter().find(|(pq, _)| kem == Kem::pure(pq())) {
        return AlgorithmIdentifier { oid, parameters: None };
    }
    let name = kem.to_string();
    let name = Utf8StringRef::new(&name).and_then(|name| Any::encode_from(&name));
    AlgorithmIdentifier { oid: NAMED_KEM, parameters: Some(name.expect("names are short")) }
}

pub(super) fn identified_kem(identifier: &AlgorithmIdentifier) -> Option<Kem> {
    Kem::all().find(|&kem| kem_identifier(kem) == *identifier)
}

pub(super) fn key_info(
    algorithm: AlgorithmIdentifier,
    key: &[u8],
) -> der::Result<SubjectPublicKeyInfo> {
    Ok(SubjectPublicKeyInfo { algorithm, subject_public_key: BitString::from_bytes(key)? })
}

/// One parameter set of ML-DSA, as webpki needs it.
#[derive(Debug)]
pub(super) struct MlDsa {
    pub scheme: fn() -> Scheme,
    id: rustls_pki_types::AlgorithmIdentifier,
}

impl MlDsa {
    pub fn of_scheme(scheme: Scheme) -> Option<&'static Self> {
        ML_DSA.iter().find(|set| (set.scheme)() == scheme)
    }

    pub fn identified(identifier: &AlgorithmIdentifier) -> Option<&'static Self> {
        ML_DSA.iter().find(|set| set.identifier() == *identifier)
    }

    pub fn identifier(&self) -> AlgorithmIdentifier {
        let oid = ObjectIdentifier::from_der(&self.id).expect("ML-DSA has no parameters");
        AlgorithmIdentifier { oid, parameters: None }
    }
}

impl SignatureVerificationAlgorithm for MlDsa {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let key = (self.scheme)().verifying_key(public_key);
        key.and_then(|key| key.verify(message, signature)).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> rustls_pki_types::AlgorithmIdentifier {
        self.id
    }

    fn signature_alg_id(&self) -> rustls_pki_types::AlgorithmIdentifier {
        self.id
    }
}
