use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rustls_pki_types::{CertificateDer, ServerName};
use sha2::{Digest as _, Sha256};
use x509_cert::AlgorithmIdentifier;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::asn1::{Any, Ia5String, Utf8StringRef};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{self, Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages, SubjectAltName,
};
use x509_cert::name::{Name, RdnSequence};
use zeroize::Zeroizing;

use super::algorithms::{DETACHED_KEY, MlDsa, kem_identifier, key_info};
use super::roots::authority_algorithm;
use super::signer::{Signer, extension};
use super::{files, parse_name};
use crate::{Certificate, Credentials, Kem, Roots, Scheme, SetupError, Validity};

/// The longest key inside a certificate. With [`MAX_NAMES`], it keeps certificates below the
/// 64 KiB that webpki reads.
const MAX_EMBEDDED_KEY_LEN: usize = 24 * 1024;
const MAX_NAMES: usize = 100;

/// `ub-common-name` of RFC 5280.
const MAX_COMMON_NAME_CHARS: usize = 64;

/// An ML-DSA key that issues certificates. Keep it away from the server, which does not need it.
pub struct Authority {
    signer: Signer,
    certificate: CertificateDer<'static>,
    roots: Roots,
}

impl Authority {
    /// Makes a key and a self-signed certificate. `scheme` must be one of ML-DSA's.
    pub fn generate(name: &str, scheme: Scheme, validity: Validity) -> Result<Self, SetupError> {
        let algorithm = MlDsa::of_scheme(scheme).ok_or_else(|| {
            SetupError::Invalid(format!("an authority signs with ML-DSA, not {scheme:?}"))
        })?;
        let (key, public) = scheme.generate();
        let public = key_info(algorithm.identifier(), public.as_bytes())?;
        let signer = Signer { name: common_name(name)?, key, public };
        let extensions = vec![
            extension(true, &BasicConstraints { ca: true, path_len_constraint: Some(0) })?,
            extension(true, &KeyUsage(KeyUsages::KeyCertSign.into()))?,
        ];
        let der =
            signer.certify(signer.name.clone(), signer.public.clone(), validity, extensions)?;
        Self::new(signer, der.into())
    }

