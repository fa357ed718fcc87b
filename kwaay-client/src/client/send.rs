use kwaay_core::Name;
use kwaay_proto::{MAX_BODY, Text};

use crate::error::{Error, Result};
use crate::store::Tx;
use crate::work::{Work, store_message};
use crate::{Client, MessageId, Outgoing, State, StoreError, outbox, trust};

impl Client {
    /// Sends up to 1 MiB to every device of the account `to`, and a copy to this account's others.
    ///
    /// An error means that nothing was queued. Otherwise the message is safe in the outbox, and
    /// the result says how far it got: if the server is away it is [`State::Queued`], and later
    /// syncs send it. This also does the pending work of [`Client::sync`].
    pub async fn send(&self, to: &str, body: impl AsRef<[u8]>) -> Result<Outgoing> {
        self.submit(to.parse()?, None, body.as_ref()).await
    }

    /// [`Client::send`] under the caller's own id. Repeating an id within 90 days queues nothing,
    /// so a call that was cut off is safe to make again.
    pub async fn send_with_id(
        &self,
        to: &str,
        id: &str,
        body: impl AsRef<[u8]>,
    ) -> Result<Outgoing> {
        self.submit(to.parse()?, Some(id.parse()?), body.as_ref()).await
    }

    /// How far a message from the last 90 days has got.
    pub async fn outgoing(&self, id: &str) -> Result<Option<Outgoing>> {
        let id: MessageId = id.parse()?;
        self.store.transact(move |tx| Ok(outbox::list(tx, "id = ?", (id.as_str(),))?.pop())).await
    }

    async fn submit(&self, to: Name, id: Option<MessageId>, body: &[u8]) -> Result<Outgoing> {
        if body.len() > MAX_BODY {
            return Err(Error::TooLarge);
        }
        let account = to.clone();
        let (registered, known) = self.store.transact(move |tx| readiness(tx, &account)).await?;
        if !registered {
            self.sync().await?;
        }
        let unreachable = match known {
            true => None,
            false => self.introduce(&to).await.map_or_else(temporary, |()| Ok(None))?,
        };

        let body = body.to_vec();
        let queued = self.store.transact(move |tx| {
            let id = id.unwrap_or_else(|| MessageId::from_random(tx.random_id()));
            if !outbox::has(tx, &id, &to, &body)? {
                queue(tx, &id, &to, body)?;
            }
            let queued = outbox::list(tx, "id = ?", (id.as_str(),))?.pop();
            Ok(queued.ok_or(StoreError::damaged("a message has vanished"))?)
        });
        let queued = queued.await?;

        let failure = match unreachable {
            None => self.sync().await.err(),
            some => some,
        };
        let mut outgoing = self.outgoing(queued.id.as_str()).await.ok().flatten().unwrap_or(queued);
        if let Some(error) = failure.filter(|_| outgoing.state == State::Queued) {
            outgoing.cause = Some(error.to_string());
        }
        Ok(outgoing)
    }

    /// Looks up a recipient, so that a mistyped name or another suite queues nothing.
    async fn introduce(&self, to: &Name) -> Result<()> {
        let work = Work::begin(self).await?;
        let offered = work.roster_of(to).await?.ok_or_else(|| Error::UnknownAccount(to.clone()))?;
        let (ours, theirs) = (self.suite(), trust::first_device(to, &offered)?.suite());
        if ours != theirs {
            return Err(Error::SuiteMismatch { contact: to.clone(), ours, theirs });
        }
        let to = to.clone();
        work.transact(move |tx| trust::learn(tx, &to, Some(&offered))).await
    }
}

/// Whether the server has confirmed this device, and whether `to` needs no look-up.
fn readiness(tx: &Tx<'_>, to: &Name) -> Result<(bool, bool)> {
    if trust::is_blocked(tx, to)? {
        return Err(Error::Blocked(to.clone()));
    }
    let known = trust::pinned(tx, to)?.is_some_and(|roster| roster.suite() == tx.party.suite());
    Ok((tx.is_registered()?, known))
}

/// Passes on any error but those after which a message should wait in the outbox.
fn temporary(error: Error) -> Result<Option<Error>> {
    if error.is_temporary() { Ok(Some(error)) } else { Err(error) }
}

fn queue(tx: &mut Tx<'_>, id: &MessageId, to: &Name, body: Vec<u8>) -> Result<()> {
    let message = outbox::queue(tx, id, to, &body)?;
    if *to == tx.address.account {
        // A note to self needs no server to reach this device.
        let text = Text {
            id: id.to_string(),
            sent_at: tx.now,
            to: to.to_string(),
            body: body.into(),
            ..Default::default()
        };
        store_message(tx, tx.address, &text, &Default::default(), None)?;
        outbox::arrived(tx, message, to)?;
    }
    Ok(())
}
