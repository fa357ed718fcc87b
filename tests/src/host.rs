use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use bytes::Bytes;
use kwaay_client::{Answering, Builder, Client, StoreKey, Token, Transport};
use kwaay_core::Time;
use kwaay_server::{Limits, Location, Options, Service};
use tempfile::TempDir;
use tokio::sync::RwLock;

/// When every host's clock starts.
pub const START: Time = Time::from_unix(1_800_000_000);

/// The real server logic and a folder for its devices, on a clock that moves only when told.
pub struct Host {
    folder: TempDir,
    seconds: Arc<AtomicI64>,
    options: Options,
    service: RwLock<Service>,
}

impl Host {
    /// A server with the default limits.
    pub async fn new(seed: u64) -> Result<Arc<Self>> {
        Self::with_limits(seed, |_| {}).await
    }

    /// A server with other limits.
    pub async fn with_limits(seed: u64, adjust: impl FnOnce(&mut Limits)) -> Result<Arc<Self>> {
        Self::start(scratch()?, seed, adjust).await
    }

    /// A copy of the server and the devices that another host left in `original`.
    pub async fn copy_of(original: &Path, adjust: impl FnOnce(&mut Limits)) -> Result<Arc<Self>> {
        let folder = scratch()?;
        copy_folder(original, folder.path())?;
        Self::start(folder, 0, adjust).await
    }

    async fn start(
        folder: TempDir,
        seed: u64,
        adjust: impl FnOnce(&mut Limits),
    ) -> Result<Arc<Self>> {
        let seconds = Arc::new(AtomicI64::new(START.unix()));
        let clock = Arc::new(clock(&seconds, 0));
        let mut options = Options::default();
        (options.clock, options.seed, options.sync) = (clock, Some(seed), false);
        adjust(&mut options.limits);
        let service = Service::open(folder.path().join("server.db"), options.clone()).await?;
        Ok(Arc::new(Self { folder, seconds, options, service: RwLock::new(service) }))
    }

    /// The server's time.
    pub fn now(&self) -> Time {
        Time::from_unix(self.seconds.load(SeqCst))
    }

    /// A clock that is `skew` seconds ahead of the server's.
    pub fn clock(&self, skew: i64) -> impl Fn() -> SystemTime + Send + Sync + use<> {
        clock(&self.seconds, skew)
    }

    /// Lets time pass, and the server sweep.
    pub async fn pass(&self, seconds: i64) -> Result<()> {
        self.seconds.fetch_add(seconds, SeqCst);
        self.service.read().await.sweep().await?;
        Ok(())
    }

    /// A place for a device or a backup.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The settings of the device in the folder `name`.
    pub fn device(self: &Arc<Self>, name: &str) -> Builder {
        Client::builder(self.path(name), StoreKey::Bytes(crate::inside::KEY))
            .transport(self.clone())
            .clock(self.clock(0))
    }

    /// Stops the server, lets `act` at its database file, and starts it again.
    pub async fn offline<T>(&self, act: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let (mut service, file) = (self.service.write().await, self.path("server.db"));
        service.close().await;
        let result = act(&file);
        *service = Service::open(file, self.options.clone()).await?;
        result
    }

    /// Starts the server again on another database, where new accounts need an invite.
    pub async fn reopen_by_invite(&self, database: impl Into<Location>) -> Result<()> {
        let (mut service, mut options) = (self.service.write().await, self.options.clone());
        options.require_invite = true;
        service.close().await;
        *service = Service::open(database, options).await?;
        Ok(())
    }

    /// The running server, for what an operator does.
    pub async fn service(&self) -> Service {
        self.service.read().await.clone()
    }

    /// Stops the server for good.
    pub async fn close(&self) {
        self.service.read().await.close().await;
    }
}

impl Transport for Host {
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a> {
        Box::pin(async move { Ok(self.service.read().await.call(name, token, request).await) })
    }
}

/// Devices sync the disk at each commit, which costs nothing on a file system in memory.
fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?)
}

/// Copies all that is in `from` into `to`, which is made if it is missing.
pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    std::fs::create_dir_all(to)?;
    for entry in std::fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to)? } else { _ = std::fs::copy(from, to)? }
    }
    Ok(())
}

fn clock(seconds: &Arc<AtomicI64>, skew: i64) -> impl Fn() -> SystemTime + Send + Sync + use<> {
    let seconds = Arc::clone(seconds);
    move || UNIX_EPOCH + Duration::from_secs((seconds.load(SeqCst) + skew).unsigned_abs())
}
