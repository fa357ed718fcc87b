//! What protects a device's folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Device, Ran, World};

fn with_passphrase(device: &Device, passphrase: &str, arguments: &[&str]) -> Ran {
    Ran::to_end(device.command(arguments).env("KWAAY_PASSPHRASE", passphrase))
}

#[test]
fn only_its_owner_can_read_it_and_no_message_is_in_the_clear() {
    let world = World::new();
    let (alice, bob) = (world.device("alice"), world.user("bob"));
    alice.after("umask 0", &world.init("alice")).ok();
    alice.after("umask 0", &["receive"]).ok();
    bob.send("alice", "confidential and unread");
    alice.after("umask 0", &["send", "bob", "confidential and unconfirmed"]).ok();

    assert_eq!(fs::metadata(&alice.home).unwrap().permissions().mode() & 0o777, 0o700);
    let mut names = Vec::new();
    for file in fs::read_dir(&alice.home).unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        assert!(!String::from_utf8_lossy(&fs::read(file.path()).unwrap()).contains("confidential"));
        names.push(file.file_name());
    }
    names.sort();
    assert_eq!(names, ["key", "read.lock", "store.db", "store.db-journal", "work.lock"]);
}

#[test]
fn a_passphrase_takes_the_place_of_the_key_file() {
    let world = World::new();
    let (alice, bob) = (world.device("alice"), world.user("bob"));
    with_passphrase(&alice, "", &world.init("alice")).says(1, &["passphrase is empty"]);
    with_passphrase(&alice, "größer als 1", &world.init("alice")).ok();
    assert!(!alice.home.join("key").exists());
    bob.send("alice", "hello");

    with_passphrase(&alice, "größer als 2", &["receive"]).says(1, &["passphrase does not open"]);
    alice.run(&["receive"]).says(1, &["KWAAY_PASSPHRASE", "--passphrase-file"]);
    alice.run(&world.init("alice")).says(1, &["has a passphrase"]);
    with_passphrase(&bob, "unneeded", &["receive"]).says(1, &["unset KWAAY_PASSPHRASE"]);
    let utf16 = world.file("utf16", b"\xff\xfeg\0r\0");
    alice.run(&["receive", "--passphrase-file", &utf16]).says(1, &["UTF-8"]);

    let saved_on_windows = world.file("passphrase", "\u{feff}größer als 1\r\n");
    assert!(
        alice.ok(&["receive", "--passphrase-file", &saved_on_windows]).ends_with("bob: hello\n")
    );
    // What `KWAAY_PASSPHRASE=$(cat passphrase)` makes of a CRLF file.
    with_passphrase(&alice, "größer als 1\r", &["receive"]).ok();
}

#[test]
fn a_missing_or_wrong_key_or_a_damaged_store_is_named() {
    let world = World::new();
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    bob.send("alice", "hello");
    let (key, aside) = (alice.home.join("key"), world.path("aside"));
    fs::rename(&key, &aside).unwrap();
    alice.run(&["receive"]).says(1, &["alice/key", "backup"]);
    alice.run(&world.init("alice")).says(1, &["alice/key", "backup"]);
    fs::copy(bob.home.join("key"), &key).unwrap();
    alice.run(&["receive"]).says(1, &["key file does not open"]);
    fs::rename(&aside, &key).unwrap();
    assert_eq!(alice.read(), ["bob: hello"]);

    fs::write(bob.home.join("store.db"), [b'x'; 8192]).unwrap();
    bob.run(&["receive"]).says(1, &["damaged", "backup"]);
}
