//! `kill -9`, full disks and closed pipes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{io, thread};

use kwaay_client::MAX_BODY;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{
    Device, Ran, World, command, converse, eventually, field, objects, scale, settle,
};

/// Kills at seeded moments, spread over the time that the command takes on this machine.
struct Killer {
    rng: StdRng,
    span: Duration,
    kills: usize,
}

impl Killer {
    fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), span: Duration::from_millis(100), kills: 0 }
    }

    fn pause(&mut self) {
        thread::sleep(self.span.mul_f64(self.rng.random()));
    }

    /// The span settles where about two runs in three are cut short.
    fn learn(&mut self, hit: bool) {
        self.kills += usize::from(hit);
        self.span = self.span.mul_f64(if hit { 1.1 } else { 0.82 });
    }

    fn run(&mut self, device: &Device, arguments: &[&str]) -> Ran {
        let mut child = device.command(arguments).spawn().unwrap();
        self.pause();
        child.kill().unwrap();
        let ran = Ran::wait(child);
        self.learn(ran.code.is_none());
        ran
    }
}

/// What a recipient has printed, checked against the promise as it comes.
#[derive(Default)]
struct Ledger {
    /// The id under which each text came.
    ids: BTreeMap<String, String>,
    /// The texts that were printed by the time that a `receive` last ended well.
    read: BTreeSet<String>,
}

impl Ledger {
    fn record(&mut self, ran: &Ran) {
        assert!(matches!(ran.code, None | Some(0 | 75)), "{ran:?}");
        let mut in_this_run = BTreeSet::new();
        for message in objects(&ran.out) {
            let (text, id) = (field(&message, "text").to_owned(), field(&message, "id"));
            assert!(!self.read.contains(&text) && in_this_run.insert(text.clone()), "{text} again");
            assert_eq!(self.ids.entry(text).or_insert(id.into()), id, "one text, two ids");
        }
        if ran.code == Some(0) {
            self.read.extend(self.ids.keys().cloned());
        }
    }

    /// Once the faults stop, all that was accepted arrives and is confirmed.
    fn close(mut self, recipient: &Device, senders: &[Device], accepted: &[String]) {
        let mut waiting: Vec<_> = senders.iter().collect();
        eventually("every message is confirmed", || {
            self.record(&recipient.run(RECEIVE));
            waiting.retain(|sender| !(sender.read().is_empty() && sender.undelivered().is_empty()));
            waiting.is_empty()
        });
        self.record(&recipient.run(RECEIVE));
        let lost: Vec<_> = accepted.iter().filter(|text| !self.read.contains(*text)).collect();
        assert!(lost.is_empty(), "lost {lost:?}");
    }
}

const RECEIVE: &[&str] = &["receive", "--json"];

/// Every few rounds brings a new sender, so that handshakes and refills are cut short too.
fn sender<'a>(world: &World, senders: &'a mut Vec<Device>, round: usize) -> &'a Device {
    if round.is_multiple_of(4) {
        senders.push(world.user(&format!("sender{round}")));
    }
    senders.last().unwrap()
}

#[test]
fn killing_send_and_receive_loses_and_doubles_nothing() {
    for prekeys in ["0", "2"] {
        let world = World::new();
        let bob = world.device("bob");
        bob.ok(&["init", "bob", "--server", &world.url, "--prekeys", prekeys]);
        let (mut sending, mut receiving) = (Killer::new(1), Killer::new(2));
        let (mut ledger, mut senders, mut accepted) = (Ledger::default(), vec![], vec![]);
        while sending.kills.min(receiving.kills) < scale(20, 200) {
            let sender = sender(&world, &mut senders, accepted.len());
            let text = format!("message-{}", accepted.len());
            // With no id there is no safe retry, but it must not come under two ids either.
            sending.run(sender, &["send", "bob", &format!("unnamed-{text}")]);
            let send = ["send", "bob", &text, "--id", &text];
            if sending.run(sender, &send).code != Some(0) {
                sender.ok(&send);
            }
            accepted.push(text);
            for _ in 0..2 {
                ledger.record(&receiving.run(&bob, RECEIVE));
                // A run with nothing to do would teach the killer too short a span.
                if ledger.read.contains(accepted.last().unwrap()) {
                    break;
                }
            }
        }
        println!("killed send {} times and receive {}", sending.kills, receiving.kills);
        ledger.close(&bob, &senders, &accepted);
    }
}

