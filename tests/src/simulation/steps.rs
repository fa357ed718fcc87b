//! What can happen in a run.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kwaay_client::Message;
use rand::RngExt;

use super::device::Backup;
use super::{Letter, World};
use crate::DAY;

impl World {
    pub(super) async fn step(self: &Arc<Self>) -> Result<()> {
        let (device, faults) = (self.draw(self.devices.len()), &self.faults);
        match self.draw(100) {
            0..35 => self.send(device, None).await,
            35..60 => self.come_online(device).await,
            60..69 => self.spoil(device).await,
            // One of two devices, so that most backups get restored.
            69..82 if faults.device_restores => self.back_up_or_restore(device % 2).await,
            82..88 if faults.server_restores => self.back_up_or_restore_server().await,
            88..90 if faults.long_absences => {
                self.host.pass((20 + self.draw(20) as i64) * DAY).await
            }
            90..94 => self.host.pass(1 + self.draw(2 * DAY as usize) as i64).await,
            _ => self.host.pass(1 + self.draw(600) as i64).await,
        }?;
        self.state().network.fault.take().map_or(Ok(()), Err)
    }

    /// Something by anyone but the device `busy`, and mostly aimed at it.
    pub(super) async fn act_beside(self: &Arc<Self>, busy: usize) -> Result<()> {
        let other = (busy + 1 + self.draw(self.devices.len() - 1)) % self.devices.len();
        match self.draw(4) {
            0 => self.come_online(other).await,
            1 => self.spoil(busy).await,
            _ => self.send(other, Some(busy)).await,
        }
    }

    /// An app that is cut off tries again under the same id, or sometimes gives up.
    async fn send(self: &Arc<Self>, from: usize, to: Option<usize>) -> Result<()> {
        let to = to.unwrap_or_else(|| self.draw(self.devices.len()));
        let to = self.devices[to].address.account.to_string();
        let longest = [40, 40, 40, 9000][self.draw(4)];
        let len = self.draw(longest);
        let (id, body) = {
            let mut state = self.state();
            let body: Vec<u8> = (0..len).map(|_| state.rng.random()).collect();
            let at = self.host.now().unix();
            state.letters.push(Letter {
                from,
                to: to.clone(),
                body: body.clone(),
                at,
                promised: false,
            });
            (state.letters.len() - 1, body)
        };
        loop {
            let (to, body) = (to.clone(), body.clone());
            let send = async move |client: kwaay_client::Client| {
                client.send_with_id(&to, &id.to_string(), body).await
            };
            if self.attempt(from, send).await?.is_some() {
                self.count("messages accepted");
                self.state().letters[id].promised = true;
                return Ok(());
            }
            if self.draw(4) == 0 {
                return Ok(());
            }
        }
    }

    /// Syncs and reads. In a storm the app sometimes dies before it marks messages read.
    pub(super) async fn come_online(self: &Arc<Self>, index: usize) -> Result<()> {
        let device = &self.devices[index];
        if let Some(report) = self.attempt(index, async |client| client.sync().await).await? {
            let mut app = device.app();
            (app.unguarded, app.just_restored) = (false, false);
            for batch in report.batches.iter().filter(|batch| batch.shared) {
                self.count(if batch.aborted {
                    "shared batches spoiled"
                } else {
                    "shared batches opened"
                });
            }
        }
        let Some(unread) = self.attempt(index, async |client| client.unread().await).await? else {
            return Ok(());
        };
        let ids =
            unread.iter().map(|message| self.identify(message)).collect::<Result<Vec<_>>>()?;
        for (place, &id) in ids.iter().enumerate() {
            let mut app = device.app();
            ensure!(!ids[..place].contains(&id), "{} got message {id} twice", device.address);
            ensure!(
                !app.marked.contains(&id),
                "{} got message {id} after marking it read",
                device.address
            );
            if !app.handed.contains(&id) {
                app.handed.push(id);
            }
        }
        let stormy = self.state().stormy;
        if !(stormy && self.draw(8) == 0)
            && self.attempt(index, |_| unread.mark_read()).await?.is_some()
        {
            device.app().marked.extend(ids);
        }
        Ok(())
    }

    /// Which letter a message is. It must be just as it was sent.
    fn identify(&self, message: &Message) -> Result<usize> {
        let (id, state) = (message.id.as_str().parse::<usize>()?, self.state());
        let letter = state.letters.get(id).context("a message that nobody sent")?;
        let from = message.from.device(message.device);
        let same = from == self.devices[letter.from].address && message.to.as_str() == letter.to;
        ensure!(same && message.body == letter.body, "message {id} is not as it was sent");
        Ok(id)
    }

    async fn spoil(&self, victim: usize) -> Result<()> {
        for spoiler in self.spoilers.lock().await.iter_mut() {
            // The server's limits may refuse it.
            if let Ok(prekey) = spoiler.spoil(&self.devices[victim].address, self.host.now()).await
            {
                self.state().network.named.insert(hex::encode(prekey));
                self.count("bad handshakes");
            }
        }
        Ok(())
    }

    async fn back_up_or_restore(self: &Arc<Self>, index: usize) -> Result<()> {
        let (device, now) = (&self.devices[index], self.host.now().unix());
        let backup = device.app().backup.take().filter(|backup| now - backup.at < 20 * DAY);
        let Some(backup) = backup else {
            let own = |(id, letter): (usize, &Letter)| {
                (letter.from == index && letter.promised).then_some(id)
            };
            let promised = self.state().letters.iter().enumerate().filter_map(own).collect();
            device.switch_off();
            let (bytes, marked) = (fs::read(device.file(&self.host))?, device.app().marked.clone());
            device.app().backup = Some(Backup { bytes, at: now, marked, promised });
            return Ok(());
        };
        self.count("device restores");
        let unread = self.client(index).await?.unread().await?;
        let wiped =
            unread.iter().map(|message| self.identify(message)).collect::<Result<Vec<_>>>()?;
        drop(unread);
        device.switch_off();
        fs::write(device.file(&self.host), &backup.bytes)?;
        for (id, letter) in self.state().letters.iter_mut().enumerate() {
            letter.promised &= letter.from != index || backup.promised.contains(&id);
        }
        let unguarded = {
            let mut app = device.app();
            app.wiped.extend(wiped);
            (app.marked, app.just_restored) = (backup.marked, true);
            app.unguarded
        };
        if unguarded { self.reset(index).await } else { Ok(()) }
    }

    async fn back_up_or_restore_server(self: &Arc<Self>) -> Result<()> {
        let backups = self.state().server_backups;
        let chosen = self.draw(backups + 1);
        let backup = self.host.path(&format!("server-{chosen}.db"));
        if chosen == backups {
            self.state().server_backups += 1;
            return self.host.offline(|file| Ok(fs::copy(file, backup)?)).await.map(drop);
        }
        self.count("server restores");
        self.host.offline(|file| Ok(fs::copy(backup, file)?)).await?;
        for (index, device) in self.devices.iter().enumerate() {
            device.app().unguarded = true;
            if device.app().just_restored {
                self.reset(index).await?;
            }
        }
        Ok(())
    }

    /// When the device and the server have both gone back, no count can tell. The manual has the
    /// user reset the device then.
    async fn reset(self: &Arc<Self>, index: usize) -> Result<()> {
        self.count("resets by hand");
        self.devices[index].app().backup = None;
        while self.attempt(index, async |client| client.reset().await).await?.is_none() {}
        Ok(())
    }
}
