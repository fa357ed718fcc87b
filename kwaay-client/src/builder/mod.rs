//! A device's settings, and opening one.

mod enrol;
mod given;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use kwaay_core::{Suite, Threads};
use rand::rngs::StdRng;
use rand::{CryptoRng, SeedableRng};

use self::given::{Given, is_stored};
use crate::delay::Delays;
use crate::error::Result;
use crate::rules::trust::FIRST_DEVICE;
use crate::rules::{prekeys, restores};
use crate::store::{Front, Rng, Runtime, Store, Unlocked, blocking, system_rng};
use crate::work::{Engine, Way};
use crate::{Client, Delay, StoreError, StoreKey, Transport};

/// Where a new device looks for its server unless it is told.
pub const DEFAULT_SERVER: &str = "http://127.0.0.1:8470";

/// How many one-time prekeys a new device starts with unless it is told.
pub const DEFAULT_POOL: usize = prekeys::LEAST_POOL;

/// The settings of a device, from [`Client::builder`].
#[must_use]
pub struct Builder {
    folder: PathBuf,
    key: Arc<StoreKey>,
    given: Given,
    transport: Option<Arc<dyn Transport>>,
    invite: String,
    suite: Suite,
    pool: Option<usize>,
    label: Option<String>,
    inbox_limit: usize,
    threads: Threads,
    runtime: Runtime,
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
            pool: None,
            label: None,
            inbox_limit: 256 << 20,
            threads: Threads::One,
            runtime: Runtime {
                clock: Arc::new(SystemTime::now),
                delays: Delays::default(),
                inline: false,
            },
            rng: None,
        }
    }

    /// The server's URL: `https://`, `kemtls://`, or on loopback `http://`. A new one is given this
    /// device's token, and remembered, only once its server has shown that it holds the device.
    pub fn server(mut self, url: impl Into<String>) -> Self {
        self.given.server = Some(url.into());
        self
    }

    /// The certificate, in PEM, of a private authority to trust for the server. It is remembered
    /// likewise. A `kemtls://` server needs one.
    pub fn authority(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.given.authority = Some(pem.into());
        self
    }

    /// A certificate and its secret key, in one PEM text, for a `kemtls://` server that requires
    /// client certificates. It is remembered likewise.
    pub fn client_key(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.given.client_key = Some(pem.into().into());
        self
    }

    /// A proxy's URL, `http://` or `socks5h://`, in place of any that the environment names. It is
    /// not remembered.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.given.proxy = Some(url.into());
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

    /// How many one-time prekeys a new device keeps on the server, and 0 is allowed. Unless it is
    /// set, the pool starts at 4 and follows its use.
    pub fn prekeys(self, pool: usize) -> Self {
        Self { pool: Some(pool), ..self }
    }

    /// What the account's other devices are to call a new one, such as "Bob's laptop".
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// The bytes of unread messages at which fetching pauses: 256 MiB unless set.
    pub fn inbox_limit(self, bytes: u32) -> Self {
        Self { inbox_limit: bytes.max(1) as usize, ..self }
    }

    /// How many cores large batches may use: one unless set.
    pub fn threads(self, threads: Threads) -> Self {
        Self { threads, ..self }
    }

    /// A clock in place of the system's.
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.runtime.clock = Arc::new(clock);
        self
    }

    /// A random generator to seed the device's from, in place of the system's.
    pub fn rng(self, rng: impl CryptoRng + Send + 'static) -> Self {
        Self { rng: Some(Box::new(rng)), ..self }
    }

    /// Is told when a call has been waiting for two seconds, and for what. It must not block.
    pub fn on_delay(mut self, tell: impl Fn(Delay) + Send + Sync + 'static) -> Self {
        self.runtime.delays = Delays(Some(Arc::new(tell)));
        self
    }

    /// For simulations: runs transactions on the caller's thread, so that a run can be repeated.
    #[doc(hidden)]
    pub fn inline(mut self) -> Self {
        self.runtime.inline = true;
        self
    }

    /// Opens the device that is in the folder. It needs no server.
    pub async fn open(mut self) -> Result<Client> {
        let engine = self.unlock().await?;
        // A device that waits to be linked is confirmed by its first sync, any other by `register`.
        let registered = engine.store.read(|tx| Ok(tx.device.registered)).await?;
        if engine.store.address().device == FIRST_DEVICE && !registered {
            return Err(StoreError::Missing(self.folder).into());
        }
        Ok(Client::new(engine))
    }

    async fn unlock(&mut self) -> Result<Engine> {
        let (folder, key, rng, threads) =
            (self.folder.clone(), Arc::clone(&self.key), self.fork_rng(), self.threads);
        self.start(move || Front::open(&folder, false)?.unlock(&key, rng, threads)).await
    }

    /// Connects the store that `unlock` gives to its server.
    async fn start(
        &mut self,
        unlock: impl FnOnce() -> Result<Unlocked> + Send + 'static,
    ) -> Result<Engine> {
        let unlocked = self.runtime.delays.watch(Delay::Store, blocking(unlock)).await?;
        let store = Store::new(unlocked, self.runtime.clone(), restores::restored).await?;
        let stored = store.read(|tx| tx.settings().route()).await?;
        let way = match self.transport.clone() {
            Some(transport) => Way::known(transport, &stored.token),
            None => {
                let route = self.given.or_stored(Some(&stored))?;
                let transport = route.connect(Some(&self.folder))?;
                if is_stored(&route, &stored) {
                    Way::known(transport, &stored.token)
                } else {
                    Way::unproven(transport, route)
                }
            }
        };
        Ok(Engine::new(store, way, self.inbox_limit))
    }

    /// The app's generator can serve only one store, and setting up may open several in turn.
    fn fork_rng(&mut self) -> Rng {
        self.rng.as_mut().map_or_else(system_rng, |rng| Box::new(StdRng::from_rng(rng)))
    }
}
