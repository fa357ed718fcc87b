//! A measured device, driven through one of the three interfaces.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use kwaay_client::{Address, Suite};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use super::launch::Tools;

pub enum Interface {
    Library,
    Command(PathBuf),
    Python(PathBuf),
}

impl Interface {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Library => "library",
            Self::Command(_) => "command",
            Self::Python(_) => "python",
        }
    }
}

pub struct Device<'a> {
    pub name: String,
    pub folder: PathBuf,
    tools: &'a Tools,
    logs: PathBuf,
    driver: Driver<'a>,
}

enum Driver<'a> {
    /// One process takes all orders.
    Orders(Process),
    /// Each order is a run of `kwaay`.
    Runs { kwaay: &'a Path, follower: Option<Process> },
}

impl<'a> Device<'a> {
    /// A device that is ready to register. Its syncs are logged into `logs`.
    pub async fn start(
        name: String,
        folder: PathBuf,
        logs: PathBuf,
        interface: &'a Interface,
        tools: &'a Tools,
    ) -> Result<Self> {
        let orders = async |program: &OsStr, arguments: [&str; 2]| {
            let mut command = tools.command(program, &new_log(&logs));
            let mut process = Process::spawn(command.args(arguments).arg(&folder))?;
            process
                .heard
                .wait_for(|heard| heard.done > 0)
                .await
                .ok()
                .context("it did not start")?;
            anyhow::Ok(Driver::Orders(process))
        };
        let driver = match interface {
            Interface::Library => {
                orders(std::env::current_exe()?.as_ref(), ["part", "device"]).await?
            }
            Interface::Python(python) => {
                orders(python.as_ref(), ["-c", include_str!("device.py")]).await?
            }
            Interface::Command(kwaay) => Driver::Runs { kwaay, follower: None },
        };
        Ok(Self { name, folder, tools, logs, driver })
    }

    pub fn address(&self) -> Result<Address> {
        Ok(format!("{}/1", self.name).parse()?)
    }

    pub async fn register(&mut self, server: &str, suite: Suite) -> Result<()> {
        let (name, suite) = (self.name.clone(), suite.to_string());
        let order = format!("register {name} {server} {suite}");
        self.obey(&order, &["init", &name, "--server", server, "--suite", &suite], &[]).await
    }

    /// Sends a message of `len` bytes for each name, all at once, until the server has them.
    pub async fn send(&mut self, to: &[&str], len: usize) -> Result<()> {
        match &mut self.driver {
            Driver::Orders(process) => {
                process.order(&format!("send {len} {}", to.join(" "))).await.map(drop)
            }
            &mut Driver::Runs { kwaay, .. } => {
                let (this, body) = (&*self, &vec![b'x'; len]);
                let send = |to| async move { this.run(kwaay, &["send", to], body).await };
                try_join_all(to.iter().copied().map(send)).await.map(drop)
            }
        }
    }

    pub async fn send_to_many(&mut self, to: &[String], len: usize) -> Result<()> {
        let (order, body) = (format!("post {len} {}", to.join(" ")), vec![b'x'; len]);
        self.obey(&order, &["send", &to.join(","), "--conversation=team"], &body).await
    }

    /// Sends a file, until the server has it and its message.
    pub async fn attach(&mut self, to: &str, file: &Path) -> Result<()> {
        let file = file.to_str().context("the folder's name is not UTF-8")?;
        self.obey(&format!("attach {to} {file}"), &["send", to, "x", "--attach", file], &[]).await
    }

    /// Receives, and saves the attachments in `folder`.
    pub async fn save(&mut self, folder: &Path) -> Result<()> {
        let folder = folder.to_str().context("the folder's name is not UTF-8")?;
        self.obey(&format!("save {folder}"), &["receive", "--save-to", folder], &[]).await
    }

