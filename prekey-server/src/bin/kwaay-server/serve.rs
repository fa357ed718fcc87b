use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use kwaay_server::{Acceptor, Api, Limits, Location, Options, Server, Service, Tls, WakeUrl};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

const DEFAULT_LISTEN: ([u8; 4], u16) = ([127, 0, 0, 1], 8470);

/// Descriptors kept back from clients, for the database, the listeners and the wake URL.
const SPARE_FILES: u64 = 128;

#[derive(Args)]
pub struct Serve {
    /// The address for HTTP; beyond loopback it needs TLS or --behind-proxy [default: 127.0.0.1:8470]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Serve HTTPS with this PEM certificate chain; a renewed one loads by itself
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A proxy in front does the TLS, and its X-Forwarded-For is trusted
    #[arg(long)]
    behind_proxy: bool,
    /// With --behind-proxy, how many proxies in a row append to X-Forwarded-For [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..))]
    proxy_hops: Option<u8>,
    #[cfg(feature = "kemtls")]
    #[command(flatten)]
    kemtls: crate::kemtls::Listener,
    /// Let anyone register, even beyond loopback or behind a proxy
    #[arg(long)]
    open_registration: bool,
    /// Ask for an invite code, even on loopback
    #[arg(long)]
    require_invite: bool,
    /// Serve Prometheus metrics at /metrics on this address
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
    /// POST the recipient's address here whenever a mailbox gets an envelope
    #[arg(long, value_name = "URL")]
    // Parsed later, since clap would repeat a bad one with its password.
    wake_url: Option<String>,
    /// Keep files in this S3-compatible bucket, which the usual AWS_* variables lead to
    #[cfg(feature = "s3")]
    #[arg(long, value_name = "s3://BUCKET/FOLDER")]
    file_bucket: Option<String>,
    /// The most connections to PostgreSQL
    #[arg(long, value_name = "N", default_value_t = Options::default().database_connections)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    database_connections: u32,
    /// The longest that a statement may take on PostgreSQL
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = timeout)]
    database_timeout: Duration,
    /// How much goes to standard error: off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    #[command(flatten)]
    limits: Limits,
}

/// An address to serve the API on, and how its connections are secured.
pub struct Door {
    pub scheme: &'static str,
    pub address: SocketAddr,
    pub acceptor: Option<Box<dyn Acceptor>>,
}

impl Serve {
    pub async fn run(mut self, database: Location) -> Result<()> {
        start_logging(self.log_level);
        let doors = self.doors()?;
        let require_invite = self.needs_invite(&doors)?;
        let proxies = self.proxies()?;
        self.limits.connections = raise_file_limit(self.limits.connections)?;
        let mut options = Options::default();
        options.limits = self.limits;
        options.require_invite = require_invite;
        options.database_connections = self.database_connections;
        options.database_timeout = self.database_timeout;
        options.wake = self.wake_url.map(|url| url.parse().and_then(WakeUrl::start)).transpose()?;
        #[cfg(feature = "s3")]
        {
            options.bucket = self.file_bucket.as_deref().map(open_bucket).transpose()?;
        }
        let shutdown = shutdown_signal()?;
        let service = Service::open(database.clone(), options).await?;
        service.serve_alone().await?;

        let mut server = Server::new(Api::new(service.clone()).behind_proxies(proxies));
        let mut lines = Vec::new();
        for Door { scheme, address, acceptor } in doors {
            let bound = server.listen(address, acceptor).with_context(|| cannot_listen(address))?;
            lines.push(format!("listening on {scheme}://{bound}"));
        }
        if let Some(address) = self.metrics_listen {
            let bound =
                server.listen_for_metrics(address).with_context(|| cannot_listen(address))?;
            lines.push(format!("metrics on http://{bound}/metrics"));
        }
        // A server whose standard output is closed still serves.
        _ = writeln!(io::stdout(), "{}", lines.join("\n"));
        tracing::info!(%database, require_invite, "serving");
        server.run(shutdown).await;
        tracing::info!("stopped");
        Ok(service.check_version()?)
    }

    fn proxies(&self) -> Result<usize> {
        ensure!(
            self.behind_proxy || self.proxy_hops.is_none(),
            "--proxy-hops needs --behind-proxy"
        );
        Ok(self.proxy_hops.unwrap_or(self.behind_proxy.into()).into())
    }

    fn doors(&self) -> Result<Vec<Door>> {
        #[cfg(feature = "kemtls")]
        {
            let with_http = self.listen.is_some() || self.tls_cert.is_some();
            if let Some(door) = self.kemtls.door(with_http, self.behind_proxy)? {
                let http = with_http.then(|| self.http_door()).transpose()?;
                return Ok(http.into_iter().chain([door]).collect());
            }
        }
        Ok(vec![self.http_door()?])
    }

