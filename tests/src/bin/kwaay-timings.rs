//! Times what users call, through the library and as whole `kwaay` processes, against a real
//! `kwaay-server` on loopback. Both binaries must be beside this one. Prints a Markdown table.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Instant, SystemTime};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use kwaay_client::{Address, Builder, Client, MAX_BODY, State, StoreKey, Suite, Threads};
use kwaay_core::Time;
use kwaay_tests::Puppet;
use tempfile::TempDir;
use tokio::task::JoinSet;

/// Times the client. The command line's peak memory needs GNU time.
#[derive(Parser)]
struct Options {
    /// The sizes of the store to time with, in contacts
    #[arg(long, value_delimiter = ',', default_value = "10,10000")]
    contacts: Vec<usize>,
    /// The backlogs of messages to receive
    #[arg(long, value_delimiter = ',', default_value = "1000,10000")]
    messages: Vec<usize>,
    /// The batches of handshakes to receive
    #[arg(long, value_delimiter = ',', default_value = "128,1024")]
    handshakes: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Interface {
    Library,
    CommandLine,
}

/// The milliseconds of each run, and the highest peak of memory in KiB.
#[derive(Default)]
struct Samples(Vec<f64>, u64);

const REPEATS: usize = 15;
const SHORT: &str = "A short message of about a hundred bytes, which is what most messages are like in a messenger.";

struct Bench {
    server: Child,
    url: String,
    folder: TempDir,
    names: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let (options, mut bench) = (Options::parse(), Bench::start()?);
    println!("| Call | Library, ms | Command line, ms | Its peak memory, MB |\n|---|--:|--:|--:|");
    row("init", REPEATS, async |how, samples| bench.init(how, samples).await).await?;

    let (hub, mut contacts) = (bench.user().await?, 0);
    for &wanted in &options.contacts {
        bench.greetings(hub.address(), wanted.saturating_sub(contacts), Some(&hub)).await?;
        contacts = wanted;
        let label = |call: &str| format!("{call}, {wanted} contacts");
        row(&label("first send"), REPEATS, async |how, samples| {
            let stranger = bench.user().await?;
            bench.send(how, &hub, &stranger, SHORT.as_bytes(), samples).await
        })
        .await?;
        let friend = bench.user().await?;
        for (size, body) in [("", SHORT.as_bytes()), (" of 1 MiB", &vec![0xa5; MAX_BODY])] {
            row(&label(&format!("later send{size}")), REPEATS, async |how, samples| {
                bench.send(how, &hub, &friend, body, samples).await?;
                read_all(&friend).await.map(drop)
            })
            .await?;
            row(&label(&format!("receive 1{size}")), REPEATS, async |how, samples| {
                friend.send(hub.name().as_str(), body).await?;
                bench.receive(how, &hub, 1, samples).await
            })
            .await?;
        }
        for &count in &options.messages {
            row(&label(&format!("receive {count}")), 1, async |how, samples| {
                bench.backlog(hub.address(), count).await?;
                bench.receive(how, &hub, count, samples).await
            })
            .await?;
        }
    }
    for &count in &options.handshakes {
        row(&format!("receive a batch of {count} handshakes"), 1, async |how, samples| {
            let device = bench.device_with_one_prekey().await?;
            bench.greetings(device.address(), count, None).await?;
            bench.receive(how, &device, count, samples).await
        })
        .await?;
    }
    Ok(())
}

/// Runs `case` through both interfaces in turn, and prints the medians.
async fn row(
    label: &str,
    repeats: usize,
    mut case: impl AsyncFnMut(Interface, &mut Samples) -> Result<()>,
) -> Result<()> {
    let (mut library, mut command) = (Samples::default(), Samples::default());
    for _ in 0..repeats {
        case(Interface::Library, &mut library).await?;
        case(Interface::CommandLine, &mut command).await?;
    }
    let megabytes = command.1 * 1024 / 1_000_000;
    println!("| {label} | {:.1} | {:.1} | {megabytes} |", library.median(), command.median());
    Ok(())
}

impl Samples {
    async fn time<T>(&mut self, work: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let result = work.await;
        self.0.push(start.elapsed().as_secs_f64() * 1e3);
        result
    }

    fn median(&mut self) -> f64 {
        self.0.sort_by(f64::total_cmp);
        self.0[self.0.len() / 2]
    }
}

impl Bench {
    fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let mut server = Command::new(beside("kwaay-server")?)
            .args([
                "serve",
                "--listen",
                "127.0.0.1:0",
                "--log-level",
                "warn",
                "--request-rate",
                "off",
            ])
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .spawn()?;
        let line = BufReader::new(server.stdout.take().context("no output")?).lines().next();
        let url = line.context("the server did not start")??.replace("listening on ", "");
        Ok(Self { server, url, folder, names: 0 })
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("user{}", self.names)
    }

