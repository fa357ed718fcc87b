//! libsignal, through its makers' npm package. A Node process stays up for the whole run and
//! measures one round for each request, so its rounds interleave with the others.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::measure::Samples;
use crate::report::{BYTES, MICROSECONDS, Report};
use crate::workload::{GREETING, MESSAGES, PREKEYS};

const PACKAGE: &str = "@signalapp/libsignal-client";
const VERSION: &str = "0.103.0";
const SCRIPT: &str = include_str!("libsignal.mjs");

/// The running script.
pub struct Libsignal {
    node: Child,
    answers: BufReader<ChildStdout>,
    node_version: String,
}

impl Libsignal {
    pub const SUBJECT: &str = "libsignal";

    /// Installs the package if this is its first use, and starts the script.
    pub fn start() -> Result<Self> {
        let version = Command::new("node").arg("--version").output().map_err(missing("node"))?;
        let node_version = String::from_utf8_lossy(&version.stdout).trim().to_owned();
        let folder = cache()?.join(format!("libsignal-{VERSION}"));
        install(&folder)?;
        let mut node = Command::new("node")
            .args(["--input-type=module", "--eval", SCRIPT])
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(missing("node"))?;
        let answers = BufReader::new(node.stdout.take().context("Node has no output")?);
        Ok(Self { node, answers, node_version })
    }

    /// One round of `compare`.
    pub fn handshakes(&mut self, samples: &mut Samples) -> Result<()> {
        let request = json!({"work": "handshakes", "count": PREKEYS, "size": GREETING});
        for (metric, value) in self.ask::<Vec<(String, f64)>>(&request)? {
            let unit = if metric.ends_with("_bytes") { BYTES } else { MICROSECONDS };
            samples.record(&metric, unit, value);
        }
        Ok(())
    }

    /// The mean time and overhead of messages of `size` bytes, in each of the ratchet's patterns.
    pub fn patterns(&mut self, size: usize) -> Result<[(f64, f64); 3]> {
        self.ask(&json!({"work": "patterns", "count": MESSAGES, "size": size}))
    }

    /// Says in `report` what was run.
    pub fn label(&self, report: &mut Report) {
        let version =
            format!("{VERSION} (its times include the binding to Node {})", self.node_version);
        report.machine.libraries.insert(Self::SUBJECT, version);
        report.caveat = "libsignal's times include its binding to Node.";
    }

    fn ask<T: DeserializeOwned>(&mut self, request: &Value) -> Result<T> {
        const STOPPED: &str = "Node stopped; its own message is above";
        writeln!(self.node.stdin.as_mut().context(STOPPED)?, "{request}").context(STOPPED)?;
        let mut answer = String::new();
        ensure!(self.answers.read_line(&mut answer)? > 0, STOPPED);
        serde_json::from_str(&answer).context("Node's answer is not what was asked for")
    }
}

impl Drop for Libsignal {
    /// Waiting closes the script's input, which ends it.
    fn drop(&mut self) {
        self.node.wait().ok();
    }
}

fn cache() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("there is no home folder; set XDG_CACHE_HOME")?.join("kwaay-bench"))
}

fn install(folder: &Path) -> Result<()> {
    // Written last, so that an installation which was cut off is done again.
    let done = folder.join("installed");
    if done.exists() && folder.join("node_modules").join(PACKAGE).exists() {
        return Ok(());
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {folder:?}"))?;
    eprintln!("Installing {PACKAGE} {VERSION} (AGPL-3.0) with npm into {folder:?}");
    let status = Command::new("npm")
        .args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"])
        .arg(folder)
        .arg(format!("{PACKAGE}@{VERSION}"))
        .stdout(io::stderr())
        .status()
        .map_err(missing("npm"))?;
    ensure!(status.success(), "npm could not install {PACKAGE}; its own message is above");
    fs::write(&done, "").with_context(|| format!("cannot write {done:?}"))
}

fn missing(program: &str) -> impl FnOnce(io::Error) -> anyhow::Error {
    move |error| match error.kind() {
        ErrorKind::NotFound => anyhow!(
            "--peer libsignal needs Node.js and npm, and there is no `{program}` on the PATH; \
             install them, or leave the flag out"
        ),
        _ => anyhow!("cannot run `{program}`: {error}"),
    }
}