    fn http_door(&self) -> Result<Door> {
        let address = self.listen.unwrap_or(DEFAULT_LISTEN.into());
        let Some((chain, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else {
            ensure!(
                is_loopback(address) || self.behind_proxy,
                "{address} is not a loopback address, so tokens would travel in the clear; \
                 add --tls-cert and --tls-key, or --behind-proxy if a proxy does the TLS"
            );
            return Ok(Door { scheme: "http", address, acceptor: None });
        };
        let tls = Box::new(Tls::from_files(chain, key)?);
        Ok(Door { scheme: "https", address, acceptor: Some(tls) })
    }

    fn needs_invite(&self, doors: &[Door]) -> Result<bool> {
        ensure!(
            !(self.open_registration && self.require_invite),
            "--open-registration and --require-invite contradict each other; give one"
        );
        let exposed = self.behind_proxy || doors.iter().any(|door| !is_loopback(door.address));
        Ok(self.require_invite || (exposed && !self.open_registration))
    }
}

/// A bucket that is down must not keep messages from flowing, so its check only logs.
#[cfg(feature = "s3")]
fn open_bucket(url: &str) -> Result<kwaay_server::Bucket> {
    let settings = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let bucket = kwaay_server::Bucket::s3(url, settings)?;
    let checked = bucket.clone();
    tokio::spawn(async move { checked.check().await.inspect_err(|error| tracing::error!(%error)) });
    Ok(bucket)
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.trim().to_socket_addrs().ok();
    let first = found.and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    first.ok_or("expected a host and a port, such as 127.0.0.1:8470")
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text.trim()).ok().filter(|time| time.as_secs() > 0);
    time.ok_or("expected a second or more with its unit, such as 10s")
}

fn cannot_listen(address: SocketAddr) -> String {
    format!("cannot listen on {address}")
}

/// JSON lines. Libraries get no further than warnings: below that they may log what clients send.
fn start_logging(level: LevelFilter) {
    let filter = Targets::new()
        .with_default(level.min(Level::WARN.into()))
        .with_target("kwaay_server", level);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(io::stderr);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(filter).init();
}

/// Returns how many connections the process's limit on open files leaves room for.
fn raise_file_limit(connections: usize) -> Result<usize> {
    let files = rlimit::increase_nofile_limit(connections as u64 + SPARE_FILES)
        .context("cannot read or raise the limit on open files")?;
    let room = files.saturating_sub(SPARE_FILES).max(files / 2).min(connections as u64) as usize;
    if room < connections {
        tracing::warn!(connections = room, "the limit on open files lowers --connections");
    }
    Ok(room)
}

#[cfg(unix)]
fn shutdown_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn shutdown_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    /// Nothing is bound.
    fn parse(flags: &str) -> Result<Serve> {
        let command = Serve::augment_args(Command::new("serve")).no_binary_name(true);
        Ok(Serve::from_arg_matches(&command.get_matches_from(flags.split_whitespace()))?)
    }

    fn needs_invite(flags: &str) -> Result<bool> {
        let serve = parse(flags)?;
        serve.needs_invite(&serve.doors()?)
    }

    #[test]
    #[cfg(feature = "kemtls")]
    fn kemtls_is_the_only_door_unless_another_is_asked_for() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().display();
        let certify = format!("kwaay-server certify localhost --folder {path}");
        crate::run(clap::Parser::parse_from(certify.split(' '))).unwrap();
        let key = format!("--kemtls-key {path}/server.key");
        let mutual = format!("{key} --kemtls-client-ca {path}/authority.pem");
        let schemes = |flags: String| -> Result<Vec<_>> {
            Ok(parse(&flags)?.doors()?.iter().map(|door| door.scheme).collect())
        };
        for (flags, expected) in [
            (key.clone(), &["kemtls"][..]),
            (mutual.clone(), &["kemtls"]),
            (format!("{key} --listen [::1]:1"), &["http", "kemtls"]),
            (format!("{mutual} --listen [::1]:1 --allow-uncertified"), &["http", "kemtls"]),
        ] {
            assert_eq!(schemes(flags).unwrap(), expected);
        }
        for (flags, cause) in [
            (format!("{mutual} --listen [::1]:1"), "--allow-uncertified"),
            (format!("{mutual} --tls-cert a --tls-key b"), "--allow-uncertified"),
            (format!("{key} --behind-proxy"), "X-Forwarded-For"),
            (format!("{key} --listen 0.0.0.0:1"), "in the clear"),
        ] {
            assert!(schemes(flags).unwrap_err().to_string().contains(cause));
        }
        assert!(!needs_invite(&key).unwrap());
        assert!(needs_invite(&format!("{key} --kemtls-listen 0.0.0.0:1")).unwrap());
    }

    #[test]
    fn beyond_loopback_it_needs_tls_or_a_proxy_and_invites() {
        for local in ["", "--listen [::1]:1", "--listen [::ffff:127.0.0.2]:1"] {
            assert!(!needs_invite(local).unwrap());
        }
        let folder = tempfile::tempdir().unwrap();
        let (file, made) = (folder.path().join("both.pem"), rcgen::generate_simple_self_signed([]));
        let made = made.unwrap();
        std::fs::write(&file, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
        let tls = format!("--tls-cert {0} --tls-key {0}", file.display());
        for public in ["--listen 0.0.0.0:1", "--listen [::]:1"] {
            assert!(needs_invite(public).unwrap_err().to_string().contains("--tls-cert"));
            for guard in ["--behind-proxy", &tls] {
                assert!(needs_invite(&format!("{public} {guard}")).unwrap());
                assert!(!needs_invite(&format!("{public} {guard} --open-registration")).unwrap());
            }
        }
    }
}
