use kwaay_core::Name;
use kwaay_proto::payload::Content;
use kwaay_proto::{Code, Payload, Text};

use crate::error::{InputError, Result};
use crate::rules::encrypt::Channel;
use crate::rules::posts::Load;
use crate::rules::trust;
use crate::store::Tx;
use crate::work::Line;
use crate::{Client, Draft, MessageId};

const MAX_SIGNAL: usize = 4 << 10;

impl Client {
    /// Sends an ephemeral message of up to 4 KiB, such as a typing mark, and tells how many devices
    /// the server took it for.
    ///
    /// It goes only to devices that this one has a session with. It has no outbox entry, receipt,
    /// copy or push wake-up, and only a recipient that is [following](Client::follow) sees it.
    pub async fn signal(&self, draft: Draft) -> Result<usize> {
        let draft = draft.check(self.name())?;
        if draft.text.body.len() > MAX_SIGNAL || !draft.files.is_empty() {
            return Err(InputError::Signal.into());
        }
        let encrypt = move |tx: &mut Tx<'_>| {
            let id = draft.id.unwrap_or_else(|| MessageId::from_random(tx.random())).to_string();
            encrypt(tx, &draft.to, Text { id, sent_at: tx.now, ..draft.text })
        };
        let mut taken = 0;
        for load in self.store().write(encrypt).await? {
            let accounts = load.accounts();
            let verdicts = self.engine.call(load.post).await?.verdicts;
            taken += verdicts.iter().filter(|verdict| verdict.accepted > 0).count();
            let is_changed = |verdict: &kwaay_proto::Verdict| {
                verdict.refusal.as_ref().is_some_and(|it| it.code() == Code::RosterChanged)
            };
            let mut changed =
                accounts.into_iter().zip(verdicts).filter(move |(_, verdict)| is_changed(verdict));
            self.store()
                .note(move |tx| changed.try_for_each(|(account, _)| tx.contacts().doubt(&account)))
                .await?;
        }
        Ok(taken)
    }
}

fn encrypt(tx: &Tx<'_>, to: &[Name], text: Text) -> Result<Vec<Load>> {
    let payload = Payload { content: Some(Content::Signal(text)), ..Payload::default() };
    let (mut loads, mut load, budget) =
        (Vec::new(), Load::default(), Line::of(&tx.device).budget());
    for account in to {
        let is_open = trust::is_reachable(tx, account)? && trust::pinned(tx, account)?.is_some();
        for peer in tx.peers().of(account)?.iter().filter(|peer| is_open && !peer.outdated) {
            let Some(mut channel) = Channel::open(tx, peer)? else { continue };
            let envelope = if channel.is_established(tx)? {
                channel.encrypt(tx, payload.clone())?
            } else {
                None
            };
            channel.close(tx)?;
            let Some(envelope) = envelope else { continue };
            if !load.has_room(envelope.bytes.len(), budget) {
                loads.push(std::mem::take(&mut load));
            }
            load.count(&envelope);
            load.add_parcel(tx, &peer.address, vec![envelope])?;
        }
    }
    loads.extend(Some(load).filter(|load| !load.is_empty()));
    Ok(loads)
}
