use kwaay_core::{AccountCode, LinkCode, Name, Roster};

use crate::client::inbox_size;
use crate::error::Result;
use crate::store::{Parsed, Tx};
use crate::work::{Work, sender_prekeys};
use crate::{Client, Contact, Device, MessageId, Outgoing, outbox, trust};

/// Something that the user must know or decide. It is listed until that is done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A contact has a new identity. Compare the safety number, then [`Client::accept`] or
    /// [`Client::block`].
    IdentityChanged(Contact),
    /// A message has failed or is unconfirmed. Tell the user, then [`Client::dismiss`] it.
    Undelivered(Outgoing),
    /// The store was found to be an old copy, and has started afresh. What it had sent or received
    /// since the backup is forgotten. [`Client::dismiss_all`] clears this.
    Restored,
    /// Fetching is paused until messages are read, or held ones accepted or dropped.
    InboxFull,
    /// The last upload of prekeys failed, for this reason. Conversations go on, but new ones may
    /// not start. Each sync tries again.
    RefillFailed(String),
    /// This account seems to have written in a later version's format. Its device tries again for
    /// 30 days, so the message arrives after an upgrade. [`Client::dismiss_all`] clears this.
    NewerFormat(Name),
}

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
    /// The messages that are not delivered, but for dismissed ones.
    pub undelivered: Vec<Outgoing>,
}

/// The prekeys that are ready for use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pools {
    /// One-time prekeys on the server.
    pub one_time: usize,
    /// How many of those each sync refills to.
    pub one_time_target: usize,
    /// Shared prekeys on the server.
    pub shared: usize,
    /// Published sender prekeys that are not spent.
    pub sender: usize,
}

impl Client {
    /// What the user must know or decide.
    pub async fn events(&self) -> Result<Vec<Event>> {
        let limit = self.inbox_limit;
        let list = move |tx: &mut Tx<'_>| {
            let mut events = Vec::new();
            for Parsed(name) in
                tx.column("SELECT account FROM contacts WHERE proposed IS NOT NULL", ())?
            {
                events.push(Event::IdentityChanged(Contact::load(tx, name)?));
            }
            let ended =
                outbox::list(tx, "state IN ('unconfirmed', 'failed') AND dismissed = 0", ())?;
            events.extend(ended.into_iter().map(Event::Undelivered));
            events.extend(
                tx.value::<bool>("SELECT restored FROM device", ())?.then_some(Event::Restored),
            );
            events.extend((inbox_size(tx)? >= limit).then_some(Event::InboxFull));
            let refill: Option<String> = tx.value("SELECT refill_error FROM device", ())?;
            events.extend(refill.map(Event::RefillFailed));
            let newer: Option<_> = tx.value("SELECT newer_from FROM device", ())?;
            events.extend(newer.map(|Parsed(name)| Event::NewerFormat(name)));
            Ok(events)
        };
        self.store.transact(list).await
    }

    /// Stops listing a failed or unconfirmed message. Tells whether there was one with this id.
    pub async fn dismiss(&self, id: &str) -> Result<bool> {
        let id: MessageId = id.parse()?;
        let sql =
            "UPDATE messages SET dismissed = 1 WHERE id = ? AND state IN ('unconfirmed', 'failed')";
        self.store.transact(move |tx| tx.run(sql, (id.as_str(),))).await
    }

    /// Stops listing every failed or unconfirmed message, [`Event::Restored`] and
    /// [`Event::NewerFormat`].
    pub async fn dismiss_all(&self) -> Result<()> {
        let dismiss = |tx: &mut Tx<'_>| {
            tx.run(
                "UPDATE messages SET dismissed = 1 WHERE state IN ('unconfirmed', 'failed')",
                (),
            )?;
            tx.run("UPDATE device SET restored = 0, newer_from = NULL", ()).map(drop)
        };
        self.store.transact(dismiss).await
    }

    /// This device's state. It needs no server.
    pub async fn status(&self) -> Result<Status> {
        let read = |tx: &mut Tx<'_>| {
            let own = trust::pinned(tx, &tx.address.account)?;
            let device = |(number, identity)| Device { number, code: LinkCode::of(identity) };
            let undelivered =
                "state IN ('queued', 'sent', 'unconfirmed', 'failed') AND dismissed = 0";
            Ok(Status {
                server: tx.value("SELECT server FROM device", ())?,
                account_code: own.as_ref().map(Roster::code),
                devices: own.iter().flat_map(Roster::devices).map(device).collect(),
                unread: tx.value("SELECT count(*) FROM inbox WHERE held IS NULL", ())?,
                undelivered: outbox::list(tx, undelivered, ())?,
            })
        };
        self.store.transact(read).await
    }

    /// Asks the server what is left of this device's prekeys.
    pub async fn pools(&self) -> Result<Pools> {
        let work = Work::begin(self).await?;
        let offer = work.take_stock().await?;
        let count = move |tx: &mut Tx<'_>| {
            Ok(Pools {
                one_time: offer.one_time,
                one_time_target: tx.value::<u32>("SELECT pool FROM device", ())? as usize,
                shared: offer.shared.len(),
                sender: sender_prekeys(tx)?.len(),
            })
        };
        work.transact(count).await
    }
}
