use kwaay_core::Name;

use crate::error::Result;
use crate::rules::{news, trust};
use crate::store::{Notice, NoticeKind, Tx};
use crate::{Contact, Device, Outgoing};

/// Something that the user must know or decide. It is listed until that is done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A contact has a new identity. Compare the safety number, then [`accept`](crate::Client::accept)
    /// or [`block`](crate::Client::block).
    IdentityChanged(Contact),
    /// A message has failed or is unconfirmed, for at least one recipient. Tell the user, then
    /// [`dismiss`](crate::Client::dismiss) it.
    Undelivered(Outgoing),
    /// The store was found to be a copy, and has started afresh. What it had sent or received
    /// since the copy was made is forgotten. [`dismiss_all`](crate::Client::dismiss_all) clears this.
    Restored,
    /// Fetching is paused until messages are read.
    InboxFull,
    /// The last upload of prekeys failed, as this sentence says. Conversations go on, but new ones
    /// may not start. Each sync tries again. [`Status`](crate::Status) has the cause to match on.
    RefillFailed(String),
    /// This account seems to have written in a later version's format. Its device tries again for
    /// 30 days, so the message arrives after an upgrade. `dismiss_all` clears this.
    NewerFormat(Name),
    /// This account wrote something that breaks the protocol's rules. It was dropped with no
    /// receipt. `dismiss_all` clears this.
    Malformed(Name),
    /// Another device has added this one to the account. If the user did not, they should unlink
    /// both. `dismiss_all` clears this.
    DeviceLinked(Device),
    /// Another device has removed this one from the account. `dismiss_all` clears this.
    DeviceUnlinked(Device),
    /// This device is linked, but the account's pins and blocks have not come, so it holds what
    /// comes from contacts and what goes to them. Bring the device that approved it online, or
    /// else call [`proceed_without_account`](crate::Client::proceed_without_account).
    AwaitingAccount,
}

/// The present events, with a bound on their number.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Events {
    /// All of them, but of the undelivered messages only the newest.
    pub events: Vec<Event>,
    /// How many undelivered messages are left out.
    pub omitted: usize,
}

impl Event {
    /// The present events, with at most `undelivered` of that kind.
    pub(crate) fn load_all(
        tx: &Tx<'_>,
        inbox_limit: usize,
        undelivered: usize,
    ) -> Result<Vec<Self>> {
        let mut events = Vec::new();
        for name in tx.contacts().with_proposals()? {
            events.push(Self::IdentityChanged(Contact::load(tx, name)?));
        }
        let ended =
            Outgoing::load_all(tx, tx.outbox().undelivered(undelivered)?.into_iter().rev())?;
        events.extend(ended.into_iter().map(Self::Undelivered));
        for notice in tx.notices().all()? {
            events.extend(Self::of_notice(tx, notice)?);
        }
        events.extend((tx.inbox().bytes()? >= inbox_limit).then_some(Self::InboxFull));
        events.extend(
            tx.device.refill_failure.map(|cause| Self::RefillFailed(tx.describe(cause, tx.me()))),
        );
        events.extend(news::is_overdue(tx)?.then_some(Self::AwaitingAccount));
        Ok(events)
    }

    fn of_notice(tx: &Tx<'_>, Notice { kind, about }: Notice) -> Result<Option<Self>> {
        let device = || match trust::pinned(tx, tx.me())?.zip(about.parse().ok()) {
            Some((own, number)) => Device::load(tx, &own, number),
            None => Ok(None),
        };
        Ok(match kind {
            NoticeKind::Restored => Some(Self::Restored),
            NoticeKind::NewerFormat => Some(Self::NewerFormat(about.parse()?)),
            NoticeKind::Malformed => Some(Self::Malformed(about.parse()?)),
            NoticeKind::Linked => device()?.map(Self::DeviceLinked),
            NoticeKind::Unlinked => device()?.map(Self::DeviceUnlinked),
        })
    }

    /// Whether `later` tells the user nothing that this one did not.
    pub(crate) fn covers(&self, later: &Self) -> bool {
        match (self, later) {
            // A label may follow its device.
            (Self::DeviceLinked(one), Self::DeviceLinked(other))
            | (Self::DeviceUnlinked(one), Self::DeviceUnlinked(other)) => one.code == other.code,
            _ => self == later,
        }
    }
}
