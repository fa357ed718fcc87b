//! Writing and reading, and what must be true of each message as soon as anyone sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kwaay_client::{Client, Draft, Error, FileError, Message, Outgoing, State};
use kwaay_proto::CHUNK;
use rand::RngExt;

use super::World;
use super::device::Device;
use crate::DAY;

/// A message that an app tried to send. Its index is its id.
#[derive(Clone)]
pub(super) struct Letter {
    pub from: usize,
    pub to: BTreeMap<String, Leg>,
    pub is_to_many: bool,
    body: Vec<u8>,
    pub file: Option<Vec<u8>>,
    pub at: i64,
    /// Whether `send` accepted it, and no restore of the sender has undone that.
    pub promised: bool,
    /// Whether its sender has gone back to a time when it could not know where it had gone.
    pub is_forgotten: bool,
}

/// A letter's way to one name. People are numbers.
#[derive(Clone, Default)]
pub(super) struct Leg {
    /// Whom the sender had pinned under that name.
    pub pinned: Option<usize>,
    /// The one person who may read it, once it has been sent or read.
    reader: Option<usize>,
    /// Whether some device has reported it as failed, and as delivered.
    pub failed: bool,
    pub delivered: bool,
}

impl World {
    /// An app that is cut off tries again under the same id, or sometimes gives up.
    pub(super) async fn send(
        self: &Arc<Self>,
        (from, process): (&Arc<Device>, usize),
        to: Option<String>,
    ) -> Result<()> {
        let id = self.write(from, process, to).await?;
        loop {
            let draft = self.draft(id)?;
            let send = async move |client: Client| match client.send_draft(draft).await {
                Err(Error::Blocked(_)) => Ok(None),
                outcome => outcome.map(Some),
            };
            match self.attempt((from, process), send).await? {
                Some(Some(outgoing)) => {
                    self.count("messages accepted");
                    self.state().letters[id].promised = true;
                    return self.observe(id, &outgoing, true);
                }
                None if self.draw(4) != 0 => {}
                _ => return Ok(()),
            }
        }
    }

    /// Another body under an id that is in use must be refused, whatever became of the first.
    pub(super) async fn reuse_id(self: &Arc<Self>, from: &Arc<Device>) -> Result<()> {
        let now = self.host.now().unix();
        let is_recent = |letter: &Letter| {
            letter.from == from.index && letter.promised && now - letter.at < 80 * DAY
        };
        let own = self
            .state()
            .letters
            .iter()
            .enumerate()
            .filter(|(_, letter)| is_recent(letter))
            .map(|(id, _)| id)
            .collect();
        let Some(id) = self.pick(own) else { return Ok(()) };
        self.tell(format!("{from} uses the id {id} again"));
        let draft = self.draft(id)?.body("another");
        let send = async move |client: Client| match client.send_draft(draft).await {
            Err(Error::IdInUse(_) | Error::Blocked(_)) => Ok(None),
            outcome => outcome.map(Some),
        };
        self.count("ids used again");
        let taken = self.attempt((from, 0), send).await?.flatten();
        ensure!(
            taken.is_none(),
            "a new body under the id {id} is reported as {:?}",
            taken.map(|it| it.state)
        );
        Ok(())
    }

    async fn write(
        self: &Arc<Self>,
        from: &Arc<Device>,
        process: usize,
        to: Option<String>,
    ) -> Result<usize> {
        let names: BTreeSet<_> = self.active().iter().map(|device| device.name()).collect();
        let members: Vec<_> = names
            .iter()
            .filter(|&name| *name != from.name() && self.draw(4) != 0)
            .cloned()
            .collect();
        let is_to_many = to.is_none() && !members.is_empty() && self.draw(4) == 0;
        let to = if is_to_many {
            members
        } else {
            to.or_else(|| self.pick(names.into_iter().collect())).into_iter().collect()
        };
        let contacts = self.client(from, process).await?.contacts().await?;
        let mut legs = BTreeMap::new();
        for name in to {
            let contact =
                contacts.iter().find(|contact| contact.name.as_str() == name && !contact.changed);
            let number =
                contact.and_then(|contact| contact.safety_number).map(|number| number.to_string());
            let pinned = number.and_then(|number| {
                self.state()
                    .network
                    .codes
                    .iter()
                    .find(|(code, person)| **person != from.person && number.contains(*code))
                    .map(|(_, person)| *person)
            });
            legs.insert(name, Leg { pinned, ..Leg::default() });
        }
        let lengths = [
            self.draw([40, 40, 40, 9000][self.draw(4)]),
            self.draw([99, 99, 99, 99, 99, 2 * CHUNK][self.draw(6)]),
        ];
        let [body, file] = lengths.map(|length| {
            let mut bytes = vec![0; length];
            self.state().rng.fill(&mut bytes[..]);
            bytes
        });
        let (file, at, id) = (
            Some(file).filter(|_| self.draw(10) == 0),
            self.host.now().unix(),
            self.state().letters.len(),
        );
        self.tell(format!(
            "{from} writes {id} to {:?}{}",
            legs.keys(),
            if file.is_some() { " with a file" } else { "" }
        ));
        let letter = Letter {
            from: from.index,
            to: legs,
            is_to_many,
            body,
            file,
            at,
            promised: false,
            is_forgotten: false,
        };
        self.state().letters.push(letter);
        Ok(id)
    }

