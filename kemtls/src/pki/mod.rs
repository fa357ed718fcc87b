//! X.509 certificates with a KEM key as subject, signed directly by an ML-DSA authority.

mod algorithms;
mod authority;
mod certificate;
mod credentials;
mod files;
mod roots;
mod signer;
mod validity;

pub use authority::Authority;
pub use certificate::Certificate;
pub use credentials::Credentials;
pub use roots::Roots;
pub use validity::Validity;

use rustls_pki_types::ServerName;

use crate::Error;

/// Reads a DNS name or an IP address, also as URLs write them: `[::1]`, `Example.org.`.
pub(crate) fn parse_name(name: &str) -> Result<ServerName<'static>, Error> {
    let bare = name.trim();
    let bare = bare.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(bare);
    let bare = bare.strip_suffix('.').unwrap_or(bare);
    bare.to_ascii_lowercase().try_into().map_err(|_| Error::InvalidName(name.into()))
}
