//! A server process, and devices that are driven through `kwaay`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value;
use tempfile::TempDir;

/// Only a hang takes this long, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A server on loopback, and a folder for its database and its devices.
pub struct World {
    server: Option<Running>,
    port: u16,
    pub url: String,
    /// What the next start uses: a file in the folder, or a URL.
    pub database: String,
    pub flags: Vec<&'static str>,
    folder: TempDir,
}

impl World {
    pub fn new() -> Self {
        let mut world = Self::stopped();
        world.start();
        world
    }

    pub fn stopped() -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let url = format!("http://127.0.0.1:{port}");
        Self { server: None, port, url, database: "server.db".into(), flags: vec![], folder }
    }

    /// Starts the server, always on the same port.
    pub fn start(&mut self) {
        self.start_with("--listen");
    }

    /// The same, with the port given to the listener of this flag.
    pub fn start_with(&mut self, listen: &str) {
        let log = self.path("server.log");
        let mut serve = self.server_command(&["serve", listen]);
        serve.arg(format!("127.0.0.1:{}", self.port)).args(&self.flags);
        let mut server = Running::spawn(serve.stderr(File::create(&log).unwrap()));
        let line = server.first_line();
        let Some(url) = line.strip_prefix("listening on ") else {
            panic!("the server did not start: {}", fs::read_to_string(log).unwrap());
        };
        (self.url, self.server) = (url.into(), Some(server));
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.server.take().expect("the server is running");
    }

    /// Sends the server a signal, such as `STOP`.
    pub fn signal(&self, name: &str) {
        self.server.as_ref().expect("the server is running").signal(name);
    }

    pub fn address(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.port).into()
    }

    /// Links a new device to Bob's account, with the code as someone might copy it. It has not
    /// been online since.
    pub fn approve(&self, folder: &str, approver: &Device, flags: &[&str]) -> (Device, String) {
        let new = self.device(folder);
        let ask =
            new.run(&[&["link", "bob", "--server", &self.url, "--prekeys", "2"], flags].concat());
        let code = ask.says(0, &["kwaay link --approve"]);
        new.run(&["receive"]).says(1, &["not linked yet", "kwaay link --approve"]);
        (new, approver.ok(&["link", "--approve", &code.to_uppercase().replace('-', " ")]))
    }

    /// The same, and then it comes online.
    pub fn link(&self, folder: &str, approver: &Device) -> Device {
        let (new, linked) = self.approve(folder, approver, &[]);
        // It gets no history, but a copy of what is still under way.
        assert!(new.read().len() <= approver.undelivered().len());
        assert_eq!(linked, format!("linked device {}\n", new.number()));
        new
    }

    /// Runs an operator's subcommand.
    pub fn operate(&self, arguments: &[&str]) -> String {
        Ran::to_end(&mut self.server_command(arguments)).ok()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and gives its path as an argument.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name).to_str().unwrap().into()
    }

    /// A folder for a device, not yet made.
    pub fn device(&self, folder: &str) -> Device {
        Device { home: self.path(folder) }
    }

    /// A registered device with two one-time prekeys, in a folder of its name.
    pub fn user(&self, name: &str) -> Device {
        let device = self.device(name);
        device.ok(&self.init(name));
        device
    }

    pub fn init<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        vec!["init", name, "--server", &self.url, "--prekeys", "2"]
    }

    /// Alice and Bob, who have each written to the other.
    pub fn couple(&self) -> (Device, Device) {
        let (alice, bob) = (self.user("alice"), self.user("bob"));
        converse(&alice, &bob, "at first");
        (alice, bob)
    }

    fn server_command(&self, arguments: &[&str]) -> Command {
        let mut command = command(binary("kwaay-server"));
        command.current_dir(&self.folder).args(["--database", &self.database]).args(arguments);
        command
    }
}

/// A device's folder.
pub struct Device {
    pub home: PathBuf,
}

impl Device {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = command(binary("kwaay"));
        command.arg("--home").arg(&self.home).args(arguments);
        command
    }

    /// The same from a shell that has first run `prelude`, such as `umask 0`.
    pub fn after(&self, prelude: &str, arguments: &[&str]) -> Ran {
        let mut shell = command("/bin/sh");
        shell.arg("-c").arg(format!("{prelude} && exec \"$0\" \"$@\"")).arg(binary("kwaay"));
        Ran::to_end(shell.args(self.command(arguments).get_args()))
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::to_end(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.run(arguments).ok()
    }

    #[track_caller]
    pub fn send(&self, to: &str, text: &str) {
        assert!(self.ok(&["send", to, text]).starts_with("sent "));
    }

    #[track_caller]
    pub fn receive(&self) -> Vec<Value> {
        objects(&self.ok(&["receive", "--json"]))
    }

    /// The new messages, each as `from: text`.
    #[track_caller]
    pub fn read(&self) -> Vec<String> {
        self.receive().iter().map(summary).collect()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.ok(&["status", "--json"])).unwrap()
    }

    pub fn name(&self) -> String {
        field(&self.status(), "name").into()
    }

    pub fn number(&self) -> String {
        self.status()["device"].to_string()
    }

    #[track_caller]
    pub fn contact(&self, name: &str) -> Value {
        let status = self.status();
        let found = status["contacts"].as_array().unwrap().iter().find(|it| it["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {status}")).clone()
    }

    /// The files that have one of these words in their name or their bytes.
    pub fn files_with(&self, words: &[&str]) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.home).unwrap().map(|file| file.unwrap().path());
        let has_one = |path: &PathBuf| {
            let bytes =
                [path.file_name().unwrap().as_encoded_bytes(), &fs::read(path).unwrap()].concat();
            let text = String::from_utf8_lossy(&bytes);
            words.iter().any(|word| text.contains(word))
        };
        paths.filter(has_one).collect()
    }

    pub fn undelivered(&self) -> Vec<Value> {
        self.status()["undelivered"].as_array().unwrap().clone()
    }

    pub fn copy_to(&self, other: &Device) {
        kwaay_tests::copy_folder(&self.home, &other.home).unwrap();
    }
}

