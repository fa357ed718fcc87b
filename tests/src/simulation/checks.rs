//! What must hold once the faults have stopped.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use kwaay_client::{Cause, Event, Member, State};
use rusqlite::Connection;

use super::World;
use super::device::Device;
use super::letters::Letter;
use crate::logs::logs;
use crate::{DAY, count_rows, open_store};

/// The pauses between the rounds in which everybody comes online: backoffs end within an hour,
/// and what was lost is posted again after a day.
const CALM: [i64; 5] = [0, 3600, DAY, 3600, DAY];

impl World {
    pub(super) async fn check(self: &Arc<Self>) -> Result<()> {
        while self.deliver_delayed().await? {}
        self.calm_down().await?;
        self.check_agreement().await?;
        if self.unblock_all().await? {
            self.calm_down().await?;
            self.check_agreement().await?;
        }
        let traffic = self.state().network.traffic;
        self.settle(2 * DAY).await?;
        ensure!(self.state().network.traffic == traffic, "traffic does not die down");

        self.check_letters().await?;
        self.check_order()?;
        self.check_secrets()?;
        self.check_storage().await?;
        self.state().network.fault.take().map_or(Ok(()), Err)
    }

    async fn calm_down(self: &Arc<Self>) -> Result<()> {
        for pause in CALM {
            self.settle(pause).await?;
        }
        Ok(())
    }

    /// Lets time pass, and then everybody come online until a round is idle.
    async fn settle(self: &Arc<Self>, pause: i64) -> Result<()> {
        self.pass(pause).await?;
        for _ in 0..16 {
            let work = self.state().network.work;
            for device in self.active() {
                self.come_online(&device, 0).await?;
                if self.faults.renewals || (self.faults.links && pause == DAY) {
                    self.answer(&device).await?;
                }
            }
            if self.state().network.work == work {
                return Ok(());
            }
        }
        bail!("devices keep answering each other")
    }

    async fn unblock_all(self: &Arc<Self>) -> Result<bool> {
        let mut any = false;
        for device in self.active() {
            let client = self.client(&device, 0).await?;
            for contact in client.contacts().await?.iter().filter(|contact| contact.blocked) {
                client.unblock(contact.name.as_str()).await?;
                any = true;
            }
        }
        Ok(any)
    }

    /// An account's devices have the same pins, blocks and message states.
    async fn check_agreement(self: &Arc<Self>) -> Result<()> {
        let (active, letters) = (self.active(), self.state().letters.len());
        for (place, one) in active.iter().enumerate() {
            let Some(other) = active[place + 1..].iter().find(|other| other.person == one.person)
            else {
                continue;
            };
            self.count("pairs of devices compared");
            let (mut contacts, mut states) = (Vec::new(), Vec::new());
            for device in [one, other] {
                let client = self.client(device, 0).await?;
                let all = client.contacts().await?.into_iter();
                contacts.push(
                    all.map(|it| (it.name, it.safety_number, it.blocked, it.verified, it.written))
                        .collect::<Vec<_>>(),
                );
                for id in 0..letters {
                    let members =
                        client.outgoing(&id.to_string()).await?.map(|outgoing| outgoing.members);
                    states.push(members.unwrap_or_default());
                }
            }
            ensure!(
                contacts[0] == contacts[1],
                "{one} and {other} have other contacts: {contacts:?}"
            );
            for (id, (ours, theirs)) in states[..letters].iter().zip(&states[letters..]).enumerate()
            {
                let differs = |it: &Member| {
                    theirs.iter().any(|other| other.name == it.name && other.state != it.state)
                };
                // What a restored device has forgotten, the others can only let expire.
                let is_kept = self.state().letters[id].promised || !self.faults.device_restores;
                ensure!(
                    !is_kept || !ours.iter().any(differs),
                    "{one} and {other} differ on message {id}: {ours:?}, {theirs:?}"
                );
            }
        }
        Ok(())
    }

    async fn check_letters(self: &Arc<Self>) -> Result<()> {
        let devices = self.devices();
        for device in devices.iter().filter(|device| device.app().is_gone) {
            self.read(device, 0).await?;
        }
        let count = self.state().letters.len();
        for id in 0..count {
            let sender = &devices[self.state().letters[id].from];
            for device in devices.iter().filter(|device| device.person == sender.person) {
                let outgoing = self.client(device, 0).await?.outgoing(&id.to_string()).await?;
                // A device that was removed before it heard of a restore or a resend knows no better.
                let is_informed = !device.app().is_gone || device.index == sender.index;
                outgoing
                    .filter(|_| is_informed)
                    .map_or(Ok(()), |outgoing| self.observe(id, &outgoing, false))?;
            }
            let letter = self.state().letters[id].clone();
            self.check_truth(id, &letter)?;
            if letter.promised && !sender.app().is_gone {
                self.check_promise(id, &letter, sender).await?;
            }
        }
        Ok(())
    }

    /// Every state that any device has reported is true.
    fn check_truth(&self, id: usize, letter: &Letter) -> Result<()> {
        for (name, leg) in &letter.to {
            let arrived =
                self.devices().iter().any(|device| device.name() == *name && device.has(id));
            ensure!(
                arrived || !leg.delivered,
                "message {id} is reported as delivered, and {name} does not have it"
            );
            ensure!(
                !arrived || !leg.failed || letter.is_forgotten,
                "message {id} is reported as failed, and {name} has it"
            );
            if leg.failed {
                self.count("messages failed");
            }
        }
        Ok(())
    }

