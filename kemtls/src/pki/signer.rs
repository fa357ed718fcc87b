//! Signing certificates with `x509-cert`'s builder.

use kwaay_primitives::signature::SigningKey;
use x509_cert::builder::profile::BuilderProfile;
use x509_cert::builder::{self, Builder, CertificateBuilder};
use x509_cert::der::asn1::{BitString, OctetString};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::{self, Document, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{AuthorityKeyIdentifier, SubjectKeyIdentifier};
use x509_cert::name::Name;
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::{self, SubjectPublicKeyInfoRef};
use x509_cert::{AlgorithmIdentifier, SubjectPublicKeyInfo, TbsCertificate};

use crate::{SetupError, Validity};

/// An authority's name and keys, in the shape that `x509-cert`'s builder takes.
pub(super) struct Signer {
    pub name: Name,
    pub key: SigningKey,
    pub public: SubjectPublicKeyInfo,
}

impl Signer {
    pub fn certify(
        &self,
        subject: Name,
        key: SubjectPublicKeyInfo,
        validity: Validity,
        extensions: Vec<Extension>,
    ) -> Result<Vec<u8>, SetupError> {
        let build = || -> builder::Result<_> {
            let profile = Profile { issuer: self.name.clone(), subject, extensions };
            let serial = SerialNumber::generate(&mut rand::rng());
            let mut builder = CertificateBuilder::new(profile, serial, validity.0, key)?;
            let signature = self.key.sign(&builder.finalize(self)?);
            Ok(builder.assemble(BitString::from_bytes(&signature)?, self)?.to_der()?)
        };
        build().map_err(|error| SetupError::Invalid(error.to_string()))
    }
}

impl signature::Keypair for Signer {
    type VerifyingKey = SignerKey;

    fn verifying_key(&self) -> SignerKey {
        SignerKey(self.public.clone())
    }
}

impl spki::DynSignatureAlgorithmIdentifier for Signer {
    fn signature_algorithm_identifier(&self) -> spki::Result<AlgorithmIdentifier> {
        Ok(self.public.algorithm.clone())
    }
}

#[derive(Clone)]
pub(super) struct SignerKey(SubjectPublicKeyInfo);

impl spki::EncodePublicKey for SignerKey {
    fn to_public_key_der(&self) -> spki::Result<Document> {
        Ok(Document::encode_msg(&self.0)?)
    }
}

struct Profile {
    issuer: Name,
    subject: Name,
    extensions: Vec<Extension>,
}

impl BuilderProfile for Profile {
    fn get_issuer(&self, _: &Name) -> Name {
        self.issuer.clone()
    }

    fn get_subject(&self) -> Name {
        self.subject.clone()
    }

    fn build_extensions(
        &self,
        subject: SubjectPublicKeyInfoRef<'_>,
        issuer: SubjectPublicKeyInfoRef<'_>,
        _: &TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        let identifiers = [
            extension(false, &SubjectKeyIdentifier::try_from(subject)?)?,
            extension(false, &AuthorityKeyIdentifier::try_from(issuer)?)?,
        ];
        Ok([&self.extensions[..], &identifiers].concat())
    }
}

pub(super) fn extension<T: AssociatedOid + Encode>(
    critical: bool,
    value: &T,
) -> der::Result<Extension> {
    Ok(Extension { extn_id: T::OID, critical, extn_value: OctetString::new(value.to_der()?)? })
}
