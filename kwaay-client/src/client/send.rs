use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use kwaay_core::Name;
use kwaay_primitives::Digest;

use crate::draft::{Checked, Source};
use crate::error::{Error, Result};
use crate::rules::queue::{self, Queued};
use crate::rules::{expire, outbox, trust};
use crate::store::{FileId, Tx, blocking};
use crate::work::{Scope, Spool, check_file};
use crate::{Attachment, Cause, Client, Draft, MessageId, Outgoing, State, StoreError};

impl Client {
    /// Sends up to 1 MiB to every device of the account `to`, and a copy to this account's others.
    ///
    /// An error means that nothing was queued. Otherwise the message is safe in the outbox, and
    /// the result says how far it got: if the server is away it is [`State::Queued`], and later
    /// syncs send it. Unless this client is [following](Client::follow), it then does what other
    /// work is due.
    pub async fn send(&self, to: &str, body: impl AsRef<[u8]>) -> Result<Outgoing> {
        self.send_draft(Draft::to(to).body(body.as_ref())).await
    }

    /// [`Client::send`] under the caller's own id. Repeating it within 90 days queues nothing, so a
    /// call that was cut off is safe to make again. Another message under that id is refused.
    pub async fn send_with_id(
        &self,
        to: &str,
        id: &str,
        body: impl AsRef<[u8]>,
    ) -> Result<Outgoing> {
        self.send_draft(Draft::to(to).id(id).body(body.as_ref())).await
    }

    /// [`Client::send`] to up to 1,000 accounts, as for [`Draft::to_many`]. One that is unknown,
    /// blocked or full holds up no other: [`Outgoing::members`] has the state of each.
    pub async fn send_to_many(
        &self,
        to: impl IntoIterator<Item = impl AsRef<str>>,
        conversation: &str,
        body: impl AsRef<[u8]>,
    ) -> Result<Outgoing> {
        self.send_draft(Draft::to_many(to, conversation).body(body.as_ref())).await
    }

    /// [`Client::send`] for any message. It leaves once its attachments are whole on the server.
    /// If this call is cut off while it uploads, a later sync carries on, unless the message is
    /// [cancelled](Client::cancel).
    pub async fn send_draft(&self, draft: Draft) -> Result<Outgoing> {
        let Checked { to, id, mut text, files, progress } = draft.check(self.name())?;
        files.iter().try_for_each(|source| check_file(&source.path).map(drop))?;
        let unreachable = match self.get_ready(to.first().filter(|_| text.members.is_empty())).await
        {
            Err(error) if error.is_temporary() => Some(error),
            outcome => self.engine.heeding_removal(outcome).await.map(|()| None)?,
        };
        let (mut spools, mut contents) = (HashMap::new(), Vec::new());
        for source in files {
            let (spool, attachment, content) = self.spool(source, id.is_some()).await?;
            text.attachments.push(attachment.to_proto());
            spools.insert(attachment.file, spool);
            contents.push(content);
        }
        // The commit that encrypts it syncs this one too.
        let queue = move |tx: &mut Tx<'_>| {
            let Queued { message, is_new } = queue::queue(tx, id, to, text, &contents)?;
            spools.retain(|_, _| is_new);
            spools.values_mut().for_each(|spool| spool.is_needed = true);
            let queued = Outgoing::load(tx, message)?
                .ok_or(StoreError::damaged("a message has vanished"))?;
            Ok((message, is_new, queued, spools))
        };
        let (message, is_new, queued, spools) = self.store().note(queue).await?;

