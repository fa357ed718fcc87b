//! A message is erased only once its reader has taken it.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use kwaay_client::{Client, MAX_BODY, StoreKey};
use tokio::task::JoinSet;

use crate::support::{Device, PATIENCE, Ran, Running, World, binary, command, lines, objects};
use crate::tools::{SYNCS, traced};

const RECEIVE: &[&str] = &["receive", "--json"];

fn with_mail(world: &World, texts: &[&str]) -> Device {
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    texts.iter().for_each(|text| alice.send("bob", text));
    bob
}

#[test]
fn head_takes_its_lines_and_leaves_the_rest() {
    let world = World::new();
    let bob = with_mail(&world, &["1", "2", "3", "4", "5", "6"]);
    let piped = |pipeline: &str| {
        let mut shell = command("/bin/sh");
        shell.args(["-c", &format!("\"$0\" --home \"$1\" {pipeline}")]);
        let out = Ran::to_end(shell.arg(binary("kwaay")).arg(&bob.home)).ok();
        out.lines().map(|line| line.split_once("alice: ").unwrap().1).collect::<String>()
    };
    assert_eq!(piped("receive | head -1"), "1");
    assert_eq!(piped("receive | true"), "");
    assert_eq!(piped("receive | (sleep 0.5; head -2)"), "23");
    assert_eq!(piped("receive --follow | head -1"), "4");
    assert_eq!(bob.read(), ["alice: 5", "alice: 6"]);
}

/// Node.js, for one, gives its children sockets.
#[test]
fn a_socket_is_treated_like_a_pipe() {
    let world = World::new();
    let bob = with_mail(&world, &["1", "2", "3"]);
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let receive = bob.command(RECEIVE).stdout(OwnedFd::from(theirs)).spawn().unwrap();
    let mut taken = [0; 4096];
    let len = ours.read(&mut taken).unwrap();
    assert_eq!(objects(str::from_utf8(&taken[..len]).unwrap()).len(), 1);
    // It goes with most of the second message untaken.
    ours.read_exact(&mut [0]).unwrap();
    drop(ours);
    Ran::wait(receive).says(1, &["stay unread"]);
    assert_eq!(bob.read(), ["alice: 2", "alice: 3"]);
}

#[test]
fn a_closed_or_full_output_erases_nothing() {
    let world = World::new();
    let bob = with_mail(&world, &["kept"]);
    bob.after("exec >&-", RECEIVE).says(1, &["standard output is closed", "stay unread"]);
    bob.after("exec >/dev/full", RECEIVE).says(1, &["stay unread"]);
    assert_eq!(bob.status()["unread"], 1);
    // Python's DEVNULL is opened for reading too, as the runtime's stand-in is.
    bob.after("exec 1<>/dev/null", RECEIVE).ok();
    assert_eq!(bob.status()["unread"], 0);
}

#[test]
fn a_reader_that_takes_nothing_is_named_and_loses_nothing() {
    let world = World::new();
    let bob = with_mail(&world, &["kept"]);
    let mut receive = Running::spawn(&mut bob.command(RECEIVE));
    let notices = lines(receive.0.stderr.take().unwrap());
    while !notices.recv_timeout(PATIENCE).unwrap().contains("waiting for the reader") {}
    bob.send("alice", "other commands go on");
    drop(receive);
    assert_eq!(bob.read(), ["alice: kept"]);
}

#[tokio::test]
async fn a_backlog_is_erased_in_few_commits() {
    let world = World::new();
    let bob = with_mail(&world, &[]);
    let alice = Client::builder(world.path("alice"), StoreKey::KeyFile).open().await.unwrap();
    let send = |alice: Client| async move { alice.send("bob", "one of many").await.unwrap() };
    JoinSet::from_iter(vec![alice; 200].into_iter().map(send)).join_all().await;
    let (ran, syncs) = traced(&bob, &["--seccomp-bpf", &format!("-etrace={SYNCS}")], RECEIVE);
    assert_eq!(objects(&ran.ok()).len(), 200);
    assert!((1..50).contains(&syncs.len()), "{} syncs", syncs.len());
    assert!(bob.read().is_empty());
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
