//! The app's loop, written once for every language.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::receive::{GLANCE, page};
use crate::error::{Error, Result};
use crate::rules::deliver::SIGNAL_LIFE;
use crate::store::Tx;
use crate::work::{Engine, Scope};
use crate::{Client, Event, Message, Outgoing, Report, Tick};

/// The shortest and the longest pause before the server is tried again.
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(8));

/// The long poll shrinks to this if something on the way cuts idle connections.
const SHORTEST_POLL: Duration = Duration::from_secs(10);

/// Keeps a device online until it is dropped. From [`Client::follow`].
pub struct Follower {
    client: Client,
    /// Each ends only with the error that ends following.
    tasks: JoinSet<Error>,
    ended: Option<Error>,
    news: Arc<watch::Sender<News>>,
    was_offline: bool,
    /// What the app has been told: the events but for undelivered messages, and the last tick.
    events: Option<Vec<Event>>,
    tick: i64,
}

/// What the tasks have to tell.
#[derive(Default)]
struct News {
    offline: Option<Error>,
    report: Report,
}

/// What is new.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Update {
    /// The oldest unread messages. They come again until they are [marked read](Client::mark_read).
    pub messages: Vec<Message>,
    /// The events that are new or have changed since the last update.
    pub events: Vec<Event>,
    /// Each change of an outgoing message's state, on any of this account's devices, in order.
    pub ticks: Vec<Tick>,
    /// Ephemeral messages, each handed out once.
    pub signals: Vec<Message>,
    /// Whether the server has gone or come back.
    pub connection: Option<Connection>,
    /// What the device has done meanwhile.
    pub report: Report,
}

/// A change in reaching the server.
#[derive(Clone, Debug)]
pub enum Connection {
    /// The follower keeps trying.
    Lost(Error),
    /// It works again.
    Back,
}

impl Client {
    /// Keeps this device online: it fetches mail as that comes, and does all other pending work on
    /// tasks of its own, until the follower is dropped.
    ///
    /// ```no_run
    /// # async fn example(client: kwaay_client::Client) -> Result<(), kwaay_client::Error> {
    /// let mut follower = client.follow().await?;
    /// loop {
    ///     for message in follower.next().await?.messages {
    ///         println!("{}: {:?}", message.from, message.text());
    ///         client.mark_read(vec![message.key()]).await?;
    ///     }
    /// }
    /// # }
    /// ```
    pub async fn follow(&self) -> Result<Follower> {
        let tick = self.store().read(|tx| tx.outbox().last_tick()).await?;
        let (news, mut tasks) = (Arc::<watch::Sender<News>>::default(), JoinSet::new());
        self.engine.followers.fetch_add(1, Relaxed);
        tasks.spawn(listen(Arc::clone(&self.engine), Arc::clone(&news)));
        tasks.spawn(work(Arc::clone(&self.engine), Arc::clone(&news)));
        tasks.spawn(upload(Arc::clone(&self.engine)));
        Ok(Follower {
            client: self.clone(),
            tasks,
            ended: None,
            news,
            was_offline: false,
            events: None,
            tick,
        })
    }
}

impl Follower {
    /// Waits until something is new. It may be cancelled, and then loses nothing but signals.
    ///
    /// While the server is away, busy or garbled, or this device is not linked yet, it keeps trying.
    /// Any other error ends following, once what is in the store has been handed out.
    pub async fn next(&mut self) -> Result<Update> {
        let (mut changes, mut news) = (self.client.store().changes(), self.news.subscribe());
        loop {
            let update = self.look().await?;
            if !update.is_empty() {
                return Ok(update);
            }
            if let Some(error) = &self.ended {
                return Err(error.clone());
            }
            tokio::select! {
                _ = timeout(GLANCE, changes.changed()) => {}
                _ = news.changed() => {}
                Some(ended) = self.tasks.join_next() => {
                    let error = ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
                    self.tasks.abort_all();
                    self.tasks.detach_all();
                    self.ended = Some(error);
                }
            }
        }
    }

    async fn look(&mut self) -> Result<Update> {
        let (store, limit) = (self.client.store(), self.client.engine.inbox_limit);
        let (after, is_first) = (self.tick, self.events.is_none());
        let (mut update, standing, tick, has_signals) =
            store.read(move |tx| look(tx, limit, after, is_first)).await?;
        if has_signals {
            let take = |tx: &mut Tx<'_>| {
                tx.inbox()
                    .take_signals(tx.now - SIGNAL_LIFE)?
                    .into_iter()
                    .map(|item| Message::new(tx, item))
                    .collect()
            };
            update.signals = store.note(take).await?;
        }
        let told = self.events.take().unwrap_or_default();
        update.events.extend(
            standing.iter().filter(|event| !told.iter().any(|told| told.covers(event))).cloned(),
        );
        (self.events, self.tick) = (Some(standing), tick);
        self.news.send_if_modified(|news| {
            update.report = std::mem::take(&mut news.report);
            if std::mem::replace(&mut self.was_offline, news.offline.is_some())
                != news.offline.is_some()
            {
                update.connection =
                    Some(news.offline.clone().map_or(Connection::Back, Connection::Lost));
            }
            false
        });
        Ok(update)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.client.engine.followers.fetch_sub(1, Relaxed);
    }
}

