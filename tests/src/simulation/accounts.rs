//! What users do to their accounts and contacts.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kwaay_client::{Client, Error, Event};

use super::World;
use super::device::Device;

impl World {
    pub(super) async fn register(&self, name: &str) -> Result<()> {
        let (device, client) = self.set_up(name, None).await?;
        let code = client.status().await?.account_code.context("no code")?.to_string();
        self.tell(format!("{device} registers"));
        self.state().network.codes.insert(code, device.person);
        self.state().devices.push(device.into());
        Ok(())
    }

    pub(super) async fn link(self: &Arc<Self>, approver: &Arc<Device>) -> Result<Arc<Device>> {
        let (mut device, client) = self.set_up(&approver.name(), Some(approver.person)).await?;
        self.tell(format!("{approver} links {device}"));
        let code = client.link_code().to_string();
        self.change_roster();
        self.insist(approver, |client| {
            let code = code.clone();
            async move { client.link(&code).await }
        })
        .await?;
        device.since = self.state().letters.len();
        let device = Arc::new(device);
        self.state().devices.push(Arc::clone(&device));
        Ok(device)
    }

    pub(super) async fn link_or_unlink(self: &Arc<Self>, device: &Arc<Device>) -> Result<()> {
        let others: Vec<_> = self
            .active()
            .into_iter()
            .filter(|it| it.person == device.person && it.index != device.index)
            .collect();
        if self.draw(3) >= others.len() {
            self.count("links");
            return self.link(device).await.map(drop);
        }
        let removed = self.pick(others).context("no other device")?;
        let (number, resend) = (removed.address.device, self.draw(2) == 0);
        self.count("unlinks");
        self.tell(format!(
            "{device} unlinks {removed}{}",
            if resend { ", and resends" } else { "" }
        ));
        self.change_roster();
        removed.app().is_gone = true;
        self.insist(device, move |client: Client| async move { client.unlink(number).await })
            .await?;
        if resend {
            self.attempt((device, 0), async move |client| client.resend_from(number).await).await?;
        }
        self.expect_removal(&removed).await
    }

    /// The account is deleted, and someone else takes its name.
    pub(super) async fn renew(self: &Arc<Self>, device: &Arc<Device>) -> Result<()> {
        self.count("names registered anew");
        self.tell(format!("{device} deletes its account"));
        self.change_roster();
        self.active()
            .iter()
            .filter(|it| it.person == device.person)
            .for_each(|it| it.app().is_gone = true);
        self.insist(device, async |client: Client| client.delete_account().await).await?;
        self.expect_removal(device).await?;
        self.register(&device.name()).await
    }

    async fn expect_removal(self: &Arc<Self>, device: &Arc<Device>) -> Result<()> {
        let sync = async |client: Client| match client.sync().await {
            Err(Error::Removed(_)) => Ok(true),
            outcome => outcome.map(|_| false),
        };
        ensure!(self.insist(device, sync).await?, "{device} is still served");
        Ok(())
    }

    /// A server that goes back to before such a change needs its users' help, which scenario tests give.
    fn change_roster(&self) {
        self.state().server_backups = 0;
    }

    pub(super) async fn decide(self: &Arc<Self>, device: &Arc<Device>) -> Result<()> {
        let others =
            self.active().into_iter().filter(|it| it.person != device.person).map(|it| it.name());
        let Some(name) = self.pick(others.collect()) else { return Ok(()) };
        let own = self
            .state()
            .letters
            .iter()
            .rposition(|letter| letter.from == device.index)
            .unwrap_or(0)
            .to_string();
        let decision = ["block", "unblock", "unblock", "forget", "verify", "cancel"][self.draw(6)];
        self.count("decisions");
        self.tell(format!(
            "{device} decides: {decision} {}",
            if decision == "cancel" { &own } else { &name }
        ));
        if decision == "forget" {
            self.state().consents.insert((device.person, name.clone()));
        }
        let decide = async move |client: Client| match decision {
            "block" => client.block(&name).await,
            "unblock" => client.unblock(&name).await,
            "forget" => client.forget(&name).await,
            "verify" => match client.verify(&name).await {
                Ok(contact) => match contact.safety_number.filter(|_| !contact.changed) {
                    Some(number) => client.mark_verified(&name, &number.to_string()).await,
                    None => Ok(()),
                },
                Err(error) => Err(error),
            },
            _ => match client.cancel(&own).await {
                Err(Error::UnknownMessage(_) | Error::NotQueued(_)) => Ok(()),
                outcome => outcome.map(drop),
            },
        };
        self.attempt((device, 0), decide).await.map(drop)
    }

    /// The user answers what the device asks: accepts each changed identity, and goes on without an
    /// account's state that cannot come.
    pub(super) async fn answer(self: &Arc<Self>, device: &Arc<Device>) -> Result<()> {
        for event in self.client(device, 0).await?.events().await? {
            match event {
                Event::IdentityChanged(contact) => {
                    ensure!(
                        self.faults.renewals,
                        "{device} sees a change of {} that did not happen",
                        contact.name
                    );
                    self.count("identities accepted");
                    self.tell(format!("{device} accepts {}", contact.name));
                    self.state().consents.insert((device.person, contact.name.to_string()));
                    let accept = async move |client: Client| match client
                        .verify(contact.name.as_str())
                        .await?
                        .safety_number
                    {
                        Some(number) => {
                            client.accept(contact.name.as_str(), &number.to_string()).await
                        }
                        None => Ok(()),
                    };
                    self.attempt((device, 0), accept).await?;
                }
                Event::AwaitingAccount if !self.state().stormy => {
                    self.count("devices that went on alone");
                    self.tell(format!("{device} goes on without its account's state"));
                    self.client(device, 0).await?.proceed_without_account().await?;
                }
                Event::Malformed(name) | Event::NewerFormat(name) => {
                    anyhow::bail!("{device} cannot read {name}")
                }
                _ => {}
            }
        }
        Ok(())
    }
}
