//! The app's loop, written once for every language.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kwaay_client::Error;

use crate::error::Result;
use crate::records::each;
use crate::spendable::lock;
use crate::{Client, Event, Message};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Keeps a device online, and remembers which events it has reported.
#[derive(uniffi::Object)]
pub struct Follower {
    client: Arc<Client>,
    reported: Mutex<Vec<kwaay_client::Event>>,
}

/// What is new.
#[derive(uniffi::Record)]
pub struct Update {
    /// The oldest unread messages. They come again until they are marked read.
    pub messages: Vec<Message>,
    /// The events that are new or have changed since the last update.
    pub events: Vec<Event>,
}

#[uniffi::export]
impl Follower {
    /// Follows `client`.
    #[uniffi::constructor]
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, reported: Mutex::default() }
    }

    /// Does the device's work until there is an unread message or a new event. It keeps trying
    /// while the server is away.
    pub async fn next(&self) -> Result<Update> {
        let reported = lock(&self.reported).clone();
        let (update, events) = self.client.with(|client| next(client, reported)).await?;
        *lock(&self.reported) = events;
        Ok(update)
    }
}

async fn next(
    client: kwaay_client::Client,
    mut reported: Vec<kwaay_client::Event>,
) -> Result<(Update, Vec<kwaay_client::Event>), Error> {
    let mut pause = FIRST_PAUSE;
    loop {
        let synced = client.sync().await;
        // What is in the store is handed out even if the sync failed.
        let (messages, events) = (each(&client.peek().await?), client.events().await?);
        let new = each(events.iter().filter(|event| !reported.contains(event)).cloned());
        if !messages.is_empty() || !new.is_empty() {
            return Ok((Update { messages, events: new }, events));
        }
        reported = events;
        let waited = match synced {
            Ok(_) => client.wait().await,
            Err(error) => Err(error),
        };
        match waited {
            Ok(()) => pause = FIRST_PAUSE,
            Err(error) if error.is_temporary() => {
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            Err(error) => return Err(error),
        }
    }
}
