use kwaay_core::{Identity, LinkCode, Roster, RosterError, Verdict};
use kwaay_proto::{DeleteAccount, Joining, Link, Statement};

use crate::error::{Error, Result};
use crate::work::Work;
use crate::{Client, trust};

/// A device of this account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// Its number, which [`Client::unlink`] takes.
    pub number: u32,
    /// The code that it showed to be linked.
    pub code: LinkCode,
}

impl Client {
    /// What a device from [`Builder::join`](crate::Builder::join) shows, for [`Client::link`] on
    /// a device that the account already has.
    pub fn link_code(&self) -> LinkCode {
        LinkCode::of(self.store.party.peer().identity())
    }

    /// Adds the device that shows `code` to this account. Contacts accept it on this device's
    /// signature, and the safety number stays the same.
    pub async fn link(&self, code: &str) -> Result<Device> {
        let code: LinkCode = code.parse()?;
        let work = Work::begin(self).await?;
        let roster = self.roster_to_extend(&work, Some(code)).await?;
        if let Some(number) = number_of(&roster, code) {
            // It may be waiting all the same, if the server lost it and got its link back.
            let link = roster.as_proto().statements.iter().find(|s| is_about(s, Some(number)));
            if let Some(link) = link {
                work.call(Link { statement: Some(link.clone()), replay: true }).await?;
            }
            return Ok(Device { number, code });
        }
        let joining = work.call(Joining { code: code.as_bytes().to_vec().into() }).await?;
        let identity =
            Identity::from_bytes(&joining.identity).ok().filter(|i| LinkCode::of(i) == code);
        let identity = identity.ok_or(Error::BadAnswer("that device has another code".into()))?;
        self.extend(&work, roster, joining.number, Some(&identity)).await?;
        Ok(Device { number: joining.number, code })
    }

    /// Removes a device from this account. It gets nothing more, and contacts remember that.
    ///
    /// Whoever has learnt of the removal drops what comes from that device, so this syncs first.
    pub async fn unlink(&self, device: u32) -> Result<()> {
        let mut work = Work::begin(self).await?;
        work.sync().await?;
        let roster = self.roster_to_extend(&work, None).await?;
        if roster.is_removed(device) {
            return Ok(());
        }
        self.extend(&work, roster, device, None).await
    }

    /// Removes this account and its mail from the server, and frees its name.
    pub async fn delete_account(&self) -> Result<()> {
        Work::begin(self).await?.call_after_restore(DeleteAccount {}).await.map(drop)
    }

    /// The server's roster of this account, if it agrees with the pinned one.
    async fn roster_to_extend(&self, work: &Work<'_>, linking: Option<LinkCode>) -> Result<Roster> {
        let name = self.name().clone();
        let offered = work.roster_of(&name).await?.ok_or(Error::UnknownDevice)?;
        let mut theirs = Roster::verify(&name, &offered)?;
        let learn = move |tx: &mut crate::store::Tx<'_>| {
            trust::learn(tx, &name, Some(&offered))?;
            trust::pinned(tx, &name)?.ok_or(RosterError::Unendorsed.into())
        };
        let pinned = work.transact(learn).await?;
        // A server that went back to a backup gets what it has lost, up to the last removal, since
        // contacts refuse a chain without that, and up to the link of the device being linked again.
        let statements = &pinned.as_proto().statements;
        let again = linking.and_then(|code| number_of(&pinned, code));
        let is_removal = |s: &Statement| s.device.as_ref().is_some_and(|d| d.identity.is_empty());
        let needed = statements.iter().rposition(|s| is_removal(s) || is_about(s, again));
        let needed = needed.map_or(0, |last| last + 1);
        for statement in statements[..needed].iter().skip(theirs.statements() as usize) {
            theirs.append(statement)?;
            work.call(Link { statement: Some(statement.clone()), replay: true }).await?;
        }
        Ok(theirs)
    }

    async fn extend(
        &self,
        work: &Work<'_>,
        mut roster: Roster,
        device: u32,
        identity: Option<&Identity>,
    ) -> Result<()> {
        let statement = roster.sign(&self.store.party, device, identity)?;
        roster.append(&statement)?;
        // The signature leaves only if contacts who pinned what this device has would accept it.
        let name = self.name().clone();
        // In doubt until the next look-up, in case the answer is lost.
        let pinned =
            work.transact(move |tx| trust::doubt(tx, &name).and(trust::pinned(tx, &name))).await?;
        match pinned.map(|pinned| pinned.reconcile(roster.as_proto())).transpose()? {
            Some(Verdict::Trusted(next)) if next.as_proto() == roster.as_proto() => {}
            _ => {
                return Err(Error::BadAnswer(
                    "its list of this account's devices is another".into(),
                ));
            }
        }
        work.call(Link { statement: Some(statement), replay: false }).await?;
        work.transact(move |tx| trust::pin(tx, &roster)).await
    }
}

fn number_of(roster: &Roster, code: LinkCode) -> Option<u32> {
    roster.devices().find(|(_, identity)| LinkCode::of(identity) == code).map(|(number, _)| number)
}

fn is_about(statement: &Statement, number: Option<u32>) -> bool {
    statement.device.as_ref().is_some_and(|device| Some(device.number) == number)
}
