//! Finds the primary among a URL's hosts.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{FuturesUnordered, poll_fn};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_postgres::config::{ChannelBinding, SslNegotiation, TargetSessionAttrs};
use tokio_postgres::{AsyncMessage, Config, Notification};
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, Deadlines, cause};
use super::passfile;
use super::tls::Tls;
use crate::db::url::{Host, Url};
use crate::error::Error;

/// How long a host is tried alone before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(300);

/// A login gets no longer than this, however long a statement may take.
const LONGEST_LOGIN: Duration = Duration::from_secs(10);

/// Every statement of a call has an index, so it is planned once, and a plan made while a table was
/// small must still use it. A commit that a crash can undo could hand a one-time prekey out twice.
/// These are statements and not start-up parameters, which a pooler would refuse.
const SESSION: &str = "SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

/// Which hosts will do.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// Calls need this even to read: a standby that lags would deny a new device's token.
    Primary,
    Any,
}

pub(super) struct Connector {
    /// The quoted schema of the server's tables, once it is known.
    pub schema: Option<String>,
    pub deadlines: Deadlines,
    hosts: Vec<(String, Config)>,
    tls: Tls,
    /// For one host, from its socket to the end of the login.
    patience: Duration,
    /// The host that last worked.
    first: AtomicUsize,
    /// Closes the connections made so far.
    all: Mutex<CancellationToken>,
}

impl Connector {
    pub fn new(url: &Url, statement: Duration) -> Result<Self, String> {
        let (deadlines, tls) = (Deadlines::new(statement), Tls::new(url)?);
        let given = seconds(url, "connect_timeout")?;
        let patience = given.unwrap_or_default().max(deadlines.wait.min(LONGEST_LOGIN));
        let mut common = configure(url)?;
        // A name's further addresses must get their turn.
        common.ssl_mode(tls.mode).connect_timeout(given.unwrap_or(patience / 2));
        let hosts = url.hosts.iter().map(|host| (host.to_string(), at_host(&common, url, host)));
        Ok(Self {
            schema: None,
            deadlines,
            hosts: hosts.collect(),
            tls,
            patience,
            first: 0.into(),
            all: Mutex::default(),
        })
    }

    /// Connects to the first host that fits. `hear` gets the connection's notifications.
    pub async fn connect(
        &self,
        role: Role,
        deadlines: Deadlines,
        hear: impl Fn(Notification) + Clone + Send + 'static,
    ) -> Result<Connection, Error> {
        let (first, count) = (self.first.load(Ordering::Relaxed), self.hosts.len());
        let mut untried = (first..first + count).map(|at| at % count);
        let (mut tries, mut causes) = (FuturesUnordered::new(), Vec::new());
        loop {
            if let Some(at) = untried.next() {
                let tried = timeout(self.patience, self.log_in(at, role, deadlines, hear.clone()));
                tries.push(async move { (at, tried.await) });
            }
            let Ok(ended) = timeout(HEAD_START, tries.next()).await else { continue };
            let (at, tried) = ended.ok_or_else(|| Error::Database(causes.join("; ")))?;
            let cause = match tried {
                Ok(Ok(connection)) => {
                    self.first.store(at, Ordering::Relaxed);
                    connection.set_up(&self.session(deadlines), self.patience).await?;
                    return Ok(connection);
                }
                Ok(Err(error)) => cause(&error),
                Err(_) => format!("it did not answer within {:?}", self.patience),
            };
            causes.push(if count > 1 { format!("{}: {cause}", self.hosts[at].0) } else { cause });
        }
    }

