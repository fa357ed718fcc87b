//! A device's settings, and opening one.

mod enrol;
mod given;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use kwaay_core::{Party, Suite, Threads};
use rand::CryptoRng;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;

use self::given::Given;
use crate::error::Result;
use crate::store::{Clock, Database, Rng, blocking};
use crate::trust::FIRST_DEVICE;
use crate::{Client, StoreError, StoreKey, Transport};

/// Where a new device looks for its server unless it is told.
pub const DEFAULT_SERVER: &str = "http://127.0.0.1:8470";

/// How many one-time prekeys a new device keeps on the server unless it is told.
pub const DEFAULT_POOL: usize = 32;

/// The settings of a device, from [`Client::builder`].
#[must_use]
pub struct Builder {
    folder: PathBuf,
    key: Arc<StoreKey>,
    given: Given,
    transport: Option<Arc<dyn Transport>>,
    invite: String,
    suite: Suite,
    pool: usize,
    inbox_limit: i64,
    threads: Threads,
    clock: Clock,
    rng: Option<Rng>,
}

impl Builder {
    pub(crate) fn new(folder: PathBuf, key: StoreKey) -> Self {
        Self {
            folder,
            key: Arc::new(key),
            given: Given::default(),
            transport: None,
            invite: String::new(),
            suite: Suite::default(),
            pool: DEFAULT_POOL,
            inbox_limit: 256 << 20,
            threads: Threads::One,
            clock: Arc::new(SystemTime::now),
            rng: None,
        }
    }

    /// The server's URL, which is remembered: `https://`, `kemtls://`, or on loopback `http://`.
    pub fn server(mut self, url: impl Into<String>) -> Self {
        self.given.server = Some(url.into());
        self
    }

    /// The certificate, in PEM, of a private authority to trust for the server. It is remembered.
    /// A `kemtls://` server needs one.
    pub fn authority(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.given.authority = Some(pem.into());
        self
    }

    /// A certificate and its secret key, in one PEM text, for a `kemtls://` server that requires
    /// client certificates. It is remembered, encrypted like the device's own keys.
    pub fn client_key(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.given.client_key = Some(pem.into().into());
        self
    }

    /// The app's own way to the server, in place of a URL.
    pub fn transport(self, transport: Arc<dyn Transport>) -> Self {
        Self { transport: Some(transport), ..self }
    }

    /// What the server asks of a new account: an invite code, or the app's own login token.
    pub fn invite(self, invite: impl AsRef<str>) -> Self {
        Self { invite: invite.as_ref().trim().to_owned(), ..self }
    }

    /// The suite of a new device. Everyone who talks to each other needs the same.
    pub fn suite(self, suite: Suite) -> Self {
        Self { suite, ..self }
    }

    /// How many one-time prekeys a new device keeps on the server: 32 unless set, and 0 is allowed.
    pub fn prekeys(self, pool: usize) -> Self {
        Self { pool, ..self }
    }

    /// The bytes of unread and held messages at which fetching pauses: 256 MiB unless set.
    pub fn inbox_limit(self, bytes: u32) -> Self {
        Self { inbox_limit: bytes.max(1).into(), ..self }
    }

    /// How many cores large batches may use: one unless set.
    pub fn threads(self, threads: Threads) -> Self {
        Self { threads, ..self }
    }

    /// A clock in place of the system's.
    pub fn clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// A random generator in place of the system's.
    pub fn rng(self, rng: impl CryptoRng + Send + 'static) -> Self {
        Self { rng: Some(Box::new(rng)), ..self }
    }

    /// Opens the device that is in the folder. It needs no server.
    pub async fn open(mut self) -> Result<Client> {
        let folder = self.folder.clone();
        let database = blocking(move || Database::open(&folder, false)).await?;
        let client = self.unlock(database, None).await?;
        // A device that waits to be linked is confirmed by its first sync, any other by `register`.
        let registered = client.store.transact(|tx| tx.is_registered()).await?;
        if client.address().device == FIRST_DEVICE && !registered {
            return Err(StoreError::Missing(self.folder).into());
        }
        self.remember_server(&client).await?;
        Ok(client)
    }

    async fn unlock(&mut self, database: Database, new: Option<Party>) -> Result<Client> {
        let (key, new) = (Arc::clone(&self.key), new.map(|party| (party, self.pool)));
        let tools =
            (Arc::clone(&self.clock), self.rng.take().unwrap_or_else(system_rng), self.threads);
        let store = Arc::new(blocking(move || database.unlock(&key, new, tools)).await?);
        let transport = match self.transport.clone() {
            Some(transport) => transport,
            None => {
                let given = self.given.clone();
                let given = store.transact(move |tx| given.or_stored(tx)).await?;
                given.route().connect(Some(&self.folder))?
            }
        };
        Ok(Client { store, transport, inbox_limit: self.inbox_limit, reading: Arc::default() })
    }

    async fn remember_server(&mut self, client: &Client) -> Result<()> {
        if self.transport.is_some() {
            return Ok(());
        }
        let given = self.given.clone();
        client.store.transact(move |tx| given.remember(tx)).await
    }
}

fn system_rng() -> Rng {
    Box::new(UnwrapErr(SysRng))
}