impl Update {
    fn is_empty(&self) -> bool {
        let Self { messages, events, ticks, signals, connection, report } = self;
        messages.is_empty()
            && events.is_empty()
            && ticks.is_empty()
            && signals.is_empty()
            && connection.is_none()
            && *report == Report::default()
    }
}

/// An update with the undelivered messages that are new, the other events, the last tick, and
/// whether signals wait. So its cost does not grow with the messages that have ended.
fn look(
    tx: &Tx<'_>,
    inbox_limit: usize,
    after: i64,
    is_first: bool,
) -> Result<(Update, Vec<Event>, i64, bool)> {
    let (mut update, mut last) = (Update { messages: page(tx)?.1, ..Update::default() }, after);
    let mut ended = BTreeSet::from_iter(if is_first {
        tx.outbox().undelivered(usize::MAX)?
    } else {
        Vec::new()
    });
    for tick in tx.outbox().ticks_after(after)? {
        last = tick.seq;
        let Some(message) = tx.outbox().get(tick.message)? else { continue };
        let is_listed = tick.state.is_undelivered()
            && tx
                .outbox()
                .recipient(tick.message, &tick.account)?
                .is_some_and(|to| to.state == tick.state && !to.dismissed);
        ended.extend(is_listed.then_some(tick.message));
        let (id, author, conversation) = (message.id, message.author, message.conversation);
        update.ticks.push(Tick {
            id,
            author,
            conversation,
            to: tick.account,
            state: tick.state,
            reason: tick.cause,
        });
    }
    update.events = Outgoing::load_all(tx, ended)?.into_iter().map(Event::Undelivered).collect();
    Ok((update, Event::load_all(tx, inbox_limit, 0)?, last, tx.inbox().has_signals()?))
}

/// Waits for mail, and does what stands between that and the app.
async fn listen(engine: Arc<Engine>, news: Arc<watch::Sender<News>>) -> Error {
    let (mut retry, mut patience) = (Retry::default(), engine.way.transport.longest_wait());
    loop {
        let started = Instant::now();
        let round = async {
            let batches = engine.open_batches().await?;
            tell(&news, Report { batches, ..Report::default() });
            engine.flush(Scope::Lookups).await?;
            // After a failure it asks without waiting, to tell soon that the server is back.
            engine.listen(if retry.0.is_some() { Duration::ZERO } else { patience }).await
        };
        let outcome = engine.heeding_removal(round.await).await;
        if matches!(outcome, Err(Error::Unreachable(_)))
            && (SHORTEST_POLL..patience).contains(&started.elapsed())
        {
            patience = SHORTEST_POLL.max(patience * 3 / 4);
        }
        let offline = outcome.clone().err().filter(passes);
        news.send_if_modified(|news| {
            std::mem::replace(&mut news.offline, offline).is_some() != news.offline.is_some()
        });
        if let Err(error) = retry.after(outcome).await {
            return error;
        }
    }
}

/// Posts and refills, so that a slow upload holds up no mail.
async fn work(engine: Arc<Engine>, news: Arc<watch::Sender<News>>) -> Error {
    let (mut retry, mut changes, mut traffic) =
        (Retry::default(), engine.store.changes(), engine.traffic.watch());
    loop {
        let outcome = engine.heeding_removal(engine.work_while_following().await).await;
        if let Err(error) = retry.after(outcome.map(|report| tell(&news, report))).await {
            return error;
        }
        tokio::select! {
            _ = timeout(GLANCE, changes.changed()) => {}
            _ = traffic.changed() => {}
        }
    }
}

/// Carries on with attachments that no `send` is uploading, so that they hold up no text.
async fn upload(engine: Arc<Engine>) -> Error {
    let mut retry = Retry::default();
    loop {
        if let Err(error) =
            retry.after(engine.upload(None, HashMap::new(), None).await.map(drop)).await
        {
            return error;
        }
        sleep(2 * GLANCE).await;
    }
}

fn tell(news: &watch::Sender<News>, report: Report) {
    if !report.batches.is_empty() || report.resets > 0 {
        news.send_modify(|news| news.report.absorb(report));
    }
}

/// Whether following goes on after an error.
fn passes(error: &Error) -> bool {
    error.is_the_servers()
        || matches!(error, Error::NotLinked | Error::Store(crate::StoreError::Locked))
}

/// The last pause, while tries fail.
#[derive(Default)]
struct Retry(Option<Duration>);

impl Retry {
    /// Pauses after an error that passes, and gives back any other.
    async fn after(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Ok(()) => self.0 = None,
            Err(error) if passes(&error) => {
                let asked = if let Error::Busy { seconds, .. } = error { seconds } else { 0 };
                let pause = *self.0.insert(self.0.map_or(PAUSES.0, |last| PAUSES.1.min(2 * last)));
                sleep(pause.max(Duration::from_secs(asked.into()))).await;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
