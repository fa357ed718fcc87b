//! Full disks, small ones, and the cost of syncing.

use kwaay_client::MAX_BODY;

use crate::support::{Device, Ran, World, converse, eventually, settle};
use crate::tools::{SYNCS, Tmpfs, traced};

const RECEIVE: &[&str] = &["receive", "--json"];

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
        // In this order, as the small disk has no room for both.
        assert!(bob.read() == [format!("{friend}: {text}")]);
        bob.ok(&send);
        assert!(settle([&alice, bob]).concat() == [format!("{name}: {text}")]);
    }
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let world = World::new();
    let limited = world.user("limited");
    survive_a_full_disk(&world, &limited, |room, arguments| {
        // The log starts empty, and its index takes 32 KiB.
        limited.after(&format!("ulimit -f {}", (65_536 + room) / 512), arguments)
    });

    if let Some(disk) = Tmpfs::mount(world.path("small")) {
        let bob = world.device("small/bob");
        disk.run_when_full(20_000, &bob, &world.init("bob")).says(1, &["disk is full"]);
        bob.ok(&world.init("bob"));
        survive_a_full_disk(&world, &bob, |room, words| disk.run_when_full(room, &bob, words));
    }
}

#[test]
fn reading_frees_the_space_that_more_mail_needs() {
    let world = World::new();
    let Some(_disk) = Tmpfs::mount(world.path("small")) else { return };
    let (alice, bob) = (world.user("alice"), world.device("small/bob"));
    bob.ok(&world.init("bob"));
    let texts = Vec::from_iter((0..30).map(|number| format!("{number:02}").repeat(100_000)));
    for text in &texts {
        alice.ok(&["send", "bob", "--file", &world.file("large", text)]);
    }
    assert!(bob.read() == Vec::from_iter(texts.iter().map(|text| format!("alice: {text}"))));
    assert!(settle([&alice, &bob]).concat().is_empty());
}

#[test]
fn a_later_message_costs_few_syncs() {
    let world = World::new();
    let (alice, bob) = world.couple();
    converse(&alice, &bob, "once more");
    settle([&alice, &bob]);
    let watched = format!("-etrace={SYNCS},write,writev,sendto,sendmsg");
    let syncs = |calls: &[String]| calls.iter().filter(|call| call.starts_with('f')).count();
    // A command that lasts a second also empties its log meanwhile, so one quick run must do.
    eventually("a send takes at most 8 syncs, and 3 before its post", || {
        let (ran, calls) = traced(&alice, &["--seccomp-bpf", &watched], &["send", "bob", "later"]);
        ran.ok();
        let post = calls.iter().position(|call| call.contains("POST /v1/post")).expect("no post");
        let (all, before) = (syncs(&calls), syncs(&calls[..post]));
        println!("{all} syncs, {before} of them before the post");
        assert!(before > 0, "what is posted must be on the disk first");
        all <= 8 && before <= 3
    });
    assert_eq!(bob.read()[0], "alice: later");
}
