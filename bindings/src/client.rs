use std::sync::{Arc, Mutex};

use kwaay_client::{Address, Attachment, Error, LinkCode, Name};
use tokio_util::sync::CancellationToken;

use crate::error::{Fault, Result};
use crate::meter::feed;
use crate::records::each;
use crate::runtime::{Owned, Runtime};
use crate::settings::store_key;
use crate::{
    Bytes, Contact, Device, Draft, Event, Events, Message, MessageKey, Meter, Outgoing, Pools,
    Settings, Status,
};

/// One device. Any thread may call it, and any call may be cancelled. It holds no lock between
/// calls, so other clients and processes can use the same folder.
#[derive(uniffi::Object)]
pub struct Client {
    address: Address,
    link_code: LinkCode,
    pub(crate) device: Owned<Opened>,
}

pub(crate) struct Opened {
    client: kwaay_client::Client,
    /// Stops the followers that there are now.
    pub stop: Mutex<CancellationToken>,
}

#[uniffi::export]
impl Client {
    /// Makes an identity in `folder`, registers `name` with it, and publishes its prekeys. If it
    /// fails, call it again.
    #[uniffi::constructor]
    pub async fn register(folder: String, name: String, settings: Settings) -> Result<Self> {
        let builder = settings.builder(folder)?;
        Self::start(async move { builder.register(&name).await }).await
    }

    /// Makes an identity in `folder` and asks to join the account `name`. Within an hour, one of
    /// the account's devices must link its code.
    #[uniffi::constructor]
    pub async fn join(folder: String, name: String, settings: Settings) -> Result<Self> {
        let builder = settings.builder(folder)?;
        Self::start(async move { builder.join(&name).await }).await
    }

    /// Opens the device that is in `folder`. It needs no server.
    #[uniffi::constructor]
    pub async fn open(folder: String, settings: Settings) -> Result<Self> {
        Self::start(settings.builder(folder)?.open()).await
    }

    /// Its account.
    pub fn name(&self) -> String {
        self.address.account.to_string()
    }

    /// Its number in the account.
    pub fn device(&self) -> u32 {
        self.address.device
    }

    /// What a joining device shows, to be linked by one that the account already has.
    pub fn link_code(&self) -> String {
        self.link_code.to_string()
    }

    /// Sends up to 1 MiB to every device of the account `to`. An error means that nothing was
    /// queued; if the server is away, the result says queued. With an `id` of the caller's, a call
    /// that was cancelled or cut off is safe to repeat.
    #[uniffi::method(default(id = None))]
    pub async fn send(&self, to: String, body: Bytes, id: Option<String>) -> Result<Outgoing> {
        let (conversation, content_type, attachments) = Default::default();
        let draft = Draft { to: vec![to], body, id, conversation, content_type, attachments };
        self.send_draft(draft, None).await
    }

    /// Sends any message. It leaves once its attachments are whole on the server. If the call is
    /// cut off while it uploads, a later sync carries on, unless the message is given to `cancel`.
    #[uniffi::method(default(meter = None))]
    pub async fn send_draft(&self, draft: Draft, meter: Option<Arc<Meter>>) -> Result<Outgoing> {
        let draft = kwaay_client::Draft::try_from(draft)?.on_progress(feed(meter));
        self.with(|client| async move { client.send_draft(draft).await }).await.map(Into::into)
    }

    /// Sends an ephemeral message of up to 4 KiB, such as a typing mark, and tells how many devices
    /// the server took it for. Only a device that has a session with this one and is following
    /// sees it.
    pub async fn signal(&self, draft: Draft) -> Result<u32> {
        let draft = draft.try_into()?;
        Ok(self.with(|client| async move { client.signal(draft).await }).await? as u32)
    }

    /// Stops sending a message that is queued. It has then failed if the server is known never to
    /// have taken it, and is otherwise unconfirmed. Either way it raises no event.
    pub async fn cancel(&self, id: String) -> Result<Outgoing> {
        self.with(|client| async move { client.cancel(&id).await }).await.map(Into::into)
    }

