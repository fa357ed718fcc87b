use kwaay_core::Name;

use crate::error::{Error, Result};
use crate::store::{Parsed, Tx};
use crate::work::Work;
use crate::{Client, Contact, held, outbox, trust};

impl Client {
    /// Every contact, by name, as the store has them.
    pub async fn contacts(&self) -> Result<Vec<Contact>> {
        let list = |tx: &mut Tx<'_>| {
            let sql = "SELECT account FROM contacts WHERE account != ?
                       AND (roster IS NOT NULL OR proposed IS NOT NULL OR blocked) ORDER BY account";
            let names = tx.column(sql, (tx.address.account.as_str(),))?;
            names.into_iter().map(|Parsed(name)| Contact::load(tx, name)).collect()
        };
        self.store.transact(list).await
    }

    /// A contact with its safety number. It asks the server for the contact's present identity;
    /// if the server is away, a known contact is given as the store has it.
    pub async fn verify(&self, name: &str) -> Result<Contact> {
        let name: Name = name.parse()?;
        let work = Work::begin(self).await?;
        let offered = work.roster_of(&name).await;
        let verify = move |tx: &mut Tx<'_>| {
            let known = trust::pinned(tx, &name)?.or(trust::proposed(tx, &name)?).is_some();
            match offered {
                Ok(Some(offered)) => trust::learn(tx, &name, Some(&offered))?,
                Ok(None) if !known => return Err(Error::UnknownAccount(name)),
                Err(error) if !known || !error.is_temporary() => return Err(error),
                _ => {}
            }
            Contact::load(tx, name)
        };
        work.transact(verify).await
    }

    /// Accepts a contact's changed identity, given the safety number that the user was shown.
    /// Its held messages become unread, and the next sync resumes sending.
    pub async fn accept(&self, name: &str, safety_number: &str) -> Result<()> {
        let safety_number = safety_number.to_owned();
        self.decide(name, move |tx, name| {
            let present = Contact::load(tx, name.clone())?.safety_number;
            if !present.is_some_and(|number| number.matches(&safety_number)) {
                return Err(Error::WrongSafetyNumber(name.clone()));
            }
            trust::proposed(tx, name)?.map_or(Ok(()), |roster| trust::accept(tx, &roster))
        })
        .await
    }

    /// Drops all that comes from an account, unopened and unanswered, and what is held from it.
    /// Messages that are under way to it fail.
    pub async fn block(&self, name: &str) -> Result<()> {
        self.decide(name, |tx, name| {
            part_with(tx, name, &Error::Blocked(name.clone()).to_string())?;
            let sql = "INSERT INTO contacts (account, blocked) VALUES (?, 1)
                       ON CONFLICT DO UPDATE SET blocked = 1, proposed = NULL";
            tx.run(sql, (name.as_str(),)).map(drop)
        })
        .await
    }

    /// Undoes [`Client::block`]. What the account still resends then arrives.
    pub async fn unblock(&self, name: &str) -> Result<()> {
        let sql = "UPDATE contacts SET blocked = 0 WHERE account = ?";
        self.decide(name, |tx, name| tx.run(sql, (name.as_str(),)).map(drop)).await
    }

    /// Drops a contact's pinned identity, sessions and held messages, so that the next identity
    /// seen under this name is trusted as the first. Messages that are under way to it fail.
    pub async fn forget(&self, name: &str) -> Result<()> {
        self.decide(name, |tx, name| {
            part_with(tx, name, &format!("{name} was removed from the contacts"))?;
            trust::forget(tx, name)
        })
        .await
    }

    async fn decide(
        &self,
        name: &str,
        decision: impl FnOnce(&Tx<'_>, &Name) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let name = name.parse()?;
        Work::begin(self).await?.transact(move |tx| decision(tx, &name)).await
    }
}

fn part_with(tx: &Tx<'_>, name: &Name, cause: &str) -> Result<()> {
    if *name == tx.address.account {
        return Err(Error::OwnAccount);
    }
    outbox::stop_sending(tx, name, cause)?;
    held::drop_all(tx, name)
}
