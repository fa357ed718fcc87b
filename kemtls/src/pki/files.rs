//! PEM, PKCS #8, and the files that hold them.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::path::Path;

use pkcs8::PrivateKeyInfoRef;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use x509_cert::AlgorithmIdentifier;
use x509_cert::der::asn1::OctetStringRef;
use x509_cert::der::pem::{self, LineEnding};
use x509_cert::der::referenced::OwnedToRef;
use x509_cert::der::{self, Decode, Encode};
use zeroize::Zeroizing;

use crate::SetupError;

pub(super) const CERTIFICATE: &str = "CERTIFICATE";
pub(super) const PUBLIC_KEY: &str = "PUBLIC KEY";
const PRIVATE_KEY: &str = "PRIVATE KEY";

/// Twice the largest certificate, which is Classic McEliece's.
const MAX_FILE_LEN: u64 = 4 << 20;

pub(super) fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_string(label, LineEnding::LF, der).expect("the label is valid")
}

/// The PEM blocks of one type in `text`. Editors' byte order marks and indents do no harm.
pub(super) fn blocks<T: PemObject>(label: &'static str, text: &str) -> Result<Vec<T>, SetupError> {
    let mut clean = Zeroizing::new(String::with_capacity(text.len() + 1));
    clean.extend(text.lines().flat_map(|line| [line.trim_start_matches('\u{feff}').trim(), "\n"]));
    T::pem_slice_iter(clean.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| SetupError::Pem(label))
}

pub(super) fn first_certificate(text: &str) -> Result<CertificateDer<'static>, SetupError> {
    blocks(CERTIFICATE, text)?.into_iter().next().ok_or(SetupError::Pem(CERTIFICATE))
}

/// PKCS #8 around an inner OCTET STRING, which is the `expandedKey` form of ML-KEM and ML-DSA.
pub(super) fn key_to_pem(algorithm: &AlgorithmIdentifier, key: &[u8]) -> Zeroizing<String> {
    let encode = || -> der::Result<_> {
        let inner = Zeroizing::new(OctetStringRef::new(key)?.to_der()?);
        PrivateKeyInfoRef::new(algorithm.owned_to_ref(), OctetStringRef::new(&inner)?).to_der()
    };
    let der = Zeroizing::new(encode().expect("keys are far below DER's limit"));
    Zeroizing::new(to_pem(PRIVATE_KEY, &der))
}

/// Reads what [`key_to_pem`] wrote for `algorithm`.
pub(super) fn key_from_pem(
    algorithm: &AlgorithmIdentifier,
    text: &str,
) -> Result<Zeroizing<Vec<u8>>, SetupError> {
    let keys = Zeroizing::new(blocks::<PrivatePkcs8KeyDer>(PRIVATE_KEY, text)?);
    let der = keys.first().ok_or(SetupError::Pem(PRIVATE_KEY))?.secret_pkcs8_der();
    let info = PrivateKeyInfoRef::from_der(der).map_err(|_| SetupError::Pem(PRIVATE_KEY))?;
    match <&OctetStringRef>::from_der(info.private_key.as_bytes()) {
        Ok(key) if info.algorithm == algorithm.owned_to_ref() => {
            Ok(Zeroizing::new(key.as_bytes().into()))
        }
        _ => Err(SetupError::KeyMismatch),
    }
}

/// Parses the text in `path`, and names the file in any error.
pub(super) fn load<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, SetupError>,
) -> Result<T, SetupError> {
    in_file(path, || {
        let file = File::open(path)?;
        // Sized in advance, so that growing leaves no copy of a key behind.
        let len = file.metadata()?.len().min(MAX_FILE_LEN);
        let mut bytes = Zeroizing::new(Vec::with_capacity(len as usize + 1));
        if file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_LEN {
            return Err(SetupError::Invalid("too large for a key or certificate".into()));
        }
        parse(str::from_utf8(&bytes).map_err(|_| SetupError::Invalid("not PEM text".into()))?)
    })
}

/// Writes both files or neither, and replaces none.
pub(super) fn save_pair(certificate: (&Path, &str), key: (&Path, &str)) -> Result<(), SetupError> {
    create(key, 0o600)?;
    create(certificate, 0o644).inspect_err(|_| drop(fs::remove_file(key.0)))
}

fn create((path, text): (&Path, &str), _unix_mode: u32) -> Result<(), SetupError> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, _unix_mode);
    in_file(path, || {
        let mut file = options.write(true).create_new(true).open(path)?;
        let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
        Ok(written.inspect_err(|_| drop(fs::remove_file(path)))?)
    })
}

fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T, SetupError>) -> Result<T, SetupError> {
    work().map_err(|cause| SetupError::File { path: path.into(), cause: Box::new(cause) })
}