    /// How far a message from the last 90 days has got.
    pub async fn outgoing(&self, id: String) -> Result<Option<Outgoing>> {
        Ok(self.with(|client| async move { client.outgoing(&id).await }).await?.map(Into::into))
    }

    /// Does all pending work: fetches and opens mail, sends receipts, resends, refills prekeys
    /// and uploads attachments. New messages stay unread.
    pub async fn sync(&self) -> Result<()> {
        self.with(|client| async move { client.sync().await }).await.map(drop)
    }

    /// Posts what is due, and fetches nothing. With nothing due it makes no request.
    pub async fn flush(&self) -> Result<()> {
        self.with(|client| async move { client.flush().await }).await
    }

    /// The oldest unread messages in the store, up to about 1,000 or 4 MiB. They come again until
    /// they are marked read.
    pub async fn unread(&self) -> Result<Vec<Message>> {
        // Not `unread`, whose lock a garbage collector might hold for ever.
        self.with(|client| async move { client.peek().await }).await.map(each)
    }

    /// Syncs, and then gives the oldest unread messages. Uploads wait while there are any.
    pub async fn receive(&self) -> Result<Vec<Message>> {
        let receive = |client: kwaay_client::Client| async move {
            client.sync_messages().await?;
            let messages = client.peek().await?;
            if messages.is_empty() {
                client.resume_uploads().await?;
            }
            Ok(each(messages))
        };
        self.with(receive).await
    }

    /// Erases messages that the app has shown or saved, in any order.
    pub async fn mark_read_by_key(&self, keys: Vec<MessageKey>) -> Result<()> {
        let parse = |MessageKey { sender, device, id }| {
            Ok((sender.parse::<Name>()?.device(device), id.parse()?))
        };
        let keys = keys.into_iter().map(parse).collect::<Result<_, Error>>()?;
        self.with(|client| async move { client.mark_read(keys).await }).await
    }

    /// Saves the attachment with this handle in `folder`, and gives its path. The file appears once
    /// all of it has verified, and replaces no other. A call that was cut off resumes when repeated.
    #[uniffi::method(default(meter = None))]
    pub async fn download(
        &self,
        handle: String,
        folder: String,
        meter: Option<Arc<Meter>>,
    ) -> Result<String> {
        let (file, tell) = (handle.parse::<Attachment>()?, feed(meter));
        let saved = self.with(|client| async move { client.download(&file, folder, tell).await });
        Ok(saved.await?.to_string_lossy().into_owned())
    }

    /// Returns when there may be something to receive, or after 25 seconds.
    pub async fn wait(&self) -> Result<()> {
        self.with(|client| async move { client.wait().await }).await
    }

    /// What the user must know or decide.
    pub async fn events(&self) -> Result<Vec<Event>> {
        self.with(|client| async move { client.events().await }).await.map(each)
    }

    /// The events, with only the newest `undelivered` of that kind and a count of the others.
    pub async fn events_up_to(&self, undelivered: u32) -> Result<Events> {
        let most = undelivered as usize;
        self.with(|client| async move { client.events_up_to(most).await }).await.map(Into::into)
    }

    /// Stops listing a failed or unconfirmed message. Tells whether there was one with this id.
    pub async fn dismiss(&self, id: String) -> Result<bool> {
        self.with(|client| async move { client.dismiss(&id).await }).await
    }

    /// Stops listing every failed or unconfirmed message, and every event that only informs.
    pub async fn dismiss_all(&self) -> Result<()> {
        self.with(|client| async move { client.dismiss_all().await }).await
    }

    /// Every contact, as the store has them.
    pub async fn contacts(&self) -> Result<Vec<Contact>> {
        self.with(|client| async move { client.contacts().await }).await.map(each)
    }

    /// A contact with its safety number, after asking the server for its present identity.
    pub async fn verify(&self, name: String) -> Result<Contact> {
        self.with(|client| async move { client.verify(&name).await }).await.map(Into::into)
    }

    /// Accepts a contact's changed identity, given the safety number that the user was shown.
    pub async fn accept(&self, name: String, safety_number: String) -> Result<()> {
        self.with(|client| async move { client.accept(&name, &safety_number).await }).await
    }