/// One message each way arrives, and nothing else does.
#[track_caller]
pub fn converse(one: &Device, other: &Device, text: &str) {
    for (from, to) in [(one, other), (other, one)] {
        from.send(&to.name(), text);
        assert_eq!(to.read(), [format!("{}: {text}", from.name())]);
    }
}

/// Everyone comes online in turn until the outboxes are empty. Gives what each has read.
pub fn settle<const N: usize>(devices: [&Device; N]) -> [Vec<String>; N] {
    let mut read = [const { Vec::new() }; N];
    eventually("every message is confirmed", || {
        read.iter_mut().zip(devices).for_each(|(read, device)| read.extend(device.read()));
        devices.iter().all(|device| device.undelivered().is_empty())
    });
    read
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub out: String,
    /// Without the notices of a long wait, which a loaded machine may cause anywhere.
    pub err: String,
}

impl Ran {
    pub fn to_end(command: &mut Command) -> Self {
        Self::wait(command.spawn().unwrap())
    }

    pub fn wait(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let err =
            text(&output.stderr).split_inclusive('\n').filter(|line| !is_wait(line)).collect();
        Self { code: output.status.code(), out: text(&output.stdout), err }
    }

    /// Its standard output, if it ended well.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out
    }

    /// It ended with this status and one line of notice, which has each of these words.
    #[track_caller]
    pub fn says(self, code: i32, words: &[&str]) -> String {
        assert_eq!((self.code, self.err.lines().count()), (Some(code), 1), "{self:?}");
        assert!(self.err.starts_with("kwaay: "), "{self:?}");
        assert!(words.iter().all(|word| self.err.contains(word)), "{words:?} in {self:?}");
        self.out
    }

    /// It ended with this status, and its notices have each of these words.
    #[track_caller]
    pub fn mentions(self, code: i32, words: &[&str]) -> String {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(words.iter().all(|word| self.err.contains(word)), "{words:?} in {self:?}");
        self.out
    }
}

fn is_wait(notice: &str) -> bool {
    notice.starts_with("kwaay: waiting for ")
}

/// A child process that is killed on drop.
pub struct Running(pub Child);

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        Ran::to_end(command("/bin/sh").args(["-c", &kill])).ok();
    }

    pub fn first_line(&mut self) -> String {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.trim_end().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A running `receive --json --follow`.
pub struct Follower {
    pub process: Running,
    lines: Receiver<String>,
    notices: Receiver<String>,
}

impl Follower {
    pub fn start(device: &Device, flags: &[&str]) -> Self {
        let mut process =
            Running::spawn(device.command(&["receive", "--json", "--follow"]).args(flags));
        let (out, err) = (process.0.stdout.take().unwrap(), process.0.stderr.take().unwrap());
        Self { lines: lines(out), notices: lines(err), process }
    }

    #[track_caller]
    pub fn object(&self) -> Value {
        let line = self.lines.recv_timeout(PATIENCE);
        let notices = || Vec::from_iter(self.notices.try_iter());
        serde_json::from_str(&line.unwrap_or_else(|error| panic!("{error}: {:?}", notices())))
            .unwrap()
    }

    #[track_caller]
    pub fn message(&self) -> String {
        summary(&self.object())
    }

    pub fn notice(&self) -> String {
        let notices = std::iter::repeat_with(|| self.notices.recv_timeout(PATIENCE).unwrap());
        notices.into_iter().find(|notice| !is_wait(notice)).unwrap()
    }
}

pub fn lines(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        BufReader::new(pipe).lines().try_for_each(|line| sender.send(line.ok()?).ok())
    });
    receiver
}

/// A command with no input, captured output, and none of the user's own settings.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let settings =
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KWAAY_"));
    for (name, _) in settings {
        command.env_remove(name);
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Cargo puts binaries one folder above the test executable.
pub fn binary(name: &str) -> PathBuf {
    let built = || env::current_exe().unwrap().ancestors().nth(2).unwrap().into();
    let path = env::var_os("KWAAY_TEST_BIN").map_or_else(built, PathBuf::from).join(name);
    assert!(
        path.exists(),
        "{} is missing; first run `cargo build -p kwaay -p kwaay-server -p kwaay-tests`, in the \
         same profile",
        path.display()
    );
    path
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The size of a test, in its short form or its long one.
pub fn scale(short: usize, long: usize) -> usize {
    if env::var_os("KWAAY_TEST_LONG").is_some_and(|value| !value.is_empty()) { long } else { short }
}

/// The whole lines of `receive --json`. A kill may cut the last one short.
pub fn objects(out: &str) -> Vec<Value> {
    let lines = out.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn field<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_else(|| panic!("no {key} in {object}"))
}

pub fn summary(message: &Value) -> String {
    format!("{}: {}", field(message, "from"), field(message, "text"))
}

/// Below the range that systems hand out, so that it stays free while its server is down.
fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next = || 10_000 + (std::process::id() % 100 * 100 + NEXT.fetch_add(1, Relaxed)) % 10_000;
    let mut ports = std::iter::repeat_with(next).map(|port| port as u16).take(10_000);
    // It is only bound, never listened on, so a child that inherits it for a moment does no harm.
    let bind = |port| {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(([127, 0, 0, 1], port).into())
    };
    ports.find(|&port| bind(port).is_ok()).unwrap()
}