        let failure = match unreachable {
            None => self.dispatch(message, spools, progress).await.err(),
            some => some,
        };
        self.conclude(message, is_new, queued, failure).await
    }

    /// How far a message from the last 90 days has got, whichever of this account's devices sent it.
    pub async fn outgoing(&self, id: &str) -> Result<Option<Outgoing>> {
        let id: MessageId = id.parse()?;
        let find = move |tx: &mut Tx<'_>| {
            Outgoing::load_all(
                tx,
                tx.outbox().with_id(id.as_str())?.iter().map(|message| message.seq),
            )
        };
        Ok(self.store().read(find).await?.into_iter().next())
    }

    /// Stops sending a message that is queued. It has then failed if the server is known never to
    /// have taken it, and is otherwise unconfirmed. Either way it raises no event.
    pub async fn cancel(&self, id: &str) -> Result<Outgoing> {
        let id: MessageId = id.parse()?;
        let cancel = move |tx: &mut Tx<'_>| {
            let (message, files) = queue::cancel(tx, &id)?;
            Ok((Outgoing::load(tx, message)?.ok_or(Error::UnknownMessage(id))?, files))
        };
        let (outgoing, files) = self.store().write(cancel).await?;
        self.engine.withdraw(&files).await;
        self.tell_siblings().await.map(|()| outgoing)
    }

    /// Meets a single recipient that is new, so that a mistyped name or another suite queues nothing.
    async fn get_ready(&self, single: Option<&Name>) -> Result<()> {
        let to = single.filter(|&to| to != self.name()).cloned();
        let look = move |tx: &mut Tx<'_>| {
            Ok((
                !tx.device.registered || tx.device.awaiting_since.is_some(),
                to.as_ref().map(|to| is_stranger(tx, to)).transpose()?,
            ))
        };
        let (is_new, needs_meeting) = self.store().read(look).await?;
        if is_new {
            self.catch_up().await?;
        }
        let Some(to) = single.filter(|_| needs_meeting == Some(true)) else { return Ok(()) };
        let (_occupied, name) = (self.engine.traffic.occupy_when_free(to).await, to.clone());
        // Another call may have met it meanwhile.
        if self.store().read(move |tx| is_stranger(tx, &name)).await? {
            self.engine
                .introduce(vec![to.clone()], true)
                .await?
                .into_iter()
                .try_for_each(|outcome| outcome)?;
        }
        let (contact, ours) = (to.clone(), self.suite());
        self.store()
            .read(move |tx| match trust::pinned(tx, &contact)?.map(|roster| roster.suite()) {
                Some(theirs) if theirs != ours && !tx.contacts().has_proposal(&contact)? => {
                    Err(Error::SuiteMismatch { contact, ours, theirs })
                }
                _ => Ok(()),
            })
            .await
    }

    async fn spool(&self, source: Source, digests: bool) -> Result<(Spool, Attachment, Digest)> {
        let (folder, secrets) =
            (self.store().folder.clone(), self.store().read(|tx| Ok(tx.random())).await?);
        blocking(move || Spool::create(&folder, &source, secrets, digests)).await
    }

    async fn dispatch(
        &self,
        message: i64,
        spools: HashMap<FileId, Spool>,
        progress: Option<crate::attachment::OnProgress>,
    ) -> Result<()> {
        let look = move |tx: &mut Tx<'_>| {
            Ok((!tx.files().of(message)?.is_empty(), expire::is_overdue(tx)?))
        };
        let (has_files, is_overdue) = self.store().read(look).await?;
        if has_files {
            self.engine.upload(Some(message), spools, progress).await?;
        }
        if is_overdue {
            self.engine.sync(Scope::AfterSending).await?;
        }
        self.engine.flush(Scope::Message(message)).await?;
        if self.engine.followers.load(Relaxed) == 0 {
            // It is no concern of this message's, and the next sync says what is wrong.
            let _ = self.engine.tidy_up().await;
        }
        Ok(())
    }

    /// Says how far the message got, once it is safe on the disk.
    async fn conclude(
        &self,
        message: i64,
        is_new: bool,
        queued: Outgoing,
        failure: Option<Error>,
    ) -> Result<Outgoing> {
        if let Some(error @ Error::Removed(_)) = failure.clone() {
            let cause = Cause::from(&error);
            let end = move |tx: &mut Tx<'_>| {
                let is_withdrawn = is_new && queue::withdraw(tx, message)?;
                outbox::stop_all(tx, cause).map(|()| is_withdrawn)
            };
            if self.store().write(end).await? {
                return Err(error);
            }
        }
        let outgoing = self.store().read(move |tx| Outgoing::load(tx, message)).await;
        let mut outgoing = outgoing.ok().flatten().unwrap_or(queued);
        let has_left = outgoing
            .devices
            .iter()
            .any(|(_, state)| matches!(state, State::Sent | State::Delivered));
        if !has_left
            && let Err(error) = self.store().sync().await
            && is_new
            && self.store().note(move |tx| queue::withdraw(tx, message)).await?
        {
            return Err(error);
        }
        if let Some(error) = failure.filter(|_| outgoing.state == State::Queued) {
            (outgoing.cause, outgoing.reason) = (Some(error.to_string()), Some((&error).into()));
        }
        Ok(outgoing)
    }
}

/// Whether `to` must be looked up before a message to it is queued.
fn is_stranger(tx: &Tx<'_>, to: &Name) -> Result<bool> {
    if tx.contacts().is_blocked(to)? {
        return Err(Error::Blocked(to.clone()));
    }
    let is_known = trust::pinned(tx, to)?.is_some_and(|roster| roster.suite() == tx.party.suite());
    Ok(!is_known && !tx.contacts().has_proposal(to)?)
}
