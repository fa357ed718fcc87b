//! Reading with no lock held between calls. `kwaay_client::Unread` keeps the store's read lock
//! while it lives, which a garbage collector would make for ever, so it never leaves this file.

use std::collections::HashSet;
use std::sync::Arc;

use kwaay_client::{Client, Error};
use tokio::sync::Mutex;

use crate::Message;
use crate::records::each;

/// A message's sender and id.
type Key = (String, String);

#[derive(Clone)]
pub(crate) struct Inbox {
    pub client: Client,
    /// The store erases from the front only, so a message that is marked out of turn is hidden
    /// here until the earlier ones are marked. The lock also lines up concurrent calls.
    marked: Arc<Mutex<HashSet<Key>>>,
}

impl Inbox {
    pub fn new(client: Client) -> Self {
        Self { client, marked: Arc::default() }
    }

    pub async fn unread(&self) -> Result<Vec<Message>, Error> {
        let (client, marked) = (self.client.clone(), Arc::clone(&self.marked).lock_owned().await);
        uninterrupted(async move {
            loop {
                let page = client.unread().await?;
                match leading(&page, &marked) {
                    0 => return Ok(each(page.iter().filter(|m| !marked.contains(&key(m))))),
                    // Another process has read those that were ahead of them.
                    count => page.mark_first_read(count).await?,
                }
            }
        })
        .await
    }

    pub async fn mark_read(&self, messages: Vec<Message>) -> Result<(), Error> {
        let (client, mut marked) =
            (self.client.clone(), Arc::clone(&self.marked).lock_owned().await);
        marked.extend(messages.into_iter().map(|message| (message.sender, message.id)));
        uninterrupted(async move {
            let page = client.unread().await?;
            let count = leading(&page, &marked);
            let waiting =
                page[count..].iter().map(key).filter(|key| marked.contains(key)).collect();
            page.mark_first_read(count).await?;
            *marked = waiting;
            Ok(())
        })
        .await
    }
}

fn key(message: &kwaay_client::Message) -> Key {
    (message.from.to_string(), message.id.to_string())
}

fn leading(page: &[kwaay_client::Message], marked: &HashSet<Key>) -> usize {
    page.iter().take_while(|message| marked.contains(&key(message))).count()
}

/// An erasure that is dropped holds its `Unread` until it commits, and the next call would fail.
async fn uninterrupted<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    tokio::spawn(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
