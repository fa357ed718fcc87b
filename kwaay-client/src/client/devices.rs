use kwaay_core::{Identity, LinkCode, Roster, RosterError, Verdict};
use kwaay_proto::{DeleteAccount, Joining, Link, Statement};

use crate::error::{Error, Removed, Result};
use crate::rules::{account, lookups, outbox, trust};
use crate::store::Tx;
use crate::{Client, Device, Outgoing};

impl Client {
    /// What a device from [`Builder::join`](crate::Builder::join) shows, for [`Client::link`] on
    /// a device that the account already has.
    pub fn link_code(&self) -> LinkCode {
        LinkCode::of(self.store().party().peer().identity())
    }

    /// Adds the device that shows `code` to this account, and sends it the account's pins and
    /// blocks. Contacts accept it on this device's signature, and the safety number stays the same.
    pub async fn link(&self, code: &str) -> Result<Device> {
        let code: LinkCode = code.parse()?;
        let roster = self.roster_to_extend(Some(code)).await?;
        let number = match number_of(&roster, code) {
            Some(number) => {
                // It may be waiting all the same, if the server lost it and got its link back.
                if let Some(link) =
                    roster.as_proto().statements.iter().find(|s| is_about(s, Some(number)))
                {
                    self.engine.call(Link { statement: Some(link.clone()), replay: true }).await?;
                    self.store().write(move |tx| account::welcome(tx, number)).await?;
                }
                number
            }
            None => {
                let joining =
                    self.engine.call(Joining { code: code.as_bytes().to_vec().into() }).await?;
                let identity = Identity::from_bytes(&joining.identity)
                    .ok()
                    .filter(|i| LinkCode::of(i) == code);
                let identity =
                    identity.ok_or(Error::BadAnswer("that device has another code".into()))?;
                self.extend(roster, joining.number, Some(&identity)).await?;
                joining.number
            }
        };
        self.tell_siblings().await?;
        let find = move |tx: &mut Tx<'_>| {
            trust::pinned(tx, tx.me())?.map_or(Ok(None), |own| Device::load(tx, &own, number))
        };
        Ok(self.store().read(find).await?.ok_or(RosterError::UnknownDevice(number))?)
    }

    /// Removes a device from this account. It gets nothing more, and contacts remember that.
    ///
    /// Whoever has learnt of the removal drops what comes from that device, so this syncs first.
    /// What it had under way ends as unconfirmed, until [`Client::resend_from`]. Devices that it
    /// has linked stay: [`Device::linked_by`] tells which.
    pub async fn unlink(&self, device: u32) -> Result<()> {
        self.sync_messages().await?;
        let roster = self.roster_to_extend(None).await?;
        if !roster.is_removed(device) {
            self.extend(roster, device, None).await?;
        }
        self.tell_siblings().await
    }

    /// Sends anew what an unlinked device left unconfirmed, and gives those messages. Call it only
    /// if the user wrote them, and no thief. A recipient that has one already does not get it twice.
    pub async fn resend_from(&self, device: u32) -> Result<Vec<Outgoing>> {
        let removed = self.name().device(device);
        let taken = self.store().write(move |tx| account::take_over(tx, &removed)).await?;
        // They are queued, whatever becomes of this.
        let _ = self.flush().await;
        self.store().read(|tx| Outgoing::load_all(tx, taken)).await
    }

    /// Gives one of this account's devices a label of up to 64 characters, on all of them.
    pub async fn set_label(&self, device: u32, label: &str) -> Result<()> {
        let label = label.to_owned();
        let set = move |tx: &mut Tx<'_>| {
            let is_known =
                trust::pinned(tx, tx.me())?.is_some_and(|own| own.identity(device).is_some());
            if !is_known && device != tx.address.device {
                return Err(RosterError::UnknownDevice(device).into());
            }
            account::set_label(tx, device, &label)
        };
        self.store().write(set).await?;
        self.tell_siblings().await
    }

    /// Removes this account and its mail from the server, and frees its name.
    pub async fn delete_account(&self) -> Result<()> {
        match self.engine.call(DeleteAccount {}).await {
            // The answer to an earlier try may have been lost.
            Ok(_) | Err(Error::Removed(Removed::AccountDeleted)) => {}
            Err(error) => return Err(error),
        }
        self.store().write(|tx| outbox::stop_all(tx, crate::Cause::SenderDeleted)).await
    }

    /// The server's roster of this account, if it agrees with the pinned one.
    async fn roster_to_extend(&self, linking: Option<LinkCode>) -> Result<Roster> {
        let question = self.store().read(|tx| lookups::ask(tx, tx.me())).await?;
        let offered = self.engine.roster_for(&question).await?.ok_or(Error::UnknownDevice)?;
        let learn = move |tx: &mut Tx<'_>| {
            let learnt = lookups::conclude(tx, &question, Ok(Some(offered.clone())))?;
            let pinned = trust::pinned(tx, tx.me())?.ok_or(RosterError::Unendorsed)?;
            // Unless the server is behind, they are the same, and verified already.
            let is_same = pinned.as_proto().statements == offered.statements;
            Ok(learnt.and_then(|()| {
                Ok((
                    if is_same { (*pinned).clone() } else { Roster::verify(tx.me(), &offered)? },
                    pinned,
                ))
            }))
        };
        let (mut theirs, pinned) = self.store().write(learn).await??;
        // A server that went back to a backup gets what it has lost, up to the last removal, since
        // contacts refuse a chain without that, and up to the link of the device being linked again.
        let statements = &pinned.as_proto().statements;
        let again = linking.and_then(|code| number_of(&pinned, code));
        let linked = statements.iter().rposition(|s| is_about(s, again)).map_or(0, |last| last + 1);
        let needed = linked.max(pinned.last_removal() as usize);
        for statement in statements[..needed].iter().skip(theirs.statements() as usize) {
            theirs.append(statement)?;
            self.engine.call(Link { statement: Some(statement.clone()), replay: true }).await?;
        }
        Ok(theirs)
    }

    async fn extend(
        &self,
        mut roster: Roster,
        device: u32,
        identity: Option<&Identity>,
    ) -> Result<()> {
        let statement = roster.sign(self.store().party(), device, identity)?;
        roster.append(&statement)?;
        let framed = roster.as_proto().clone();
        let check = move |tx: &mut Tx<'_>| {
            // The signature leaves only if contacts who pinned what this device has would accept it.
            match trust::pinned(tx, tx.me())?.map(|pinned| pinned.reconcile(&framed)).transpose()? {
                Some(Verdict::Trusted(next)) if *next.as_proto() == framed => {}
                _ => {
                    return Err(Error::BadAnswer(
                        "its list of this account's devices is another".into(),
                    ));
                }
            }
            // In doubt from now on, in case the answer is lost.
            tx.contacts().doubt(tx.me())?;
            lookups::ask(tx, tx.me()).map(|question| (question, framed))
        };
        let (question, framed) = self.store().write(check).await?;
        self.engine.call(Link { statement: Some(statement), replay: false }).await?;
        self.store().write(move |tx| lookups::conclude_own_change(tx, &question, &framed)).await
    }
}

fn number_of(roster: &Roster, code: LinkCode) -> Option<u32> {
    roster.devices().find(|(_, identity)| LinkCode::of(identity) == code).map(|(number, _)| number)
}

fn is_about(statement: &Statement, number: Option<u32>) -> bool {
    statement.device.as_ref().is_some_and(|device| Some(device.number) == number)
}
