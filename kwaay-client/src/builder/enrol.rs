//! Setting up a device: as a new account, or to join one.

use std::sync::Arc;

use kwaay_core::{Name, Party, Roster};
use kwaay_proto::{Code, Device, MAX_POOL, Register, Status};
use rand::RngExt;

use super::{Builder, system_rng};
use crate::Client;
use crate::error::{Error, Result};
use crate::store::{Database, Lock, Rng, Store, Tx, blocking};
use crate::trust::{self, FIRST_DEVICE};
use crate::work::{Kind, SHARED_POOL, Work, make_batch};

impl Builder {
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
            self.given.clone().route().connect(None)?;
        }
        Database::create_folder(&self.folder)?;
        let lock = Arc::new(Lock::take(&self.folder, Work::LOCK).await?);
        let client = match self.resume(&name, join, &lock).await? {
            Some(client) => client,
            None => {
                let device =
                    if join { self.generator().random_range(2..10_000) } else { FIRST_DEVICE };
                let party =
                    Party::generate(self.suite, name.device(device).to_string(), self.generator())
                        .expect("an address with a name is short enough");
                let database = self.database().await?;
                self.unlock(database, Some(party)).await?
            }
        };
        // After `resume`, so that a folder which is set up already keeps its address.
        self.remember_server(&client).await?;
        let work = Work::with_lock(&client, lock).await?;
        if let Err(error) = announce(&work, self.invite, self.pool, join).await {
            if error.code() == Some(Code::DeviceTaken) {
                // So that the next try draws another number.
                let sql = "DELETE FROM device WHERE NOT registered";
                client.store.transact(|tx| tx.run(sql, ())).await?;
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
        let registered = work.transact(|tx| tx.is_registered()).await?;
        let same = client.name() == name
            && (registered
                || (client.suite() == self.suite
                    && (client.address().device != FIRST_DEVICE) == join));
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
}

/// Registers with a first batch of shared prekeys, and then fills the pools.
async fn announce(work: &Work<'_>, invite: String, pool: usize, join: bool) -> Result<()> {
    let prepare = move |tx: &mut Tx<'_>| {
        let (address, identity) = (tx.address, tx.party.peer().identity());
        tx.run("UPDATE device SET pool = ? WHERE NOT registered", (pool as i64,))?;
        match trust::pinned(tx, &address.account)? {
            None if !join => trust::pin(tx, &Roster::new(address.clone(), identity.clone()))?,
            _ => {
                tx.run("UPDATE device SET asked_to_join = ?", (join,))?;
                trust::doubt(tx, &address.account)?;
            }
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
            ..Default::default()
        })
    };
    work.call_after_restore(work.transact(prepare).await?).await?;
    if !join {
        work.top_up(&mut work.take_stock().await?).await?;
        work.transact(|tx| tx.run("UPDATE device SET registered = 1", ())).await?;
    }
    Ok(())
}