    /// Reads both parts, and checks that they belong together.
    pub fn from_pem(certificate: &str, key: &str) -> Result<Self, SetupError> {
        Self::with_key(authority_certificate(certificate)?, key)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self, SetupError> {
        let certificate = files::load(certificate.as_ref(), authority_certificate)?;
        files::load(key.as_ref(), |key| Self::with_key(certificate, key))
    }

    /// Writes two new PEM files, the key for its owner only. It never replaces a file.
    pub fn save(
        &self,
        certificate: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<(), SetupError> {
        let certificate = (certificate.as_ref(), &*self.certificate_pem());
        files::save_pair(certificate, (key.as_ref(), &self.key_pem()))
    }

    /// The public part, for [`Roots::from_pem`].
    pub fn certificate_pem(&self) -> String {
        files::to_pem(files::CERTIFICATE, &self.certificate)
    }

    /// The signing key as unencrypted PKCS #8.
    pub fn key_pem(&self) -> Zeroizing<String> {
        files::key_to_pem(&self.signer.public.algorithm, self.signer.key.export())
    }

    /// Trust in this authority alone.
    pub fn roots(&self) -> Roots {
        self.roots.clone()
    }

    /// Makes a server's key and certifies it for `names`: 1 to 100 DNS names or IP addresses.
    pub fn issue_server(
        &self,
        names: &[impl AsRef<str>],
        kem: Kem,
        validity: Validity,
    ) -> Result<Credentials, SetupError> {
        if !(1..=MAX_NAMES).contains(&names.len()) {
            return Err(SetupError::Invalid(format!("a server needs 1 to {MAX_NAMES} names")));
        }
        let names =
            names.iter().map(|name| general_name(name.as_ref())).collect::<Result<_, _>>()?;
        let names = extension(false, &SubjectAltName(names))?;
        let extensions = vec![role(rfc5280::ID_KP_SERVER_AUTH)?, names];
        self.issue("KEMTLS server", kem, validity, extensions, MAX_EMBEDDED_KEY_LEN)
    }

    /// Makes a client's key and certifies it. Servers see `name` as its common name.
    pub fn issue_client(
        &self,
        name: &str,
        kem: Kem,
        validity: Validity,
    ) -> Result<Credentials, SetupError> {
        let extensions = vec![role(rfc5280::ID_KP_CLIENT_AUTH)?];
        self.issue(name, kem, validity, extensions, MAX_EMBEDDED_KEY_LEN)
    }

    fn issue(
        &self,
        name: &str,
        kem: Kem,
        validity: Validity,
        mut extensions: Vec<Extension>,
        max_embedded: usize,
    ) -> Result<Credentials, SetupError> {
        let name = common_name(name)?;
        let (key, public) = kem.generate();
        let mut public = key_info(kem_identifier(kem), &public.to_bytes())?;
        let mut detached = Vec::new();
        if kem.public_key_len() > max_embedded {
            detached = public.to_der()?;
            let algorithm = AlgorithmIdentifier { oid: DETACHED_KEY, parameters: None };
            public = key_info(algorithm, &Sha256::digest(&detached))?;
        }
        extensions.push(extension(true, &KeyUsage(KeyUsages::KeyEncipherment.into()))?);
        let bytes = [self.signer.certify(name, public, validity, extensions)?, detached].concat();
        Ok(Credentials { certificate: Certificate::from_bytes(&bytes)?, key: Arc::new(key) })
    }

    fn new(signer: Signer, certificate: CertificateDer<'static>) -> Result<Self, SetupError> {
        let roots = Roots::from_certificates(std::slice::from_ref(&certificate))?;
        Ok(Self { signer, certificate, roots })
    }

    fn with_key(certificate: CertificateDer<'static>, pem: &str) -> Result<Self, SetupError> {
        let x509 = x509_cert::Certificate::from_der(&certificate)?;
        let scheme = (authority_algorithm(&x509)?.scheme)();
        let public = x509.tbs_certificate().subject_public_key_info().clone();
        let bytes = files::key_from_pem(&public.algorithm, pem)?;
        let verifier = scheme.verifying_key(public.subject_public_key.raw_bytes());
        let key =
            verifier.and_then(|key| key.signing_key(&bytes)).or(Err(SetupError::KeyMismatch))?;
        let name = x509.tbs_certificate().subject().clone();
        Self::new(Signer { name, key, public }, certificate)
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Authority({})", self.signer.name)
    }
}

fn authority_certificate(pem: &str) -> Result<CertificateDer<'static>, SetupError> {
    let der = files::first_certificate(pem)?;
    authority_algorithm(&x509_cert::Certificate::from_der(&der)?)?;
    Ok(der)
}

/// Built from its parts, so that no character in `name` has a meaning.
fn common_name(name: &str) -> Result<Name, SetupError> {
    let name = name.trim();
    let chars = name.chars().count();
    if !(1..=MAX_COMMON_NAME_CHARS).contains(&chars) || name.contains(char::is_control) {
        return Err(SetupError::Invalid(format!(
            "the name {name:?} must have 1 to {MAX_COMMON_NAME_CHARS} printable characters"
        )));
    }
    let value = Any::encode_from(&Utf8StringRef::new(name)?)?;
    let mut sequence = RdnSequence::default();
    sequence.push(vec![AttributeTypeAndValue { oid: rfc4519::CN, value }].try_into()?);
    Ok(Name::hazmat_from_rdn_sequence(sequence))
}

fn general_name(name: &str) -> Result<GeneralName, SetupError> {
    Ok(match parse_name(name).map_err(|error| SetupError::Invalid(error.to_string()))? {
        ServerName::IpAddress(address) => std::net::IpAddr::from(address).into(),
        name => GeneralName::DnsName(Ia5String::new(&*name.to_str())?),
    })
}

fn role(purpose: ObjectIdentifier) -> der::Result<Extension> {
    extension(false, &ExtendedKeyUsage(vec![purpose]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_detached_key_is_bound_to_its_certificate() {
        let now = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000);
        let validity = Validity::days_from(now, 1).unwrap();
        let authority = Authority::generate("Test", Scheme::ml_dsa_44(), validity).unwrap();
        let issue = || authority.issue("alice", Kem::default(), validity, vec![], 0).unwrap();
        let (ours, other) = (issue(), issue());
        let read = Credentials::from_pem(&ours.certificate.to_pem(), &ours.key_pem()).unwrap();
        assert_eq!(authority.roots().verify_client(read.certificate(), now), Ok(()));

        let x509 = ours.certificate.x509();
        let other_key = &other.certificate.as_bytes()[other.certificate.x509().len()..];
        for bytes in [x509, &[x509, other_key].concat()] {
            let error = Certificate::from_bytes(bytes).unwrap_err();
            assert!(error.to_string().contains("detached key"), "{error}");
        }
    }
}
