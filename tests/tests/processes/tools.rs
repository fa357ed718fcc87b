//! Ways to watch and hinder a command: strace, a small disk, a slow line and a terminal.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use kwaay_tests::{Link, Relay};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;

use crate::support::{Device, Ran, World, binary, command};

pub const SYNCS: &str = "fsync,fdatasync";

/// Runs a command under strace, which `scripts/test` installs. Gives the calls too, one a line.
pub fn traced(device: &Device, options: &[&str], arguments: &[&str]) -> (Ran, Vec<String>) {
    let (log, mut strace) = (NamedTempFile::new().unwrap(), command("strace"));
    strace.args(["-f", "-qq", "-esignal=none", "-o"]).arg(log.path()).args(options);
    let ran = Ran::to_end(strace.arg(binary("kwaay")).args(device.command(arguments).get_args()));
    let calls = fs::read_to_string(log).unwrap();
    let calls = calls.lines().filter_map(|line| Some(line.split_once(' ')?.1.trim()));
    (ran, calls.filter(|call| !call.starts_with('<')).map(String::from).collect())
}

/// Runs a command on a terminal. All that it shows is in `out`.
pub fn on_terminal(device: &Device, arguments: &[&str]) -> Ran {
    let kwaay = device.command(arguments);
    let words = [kwaay.get_program()].into_iter().chain(kwaay.get_args());
    let line = words.map(|word| format!("'{}' ", word.display())).collect::<String>();
    Ran::to_end(command("script").args(["-qec", &line, "/dev/null"]).env("TERM", "xterm"))
}

pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    StdRng::seed_from_u64(1).fill_bytes(&mut bytes);
    bytes
}

/// A relay to a world's server.
pub struct Line {
    pub relay: Relay,
    _runtime: Runtime,
}

impl Line {
    pub fn to(world: &World) -> Self {
        let runtime = Runtime::new().unwrap();
        let relay = runtime.block_on(Relay::start(world.address(), Link::default())).unwrap();
        Self { relay, _runtime: runtime }
    }
}

/// A small file system of its own, where the test is allowed to mount one.
pub struct Tmpfs(PathBuf);

impl Tmpfs {
    pub fn mount(path: PathBuf) -> Option<Self> {
        fs::create_dir(&path).unwrap();
        let mut mount = command("mount");
        let output = mount.args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"]).arg(&path).output();
        output.is_ok_and(|output| output.status.success()).then(|| Self(path))
    }

    pub fn run_when_full(&self, room: u64, device: &Device, arguments: &[&str]) -> Ran {
        let path = self.0.join("filler");
        let mut filler = File::create(&path).unwrap();
        io::copy(&mut io::repeat(1), &mut filler).unwrap_err();
        filler.set_len(filler.metadata().unwrap().len() - room).unwrap();
        let ran = device.run(arguments);
        // Removing it frees nothing while a child that another test has just forked holds it open.
        filler.set_len(0).unwrap();
        fs::remove_file(path).unwrap();
        ran
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        _ = command("umount").arg(&self.0).output();
    }
}
