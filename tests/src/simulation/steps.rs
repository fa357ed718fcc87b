//! What can happen in a run.

use std::sync::Arc;

use anyhow::{Context, Result};
use kwaay_client::{Client, Draft};

use super::World;
use super::device::Device;
use crate::DAY;

impl World {
    pub(super) async fn step(self: &Arc<Self>) -> Result<()> {
        let (active, faults) = (self.active(), &self.faults);
        let device = &active[self.draw(active.len())];
        match self.draw(125) {
            0..35 => self.send((device, 0), None).await,
            35..58 => self.come_online(device, 0).await,
            58..64 => self.poll(device).await,
            64..70 => self.spoil(device).await,
            70..73 => self.reuse_id(device).await,
            73..75 => self.signal(device).await,
            // One of two devices, so that most backups get restored.
            75..86 if faults.device_restores => {
                self.back_up_or_restore(&active[device.index % 2]).await
            }
            86..92 if faults.server_restores => self.back_up_or_restore_server().await,
            92..94 if faults.long_absences => self.pass((20 + self.draw(20) as i64) * DAY).await,
            94..100 if faults.links => self.link_or_unlink(device).await,
            100..109 if faults.decisions => self.decide(device).await,
            109..112 if faults.renewals => self.renew(device).await,
            112..118 if faults.renewals => self.answer(device).await,
            118..122 => self.pass(1 + self.draw(2 * DAY as usize) as i64).await,
            _ => self.pass(1 + self.draw(600) as i64).await,
        }?;
        self.state().network.fault.take().map_or(Ok(()), Err)
    }

    pub(super) async fn pass(&self, seconds: i64) -> Result<()> {
        self.tell(format!("{seconds} s pass"));
        self.host.pass(seconds).await
    }

    /// Something while a call of `busy` is under way: by its other process, or by anyone else and
    /// mostly aimed at it.
    pub(super) async fn act_beside(self: &Arc<Self>, busy: &Arc<Device>) -> Result<()> {
        let is_own = self.faults.overlaps && !busy.app().is_gone && self.draw(2) == 0;
        let others =
            self.active().into_iter().filter(|device| device.index != busy.index).collect();
        let Some(actor) = (if is_own { Some(Arc::clone(busy)) } else { self.pick(others) }) else {
            return Ok(());
        };
        self.count(if is_own { "processes overlapping" } else { "calls overtaken" });
        let to = self
            .active()
            .iter()
            .find(|device| device.person == busy.person && !is_own)
            .map(|device| device.name());
        self.tell(format!("in the middle of a call of {busy} {{"));
        match self.draw(4) {
            0 if !is_own => self.spoil(busy).await,
            0 | 1 => self.come_online(&actor, is_own.into()).await,
            _ => self.send((&actor, is_own.into()), to).await,
        }?;
        self.tell("}".into());
        Ok(())
    }

    /// Syncs and reads.
    pub(super) async fn come_online(
        self: &Arc<Self>,
        device: &Arc<Device>,
        process: usize,
    ) -> Result<()> {
        if self.state().stormy {
            self.tell(format!("{device} syncs"));
        }
        if let Some(report) =
            self.attempt((device, process), async |client| client.sync().await).await?
        {
            let mut app = device.app();
            (app.unguarded, app.just_restored) = (false, false);
            drop(app);
            for batch in report.batches.iter().filter(|batch| batch.shared) {
                self.count(if batch.aborted {
                    "shared batches spoiled"
                } else {
                    "shared batches opened"
                });
            }
        }
        self.read(device, process).await
    }

    /// Two long polls as a follow loop makes them: one brings mail, and the next takes its receipts.
    async fn poll(self: &Arc<Self>, device: &Arc<Device>) -> Result<()> {
        self.tell(format!("{device} polls"));
        for _ in 0..2 {
            let polling = Arc::clone(device);
            let poll = async move |client: Client| {
                tokio::select! {
                    biased;
                    outcome = client.wait() => outcome,
                    () = polling.polled.notified() => Ok(()),
                }
            };
            self.attempt((device, 0), poll).await?;
            self.read(device, 0).await?;
        }
        Ok(())
    }

    async fn signal(self: &Arc<Self>, device: &Arc<Device>) -> Result<()> {
        let draft = Draft::to(self.pick(self.active()).context("no device")?.name()).body("typing");
        self.tell(format!("{device} signals"));
        self.attempt((device, 0), async move |client| client.signal(draft).await).await.map(drop)
    }

    async fn spoil(&self, victim: &Device) -> Result<()> {
        for spoiler in self.spoilers.lock().await.iter_mut() {
            // The server's limits may refuse it.
            if let Ok(prekey) = spoiler.spoil(&victim.address, self.host.now()).await {
                self.state().network.named.insert(hex::encode(prekey));
                self.count("bad handshakes");
                self.tell(format!("{victim} gets a bad handshake"));
            }
        }
        Ok(())
    }
}