    async fn check_promise(
        self: &Arc<Self>,
        id: usize,
        letter: &Letter,
        sender: &Arc<Device>,
    ) -> Result<()> {
        let (client, age) = (self.client(sender, 0).await?, self.host.now().unix() - letter.at);
        let Some(outgoing) = client.outgoing(&id.to_string()).await? else {
            ensure!(age > 89 * DAY, "message {id} has vanished from the outbox");
            return Ok(());
        };
        let is_undisturbed = age < 30 * DAY && !self.faults.decisions && !self.faults.renewals;
        for member in &outgoing.members {
            let is_expected = match member.reason {
                Some(Cause::Expired) => age >= 30 * DAY - 7200,
                Some(Cause::Blocked | Cause::Forgotten | Cause::Cancelled) => self.faults.decisions,
                Some(Cause::IdentityChanged | Cause::AccountDeleted | Cause::UnknownAccount) => {
                    self.faults.renewals
                }
                _ => false,
            };
            match member.state {
                State::Delivered if is_undisturbed => {
                    let is_owed = |device: &Arc<Device>| {
                        device.address.account == member.name && device.since <= id
                    };
                    let lacking =
                        self.active().into_iter().find(|device| is_owed(device) && !device.has(id));
                    ensure!(lacking.is_none(), "message {id} is lost for a device: {outgoing:?}");
                }
                State::Delivered => {}
                State::Unconfirmed | State::Failed if is_expected => {
                    self.count("messages undelivered");
                    let is_told = member.reason == Some(Cause::Cancelled)
                        || client.events().await?.contains(&Event::Undelivered(outgoing.clone()));
                    ensure!(is_told, "the sender of message {id} is not told");
                }
                _ => bail!("message {id} has not been delivered: {outgoing:?}"),
            }
        }
        Ok(())
    }

    /// Order is kept unless a reset, a restore or an upload intervenes.
    fn check_order(&self) -> Result<()> {
        let faults = &self.faults;
        let is_disturbed = faults.device_restores
            || faults.server_restores
            || faults.overlaps
            || faults.decisions
            || faults.renewals
            || faults.links;
        if self.state().network.saw_reset || is_disturbed {
            return Ok(());
        }
        self.count("runs checked for order");
        let (devices, state) = (self.devices(), self.state());
        for (device, sender) in
            devices.iter().flat_map(|device| devices.iter().map(move |sender| (device, sender)))
        {
            // A copy waits for its recipient's roster, so only one conversation's are compared.
            for name in devices.iter().map(|device| device.name()) {
                let is_compared = |letter: &Letter| {
                    letter.from == sender.index
                        && letter.file.is_none()
                        && letter.to.contains_key(&name)
                };
                let handed = device.app().handed.clone();
                ensure!(
                    handed.iter().filter(|&&id| is_compared(&state.letters[id])).is_sorted(),
                    "{device} got messages out of order: {handed:?}"
                );
            }
        }
        Ok(())
    }

    /// The network has checked the senders' secrets as their handshakes passed.
    fn check_secrets(&self) -> Result<()> {
        let named = std::mem::take(&mut self.state().network.named);
        for prekey in named {
            let Some(inputs) = logs().openings.remove(&prekey) else { continue };
            self.count("prekeys checked");
            ensure!(inputs.len() == 1, "a receiver prekey met {} inputs", inputs.len());
        }
        Ok(())
    }

    /// Some months on, nothing is left but one set of prekeys and the sessions.
    async fn check_storage(self: &Arc<Self>) -> Result<()> {
        // In two steps: devices tell each other what has expired in the first.
        for days in [50, 125] {
            for device in self.active() {
                self.client(&device, 0).await?.dismiss_all().await?;
            }
            self.settle(days * DAY).await?;
        }
        let active = self.active();
        for device in &active {
            let store = open_store(&self.host.path(&device.folder()))?;
            let [prekeys, sessions, keys, free] =
                count_rows(&store, ["prekeys", "sessions", "keys", "free_slots"])?;
            let tables = [
                "bodies",
                "files",
                "envelopes",
                "receipts",
                "resets",
                "reservations",
                "uploads",
                "pages",
                "incoming",
                "handshakes",
                "agreed",
                "held",
                "inbox",
                "signals",
                "ticks",
                "seen",
                "recipients",
                "messages",
                "deliveries",
            ];
            let rest = count_rows(&store, tables)?;
            let is_bounded = prekeys <= device.pool + 4 + 16
                && sessions < self.devices().len() as u32
                && rest == [0; 19];
            ensure!(
                is_bounded,
                "{device} keeps {prekeys} prekeys, {sessions} sessions and {rest:?}"
            );
            ensure!(
                keys - free == prekeys + sessions,
                "{device} keeps the key of a value that is gone"
            );
        }
        let tables = ["prekeys", "letters", "entries", "seals"];
        let [prekeys, rest @ ..] =
            self.host.offline(|file| count_rows(&Connection::open(file)?, tables)).await?;
        let pools: u32 = active.iter().map(|device| device.pool + 4).sum();
        ensure!(
            prekeys <= pools && rest == [0; 3],
            "the server keeps {prekeys} prekeys and {rest:?}"
        );
        Ok(())
    }
}
