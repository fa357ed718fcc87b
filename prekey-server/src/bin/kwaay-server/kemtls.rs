//! The `certify` command, and the flags of the KEMTLS listener.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use kwaay_core::Name;
use kwaay_kemtls::{Authority, Credentials, Kem, Scheme, Validity};
use kwaay_server::Kemtls;

use crate::serve::{Door, address};

const DEFAULT_LISTEN: ([u8; 4], u16) = ([127, 0, 0, 1], 8471);

/// An authority's own dates are not checked, so this only has to outlast what it issues.
const MAX_DAYS: u32 = 36_500;

#[derive(Args)]
pub struct Listener {
    /// Serve KEMTLS with this server.key from `certify`; a replaced one loads by itself. HTTP is
    /// then served only if --listen or --tls-cert is given
    #[arg(long, value_name = "FILE")]
    kemtls_key: Option<PathBuf>,
    /// The address for KEMTLS [default: 127.0.0.1:8471]
    #[arg(long, value_name = "HOST:PORT", value_parser = address, requires = "kemtls_key")]
    kemtls_listen: Option<SocketAddr>,
    /// Require of each KEMTLS client a certificate from the authority in this file
    #[arg(long, value_name = "FILE", requires = "kemtls_key")]
    kemtls_client_ca: Option<PathBuf>,
    /// Allow HTTP or HTTPS beside --kemtls-client-ca, although they ask for no client certificate
    #[arg(long)]
    allow_uncertified: bool,
}

impl Listener {
    /// The KEMTLS door, if one is asked for and goes with the other settings.
    pub fn door(&self, beside_http: bool, behind_proxy: bool) -> Result<Option<Door>> {
        let Some(key) = &self.kemtls_key else { return Ok(None) };
        ensure!(
            !behind_proxy,
            "no proxy reads KEMTLS, so clients could forge the X-Forwarded-For that --behind-proxy \
             trusts; leave out --behind-proxy or --kemtls-key"
        );
        ensure!(
            !beside_http || self.kemtls_client_ca.is_none() || self.allow_uncertified,
            "--kemtls-client-ca requires client certificates, but the HTTP listener would ask for \
             none; leave out --listen and --tls-cert, or add --allow-uncertified"
        );
        let acceptor = Box::new(Kemtls::from_files(key, self.kemtls_client_ca.as_deref())?);
        let address = self.kemtls_listen.unwrap_or(DEFAULT_LISTEN.into());
        Ok(Some(Door { scheme: "kemtls", address, acceptor: Some(acceptor) }))
    }
}

#[derive(Args)]
pub struct Certify {
    /// The DNS names and IP addresses by which clients reach the server
    #[arg(value_name = "HOST", value_delimiter = ',', required_unless_present = "client")]
    hosts: Vec<String>,
    /// Certify a client of this name instead
    #[arg(long, value_name = "NAME", conflicts_with = "hosts")]
    client: Option<Name>,
    /// Where the authority is, or is made, and where the new key goes
    #[arg(long, value_name = "DIR", default_value = "kemtls-keys")]
    folder: PathBuf,
    /// The new key's KEM: ML-KEM-512, -768 or -1024, with X25519+ in front for a hybrid
    #[arg(long, default_value_t)]
    kem: Kem,
    /// How long the certificate lasts. It cannot be revoked sooner
    #[arg(long, value_name = "N", default_value_t = 90)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_DAYS)))]
    days: u32,
}

impl Certify {
    pub fn run(self) -> Result<()> {
        let now = SystemTime::now();
        let [public, secret] = ["authority.pem", "authority.key"].map(|f| self.folder.join(f));
        // Half an authority is an error: a new one would lock every client out.
        let exists = public.exists() || secret.exists();
        let authority = if exists {
            Authority::load(&public, &secret).context("cannot use the existing authority")?
        } else {
            let validity = Validity::days_from(now, MAX_DAYS)?;
            Authority::generate("K-Waay authority", Scheme::ml_dsa_65(), validity)?
        };
        let validity = Validity::days_from(now, self.days)?;
        let (credentials, file, flag) = match &self.client {
            Some(name) => (
                authority.issue_client(name.as_str(), self.kem, validity)?,
                format!("client-{name}.key"),
                "kwaay --client-key",
            ),
            None => (
                authority.issue_server(&self.hosts, self.kem, validity)?,
                "server.key".into(),
                "serve --kemtls-key",
            ),
        };
        if !exists {
            let folder = self.folder.display();
            private_folder(&self.folder).with_context(|| format!("cannot make {folder}"))?;
            authority.save(&public, &secret)?;
        }
        let file = self.folder.join(file);
        let replaced = file.exists();
        replace(&self.folder, &file, &credentials)
            .with_context(|| format!("cannot write {}", file.display()))?;

        let until = humantime::format_rfc3339_seconds(credentials.certificate().not_after());
        let mut out = io::stdout();
        let verb = if exists { "kept" } else { "made" };
        writeln!(out, "{verb} the authority {} (public; for kwaay --ca)", public.display())?;
        let verb = if replaced { "replaced" } else { "made" };
        Ok(writeln!(out, "{verb} {} (secret; for {flag}), valid until {until}", file.display())?)
    }
}

fn private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Certificate and key share a file, so that one rename replaces both. Only its owner can read it.
fn replace(folder: &Path, path: &Path, credentials: &Credentials) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(credentials.to_pem().as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
