//! Several processes on one folder, `receive --follow` among them.

use std::thread;

use crate::support::{Follower, PATIENCE, Ran, World, eventually, settle};

#[test]
fn follow_is_woken_by_mail_and_survives_a_restart() {
    let mut world = World::new();
    let (alice, bob) = world.couple();
    let mut follower = Follower::start(&bob, &[]);
    // If each waited for the end of a 25-second poll, these would outlast the test's patience.
    let start = std::time::Instant::now();
    for text in (0..8).map(|number| number.to_string()) {
        alice.send("bob", &text);
        assert_eq!(follower.message(), format!("alice: {text}"));
        assert!(start.elapsed() < PATIENCE, "mail does not wake it");
    }

    world.kill();
    assert!(follower.notice().contains("trying again"));
    bob.run(&["send", "alice", "while it was down"]).says(75, &["queued"]);
    world.start();
    assert_eq!(follower.notice(), "kwaay: connected again");
    alice.send("bob", "after");
    assert_eq!(follower.message(), "alice: after");

    // Nothing but the follower sends Bob's queued message.
    let mut read = Vec::new();
    eventually("the queued message arrives", || {
        read.extend(alice.read());
        !read.is_empty()
    });
    assert_eq!(read, ["bob: while it was down"]);
    assert!(follower.process.0.try_wait().unwrap().is_none());
}

#[test]
fn follow_prints_what_another_command_has_fetched() {
    let world = World::new();
    let (alice, bob) = world.couple();
    let follower = Follower::start(&bob, &[]);
    for text in ["one", "two", "three"] {
        thread::scope(|scope| {
            scope.spawn(|| alice.send("bob", text));
            bob.ok(&["send", "alice", text]);
        });
        assert_eq!(follower.message(), format!("alice: {text}"));
    }
    assert_eq!(alice.read(), ["bob: one", "bob: two", "bob: three"]);
}

#[test]
fn processes_that_share_a_folder_read_each_message_once() {
    let world = World::new();
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    let (mut read, mut expected) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for (device, from, to) in [(&alice, "alice", "bob"), (&bob, "bob", "alice")] {
            for worker in 0..4 {
                let texts = [0, 1, 2, 3].map(|number| format!("{worker}-{number}"));
                expected.extend(texts.iter().map(|text| format!("{from}: {text}")));
                workers.push(scope.spawn(move || {
                    texts.map(|text| {
                        device.ok(&["send", to, &text]);
                        device.read()
                    })
                }));
            }
        }
        read.extend(workers.into_iter().flat_map(|worker| worker.join().unwrap()).flatten());
    });
    read.extend(settle([&alice, &bob]).concat());
    read.sort();
    assert_eq!(read, expected);
}

#[test]
fn racing_inits_make_one_device() {
    let world = World::new();
    let device = world.device("folder");
    let racers =
        ["ann", "ben", "cat"].map(|name| (name, device.command(&world.init(name)).spawn()));
    let mut winners = Vec::new();
    for (name, child) in racers {
        let ran = Ran::wait(child.unwrap());
        if ran.code == Some(0) {
            winners.push(name);
        } else {
            ran.says(1, &["already set up"]);
        }
    }
    assert_eq!(winners, [device.name()]);
}
