//! `kill -9`.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Device, Ran, World, converse, eventually, field, objects, scale};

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
        // `receive` erases nothing until its reader has taken it.
        let pipe = child.stdout.take().unwrap();
        let out = thread::spawn(|| std::io::read_to_string(pipe).unwrap());
        self.pause();
        child.kill().unwrap();
        let ran = Ran { out: out.join().unwrap(), ..Ran::wait(child) };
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
        let receive = thread::spawn(|| Ran::wait(receive));
        killer.pause();
        world.kill();
        let (sent, received) = (Ran::wait(send), receive.join().unwrap());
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
