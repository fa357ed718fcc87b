//! What protects a device's folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::{Device, Follower, Ran, World};

fn with_passphrase(device: &Device, passphrase: &str, arguments: &[&str]) -> Ran {
    Ran::to_end(device.command(arguments).env("KWAAY_PASSPHRASE", passphrase))
}

#[test]
fn only_its_owner_can_read_it_and_no_message_name_or_id_is_in_the_clear() {
    let mut world = World::new();
    let (alice, robert) = (world.device("alice"), world.user("robert"));
    alice.after("umask 0", &[world.init("alice"), vec!["--label", "confidential"]].concat()).ok();
    alice.after("umask 0", &["receive"]).ok();
    robert.ok(&["send", "alice", "confidential and unread", "--id", "confidential-1"]);
    alice.after("umask 0", &["send", "robert", "confidential", "--id", "confidential-2"]).ok();
    alice.ok(&["block", "mallory"]);
    // One that is killed leaves its log, and one that cannot upload its attachment.
    let follower = Follower::start(&alice, &[]);
    assert_eq!(follower.message(), "robert: confidential and unread");
    world.kill();
    let file = world.file("confidential.txt", "confidential");
    alice.after("umask 0", &["send", "robert", "--attach", &file]).says(75, &["queued"]);
    drop(follower);

    let words = ["confidential", "alice", "robert", "mallory", "127.0.0.1"];
    assert_eq!(alice.files_with(&words), [""; 0].map(PathBuf::from));
    assert_eq!(fs::metadata(&alice.home).unwrap().permissions().mode() & 0o777, 0o700);
    let mut names = Vec::new();
    for file in fs::read_dir(&alice.home).unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        let name = file.file_name().into_string().unwrap();
        names.push(name.split('-').next().unwrap().to_owned());
    }
    names.sort();
    names.dedup();
    let expected =
        ["data.db", "key", "read.lock", "reserve", "stamp", "store.db", "upload", "work.lock"];
    assert_eq!(names, expected);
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

    let mut data = fs::read(alice.home.join("data.db")).unwrap();
    data[100] ^= 1;
    fs::write(alice.home.join("data.db"), data).unwrap();
    alice.run(&["receive"]).says(1, &["damaged", "backup"]);
    fs::write(bob.home.join("store.db"), [b'x'; 8192]).unwrap();
    bob.run(&["receive"]).says(1, &["damaged", "backup"]);
}

#[test]
fn a_passphrase_can_be_set_changed_and_removed() {
    let world = World::new();
    let (alice, bob) = world.couple();
    bob.send("alice", "through it all");
    let set = |new| Ran::to_end(alice.command(&["passphrase"]).env("KWAAY_NEW_PASSPHRASE", new));
    set("").says(1, &["passphrase is empty"]);
    set("first").ok();
    assert!(!alice.home.join("key").exists());
    set("a thief's").says(1, &["has a passphrase"]);

    let change = ["passphrase", "--new-passphrase-file", &world.file("new", "\u{feff}second\r\n")];
    with_passphrase(&alice, "first", &change).ok();
    with_passphrase(&alice, "first", &["passphrase", "--remove"]).says(1, &["does not open"]);
    with_passphrase(&alice, "second", &["passphrase", "--remove"]).ok();
    assert_eq!(alice.read(), ["bob: through it all"]);
}
