//! Folders of release 0.1.0, which the first command migrates.

use std::fs;

use kwaay_client::Client;
use kwaay_tests::fixtures::{Fixtures, store_key};
use kwaay_tests::{Host, copy_folder};
use serde_json::Value;

use crate::support::{Device, Ran, World, scale};
use crate::tools::{Tmpfs, traced};

/// What version 1 had in the clear.
const PLAIN: &[&str] = &["alice", "carol", "mallory", "waiting", "unread", "example.org"];

fn fresh_copy(bob: &Device) {
    _ = fs::remove_dir_all(&bob.home);
    copy_folder(&Fixtures::frozen(1).path("deployment/bob"), &bob.home).unwrap();
    assert!(!bob.files_with(PLAIN).is_empty());
}

/// The fixture remembers a server, so each command is given a stopped one instead.
fn status(world: &World) -> [&str; 4] {
    ["status", "--json", "--server", &world.url]
}

/// All that the folder holds, once it is migrated and has no plain copy left.
#[track_caller]
fn migrated(world: &World, bob: &Device) -> Value {
    let out = bob.run(&status(world)).says(0, &["cannot reach"]);
    let plain = bob.files_with(PLAIN);
    assert!(plain.is_empty(), "{plain:?}");
    let status: Value = serde_json::from_str(&out).unwrap();
    assert!(status["unread"] == 1 && status["undelivered"][0]["id"].is_string(), "{status}");
    status
}

#[tokio::test]
async fn the_fixtures_folders_migrate_and_carry_on() {
    let (world, fixtures) = (World::stopped(), Fixtures::frozen(1).part("deployment"));
    let host = Host::copy_of(fixtures.folder(), |_| {}).await.unwrap();
    let [alice, bob] = ["alice", "bob"].map(|name| Device { home: host.path(name) });
    let receive = ["receive", "--server", &world.url];
    let with = |words| Ran::to_end(alice.command(&receive).env("KWAAY_PASSPHRASE", words));
    with("wrong").says(1, &["does not open"]);
    assert!(with("correct hörse").says(75, &["cannot reach"]).ends_with("Z bob: reply\n"));
    assert!(bob.run(&receive).says(75, &["cannot reach"]).ends_with("Z alice: unread\n"));
    assert!(alice.files_with(PLAIN).is_empty() && bob.files_with(PLAIN).is_empty());

    // The rest needs the server's clock at the fixtures' date.
    let greetings = ["greetings", "greetings", "greetings", "waiting"];
    for (name, texts) in [("bob", &greetings[..]), ("alice", &["queued"])] {
        let builder = Client::builder(host.path(name), store_key(name)).clock(host.clock(0));
        let client = builder.transport(host.clone()).open().await.unwrap();
        let unread = client.receive().await.unwrap();
        assert_eq!(Vec::from_iter(unread.iter().map(|it| it.text().unwrap())), texts);
    }
}

#[test]
fn a_migration_that_is_killed_at_any_write_is_all_or_nothing() {
    let world = World::stopped();
    let bob = world.device("bob");
    fresh_copy(&bob);
    let whole = migrated(&world, &bob);
    let mut kills = 0;
    // Each step that makes something count, and in the short form a sample of the pages.
    let steps = ["fsync", "fdatasync", "ftruncate", "?unlink", "unlinkat"].map(|call| (call, 1));
    for (call, stride) in steps.into_iter().chain([("pwrite64", scale(47, 1))]) {
        for nth in (1..).step_by(stride) {
            fresh_copy(&bob);
            let options =
                [format!("-etrace={call}"), format!("-einject={call}:signal=KILL:when={nth}")];
            let (ran, _) = traced(&bob, &[&options[0], &options[1]], &status(&world));
            assert_eq!(migrated(&world, &bob), whole, "killed at {call} {nth}");
            match ran.code {
                None => kills += 1,
                Some(0) => break,
                _ => panic!("{ran:?}"),
            }
        }
    }
    println!("killed the migration {kills} times");
    assert!(kills > 20);
}

#[test]
fn a_migration_on_a_full_disk_is_all_or_nothing() {
    let world = World::stopped();
    let disk = Tmpfs::mount(world.path("small"));
    let bob = world.device("small/bob");
    fresh_copy(&bob);
    let whole = migrated(&world, &bob);
    let mut failures = 0;
    for room in (0..3_000_000).step_by(scale(250_000, 20_000)) {
        fresh_copy(&bob);
        let ran = match &disk {
            Some(disk) => disk.run_when_full(room, &bob, &status(&world)),
            None => bob.after(&format!("ulimit -f {}", room / 512), &status(&world)),
        };
        if ran.code != Some(0) {
            ran.says(1, &["disk", "space"]);
            failures += 1;
        }
        assert_eq!(migrated(&world, &bob), whole, "with {room} bytes to spare");
    }
    assert!(failures > 1);
}
