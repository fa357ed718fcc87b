//! What must hold once the faults have stopped.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kwaay_client::{Event, State};

use super::World;
use crate::logs::logs;
use crate::{DAY, count_rows};

/// The pauses between the rounds in which everybody comes online: backoffs end within an hour,
/// and what was lost is posted again after a day.
const CALM: [i64; 5] = [0, 3600, DAY, 3600, DAY];

impl World {
    pub(super) async fn check(self: &Arc<Self>) -> Result<()> {
        while self.deliver_delayed().await? {}
        for pause in CALM {
            self.settle(pause).await?;
        }
        let traffic = self.state().network.traffic;
        self.settle(2 * DAY).await?;
        ensure!(self.state().network.traffic == traffic, "traffic does not die down");

        self.check_promise().await?;
        self.check_order()?;
        self.check_secrets()?;
        self.check_storage().await?;
        self.state().network.fault.take().map_or(Ok(()), Err)
    }

    /// Lets time pass, and then everybody come online until a round is idle.
    async fn settle(self: &Arc<Self>, pause: i64) -> Result<()> {
        self.host.pass(pause).await?;
        for _ in 0..12 {
            let work = self.state().network.work;
            for device in 0..self.devices.len() {
                self.come_online(device).await?;
            }
            if self.state().network.work == work {
                return Ok(());
            }
        }
        anyhow::bail!("devices keep answering each other")
    }

    async fn check_promise(self: &Arc<Self>) -> Result<()> {
        let letters: Vec<_> = {
            let state = self.state();
            let promised = state.letters.iter().enumerate().filter(|(_, letter)| letter.promised);
            promised.map(|(id, letter)| (id, letter.from, letter.to.clone(), letter.at)).collect()
        };
        for (id, from, to, at) in letters {
            let has = |device: &&super::Device| {
                let app = device.app();
                app.handed.contains(&id) || app.wiped.contains(&id)
            };
            let recipients =
                || self.devices.iter().filter(|device| device.address.account.as_str() == to);
            let arrived = recipients().filter(has).count();
            let (sender, age) = (self.client(from).await?, self.host.now().unix() - at);
            let Some(outgoing) = sender.outgoing(&id.to_string()).await? else {
                ensure!(arrived > 0 && age > 89 * DAY, "message {id} has vanished from the outbox");
                continue;
            };
            match outgoing.state {
                State::Delivered if age < 30 * DAY => {
                    ensure!(arrived == recipients().count(), "message {id} is lost: {outgoing:?}");
                }
                State::Delivered => ensure!(arrived > 0, "message {id} is lost: {outgoing:?}"),
                State::Unconfirmed if age >= 30 * DAY => {
                    self.count("messages unconfirmed");
                    let told = sender.events().await?.contains(&Event::Undelivered(outgoing));
                    ensure!(told, "the sender of message {id} is not told");
                }
                _ => anyhow::bail!("message {id} has not been delivered: {outgoing:?}"),
            }
        }
        Ok(())
    }

    /// Order is kept unless a reset or a restore intervenes.
    fn check_order(&self) -> Result<()> {
        let faults = &self.faults;
        if self.state().network.saw_reset || faults.device_restores || faults.server_restores {
            return Ok(());
        }
        self.count("runs checked for order");
        let state = self.state();
        for device in &self.devices {
            for from in 0..self.devices.len() {
                let app = device.app();
                let ids = app.handed.iter().filter(|&&id| state.letters[id].from == from);
                ensure!(
                    ids.is_sorted(),
                    "{} got messages out of order: {:?}",
                    device.address,
                    app.handed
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
        self.host.pass(125 * DAY).await?;
        for (index, device) in self.devices.iter().enumerate() {
            let client = self.client(index).await?;
            client.dismiss_all().await?;
            client.sync().await?;
            let tables = [
                "prekeys",
                "sessions",
                "messages",
                "bodies",
                "deliveries",
                "envelopes",
                "receipts",
                "resets",
                "reservations",
                "uploads",
                "incoming",
                "handshakes",
                "agreed",
                "inbox",
                "seen",
            ];
            let [prekeys, sessions, rest @ ..] = count_rows(&device.file(&self.host), tables)?;
            let bounded =
                prekeys == device.pool + 4 + 16 && sessions <= 8 * self.devices.len() as u32;
            (bounded && rest == [0; 13]).then_some(()).with_context(|| {
                format!(
                    "{} keeps {prekeys} prekeys, {sessions} sessions and {rest:?}",
                    device.address
                )
            })?;
        }
        let tables = ["prekeys", "letters", "entries", "seals"];
        let [prekeys, rest @ ..] = self.host.offline(|file| count_rows(file, tables)).await?;
        let pools: u32 = self.devices.iter().map(|device| device.pool + 4 + 16).sum();
        ensure!(
            prekeys <= pools && rest == [0; 3],
            "the server keeps {prekeys} prekeys and {rest:?}"
        );
        Ok(())
    }
}