    fn draft(&self, id: usize) -> Result<Draft> {
        let Letter { to, is_to_many, body, file, .. } = self.state().letters[id].clone();
        let draft = if is_to_many {
            Draft::to_many(to.keys(), "all")
        } else {
            Draft::to(to.keys().cloned().collect::<String>())
        };
        let (draft, path) =
            (draft.id(id.to_string()).body(body), self.host.path(&format!("file-{id}")));
        let Some(file) = file else { return Ok(draft) };
        fs::write(&path, file)?;
        Ok(draft.attach(path))
    }

    /// Notes what a device reports of a letter. If it is `fresh`, no name has changed hands since.
    pub(super) fn observe(&self, id: usize, outgoing: &Outgoing, fresh: bool) -> Result<()> {
        let (active, letters) = (self.active(), &mut self.state().letters);
        for member in &outgoing.members {
            let leg = letters[id]
                .to
                .get_mut(member.name.as_str())
                .context("a recipient that was not named")?;
            leg.failed |= member.state == State::Failed;
            leg.delivered |= member.state == State::Delivered;
            if fresh && member.state == State::Sent {
                leg.reader = leg.reader.or(active
                    .iter()
                    .find(|device| device.address.account == member.name)
                    .map(|it| it.person));
            }
        }
        Ok(())
    }

    /// Reads what is unread. In a storm the app sometimes dies before it marks messages read.
    pub(super) async fn read(self: &Arc<Self>, device: &Arc<Device>, process: usize) -> Result<()> {
        let Some(unread) =
            self.attempt((device, process), async |client| client.unread().await).await?
        else {
            return Ok(());
        };
        let (messages, ids) = (
            unread.to_vec(),
            unread
                .iter()
                .map(|message| self.identify(device, message))
                .collect::<Result<Vec<_>>>()?,
        );
        for (place, &id) in ids.iter().enumerate() {
            let mut app = device.app();
            ensure!(!ids[..place].contains(&id), "{device} got message {id} twice");
            ensure!(!app.marked.contains(&id), "{device} got message {id} after marking it read");
            if !app.handed.contains(&id) {
                app.handed.push(id);
            }
        }
        if !ids.is_empty() {
            self.tell(format!("{device} reads {ids:?}"));
        }
        let stormy = self.state().stormy;
        if stormy && self.draw(8) == 0
            || self.attempt((device, process), |_| unread.mark_read()).await?.is_none()
        {
            return Ok(());
        }
        device.app().marked.extend(&ids);
        for (message, id) in messages.into_iter().zip(ids).filter(|_| !device.app().is_gone) {
            self.download((device, process), message, id).await?;
        }
        Ok(())
    }

    /// Which letter a message is. It must be just as it was sent, and meant for this device's owner.
    pub(super) fn identify(&self, device: &Device, message: &Message) -> Result<usize> {
        let (id, state) = (message.id.as_str().parse::<usize>()?, &mut *self.state());
        let letter = state.letters.get_mut(id).context("a message that nobody sent")?;
        let sender = &state.devices[letter.from];
        // Another of its devices may have sent it anew.
        let writer = state.devices.iter().any(|it| {
            it.person == sender.person && it.address == message.from.device(message.device)
        });
        let is_to = if letter.is_to_many {
            message.members.iter().all(|name| letter.to.contains_key(name.as_str()))
        } else {
            letter.to.contains_key(message.to.as_str())
        };
        let is_same =
            message.body == letter.body && message.attachments.len() == letter.file.iter().len();
        ensure!(
            writer && is_to && is_same && message.conversation.is_some() == letter.is_to_many,
            "message {id} is not as it was sent"
        );
        if device.person == sender.person {
            return Ok(id);
        }
        let is_forgotten = letter.is_forgotten;
        let leg = letter
            .to
            .get_mut(&device.name())
            .with_context(|| format!("{device} was left out of message {id}"))?;
        ensure!(
            *leg.reader.get_or_insert(device.person) == device.person || is_forgotten,
            "message {id} reached a second identity, {device}"
        );
        let is_trusted = leg.pinned.is_none_or(|pinned| pinned == device.person)
            || state.consents.contains(&(sender.person, device.name()));
        ensure!(is_trusted, "message {id} reached {device}, whom its sender never accepted");
        Ok(id)
    }

    async fn download(
        self: &Arc<Self>,
        on: (&Arc<Device>, usize),
        message: Message,
        id: usize,
    ) -> Result<()> {
        let (letter, folder) = (self.state().letters[id].clone(), self.host.path("saved"));
        let Some(attachment) = message.attachments.into_iter().next() else { return Ok(()) };
        let download =
            async move |client: Client| match client.download(&attachment, folder, |_| {}).await {
                Err(Error::File(FileError::Expired)) => Ok(None),
                outcome => outcome.map(Some),
            };
        match self.attempt(on, download).await? {
            Some(Some(path)) => {
                self.count("files downloaded");
                ensure!(
                    Some(fs::read(path)?) == letter.file,
                    "the file of message {id} is not as it was sent"
                );
            }
            Some(None) => {
                let is_old = self.host.now().unix() - letter.at >= 30 * DAY;
                let may_be_gone = is_old
                    || self.faults.server_restores
                    || self.faults.renewals
                    || (self.faults.decisions && self.faults.device_restores);
                ensure!(may_be_gone, "the file of message {id} is gone");
            }
            None => {}
        }
        Ok(())
    }
}
