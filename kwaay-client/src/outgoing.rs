use kwaay_core::{AccountCode, Address, Name, Time};

use crate::error::Result;
use crate::store::{Recipient, Tx};
use crate::{Cause, MessageId, State};

/// A message that one of this account's devices has accepted for sending.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outgoing {
    /// Its id.
    pub id: MessageId,
    /// Its recipient. Of several, the first that [`Outgoing::state`] is true of.
    pub to: Name,
    /// When it was accepted.
    pub sent_at: Time,
    /// The furthest that it has got with any of the recipient's devices. For several recipients,
    /// the least among those for whom it has not failed.
    pub state: State,
    /// Why it is still queued or has ended undelivered, as a sentence.
    pub cause: Option<String>,
    /// The same, to match on.
    pub reason: Option<Cause>,
    /// How far it has got with each device, this account's other devices included. Only the
    /// device that sends it knows.
    pub devices: Vec<(Address, State)>,
    /// The number of the device that wrote it.
    pub author: u32,
    /// For a message to many, its conversation.
    pub conversation: Option<String>,
    /// How far it has got with each recipient, by name.
    pub members: Vec<Member>,
}

/// One recipient of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its account.
    pub name: Name,
    /// The furthest that the message has got with any of its devices.
    pub state: State,
    /// Why it is still queued or has ended undelivered.
    pub reason: Option<Cause>,
    /// Its half of the safety number, of the identity that the message is addressed to.
    pub code: Option<AccountCode>,
}

/// A change of a message's state for one recipient.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tick {
    /// The message.
    pub id: MessageId,
    /// The number of the device that wrote it.
    pub author: u32,
    /// Its conversation, if it went to many.
    pub conversation: Option<String>,
    /// The recipient.
    pub to: Name,
    /// The new state.
    pub state: State,
    /// Why it has ended undelivered.
    pub reason: Option<Cause>,
}

impl Outgoing {
    /// `None` if the message is gone, or is not the app's.
    pub(crate) fn load(tx: &Tx<'_>, seq: i64) -> Result<Option<Self>> {
        let Some(message) = tx.outbox().get(seq)? else { return Ok(None) };
        let upload = tx.files().of(seq)?.first().map(|file| file.cause.unwrap_or(Cause::Uploading));
        let mut members = Vec::new();
        for recipient in tx.outbox().recipients(seq)? {
            let reason = match recipient.state {
                State::Queued if upload.is_some() => upload,
                State::Queued if message.sender == tx.address.device => {
                    why_waiting(tx, &recipient)?
                }
                _ => recipient.cause,
            };
            let code = recipient.identity.map(|first| {
                AccountCode::of_fingerprint(recipient.account.as_str(), tx.party.suite(), &first)
            });
            members.push(Member { name: recipient.account, state: recipient.state, reason, code });
        }
        let least = members
            .iter()
            .min_by_key(|member| (member.state == State::Failed, member.state.rank()));
        let Some(Member { name, state, reason, .. }) = least.cloned() else { return Ok(None) };
        Ok(Some(Self {
            id: message.id,
            sent_at: Time::from_unix(message.sent_at),
            cause: reason.map(|reason| tx.describe(reason, &name)),
            devices: tx
                .deliveries()
                .of(seq)?
                .into_iter()
                .map(|way| (way.peer, way.state))
                .collect(),
            author: message.author,
            conversation: message.conversation,
            to: name,
            state,
            reason,
            members,
        }))
    }

    pub(crate) fn load_all(
        tx: &Tx<'_>,
        messages: impl IntoIterator<Item = i64>,
    ) -> Result<Vec<Self>> {
        messages.into_iter().filter_map(|seq| Self::load(tx, seq).transpose()).collect()
    }
}

fn why_waiting(
    tx: &Tx<'_>,
    Recipient { account, identity, .. }: &Recipient,
) -> Result<Option<Cause>> {
    if tx.contacts().has_proposal(account)? {
        return Ok(Some(Cause::IdentityChanged));
    }
    if identity.is_none() && tx.device.awaiting_since.is_some() {
        return Ok(Some(Cause::AwaitingAccount));
    }
    let lookup = tx.contacts().get(account)?.and_then(|contact| contact.lookup_failure);
    Ok(lookup.or(tx.peers().cause(account)?))
}