    fn builder(&self, folder: &str) -> Builder {
        Client::builder(self.folder.path().join(folder), StoreKey::KeyFile)
            .server(&self.url)
            .threads(Threads::All)
    }

    /// A new account, whose first device is in the folder that `home` gives.
    async fn user(&mut self) -> Result<Client> {
        let name = self.name();
        Ok(self.builder(&format!("{name}/first")).register(&name).await?)
    }

    /// A device that has just been linked has a single shared prekey, and no other.
    async fn device_with_one_prekey(&mut self) -> Result<Client> {
        let first = self.user().await?;
        let linked =
            self.builder(&format!("{}/linked", first.name())).join(first.name().as_str()).await?;
        first.link(&linked.link_code().to_string()).await?;
        Ok(linked)
    }

    /// Has `count` new accounts write to a device, which reads as they do if it is given.
    async fn greetings(
        &mut self,
        to: &Address,
        count: usize,
        reader: Option<&Client>,
    ) -> Result<()> {
        let server = kwaay_client::connect(&self.url, None)?;
        let mut tasks = JoinSet::new();
        for done in 1..=count {
            let (server, name, seed, to) = (server.clone(), self.name(), self.names, to.clone());
            tasks.spawn(async move {
                Puppet::register(server, &name, Suite::Hybrid, now(), seed)
                    .await?
                    .greet(&to, "hi", now())
                    .await
            });
            while tasks.len() > if done % 1000 == 0 || done == count { 0 } else { 32 } {
                tasks.join_next().await.transpose()?.transpose()?;
            }
            if let Some(reader) = reader.filter(|_| tasks.is_empty()) {
                read_all(reader).await?;
            }
        }
        Ok(())
    }

    async fn backlog(&mut self, to: &Address, count: usize) -> Result<()> {
        let (server, name) = (kwaay_client::connect(&self.url, None)?, self.name());
        let mut writer = Puppet::register(server, &name, Suite::Hybrid, now(), self.names).await?;
        let mut session = writer.greet(to, "0", now()).await?;
        let messages =
            (1..count).map(|number| writer.encrypt(&mut session, to, &number.to_string(), now()));
        let messages: Vec<_> =
            messages.map(|message| Ok((Vec::new(), message?))).collect::<Result<_>>()?;
        let (_, recipient) = writer.look_up(to).await?;
        for page in messages.chunks(500) {
            writer.post_all(recipient.clone(), page.to_vec()).await?;
        }
        Ok(())
    }

    async fn init(&mut self, how: Interface, samples: &mut Samples) -> Result<()> {
        match how {
            Interface::Library => samples.time(self.user()).await.map(drop),
            Interface::CommandLine => {
                let name = self.name();
                self.run(&name, &["init", &name, "--server", &self.url], samples).await.map(drop)
            }
        }
    }

    async fn send(
        &self,
        how: Interface,
        from: &Client,
        to: &Client,
        body: &[u8],
        samples: &mut Samples,
    ) -> Result<()> {
        let to = to.name().as_str();
        match how {
            Interface::Library => {
                ensure!(samples.time(from.send(to, body)).await?.state == State::Sent)
            }
            Interface::CommandLine => {
                fs::write(self.folder.path().join("body"), body)?;
                self.run(&home(from), &["send", to, "--file", "body"], samples).await?;
            }
        }
        Ok(())
    }

    async fn receive(
        &self,
        how: Interface,
        device: &Client,
        count: usize,
        samples: &mut Samples,
    ) -> Result<()> {
        let received = match how {
            Interface::Library => samples.time(read_all(device)).await?,
            Interface::CommandLine => {
                self.run(&home(device), &["receive", "--json"], samples).await?
            }
        };
        ensure!(received == count, "{received} messages came instead of {count}");
        Ok(())
    }

    /// Runs `kwaay`, and gives the number of lines that it printed.
    async fn run(&self, home: &str, arguments: &[&str], samples: &mut Samples) -> Result<usize> {
        let mut command = Command::new("time");
        command
            .args(["--format", "%M"])
            .arg(beside("kwaay")?)
            .args(["--home", home])
            .args(arguments);
        let output = samples.time(async { command.current_dir(&self.folder).output() }).await;
        let output = output.context("cannot run GNU time")?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{errors}");
        samples.1 = samples.1.max(errors.lines().last().unwrap_or_default().parse()?);
        Ok(output.stdout.lines().count())
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

async fn read_all(client: &Client) -> Result<usize> {
    let (mut unread, mut count) = (client.receive().await?, 0);
    while !unread.is_empty() {
        count += unread.len();
        unread.mark_read().await?;
        unread = client.unread().await?;
    }
    Ok(count)
}

fn home(client: &Client) -> String {
    format!("{}/{}", client.name(), if client.address().device == 1 { "first" } else { "linked" })
}

fn beside(binary: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(binary))
}

fn now() -> Time {
    SystemTime::now().into()
}
