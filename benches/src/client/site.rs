//! A server and the relay before it, and what a piece of work costs there.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use kwaay_client::{Builder, Client, StoreKey};
use kwaay_tests::{Link, Relay, Traffic, Turn};
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::Args;
use super::device::{Device, Interface, Process};
use super::launch::{Tools, take_peak_memory};
use crate::measure::Samples;
use crate::report::COUNT;

/// How long the line must be still, beyond two round trips, before work counts as over.
const QUIET: Duration = Duration::from_millis(300);

/// How long it may be still with a request too many or too few.
const STUCK: Duration = Duration::from_secs(40);

/// The longest that one measurement may take.
const PATIENCE: Duration = Duration::from_secs(20 * 60);

/// While nothing is measured the relay has no limit and no delay, so that setting up is quick.
pub struct Site<'a> {
    pub args: &'a Args,
    pub interface: &'a Interface,
    pub samples: &'a mut Samples,
    pub relay: Relay,
    /// The server's own address, for the devices that are not measured.
    pub direct: String,
    /// How many devices are following, each with a long poll open when all is quiet.
    pub followers: usize,
    pub server: Process,
    tools: &'a Tools,
    names: usize,
    folder: TempDir,
}

/// What a piece of work cost.
pub struct Cost {
    pub time: Duration,
    pub traffic: Traffic,
    pub turns: Vec<Turn>,
    pub syncs: Option<Vec<SystemTime>>,
    pub peak_memory: Option<f64>,
}

impl<'a> Site<'a> {
    /// `limits` are flags of `kwaay-server serve`.
    pub async fn start(
        args: &'a Args,
        tools: &'a Tools,
        interface: &'a Interface,
        limits: &[&str],
        samples: &'a mut Samples,
    ) -> Result<Self> {
        let parent = std::path::absolute(args.folder.clone().unwrap_or_else(std::env::temp_dir))?;
        let folder = TempDir::with_prefix_in("kwaay-bench-", &parent)
            .with_context(|| format!("cannot make a folder in {parent:?}"))?;
        fs::create_dir(folder.path().join("logs"))?;
        let (program, serve): (PathBuf, &[&str]) = match &args.server {
            Some(path) => (
                // It runs in another folder. A bare name is left for the system to find.
                if path.components().count() > 1 {
                    std::path::absolute(path)?
                } else {
                    path.clone()
                },
                &["serve", "--listen=127.0.0.1:0", "--database=server.db", "--log-level=warn"],
            ),
            None => (std::env::current_exe()?, &["part", "serve"]),
        };
        let mut command = tools.command(program.as_ref(), &folder.path().join("server.log"));
        command.args(serve).arg("--request-rate=off").args(limits).current_dir(&folder);
        let mut server = Process::spawn(&mut command)?;
        let heard = server.heard.wait_for(|heard| heard.lines > 0).await.ok();
        let line =
            heard.and_then(|heard| heard.last.clone()).context("the server did not start")?.0;
        let address = line.rsplit('/').next().unwrap_or_default().parse().context(line)?;
        let (relay, direct) =
            (Relay::start(address, Link::default()).await?, format!("http://{address}"));
        Ok(Self {
            args,
            interface,
            samples,
            relay,
            direct,
            followers: 0,
            server,
            tools,
            names: 0,
            folder,
        })
    }

    pub fn new_name(&mut self) -> String {
        self.names += 1;
        format!("user{}", self.names)
    }

    pub fn new_folder(&self) -> Result<PathBuf> {
        Ok(TempDir::new_in(&self.folder)?.keep())
    }

