use kwaay_core::Name;

use crate::error::{Error, Result};
use crate::rules::{deliver, news, pins, trust};
use crate::store::Tx;
use crate::{Client, Contact};

impl Client {
    /// Every contact, by name, as the store has them.
    pub async fn contacts(&self) -> Result<Vec<Contact>> {
        let list = |tx: &mut Tx<'_>| {
            let mut contacts = Vec::new();
            for name in tx.contacts().names()? {
                // One that was forgotten keeps an entry, for the account's other devices to hear of.
                let (is_pinned, contact) =
                    (trust::entry(tx, &name)?.is_pinned(), Contact::load(tx, name)?);
                contacts
                    .extend((is_pinned || contact.blocked || contact.changed).then_some(contact));
            }
            Ok(contacts)
        };
        self.store().read(list).await
    }

    /// A contact with its safety number. It asks the server for the contact's present identity;
    /// if the server is away, a known contact is given as the store has it.
    pub async fn verify(&self, name: &str) -> Result<Contact> {
        let name: Name = name.parse()?;
        self.catch_up()
            .await
            .or_else(|error| if error.is_temporary() { Ok(()) } else { Err(error) })?;
        let looked_up = self
            .engine
            .look_up(vec![name.clone()])
            .await
            .and_then(|mut outcomes| outcomes.pop().unwrap_or(Ok(())));
        let verify = move |tx: &mut Tx<'_>| {
            let is_known = name == *tx.me()
                || trust::entry(tx, &name)?.is_pinned()
                || tx.contacts().has_proposal(&name)?;
            match looked_up {
                Err(error)
                    if !is_known
                        || !(error.is_temporary() || matches!(error, Error::UnknownAccount(_))) =>
                {
                    Err(error)
                }
                _ => Contact::load(tx, name),
            }
        };
        self.store().read(verify).await
    }

    /// Accepts a contact's changed identity, given the safety number that the user was shown. Its
    /// held messages become unread, and the next sync sends those that were [waiting](Contact::waiting).
    pub async fn accept(&self, name: &str, safety_number: &str) -> Result<()> {
        self.with_number(name, safety_number, |tx, name| match tx.contacts().proposal(name)? {
            // It may have linked a device in the meantime.
            Some(roster) => {
                pins::accept(tx, &roster, false).and_then(|()| tx.contacts().doubt(name))
            }
            None => Ok(()),
        })
        .await
    }

    /// Records that the user has compared this safety number with its owner, for all of this
    /// account's devices, until the identity changes. A changed identity must be accepted first.
    pub async fn mark_verified(&self, name: &str, safety_number: &str) -> Result<()> {
        self.with_number(name, safety_number, |tx, name| {
            if tx.contacts().has_proposal(name)? {
                return Err(Error::NotAccepted(name.clone()));
            }
            pins::decide(tx, name, |entry, stamp| entry.set_verified(stamp))
        })
        .await
    }

    /// Drops all that comes from an account, unopened and unanswered, and what is held from it, on
    /// all of this account's devices. Messages that are under way to it end.
    pub async fn block(&self, name: &str) -> Result<()> {
        self.decide(name.parse()?, |tx, name| {
            pins::decide(tx, name, |entry, stamp| entry.set_blocked(stamp, true))
        })
        .await
    }

    /// Undoes [`Client::block`]. What the account still resends then arrives.
    pub async fn unblock(&self, name: &str) -> Result<()> {
        self.decide(name.parse()?, |tx, name| match trust::entry(tx, name)?.is_blocked() {
            true => pins::decide(tx, name, |entry, stamp| entry.set_blocked(stamp, false)),
            false => Ok(()),
        })
        .await
    }

    /// Drops a contact's pinned identity, sessions and held messages on all of this account's
    /// devices, so that the next identity seen under this name is trusted as the first. Messages
    /// that are under way to it end. A block stays.
    pub async fn forget(&self, name: &str) -> Result<()> {
        self.decide(name.parse()?, |tx, name| match trust::entry(tx, name)?.is_pinned() {
            true => pins::decide(tx, name, |entry, stamp| entry.unpin(stamp)),
            false => pins::forget(tx, name),
        })
        .await
    }

    /// Ends [`Event::AwaitingAccount`](crate::Event::AwaitingAccount): this device trusts the first
    /// identity that it sees for each contact. If the account's pins come later and differ, that is
    /// an identity change.
    pub async fn proceed_without_account(&self) -> Result<()> {
        self.store().write(news::stop_waiting).await
    }

    /// A device that is new to its account syncs first, since that brings the account's pins.
    pub(super) async fn catch_up(&self) -> Result<()> {
        let is_new = self
            .store()
            .read(|tx| Ok(!tx.device.registered || tx.device.awaiting_since.is_some()))
            .await?;
        if is_new { self.sync_messages().await.map(drop) } else { Ok(()) }
    }

    /// Decides on the identity with this number. If the store shows another, it may be out of date.
    async fn with_number(
        &self,
        name: &str,
        number: &str,
        decision: fn(&Tx<'_>, &Name) -> Result<()>,
    ) -> Result<()> {
        let decide = |name, number: String| {
            self.decide(name, move |tx, name| {
                match Contact::load(tx, name.clone())?.safety_number {
                    Some(present) if present.matches(&number) => decision(tx, name),
                    _ => Err(Error::WrongSafetyNumber(name.clone())),
                }
            })
        };
        match decide(name.parse()?, number.into()).await {
            Err(Error::WrongSafetyNumber(name)) if self.verify(name.as_str()).await.is_ok() => {
                decide(name, number.into()).await
            }
            outcome => outcome,
        }
    }

    async fn decide(
        &self,
        name: Name,
        decision: impl FnOnce(&Tx<'_>, &Name) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        if name == *self.name() {
            return Err(Error::OwnAccount);
        }
        let decide = move |tx: &mut Tx<'_>| {
            decision(tx, &name)?;
            deliver::review(tx)
        };
        self.store().write(decide).await?;
        self.tell_siblings().await
    }

    /// Tells this account's other devices what is new. If that fails, the next sync does.
    pub(super) async fn tell_siblings(&self) -> Result<()> {
        if self.store().read(|tx| news::is_due(tx)).await? {
            let _ = self.flush().await;
        }
        Ok(())
    }
}