    /// Records that the user has compared this safety number with its owner, until the identity
    /// changes. A changed identity must be accepted first.
    pub async fn mark_verified(&self, name: String, safety_number: String) -> Result<()> {
        self.with(|client| async move { client.mark_verified(&name, &safety_number).await }).await
    }

    /// Drops all that comes from an account. Messages that are under way to it end.
    pub async fn block(&self, name: String) -> Result<()> {
        self.with(|client| async move { client.block(&name).await }).await
    }

    /// Undoes a block.
    pub async fn unblock(&self, name: String) -> Result<()> {
        self.with(|client| async move { client.unblock(&name).await }).await
    }

    /// Drops a contact's pinned identity, so that the next one seen is trusted as the first. A
    /// block stays.
    pub async fn forget(&self, name: String) -> Result<()> {
        self.with(|client| async move { client.forget(&name).await }).await
    }

    /// Adds the device that shows `code` to this account.
    pub async fn link(&self, code: String) -> Result<Device> {
        self.with(|client| async move { client.link(&code).await }).await.map(Into::into)
    }

    /// Removes a device from this account. It gets nothing more.
    pub async fn unlink(&self, device: u32) -> Result<()> {
        self.with(|client| async move { client.unlink(device).await }).await
    }

    /// Sends anew what an unlinked device left unconfirmed, and gives those messages. Call it only
    /// if the user wrote them, and no thief.
    pub async fn resend_from(&self, device: u32) -> Result<Vec<Outgoing>> {
        self.with(|client| async move { client.resend_from(device).await }).await.map(each)
    }

    /// Gives one of this account's devices a label of up to 64 characters, on all of them.
    pub async fn set_label(&self, device: u32, label: String) -> Result<()> {
        self.with(|client| async move { client.set_label(device, &label).await }).await
    }

    /// Has a newly linked device stop waiting for its account's pins and blocks. It then trusts the
    /// first identity that it sees for each contact.
    pub async fn proceed_without_account(&self) -> Result<()> {
        self.with(|client| async move { client.proceed_without_account().await }).await
    }

    /// Has the store open from now on with `key`, with `passphrase` or with a key file beside it.
    /// An earlier copy of the folder, with the key of that time, still opens later copies.
    #[uniffi::method(default(key = None, passphrase = None, key_file = false))]
    pub async fn change_key(
        &self,
        key: Option<Vec<u8>>,
        passphrase: Option<String>,
        key_file: bool,
    ) -> Result<()> {
        // A secret that is missing by mistake must not leave the key in the folder.
        if key_file == (key.is_some() || passphrase.is_some()) {
            return Err(Fault::BadKey.error("give one of a key, a passphrase and a key file"));
        }
        let key = store_key(key, passphrase)?;
        self.with(|client| async move { client.change_key(key).await }).await
    }

    /// This device's state. It needs no server.
    pub async fn status(&self) -> Result<Status> {
        self.with(|client| async move { client.status().await }).await.map(Into::into)
    }

    /// Asks the server what is left of this device's prekeys.
    pub async fn pools(&self) -> Result<Pools> {
        self.with(|client| async move { client.pools().await }).await.map(Into::into)
    }

    /// Drops every prekey secret and session, and conversations resume. Call it after restoring
    /// the image of a whole disk; a device notices other copies by itself.
    pub async fn reset(&self) -> Result<()> {
        self.with(|client| async move { client.reset().await }).await.map(drop)
    }

    /// Removes this account and its mail from the server, and frees its name.
    pub async fn delete_account(&self) -> Result<()> {
        self.with(|client| async move { client.delete_account().await }).await
    }
}

impl Client {
    async fn start(
        opening: impl Future<Output = Result<kwaay_client::Client, Error>> + Send + 'static,
    ) -> Result<Self> {
        let runtime = Runtime::of_this_process()?;
        let client = runtime.run(opening).await?;
        Ok(Self {
            address: client.address().clone(),
            link_code: client.link_code(),
            device: runtime.own(Opened { client, stop: Mutex::default() }),
        })
    }

    pub(crate) async fn with<T: Send + 'static, F>(
        &self,
        call: impl FnOnce(kwaay_client::Client) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.device.runtime.run(call(self.device.get()?.client.clone())).await
    }
}