    /// A measured device that has yet to register.
    pub async fn newcomer(&mut self) -> Result<Device<'a>> {
        let name = self.new_name();
        let folder = self.folder.path().join(&name);
        Device::start(name, folder, self.logs(), self.interface, self.tools).await
    }

    /// A measured device with an account of its own.
    pub async fn user(&mut self) -> Result<Device<'a>> {
        let mut device = self.newcomer().await?;
        device.register(&self.relay.url(), self.args.suite).await.map(|()| device)
    }

    /// The settings of a device in this process, which is not measured.
    pub fn bystander(&mut self) -> Builder {
        let name = self.new_name();
        let builder = Client::builder(self.folder.path().join(name), StoreKey::KeyFile);
        builder.server(&self.direct).suite(self.args.suite).prekeys(1)
    }

    /// Runs `work` on the link, and records its time and costs. It gives the moment when it was done.
    pub async fn measure(
        &mut self,
        label: &str,
        work: impl Future<Output = Result<Instant>>,
    ) -> Result<Cost> {
        let cost = self.cost(self.args.link, work).await?;
        self.samples.micros(&format!("{label}_time"), cost.time.as_secs_f64() * 1e6);
        let round_trip = self.args.link.round_trip;
        if !round_trip.is_zero() {
            let round_trips = cost.time.div_duration_f64(round_trip);
            self.samples.record(&format!("{label}_round_trips"), "R", round_trips);
        }
        self.record_counts(label, &cost, 1.0);
        Ok(cost)
    }

    /// Records all but the time, multiplied by `scale`.
    pub fn record_counts(&mut self, label: &str, cost: &Cost, scale: f64) {
        let scaled = |count: usize| (count as f64 * scale).round();
        let Traffic { requests, up, down, .. } = cost.traffic;
        self.samples.record(&format!("{label}_requests"), COUNT, scaled(requests));
        self.samples.bytes(&format!("{label}_bytes_up"), scaled(up) as usize);
        self.samples.bytes(&format!("{label}_bytes_down"), scaled(down) as usize);
        if let Some(syncs) = &cost.syncs {
            self.samples.record(&format!("{label}_syncs"), COUNT, scaled(syncs.len()));
        }
        if let Some(megabytes) = cost.peak_memory {
            self.samples.record(&format!("{label}_peak_memory"), "MB", megabytes);
        }
    }

    /// The counts include what follows the work, such as receipts and refills.
    pub async fn cost(
        &self,
        link: Link,
        work: impl Future<Output = Result<Instant>>,
    ) -> Result<Cost> {
        let measured = async {
            self.settle(Link::default()).await?;
            take_peak_memory(&self.logs())?;
            self.relay.set_link(link);
            let (before, date, start) = (self.relay.traffic(), SystemTime::now(), Instant::now());
            let time = work.await? - start;
            self.settle(link).await?;
            self.relay.set_link(Link::default());
            Ok(Cost {
                time,
                peak_memory: take_peak_memory(&self.logs())?,
                ..self.between((date, before), (SystemTime::now(), self.relay.traffic()))?
            })
        };
        timeout(PATIENCE, measured).await.context("it took too long")?
    }

    /// The cost of all that happened between two moments, each with the relay's totals then.
    pub fn between(&self, from: (SystemTime, Traffic), to: (SystemTime, Traffic)) -> Result<Cost> {
        let mut syncs = self.tools.syncs(&self.logs())?;
        syncs.iter_mut().for_each(|syncs| syncs.retain(|at| (from.0..to.0).contains(at)));
        let (traffic, mut turns) = (to.1.since(from.1), self.relay.turns_since(from.1));
        turns.truncate(traffic.requests);
        Ok(Cost { time: to.0.duration_since(from.0)?, traffic, turns, syncs, peak_memory: None })
    }

    /// The bytes in use in the server's database.
    pub fn stored_bytes(&self) -> Result<usize> {
        let file = self.folder.path().join("server.db");
        let database = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(database.query_one(sql, (), |row| row.get::<_, i64>(0))?.try_into()?)
    }

    /// Waits until the line is still, and the only open requests are the followers' long polls.
    async fn settle(&self, link: Link) -> Result<()> {
        let (mut seen, mut moved) = (self.relay.traffic(), Instant::now());
        loop {
            sleep(QUIET + 2 * link.round_trip + link.time_for(4096)).await;
            let (traffic, open) = (self.relay.traffic(), self.relay.unanswered());
            if traffic != seen {
                (seen, moved) = (traffic, Instant::now());
            } else if open == self.followers {
                return Ok(());
            }
            let followers = self.followers;
            ensure!(
                moved.elapsed() < STUCK,
                "{open} requests stay open, for {followers} followers"
            );
        }
    }

    fn logs(&self) -> PathBuf {
        self.folder.path().join("logs")
    }
}
