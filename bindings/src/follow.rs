//! The client's follower, handed out one piece at a time, so that a language only has to dispatch.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use kwaay_client::{self as client, Address, Error, MessageId};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::runtime::Owned;
use crate::spendable::lock;
use crate::{Client, Event, Fault, Message, Tick};

/// Keeps a device online until it is stopped or freed.
#[derive(uniffi::Object)]
pub struct Follower(Owned<Arc<Following>>);

struct Following {
    client: client::Client,
    with_ticks: bool,
    stop: CancellationToken,
    state: Mutex<State>,
}

struct State {
    /// `None` once it has stopped.
    follower: Option<client::Follower>,
    news: VecDeque<News>,
    messages: std::vec::IntoIter<client::Message>,
    /// The message that the app has in hand.
    handed: Option<(Address, MessageId)>,
}

/// One thing that is new.
#[derive(uniffi::Enum)]
pub enum News {
    /// A message has come.
    Mail {
        /// The message.
        item: Message,
    },
    /// An event is new, or has changed.
    Notice {
        /// The event.
        item: Event,
    },
    /// An outgoing message has a new state.
    Ticked {
        /// The change.
        item: Tick,
    },
    /// An ephemeral message has come. It is handed out once.
    Signal {
        /// The message.
        item: Message,
    },
    /// The server has gone or come back.
    Line {
        /// Which, and why.
        item: Connection,
    },
}

/// A change in reaching the server. The follower keeps trying by itself.
#[derive(uniffi::Record)]
pub struct Connection {
    /// Whether it works again.
    pub online: bool,
    /// Why not, as a sentence.
    pub cause: Option<String>,
    /// The same, to match on.
    pub fault: Option<Fault>,
}

#[uniffi::export]
impl Client {
    /// What `follow` is made of. It brings ticks only if asked to.
    pub async fn follower(&self, with_ticks: bool) -> Result<Follower> {
        let stop = lock(&self.device.get()?.stop).child_token();
        let runtime = self.device.runtime;
        self.with(|client| async move {
            let state = Mutex::new(State {
                follower: Some(client.follow().await?),
                news: VecDeque::new(),
                messages: Default::default(),
                handed: None,
            });
            let following = Arc::new(Following { client, with_ticks, stop, state });
            runtime.handle.spawn(Arc::clone(&following).end_when_stopped());
            Ok(Follower(runtime.own(following)))
        })
        .await
    }

    /// Ends each `follow` that is running on this client, once its present message is handled.
    pub fn stop_following(&self) -> Result<()> {
        mem::take(&mut *lock(&self.device.get()?.stop)).cancel();
        Ok(())
    }
}

#[uniffi::export]
impl Follower {
    /// Marks read the message that it last gave, and waits until something is new. After a stop it
    /// gives nothing. It keeps trying while the server is away or this device is not linked yet.
    pub async fn next(&self) -> Result<Option<News>> {
        self.0.runtime.run(Arc::clone(self.0.get()?).next()).await
    }

    /// Takes the device offline, and ends a `next` that waits. A message in hand stays unread.
    pub fn stop(&self) {
        if let Ok(following) = self.0.get() {
            following.stop.cancel();
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Following {
    async fn next(self: Arc<Self>) -> Result<Option<News>, Error> {
        let State { follower, news, messages, handed } = &mut *self.state.lock().await;
        if let Some(key) = handed.take() {
            self.client.mark_read(vec![key]).await?;
        }
        while let Some(follower) = follower.as_mut().filter(|_| !self.stop.is_cancelled()) {
            if let Some(item) = news.pop_front() {
                return Ok(Some(item));
            }
            if let Some(message) = messages.next() {
                *handed = Some(message.key());
                return Ok(Some(News::Mail { item: message.into() }));
            }
            let Some(update) = self.stop.run_until_cancelled(follower.next()).await else { break };
            let update = update?;
            let ticks = update.ticks.into_iter().filter(|_| self.with_ticks);
            news.extend(update.connection.map(|change| News::Line { item: change.into() }));
            news.extend(update.events.into_iter().map(|event| News::Notice { item: event.into() }));
            news.extend(ticks.map(|tick| News::Ticked { item: tick.into() }));
            news.extend(update.signals.into_iter().map(|sign| News::Signal { item: sign.into() }));
            *messages = update.messages.into_iter();
        }
        Ok(None)
    }

    /// Ends the follower's tasks at once, however long a garbage collector keeps the object.
    async fn end_when_stopped(self: Arc<Self>) {
        self.stop.cancelled().await;
        self.state.lock().await.follower = None;
    }
}

impl From<client::Connection> for Connection {
    fn from(change: client::Connection) -> Self {
        let error = match &change {
            client::Connection::Lost(error) => Some(error),
            client::Connection::Back => None,
        };
        let (cause, fault) = (error.map(Error::to_string), error.map(Fault::from));
        Self { online: error.is_none(), cause, fault }
    }
}