    /// The most memory, in MB, that its process has held, where Linux tells.
    pub fn peak_memory(&self) -> Option<f64> {
        let Driver::Orders(process) = &self.driver else { return None };
        let status = fs::read_to_string(format!("/proc/{}/status", process.child.id()?)).ok()?;
        let kibibytes = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1)?;
        Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
    }

    /// Receives until `count` messages have come, and makes sure that there were no more.
    pub async fn receive(&mut self, count: usize) -> Result<()> {
        let mut got = 0;
        loop {
            let more = match &mut self.driver {
                Driver::Orders(process) => process.order("receive").await?,
                &mut Driver::Runs { kwaay, .. } => {
                    self.run(kwaay, &["receive", "--json"], &[]).await?
                }
            };
            got += more;
            if more == 0 || got >= count {
                ensure!(got == count, "{got} messages came instead of {count}");
                return Ok(());
            }
        }
    }

    /// Goes online for good. Gives what the follower prints.
    pub async fn follow(&mut self) -> Result<watch::Receiver<Heard>> {
        match &mut self.driver {
            Driver::Orders(process) => process.order("follow").await.map(|_| process.heard.clone()),
            Driver::Runs { kwaay, follower } => {
                let mut command = self.tools.command(kwaay.as_ref(), &new_log(&self.logs));
                command.arg("--home").arg(&self.folder).args(["receive", "--json", "--follow"]);
                Ok(follower.insert(Process::spawn(command.stderr(Stdio::null()))?).heard.clone())
            }
        }
    }

    /// Sets its clock forward, which only the library can.
    pub async fn skip(&mut self, seconds: u64) -> Result<()> {
        let Driver::Orders(process) = &mut self.driver else {
            anyhow::bail!("a command has no clock to set")
        };
        process.order(&format!("skip {seconds}")).await.map(drop)
    }

    /// Gives the order, or runs `kwaay` with the arguments and the input.
    async fn obey(&mut self, order: &str, arguments: &[&str], input: &[u8]) -> Result<()> {
        match &mut self.driver {
            Driver::Orders(process) => process.order(order).await.map(drop),
            &mut Driver::Runs { kwaay, .. } => self.run(kwaay, arguments, input).await.map(drop),
        }
    }

    /// Runs `kwaay` to its end, and gives the number of messages that it printed.
    async fn run(&self, kwaay: &Path, arguments: &[&str], input: &[u8]) -> Result<usize> {
        let mut command = self.tools.weighed_command(kwaay.as_ref(), &new_log(&self.logs));
        command.arg("--home").arg(&self.folder).args(arguments).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {kwaay:?}"))?;
        let written = child.stdin.take().context("no input")?.write_all(input).await;
        let output = child.wait_with_output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        written?;
        Ok(output.stdout.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"{")).count())
    }
}

/// A process that stays, and whose lines are read as they come.
pub struct Process {
    child: Child,
    pub heard: watch::Receiver<Heard>,
}

/// What a [`Process`] has printed.
#[derive(Clone, Default)]
pub struct Heard {
    done: usize,
    /// The other lines, which for a device are messages.
    pub lines: usize,
    /// The latest of those, and when it came.
    pub last: Option<(String, Instant)>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let program = command.as_std().get_program().to_owned();
        let mut child = command.spawn().with_context(|| format!("cannot run {program:?}"))?;
        let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        let (tell, heard) = watch::channel(Heard::default());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                tell.send_modify(|heard| match &*line {
                    "done" => heard.done += 1,
                    _ => {
                        (heard.lines, heard.last) = (heard.lines + 1, Some((line, Instant::now())))
                    }
                });
            }
        });
        Ok(Self { child, heard })
    }

    /// Waits until the order is carried out. Gives the number of other lines printed meanwhile.
    pub async fn order(&mut self, order: &str) -> Result<usize> {
        let before = self.heard.borrow().clone();
        let input = self.child.stdin.as_mut().context("no input")?;
        input.write_all(format!("{order}\n").as_bytes()).await?;
        let after = self.heard.wait_for(|heard| heard.done > before.done).await;
        Ok(after.ok().context("the process ended")?.lines - before.lines)
    }
}

fn new_log(folder: &Path) -> PathBuf {
    folder.join(format!("{:016x}.log", rand::random::<u64>()))
}
