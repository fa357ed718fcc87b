//! Setting up a device, and opening one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use kwaay_core::{Name, Party, Roster, Suite, Threads};
use kwaay_proto::{Code, Device, Register, Status};
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use rand::{CryptoRng, RngExt};

use crate::error::{Error, Result};
use crate::store::{Clock, Database, Lock, Rng, Store, Tx, blocking};
use crate::transport::Given;
use crate::work::{Kind, SHARED_POOL, Work, make_batch};
use crate::{Client, StoreError, StoreKey, Transport, trust};

/// Where a new device looks for its server unless it is told.
pub const DEFAULT_SERVER: &str = "http://127.0.0.1:8470";

/// The largest pool of one-time prekeys.
pub const MAX_POOL: usize = 512;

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
            pool: 32,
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
        let sql = "SELECT registered FROM device";
        let registered: bool = client.store.transact(|tx| tx.value(sql, ())).await?;
        if client.address().device == 1 && !registered {
            return Err(StoreError::Missing(self.folder).into());
        }
        self.remember_server(&client).await?;
        Ok(client)
    }

    /// Makes an identity, registers `name` with it, and publishes its prekeys.
    ///
    /// If it fails, call it again. It also registers an existing device again, with the same
    /// identity and outbox, on a server that has forgotten it.
    pub async fn register(self, name: &str) -> Result<Client> {
        self.enrol(name.parse()?, false).await
    }

    /// Makes an identity and asks to join the account `name`. Within an hour, give its
    /// [`Client::link_code`] to [`Client::link`] on one of the account's devices. Until then, calls
    /// that need the server fail with [`Error::NotLinked`].
    pub async fn join(self, name: &str) -> Result<Client> {
        self.enrol(name.parse()?, true).await
    }

    async fn enrol(mut self, name: Name, join: bool) -> Result<Client> {
        if self.pool > MAX_POOL {
            return Err(Error::PoolTooLarge);
        }
        // A mistake must leave no folder behind. One that is there may have the other settings.
        self.given.url()?;
        if self.transport.is_none() && !self.folder.exists() {
            self.given.clone().settings()?.connect(None)?;
        }
        Database::create_folder(&self.folder)?;
        let lock = Arc::new(Lock::take(&self.folder, Work::LOCK).await?);
        let client = match self.resume(&name, join, &lock).await? {
            Some(client) => client,
            None => {
                let device = if join { self.generator().random_range(2..10_000) } else { 1 };
                let party =
                    Party::generate(self.suite, name.device(device).to_string(), self.generator())?;
                let database = self.database().await?;
                self.unlock(database, Some(party)).await?
            }
        };
        // Only now, so that a refused registration leaves the stored address as it was.
        self.remember_server(&client).await?;
        let work = Work::with_lock(&client, lock).await?;
        if let Err(error) = announce(&work, self.invite, self.pool, join).await {
            if error.code() == Some(Code::DeviceTaken) {
                // So that the next try draws another number.
                work.transact(|tx| tx.run("DELETE FROM device WHERE NOT registered", ())).await?;
            }
            return Err(error);
        }
        drop(work);
        Ok(client)
    }

    /// The device in the folder, if it is the one to register. One that no server has confirmed
    /// makes way for another name or suite; any other is never replaced.
    async fn resume(
        &mut self,
        name: &Name,
        join: bool,
        lock: &Arc<Lock>,
    ) -> Result<Option<Client>> {
        let database = self.database().await?;
        if !database.has_device()? {
            return Ok(None);
        }
        let client = self.unlock(database, None).await?;
        let work = Work::with_lock(&client, Arc::clone(lock)).await?;
        let registered: bool =
            work.transact(|tx| tx.value("SELECT registered FROM device", ())).await?;
        let same = client.name() == name
            && (registered
                || (client.suite() == self.suite && (client.address().device != 1) == join));
        let taken = Error::AlreadyRegistered(client.name().clone());
        let known = match work.call_after_restore(Status {}).await {
            Ok(_) => true,
            Err(Error::UnknownDevice | Error::NotLinked) => false,
            Err(_) if registered => return Err(taken),
            Err(error) => return Err(error),
        };
        drop(work);
        match (same, registered, known) {
            (true, false, _) | (true, true, false) => Ok(Some(client)),
            (false, false, false) => {
                let given = self.given.clone();
                self.given = client.store.transact(move |tx| given.or_stored(tx)).await?;
                self.rng = Arc::into_inner(client.store).map(Store::into_rng);
                Ok(None)
            }
            _ => Err(taken),
        }
    }

    fn generator(&mut self) -> &mut Rng {
        self.rng.get_or_insert_with(system_rng)
    }

    async fn database(&mut self) -> Result<Database> {
        let folder = self.folder.clone();
        blocking(move || Database::open(&folder, true)).await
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
                given.settings()?.connect(Some(&self.folder))?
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

/// Registers with a first batch of shared prekeys, and then fills the pools.
async fn announce(work: &Work<'_>, invite: String, pool: usize, join: bool) -> Result<()> {
    let prepare = move |tx: &mut Tx<'_>| {
        let (address, identity) = (tx.address, tx.party.peer().identity());
        tx.run("UPDATE device SET pool = ? WHERE NOT registered", (pool as i64,))?;
        match trust::pinned(tx, &address.account)? {
            None if !join => trust::pin(tx, &Roster::new(address.clone(), identity.clone()))?,
            _ => trust::doubt(tx, &address.account)?,
        }
        let batch = make_batch(tx, Kind::Shared, if join { 1 } else { SHARED_POOL })?;
        Ok(Register {
            account: address.account.to_string(),
            device: Some(Device {
                number: address.device,
                identity: identity.as_bytes().to_vec().into(),
            }),
            batches: vec![batch.to_bytes().into()],
            invite,
            join,
        })
    };
    work.call_after_restore(work.transact(prepare).await?).await?;
    if !join {
        work.top_up(&mut work.take_stock().await?).await?;
        work.transact(|tx| tx.run("UPDATE device SET registered = 1", ())).await?;
    }
    Ok(())
}
