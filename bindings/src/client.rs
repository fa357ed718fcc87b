use kwaay_client::{Error, Name};

use crate::error::Result;

use crate::records::each;
use crate::runtime::Runtime;
use crate::{Contact, Device, Event, Message, Outgoing, Pools, Settings, Status};

/// One device. Any thread may call it, and any call may be cancelled. It holds no lock between
/// calls, so other clients and processes can use the same folder.
#[derive(uniffi::Object)]
pub struct Client {
    inner: kwaay_client::Client,
    runtime: Runtime,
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
        self.inner.name().to_string()
    }

    /// Its number in the account.
    pub fn device(&self) -> u32 {
        self.inner.address().device
    }

    /// What a joining device shows, to be linked by one that the account already has.
    pub fn link_code(&self) -> String {
        self.inner.link_code().to_string()
    }

    /// Sends up to 1 MiB to every device of the account `to`. An error means that nothing was
    /// queued; if the server is away, the result says queued. With an `id` of the caller's, a call
    /// that was cancelled or cut off is safe to repeat.
    #[uniffi::method(default(id = None))]
    pub async fn send(&self, to: String, body: Vec<u8>, id: Option<String>) -> Result<Outgoing> {
        let sent = self.with(|client| async move {
            match id {
                Some(id) => client.send_with_id(&to, &id, body).await,
                None => client.send(&to, body).await,
            }
        });
        Ok(sent.await?.into())
    }

    /// How far a message from the last 90 days has got.
    pub async fn outgoing(&self, id: String) -> Result<Option<Outgoing>> {
        Ok(self.with(|client| async move { client.outgoing(&id).await }).await?.map(Into::into))
    }

    /// Does all pending work: fetches and opens mail, sends receipts, resends, and refills
    /// prekeys. New messages stay unread.
    pub async fn sync(&self) -> Result<()> {
        self.with(|client| async move { client.sync().await }).await.map(drop)
    }

    /// The oldest unread messages in the store, up to about 1,000 or 4 MiB. They come again until
    /// they are marked read.
    pub async fn unread(&self) -> Result<Vec<Message>> {
        // Not `unread`, whose lock a garbage collector might hold for ever.
        self.with(|client| async move { client.peek().await }).await.map(|page| each(&page))
    }

    /// Syncs, and then gives the oldest unread messages.
    pub async fn receive(&self) -> Result<Vec<Message>> {
        self.sync().await?;
        self.unread().await
    }

    /// Erases messages that the app has shown or saved, in any order.
    pub async fn mark_read(&self, messages: Vec<Message>) -> Result<()> {
        let key = |message: Message| {
            Ok((message.sender.parse::<Name>()?.device(message.device), message.id.parse()?))
        };
        let keys = messages.into_iter().map(key).collect::<Result<_, Error>>()?;
        self.with(|client| async move { client.mark_read(keys).await }).await
    }

    /// Returns when there may be something to receive, or after 25 seconds.
    pub async fn wait(&self) -> Result<()> {
        self.with(|client| async move { client.wait().await }).await
    }

    /// What the user must know or decide.
    pub async fn events(&self) -> Result<Vec<Event>> {
        self.with(|client| async move { client.events().await }).await.map(each)
    }

    /// Stops listing a failed or unconfirmed message. Tells whether there was one with this id.
    pub async fn dismiss(&self, id: String) -> Result<bool> {
        self.with(|client| async move { client.dismiss(&id).await }).await
    }

    /// Stops listing every failed or unconfirmed message, and a restore.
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

    /// Drops all that comes from an account. Messages that are under way to it fail.
    pub async fn block(&self, name: String) -> Result<()> {
        self.with(|client| async move { client.block(&name).await }).await
    }

    /// Undoes a block.
    pub async fn unblock(&self, name: String) -> Result<()> {
        self.with(|client| async move { client.unblock(&name).await }).await
    }

    /// Drops a contact's pinned identity, so that the next one seen is trusted as the first.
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

    /// This device's state. It needs no server.
    pub async fn status(&self) -> Result<Status> {
        self.with(|client| async move { client.status().await }).await.map(Into::into)
    }

    /// Asks the server what is left of this device's prekeys.
    pub async fn pools(&self) -> Result<Pools> {
        self.with(|client| async move { client.pools().await }).await.map(Into::into)
    }

    /// Drops every prekey secret and session, as after restoring a backup. Conversations resume.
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
        Ok(Self { inner: runtime.run(opening).await?, runtime })
    }

    pub(crate) async fn with<T: Send + 'static, F>(
        &self,
        call: impl FnOnce(kwaay_client::Client) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.runtime.run(call(self.inner.clone())).await
    }
}