#[test]
fn killing_the_server_loses_and_doubles_nothing() {
    let mut world = World::new();
    let (bob, mut killer) = (world.user("bob"), Killer::new(3));
    let (mut ledger, mut senders, mut accepted) = (Ledger::default(), vec![], vec![]);
    while killer.kills < scale(20, 200) {
        let text = format!("message-{}", accepted.len());
        let sender = sender(&world, &mut senders, accepted.len());
        let send = sender.command(&["send", "bob", &text]).spawn().unwrap();
        let receive = bob.command(RECEIVE).spawn().unwrap();
        killer.pause();
        world.kill();
        let (sent, received) = (Ran::wait(send), Ran::wait(receive));
        world.start();
        assert!(matches!(sent.code, Some(0 | 75)), "{sent:?}");
        killer.learn(sent.code == Some(75) || received.code == Some(75));
        ledger.record(&received);
        accepted.push(text);
    }
    println!("killed the server {} times, {} in mid-command", accepted.len(), killer.kills);
    ledger.close(&bob, &senders, &accepted);
}

#[test]
fn a_killed_init_can_be_run_again() {
    let world = World::new();
    let (bob, mut killer) = (world.user("bob"), Killer::new(4));
    // A registration takes longer than the killer's first guess.
    let start = Instant::now();
    world.user("first");
    killer.span = start.elapsed();
    for name in (0..).map(|number| format!("user{number}")) {
        let device = world.device(&name);
        killer.run(&device, &world.init(&name));
        let again = device.run(&world.init(&name));
        assert!(again.code == Some(0) || again.err.contains("already set up"), "{again:?}");
        converse(&bob, &device, "it works");
        if killer.kills >= scale(5, 50) {
            break;
        }
    }
}

/// A small file system of its own, where the test is allowed to mount one.
struct Tmpfs(PathBuf);

impl Tmpfs {
    fn mount(path: PathBuf) -> Option<Self> {
        fs::create_dir(&path).unwrap();
        let mut mount = command("mount");
        let output = mount.args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"]).arg(&path).output();
        output.is_ok_and(|output| output.status.success()).then(|| Self(path))
    }

    fn run_when_full(&self, room: u64, device: &Device, arguments: &[&str]) -> Ran {
        let path = self.0.join("filler");
        let mut filler = File::create(&path).unwrap();
        io::copy(&mut io::repeat(1), &mut filler).unwrap_err();
        filler.set_len(filler.metadata().unwrap().len() - room).unwrap();
        let ran = device.run(arguments);
        fs::remove_file(path).unwrap();
        ran
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        _ = command("umount").arg(&self.0).output();
    }
}

/// Bob's commands run with `room` bytes to spare, which is too little for a large message.
fn survive_a_full_disk(world: &World, bob: &Device, full: impl Fn(u64, &[&str]) -> Ran) {
    let (name, alice) = (bob.name(), world.user(&format!("friend-of-{}", bob.name())));
    let (friend, text) = (alice.name(), "x".repeat(MAX_BODY));
    let path = world.file("large", &text);
    for room in [0, 20_000, 200_000] {
        alice.ok(&["send", &name, "--file", &path]);
        assert_eq!(full(room, RECEIVE).says(1, &["disk", "space"]), "");
        let send = ["send", &friend, "--file", &path, "--id", &room.to_string()];
        full(room, &send).says(1, &["disk", "space"]);
        bob.ok(&send);
        let read = settle([&alice, bob]);
        assert!(read == [[format!("{name}: {text}")], [format!("{friend}: {text}")]]);
    }
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let world = World::new();
    let limited = world.user("limited");
    survive_a_full_disk(&world, &limited, |room, arguments| {
        let size = fs::metadata(limited.home.join("store.db")).unwrap().len();
        limited.after(&format!("ulimit -f {}", (size + room) / 512), arguments)
    });

    if let Some(disk) = Tmpfs::mount(world.path("small")) {
        let bob = world.device("small/bob");
        disk.run_when_full(20_000, &bob, &world.init("bob")).says(1, &["disk is full"]);
        bob.ok(&world.init("bob"));
        survive_a_full_disk(&world, &bob, |room, words| disk.run_when_full(room, &bob, words));
    }
}

#[test]
fn messages_that_could_not_be_printed_stay_unread() {
    let world = World::new();
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    // The second is more than a pipe holds, so `receive` is still writing it when the pipe closes.
    let large = "x".repeat(MAX_BODY);
    alice.send("bob", "first");
    alice.ok(&["send", "bob", "--file", &world.file("large", &large)]);
    alice.send("bob", "third");

    let mut receive = bob.command(RECEIVE).spawn().unwrap();
    let first = io::BufRead::lines(io::BufReader::new(receive.stdout.take().unwrap())).next();
    assert!(first.unwrap().unwrap().contains("\"first\""));
    Ran::wait(receive).says(1, &["stay unread"]);
    assert_eq!(bob.status()["unread"], 2);
    assert!(bob.read() == [format!("alice: {large}"), "alice: third".into()]);
}
