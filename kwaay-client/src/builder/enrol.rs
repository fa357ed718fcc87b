//! Setting up a device: as a new account, or to join one.

use std::sync::Arc;

use kwaay_core::{DAY, Name, Party, Roster};
use kwaay_proto::{Acknowledge, Code, Device, MAX_POOL, Register, token_hash};
use rand::RngExt;

use super::{Builder, DEFAULT_POOL};
use crate::error::{Error, Result};
use crate::rules::trust::FIRST_DEVICE;
use crate::rules::{account, prekeys};
use crate::store::{Enrolment, Front, Kind, Lock, NewDevice, Sibling, Tx, blocking};
use crate::work::Engine;
use crate::{Client, Delay, StoreError, platform};

/// How many numbers a joining device draws before it gives up on finding a free one.
const DRAWS: usize = 8;

impl Builder {
    /// Makes an identity, registers `name` with it, and publishes its prekeys.
    ///
    /// If it fails, call it again. It also registers an existing device again, with the same
    /// identity and outbox, on a server that has forgotten it or on another one.
    pub async fn register(self, name: &str) -> Result<Client> {
        self.enrol(name.parse()?, Enrolment::Found).await
    }

    /// Makes an identity and asks to join the account `name`. Within an hour, give its
    /// [`Client::link_code`] to [`Client::link`] on one of the account's devices. Until then, calls
    /// that need the server fail with [`Error::NotLinked`].
    pub async fn join(self, name: &str) -> Result<Client> {
        self.enrol(name.parse()?, Enrolment::Join).await
    }

    async fn enrol(mut self, name: Name, how: Enrolment) -> Result<Client> {
        if self.pool.is_some_and(|pool| pool > MAX_POOL) {
            return Err(Error::PoolTooLarge);
        }
        self.label.as_deref().map(account::check_label).transpose()?;
        // A mistake must leave no folder behind. One that is there may have the other settings.
        let route = self.given.or_stored(None)?;
        if self.transport.is_none() && !self.folder.exists() {
            route.connect(None)?;
        }
        platform::create_private_folder(&self.folder).map_err(StoreError::file(&self.folder))?;
        let _lock = self
            .runtime
            .delays
            .watch(Delay::Setup, Lock::take(&self.folder.join("work.lock")))
            .await?;
        let mut resumed = self.resume(&name, how).await?;
        let mut draws = 1..DRAWS;
        loop {
            let engine = match resumed.take() {
                Some(engine) => engine,
                None => self.install(&name, how).await?,
            };
            let is_new = !engine.store.read(|tx| Ok(tx.device.registered)).await?;
            match self.announce(&engine, how, is_new).await {
                Err(error)
                    if error.code() == Some(Code::DeviceTaken)
                        && is_new
                        && draws.next().is_some() => {}
                outcome => return outcome.map(|()| Client::new(engine)),
            }
        }
    }

    /// The device in the folder, if it is the one to register. One that no server has confirmed
    /// makes way for another name or suite; any other is never replaced.
    async fn resume(&mut self, name: &Name, how: Enrolment) -> Result<Option<Engine>> {
        let folder = self.folder.clone();
        if !blocking(move || Front::open(&folder, true)?.has_device()).await? {
            return Ok(None);
        }
        let engine = self.unlock().await?;
        let (address, suite) = (engine.store.address(), engine.store.party().suite());
        let (registered, stored) =
            engine.store.read(|tx| Ok((tx.device.registered, tx.settings().route()?))).await?;
        let is_as_asked =
            suite == self.suite && (address.device == FIRST_DEVICE) == (how == Enrolment::Found);
        let same = address.account == *name && (registered || is_as_asked);
        let taken = Error::AlreadyRegistered(address.account.clone());
        let known = match engine.call(Acknowledge::default()).await {
            Ok(_) => true,
            Err(
                Error::UnknownDevice | Error::Removed(_) | Error::NotLinked | Error::WrongServer(_),
            ) => false,
            Err(_) if registered => return Err(taken),
            Err(error) => return Err(error),
        };
        if self.transport.is_none() {
            // A device that takes this one's place keeps its settings.
            let route = self.given.or_stored(Some(&stored))?;
            (self.given.server, self.given.authority, self.given.client_key) =
                (Some(route.server), route.authority, route.client_key);
        }
        match (same, registered, known) {
            (true, false, _) | (true, true, false) => Ok(Some(engine)),
            (false, false, false) => Ok(None),
            _ => Err(taken),
        }
    }

