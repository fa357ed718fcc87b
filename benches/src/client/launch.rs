//! Starts processes under strace, which logs and slows their syncs, and under GNU time.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::Args;

const SYNCS: &str = "fsync,fdatasync";

/// What this machine has to watch a process with.
pub struct Tools {
    /// How much longer each sync takes, if strace is used.
    strace: Option<Duration>,
    gnu_time: bool,
}

impl Tools {
    pub fn find(args: &Args) -> Result<Self> {
        let works = |mut command: Command| {
            command.as_std_mut().output().is_ok_and(|output| output.status.success())
        };
        let delay = args.sync.unwrap_or_default();
        // It may be installed and yet too old, or forbidden to trace.
        let traces =
            !args.no_strace && works(strace(delay, Path::new("/dev/null"), "true".as_ref()));
        ensure!(
            traces || args.sync.is_none(),
            "--sync needs strace 5.3 or later, and leave to trace"
        );
        let gnu_time = works(command("time", ["--format=%M", "true"]));
        Ok(Self { strace: traces.then_some(delay), gnu_time })
    }

    pub fn describe(&self) -> String {
        match self.strace {
            None => "Syncs are not counted, which takes strace.".into(),
            Some(Duration::ZERO) => {
                "Every process runs under strace, which counts its syncs.".into()
            }
            Some(delay) => {
                format!("Every process runs under strace, which adds {delay:?} to each sync.")
            }
        }
    }

    /// A command that logs its syncs to `log`, and is killed when it is dropped.
    pub fn command(&self, program: &OsStr, log: &Path) -> Command {
        let mut command = match self.strace {
            Some(delay) => strace(delay, log, program),
            None => Command::new(program),
        };
        // The user's own passphrase, folder or server settings have no place here.
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KWAAY_"))
        {
            command.env_remove(name);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        command
    }

    /// The same for a command that ends by itself. It also notes its peak memory beside `log`.
    pub fn weighed_command(&self, program: &OsStr, log: &Path) -> Command {
        if !self.gnu_time {
            return self.command(program, log);
        }
        let mut command = self.command("time".as_ref(), log);
        command.args(["--format=%M", "--output"]).arg(log.with_extension("peak")).arg(program);
        command
    }

    /// When the processes that log into `folder` have synced, if that is known.
    pub fn syncs(&self, folder: &Path) -> Result<Option<Vec<SystemTime>>> {
        let mut times = Vec::new();
        for log in files(folder, "log")? {
            // A line is `THREAD SECONDS fsync(3) = 0`. One that finishes a call has no `sync(`.
            for line in fs::read_to_string(log)?.lines().filter(|line| line.contains("sync(")) {
                let seconds = line.split_whitespace().nth(1).and_then(|word| word.parse().ok());
                times.push(
                    UNIX_EPOCH
                        + Duration::from_secs_f64(seconds.context("strace's log has no time")?),
                );
            }
        }
        Ok(self.strace.map(|_| times))
    }
}

/// The highest peak of memory, in MB, that was noted in `folder` since the last call.
pub fn take_peak_memory(folder: &Path) -> Result<Option<f64>> {
    let mut peaks = Vec::new();
    for file in files(folder, "peak")? {
        peaks.push(fs::read_to_string(&file)?.trim().parse::<u64>()?);
        fs::remove_file(file)?;
    }
    Ok(peaks.into_iter().max().map(|kibibytes| kibibytes as f64 * 1024.0 / 1e6))
}

/// With `-D` the program itself is our child, and with `--seccomp-bpf` only its syncs stop it.
fn strace(delay: Duration, log: &Path, program: &OsStr) -> Command {
    let mut strace =
        command("strace", ["-D", "-f", "--seccomp-bpf", "-qq", "-ttt", "-esignal=none"]);
    strace.arg(format!("-etrace={SYNCS}"));
    if !delay.is_zero() {
        strace.arg(format!("-einject={SYNCS}:delay_exit={}", delay.as_micros()));
    }
    strace.arg("-o").arg(log).arg("--").arg(program);
    strace
}

fn command<const N: usize>(program: &str, arguments: [&str; N]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments);
    command
}

fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension() == Some(extension.as_ref())).collect())
}
