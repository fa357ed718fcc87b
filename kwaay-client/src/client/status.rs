use kwaay_core::AccountCode;

use crate::error::Result;
use crate::rules::{outbox, prekeys, trust};
use crate::store::{Kind, Tx};
use crate::{Cause, Client, Device, Event, Events, MessageId, Outgoing};

/// A device's state, as its store has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The server's address, unless the app brings its own transport.
    pub server: Option<String>,
    /// This account's half of every safety number. All its devices show the same.
    pub account_code: Option<AccountCode>,
    /// This account's devices.
    pub devices: Vec<Device>,
    /// How many messages are unread.
    pub unread: u32,
    /// The account's messages that are not delivered, but for dismissed ones.
    pub undelivered: Vec<Outgoing>,
    /// Why the last upload of prekeys failed.
    pub refill_failure: Option<Cause>,
}

/// The prekeys that are ready for use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pools {
    /// One-time prekeys on the server.
    pub one_time: usize,
    /// How many of those it refills to at present.
    pub one_time_target: usize,
    /// Shared prekeys on the server.
    pub shared: usize,
    /// Published sender prekeys that are not spent.
    pub sender: usize,
}

impl Client {
    /// What the user must know or decide.
    pub async fn events(&self) -> Result<Vec<Event>> {
        Ok(self.events_up_to(usize::MAX).await?.events)
    }

    /// The same, with only the newest `undelivered` of that kind and a count of the others.
    pub async fn events_up_to(&self, undelivered: usize) -> Result<Events> {
        let limit = self.engine.inbox_limit;
        let list = move |tx: &mut Tx<'_>| {
            let omitted = tx.outbox().count_undelivered()?.saturating_sub(undelivered);
            Ok(Events { events: Event::load_all(tx, limit, undelivered)?, omitted })
        };
        self.store().read(list).await
    }

    /// Stops listing a failed or unconfirmed message. Tells whether there was one with this id.
    pub async fn dismiss(&self, id: &str) -> Result<bool> {
        let id: MessageId = id.parse()?;
        let dismiss = move |tx: &mut Tx<'_>| {
            tx.outbox()
                .with_id(id.as_str())?
                .iter()
                .try_fold(false, |found, message| Ok(outbox::dismiss(tx, message.seq)? || found))
        };
        self.store().write(dismiss).await
    }

    /// Stops listing every failed or unconfirmed message, and every event that says so.
    pub async fn dismiss_all(&self) -> Result<()> {
        let dismiss = |tx: &mut Tx<'_>| {
            tx.outbox()
                .undelivered(usize::MAX)?
                .into_iter()
                .try_for_each(|message| outbox::dismiss(tx, message).map(drop))?;
            tx.notices().clear()
        };
        self.store().write(dismiss).await
    }

    /// This device's state. It needs no server.
    pub async fn status(&self) -> Result<Status> {
        let read = |tx: &mut Tx<'_>| {
            let own = trust::pinned(tx, tx.me())?;
            Ok(Status {
                server: tx.settings().route()?.server,
                account_code: own.as_ref().map(|own| own.code()),
                devices: own.map_or(Ok(Vec::new()), |own| Device::load_all(tx, &own))?,
                unread: tx.inbox().count()?,
                undelivered: Outgoing::load_all(tx, tx.outbox().not_delivered()?)?,
                refill_failure: tx.device.refill_failure,
            })
        };
        self.store().read(read).await
    }

    /// Asks the server what is left of this device's prekeys.
    pub async fn pools(&self) -> Result<Pools> {
        self.engine.take_stock().await?;
        let count = |tx: &mut Tx<'_>| {
            let ready = |kind| prekeys::ready(tx, kind).map(|ready| ready.len());
            Ok(Pools {
                one_time: ready(Kind::OneTime)?,
                one_time_target: tx.device.pool,
                shared: ready(Kind::Shared)?,
                sender: ready(Kind::Sender)?,
            })
        };
        self.store().read(count).await
    }
}
