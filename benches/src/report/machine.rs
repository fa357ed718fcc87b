//! Where a report was measured.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::process::Command;
use std::{fs, thread};

use serde::Serialize;

/// The hardware and software of a run.
#[derive(Serialize)]
pub struct Machine {
    cpu: String,
    cores: usize,
    os: String,
    /// The FrodoKEX+ kernel that ran.
    pub kernel: &'static str,
    build: &'static str,
    /// Versions, by library.
    pub libraries: BTreeMap<&'static str, String>,
}

impl Machine {
    pub(super) fn detect() -> Self {
        let libraries = [
            ("kwaay", env!("CARGO_PKG_VERSION")),
            ("liboqs", kwaay_primitives::liboqs_version()),
            ("libsodium", kwaay_primitives::libsodium_version()),
            ("vodozemac", vodozemac::VERSION),
        ];
        Self {
            cpu: cpu().unwrap_or_else(|| format!("an unknown {ARCH} CPU")),
            cores: thread::available_parallelism().map_or(1, usize::from),
            os: output("uname", &["-srm"]).unwrap_or_else(|| format!("{OS} {ARCH}")),
            kernel: frodokex_plus::Kernel::best().name(),
            build: if cfg!(debug_assertions) { "debug" } else { "release" },
            libraries: libraries.map(|(name, version)| (name, version.to_owned())).into(),
        }
    }

    pub(super) fn summary(&self) -> String {
        let Self { cpu, cores, os, kernel, build, .. } = self;
        let warning = if cfg!(debug_assertions) { " (for real times, use --release)" } else { "" };
        format!("{cpu}, {cores} cores, {os}, {kernel} kernel, {build} build{warning}")
    }

    pub(super) fn libraries(&self) -> String {
        let each = self.libraries.iter().map(|(name, version)| format!("{name} {version}"));
        each.collect::<Vec<_>>().join(", ")
    }
}

fn cpu() -> Option<String> {
    let linux = || {
        let info = fs::read_to_string("/proc/cpuinfo").ok()?;
        let (_, model) =
            info.lines().find(|line| line.starts_with("model name"))?.split_once(':')?;
        Some(model.trim().to_owned())
    };
    linux().or_else(|| output("sysctl", &["-n", "machdep.cpu.brand_string"]))
}

fn output(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