    async fn install(&mut self, name: &Name, how: Enrolment) -> Result<Engine> {
        let (folder, key, mut rng) = (self.folder.clone(), Arc::clone(&self.key), self.fork_rng());
        let number =
            if how == Enrolment::Join { rng.random_range(2..10_000) } else { FIRST_DEVICE };
        let party = Party::generate(self.suite, name.device(number).to_string(), &mut rng);
        let party =
            party.expect("an address with a name is short enough").with_threads(self.threads);
        let new = NewDevice {
            party,
            pool: (DEFAULT_POOL, false),
            sender_pool: prekeys::LEAST_SENDER_POOL,
        };
        self.start(move || Front::open(&folder, true)?.install(&key, new, rng)).await
    }

    /// Registers with one shared prekey, which is the least that works, and then fills the pools.
    async fn announce(&mut self, engine: &Engine, how: Enrolment, is_new: bool) -> Result<()> {
        engine.draw_token().await?;
        if is_new {
            // So that the next try needs only the setting that was wrong.
            engine.remember_route().await?;
        }
        let (hash, invite, pool, label) =
            (token_hash(engine.token().await?), self.invite.clone(), self.pool, self.label.clone());
        let prepare = move |tx: &mut Tx<'_>| {
            if is_new {
                (tx.device.pool, tx.device.pool_is_fixed) =
                    (pool.unwrap_or(DEFAULT_POOL), pool.is_some());
                label.map_or(Ok(()), |label| account::set_label(tx, tx.address.device, &label))?;
            }
            begin(tx, how)?;
            let batch = prekeys::make(tx, Kind::Shared, 1, false)?;
            let identity = tx.party.peer().identity().as_bytes().to_vec().into();
            let call = Register {
                account: tx.me().to_string(),
                device: Some(Device { number: tx.address.device, identity }),
                batches: vec![batch.to_bytes().into()],
                invite,
                join: how == Enrolment::Join,
                proof: tx.party.sign_registration(&hash).into(),
            };
            // From here on, the server's stock says whether it has this prekey.
            prekeys::uploaded(tx, &batch.id()).map(|()| (call, batch))
        };
        let (call, batch) = engine.store.write(prepare).await?;
        engine.call(call).await?;
        engine.remember_route().await?;
        if how == Enrolment::Join {
            return Ok(());
        }
        let offer = move |tx: &mut Tx<'_>| {
            // A server that has had this device before may hold more of it, or less.
            tx.device.stock_taken = Some(tx.device.stock_heard).filter(|_| tx.device.uploads == 1);
            tx.device.refill_at = 0;
            batch.prekeys().try_for_each(|(id, _)| tx.prekeys().set_offered(&id, true))
        };
        engine.store.note(offer).await?;
        // What a broken line leaves of this goes up with the next sync.
        engine.refill().await?;
        let confirm = |tx: &mut Tx<'_>| {
            tx.device.registered = true;
            Ok(())
        };
        engine.store.write(confirm).await
    }
}

/// What a device goes by for its own account, until the server has been asked.
fn begin(tx: &mut Tx<'_>, how: Enrolment) -> Result<()> {
    let is_first = tx.contacts().roster(tx.me())?.is_none();
    if is_first && how == Enrolment::Found {
        tx.device.upkeep_at = tx.now + DAY;
        tx.siblings()
            .save(&Sibling { linked_at: tx.now, ..tx.siblings().get(tx.address.device)? })?;
        return account::adopt(
            tx,
            &Roster::new(tx.address.clone(), tx.party.peer().identity().clone()),
        );
    }
    tx.device.asked_to = Some(how);
    tx.device.awaiting_since = tx.device.awaiting_since.or(is_first.then_some(tx.now));
    tx.contacts().set_lookup(tx.me(), None)?;
    tx.contacts().doubt(tx.me())
}