    async fn log_in(
        &self,
        at: usize,
        role: Role,
        deadlines: Deadlines,
        hear: impl Fn(Notification) + Send + 'static,
    ) -> Result<Connection, tokio_postgres::Error> {
        let mut config = self.hosts[at].1.clone();
        config.target_session_attrs(match role {
            Role::Primary => TargetSessionAttrs::ReadWrite,
            Role::Any => TargetSessionAttrs::Any,
        });
        let (client, mut socket) = config.connect(self.tls.connector.clone()).await?;
        let mut all = self.all.lock();
        if all.is_cancelled() {
            *all = CancellationToken::new();
        }
        let own = all.child_token();
        tokio::spawn(own.clone().run_until_cancelled_owned(async move {
            let mut messages = poll_fn(|context| socket.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message {
                    hear(notification);
                }
            }
        }));
        Ok(Connection::new(client, deadlines, own, all.clone()))
    }

    fn session(&self, deadlines: Deadlines) -> String {
        let path = self.schema.as_ref().map(|schema| format!("SET search_path = {schema}"));
        format!("{SESSION}; {}; {}", deadlines.script(), path.unwrap_or_default())
    }
}

/// What is the same for every host.
fn configure(url: &Url) -> Result<Config, String> {
    // The server writes, so it looks for the primary whichever of these is given.
    url.choice("target_session_attrs", &[("any", ()), ("read-write", ()), ("primary", ())])?;
    url.choice("load_balance_hosts", &[("disable", ()), ("random", ())])?;
    url.choice("gssencmode", &[("prefer", ()), ("disable", ())])?;
    let bindings = [
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
        ("disable", ChannelBinding::Disable),
    ];
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    let user = url.get("user").map_or_else(whoami::username, |user| Ok(user.into()));
    let user = user.or(Err("the URL names no user"))?;

    let mut config = Config::new();
    config
        .dbname(url.get("dbname").unwrap_or(&user))
        .user(user)
        .application_name(url.get("application_name").unwrap_or("kwaay-server"))
        .channel_binding(url.choice("channel_binding", &bindings)?)
        .ssl_negotiation(url.choice("sslnegotiation", &negotiations)?)
        .keepalives(url.number("keepalives")? != Some(0))
        .keepalives_idle(seconds(url, "keepalives_idle")?.unwrap_or(Duration::from_secs(30)))
        .keepalives_interval(seconds(url, "keepalives_interval")?.unwrap_or(Duration::from_secs(5)))
        .keepalives_retries(url.number("keepalives_count")?.filter(|&n| n > 0).unwrap_or(3));
    if let Some(millis) = url.number("tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(millis.into()));
    }
    if let Some(options) = url.get("options") {
        config.options(options);
    }
    Ok(config)
}

/// Zero means the default, as it does to libpq.
fn seconds(url: &Url, keyword: &str) -> Result<Option<Duration>, String> {
    Ok(url.number(keyword)?.filter(|&n| n > 0).map(|n| Duration::from_secs(n.into())))
}

fn at_host(common: &Config, url: &Url, host: &Host) -> Config {
    let name = match (&*host.name, host.address) {
        ("", Some(address)) => address.to_string(),
        ("", None) => {
            let has_socket =
                |at: &&str| Path::new(&format!("{at}/.s.PGSQL.{}", host.port)).exists();
            ["/var/run/postgresql", "/tmp"]
                .into_iter()
                .find(has_socket)
                .unwrap_or("localhost")
                .into()
        }
        (name, _) => name.into(),
    };
    let mut config = common.clone();
    config.host(&name).port(host.port);
    if let Some(address) = host.address {
        config.hostaddr(address);
    } else if name.starts_with('/') {
        // As in libpq, a local socket needs no TLS, whatever `sslmode` says.
        config.ssl_mode(tokio_postgres::config::SslMode::Disable);
    }
    let stored = || {
        let name = if host.name.is_empty() && host.address.is_none() { "localhost" } else { &name };
        let login = [name, &host.port.to_string(), common.get_dbname()?, common.get_user()?];
        passfile::look_up(url.get("passfile"), login)
    };
    if let Some(password) = url.get("password").map(String::from).or_else(stored) {
        config.password(password);
    }
    config
}
