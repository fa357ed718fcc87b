//! Old copies of a device's folder and of the server's database.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use anyhow::Result;
use kwaay_client::Client;

use super::World;
use super::device::Device;
use crate::{Backup, DAY, open_store};

/// A backup, and what the app knew then.
pub(super) struct Saved {
    files: Backup,
    at: i64,
    marked: BTreeSet<usize>,
    promised: BTreeSet<usize>,
}

impl World {
    pub(super) async fn back_up_or_restore(self: &Arc<Self>, device: &Arc<Device>) -> Result<()> {
        let (now, folder) = (self.host.now().unix(), self.host.path(&device.folder()));
        let saved = device.app().backup.take().filter(|saved| now - saved.at < 20 * DAY);
        let Some(saved) = saved else {
            self.tell(format!("{device} is backed up"));
            let letters = self.state().letters.clone().into_iter().enumerate();
            let promised = letters
                .filter(|(_, letter)| letter.from == device.index && letter.promised)
                .map(|(id, _)| id)
                .collect();
            device.switch_off();
            let marked = device.app().marked.clone();
            device.app().backup =
                Some(Saved { files: Backup::of(&folder)?, at: now, marked, promised });
            return Ok(());
        };
        let is_image = self.draw(2) == 0;
        self.count(if is_image { "disk images restored" } else { "folders restored" });
        self.tell(format!("{device} is restored{}", if is_image { " from an image" } else { "" }));
        device.switch_off();
        let wiped = self.stored_letters(device)?;
        if is_image {
            saved.files.restore_image()?
        } else {
            saved.files.restore()?
        }
        for (id, letter) in self
            .state()
            .letters
            .iter_mut()
            .enumerate()
            .filter(|(_, letter)| letter.from == device.index)
        {
            letter.promised &= saved.promised.contains(&id);
            letter.is_forgotten |= is_image || letter.to.values().any(|leg| leg.pinned.is_none());
            // The user's decision to end it is forgotten too.
            letter.to.values_mut().for_each(|leg| leg.failed = false);
        }
        let unguarded = {
            let mut app = device.app();
            app.wiped.extend(wiped);
            (app.marked, app.just_restored) = (saved.marked, is_image);
            app.unguarded && is_image
        };
        if unguarded { self.reset(device).await } else { Ok(()) }
    }

    /// The letters in a device's inbox, those that are not handed out yet too.
    pub(super) fn stored_letters(&self, device: &Device) -> Result<Vec<usize>> {
        let store = open_store(&self.host.path(&device.folder()))?;
        let mut query = store.prepare("SELECT id FROM inbox")?;
        query.query_map((), |row| row.get::<_, String>(0))?.map(|id| Ok(id?.parse()?)).collect()
    }

    pub(super) async fn back_up_or_restore_server(self: &Arc<Self>) -> Result<()> {
        let backups = self.state().server_backups;
        let chosen = self.draw(backups + 1);
        let backup = self.host.path(&format!("server-{chosen}.db"));
        self.tell(format!(
            "the server's backup {chosen} is {}",
            if chosen == backups { "made" } else { "restored" }
        ));
        if chosen == backups {
            self.state().server_backups += 1;
            return self.host.offline(|file| Ok(fs::copy(file, backup)?)).await.map(drop);
        }
        self.count("server restores");
        self.host.offline(|file| Ok(fs::copy(backup, file)?)).await?;
        for device in self.active() {
            device.app().unguarded = true;
            if device.app().just_restored {
                self.reset(&device).await?;
            }
        }
        Ok(())
    }

    /// When a disk's image and the server have both gone back, nothing can tell. The manual has the
    /// user reset the device then.
    async fn reset(self: &Arc<Self>, device: &Arc<Device>) -> Result<()> {
        self.count("resets by hand");
        device.app().backup = None;
        self.insist(device, async |client: Client| client.reset().await).await.map(drop)
    }
}
