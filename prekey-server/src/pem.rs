//! PEM files as people save them.

use std::io;
use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// A file without byte-order marks, each of which would hide the section after it.
pub(crate) fn read(file: &Path) -> io::Result<Vec<u8>> {
    Ok(String::from_utf8_lossy(&std::fs::read(file)?).replace('\u{feff}', "").into())
}

/// All of a file's certificates, unless it has none or is damaged.
pub(crate) fn certificates(file: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(file).collect::<Result<_, _>>().ok()?;
    (!all.is_empty()).then_some(all)
}
