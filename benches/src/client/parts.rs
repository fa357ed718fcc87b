//! The processes that `client` starts from this same program: the server, and the library's device.
//!
//! Each reads one order from a line of standard input, and prints `done` when it has carried it out.
//! A device also prints a line for each message that it gets. `device.py` takes the same orders.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use kwaay_client::{Client, Draft, Message, Outgoing, State, StoreKey, Threads};
use kwaay_server::{Api, Limits, Options, Server, Service};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

#[derive(clap::Subcommand)]
pub enum Part {
    /// Serves `server.db` in the present folder
    Serve(Box<Limits>),
    /// Is the device in this folder
    Device { folder: PathBuf },
}

/// The system's time, and the seconds that the order `skip` has added.
#[derive(Clone, Default)]
struct Clock(Arc<AtomicU64>);

impl Part {
    pub fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = match self {
            Self::Serve(limits) => runtime.block_on(serve(*limits)),
            Self::Device { folder } => runtime.block_on(device(&folder)),
        };
        // A read of standard input may be left, which cannot be cancelled.
        runtime.shutdown_background();
        outcome
    }
}

impl Clock {
    fn reader(&self) -> impl Fn() -> SystemTime + Send + Sync + use<> {
        let skipped = Arc::clone(&self.0);
        move || SystemTime::now() + Duration::from_secs(skipped.load(Relaxed))
    }

    fn skip(&self, seconds: &str) -> Result<()> {
        self.0.fetch_add(seconds.parse()?, Relaxed);
        Ok(())
    }
}

async fn serve(limits: Limits) -> Result<()> {
    let (clock, mut options) = (Clock::default(), Options::default());
    (options.limits, options.clock) = (limits, Arc::new(clock.reader()));
    let mut server = Server::new(Api::new(Service::open(Path::new("server.db"), options).await?));
    println!("listening on http://{}", server.listen((Ipv4Addr::LOCALHOST, 0).into(), None)?);
    tokio::spawn(server.run(std::future::pending()));
    let mut orders = BufReader::new(stdin()).lines();
    while let Some(order) = orders.next_line().await? {
        clock.skip(order.strip_prefix("skip ").context("no such order")?)?;
        println!("done");
    }
    Ok(())
}

async fn device(folder: &Path) -> Result<()> {
    let (clock, mut orders) = (Clock::default(), BufReader::new(stdin()).lines());
    println!("done");
    let first = orders.next_line().await?.unwrap_or_default();
    let ["register", name, server, suite] = first.split(' ').collect::<Vec<_>>()[..] else {
        bail!("the first order must be `register`");
    };
    let builder = Client::builder(folder, StoreKey::KeyFile).server(server).suite(suite.parse()?);
    let client = builder.clock(clock.reader()).threads(Threads::All).register(name).await?;
    println!("done");

    let told_to_follow = tokio::sync::Notify::new();
    let following = async {
        told_to_follow.notified().await;
        follow(&client).await
    };
    let obeying = async {
        while let Some(order) = orders.next_line().await? {
            match order.split(' ').collect::<Vec<_>>()[..] {
                ["send", len, ref to @ ..] => {
                    let body = vec![b'x'; len.parse()?];
                    let sent = try_join_all(to.iter().map(|to| client.send(to, &body))).await?;
                    sent.into_iter().try_for_each(has_left)?;
                }
                ["post", len, ref to @ ..] => {
                    has_left(client.send_to_many(to, "team", vec![b'x'; len.parse()?]).await?)?;
                }
                ["attach", to, ref path @ ..] => {
                    has_left(client.send_draft(Draft::to(to).attach(path.join(" "))).await?)?;
                }
                ["save", ref folder @ ..] => {
                    for message in client.receive().await?.iter() {
                        for file in &message.attachments {
                            client.download(file, folder.join(" "), drop).await?;
                        }
                    }
                }
                ["receive"] => receive(&client).await?,
                ["follow"] => told_to_follow.notify_one(),
                ["skip", seconds] => clock.skip(seconds)?,
                _ => bail!("no such order: {order}"),
            }
            println!("done");
        }
        Ok(())
    };
    tokio::select! {
        ended = following => ended,
        ended = obeying => ended,
    }
}

fn has_left(sent: Outgoing) -> Result<()> {
    ensure!(sent.state != State::Queued, "not sent: {:?}", sent.cause);
    Ok(())
}

/// Stays online, as an app does.
async fn follow(client: &Client) -> Result<()> {
    let mut follower = client.follow().await?;
    loop {
        let messages = follower.next().await?.messages;
        print!("{}", "message\n".repeat(messages.len()));
        client.mark_read(messages.iter().map(Message::key).collect()).await?;
    }
}

async fn receive(client: &Client) -> Result<()> {
    let mut unread = client.receive().await?;
    while !unread.is_empty() {
        print!("{}", "message\n".repeat(unread.len()));
        unread.mark_read().await?;
        unread = client.unread().await?;
    }
    Ok(())
}
