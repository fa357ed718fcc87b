//! Attachments.

use std::fs;
use std::path::Path;

use kwaay_proto::CHUNK;
use kwaay_tests::{Link, Traffic};

use crate::support::{Device, Running, World, eventually, field, objects, settle};
use crate::tools::{Line, noise, on_terminal};

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let files = fs::read_dir(folder).unwrap();
    let mut names = Vec::from_iter(files.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn files_are_saved_or_else_shown_by_a_handle() {
    let world = World::new();
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| world.user(name));
    let (plan, empty) = (world.file("plan.pdf", noise(CHUNK + 1)), world.file("empty", ""));
    let to = ["send", "bob,carol", "look", "--conversation", "team"];
    alice.ok(&[&to[..], &["--attach", &plan, "--attach", &empty]].concat());

    // A message stays until its files have a place.
    bob.run(&["receive", "--save-to", &plan]).says(1, &["stays unread", "plan.pdf"]);
    let folder = world.path("my files").display().to_string();
    let [message] =
        objects(&bob.ok(&["receive", "--json", "--save-to", &folder])).try_into().unwrap();
    let file = &message["attachments"][0];
    assert_eq!([field(file, "name"), field(file, "media_type")], ["plan.pdf", "application/pdf"]);
    assert!(
        file["length"] == CHUNK + 1 && fs::read(field(file, "path")).unwrap() == noise(CHUNK + 1)
    );

    let line = carol.ok(&["receive"]);
    let handles = Vec::from_iter(line.split([' ', ']']).filter(|it| it.starts_with("kwaay-file:")));
    carol.run(&["download", handles[0], &handles[1][..30]]).says(1, &["copy all of it"]);
    let paths = carol.ok(&[&["download", "--save-to", &folder], &handles[..]].concat());
    assert_eq!(paths, format!("{folder}/plan (1).pdf\n{folder}/empty (1)\n"));
    assert!(fs::read(paths.lines().next().unwrap()).unwrap() == noise(CHUNK + 1));
    assert_eq!(names_in(&folder), ["empty", "empty (1)", "plan (1).pdf", "plan.pdf"]);
    assert!(settle([&alice, &bob, &carol]).concat().is_empty());
}

#[test]
fn a_file_that_is_gone_holds_up_no_message() {
    let world = World::new();
    let ((alice, bob), carol) = (world.couple(), world.user("carol"));
    alice.ok(&["send", "bob", "look", "--attach", &world.file("gone", "x")]);
    bob.after("exec >/dev/full", &["receive"]).says(1, &["stay unread"]);
    world.operate(&["delete", "alice"]);
    carol.send("bob", "later");
    let folder = world.path("files").display().to_string();
    let ran = bob.run(&["receive", "--json", "--save-to", &folder]);
    let [first, second] =
        objects(&ran.mentions(1, &["\"gone\" is not saved", "expired"])).try_into().unwrap();
    let file = &first["attachments"][0];
    assert!(file["path"].is_null() && file["handle"].is_string() && second["text"] == "later");
    assert!(names_in(folder).is_empty());
}

#[test]
fn a_terminal_gets_a_progress_bar_and_no_raw_name() {
    let world = World::new();
    let (alice, bob) = world.couple();
    let file = world.file("a\x1b]0;title\x07\u{9b}\u{202e}\n\"].txt", "content");
    let folder = world.path("files").display().to_string();
    let is_tame =
        |shown: &str| !shown.contains("\x1b]") && !shown.contains(['\x07', '\u{9b}', '\u{202e}']);
    for flags in [&[][..], &["--json"], &["--save-to", &folder]] {
        let sent = on_terminal(&alice, &["send", "bob", "--attach", &file]).ok();
        assert!(sent.contains("uploading") && is_tame(&sent), "{sent:?}");
        let shown = on_terminal(&bob, &[&["receive"], flags].concat()).ok();
        assert!(shown.contains("title") && is_tame(&shown), "{shown:?}");
        assert_eq!(shown.contains("B/7 B"), flags.len() == 2, "{shown:?}");
    }
    assert!(names_in(folder).iter().all(|name| is_tame(name)));
}

#[test]
fn a_transfer_that_is_killed_half_way_resumes() {
    const SIZE: usize = 8 * CHUNK;
    let world = World::new();
    let (line, [alice, bob]) = (Line::to(&world), ["alice", "bob"].map(|name| world.device(name)));
    let (relay, folder) = (&line.relay, world.path("files").display().to_string());
    alice.ok(&["init", "alice", "--server", &relay.url()]);
    bob.ok(&["init", "bob", "--server", &relay.url()]);
    let kill_and_repeat = |device: &Device, arguments: &[&str], bytes: fn(Traffic) -> usize| {
        let start = relay.traffic();
        relay.set_link("1MB/s".parse().unwrap());
        let running = Running::spawn(&mut device.command(arguments));
        eventually("half has moved", || bytes(relay.traffic().since(start)) > SIZE * 5 / 8);
        drop(running);
        relay.set_link(Link::default());
        let killed = relay.traffic();
        assert!(!Path::new(&folder).join("film").exists());
        let out = device.ok(arguments);
        let rest = bytes(relay.traffic().since(killed));
        assert!((CHUNK..SIZE - CHUNK).contains(&rest), "{rest} bytes moved after the kill");
        out
    };
    let film = world.file("film", noise(SIZE));
    let send = ["send", "bob", "look", "--attach", &film, "--id", "film"];
    assert_eq!(kill_and_repeat(&alice, &send, |traffic| traffic.up), "sent film\n");
    assert!(names_in(&alice.home).iter().all(|name| !name.starts_with("upload-")));
    let out = kill_and_repeat(&bob, &["receive", "--save-to", &folder], |traffic| traffic.down);
    assert!(out.ends_with("/film\"]: look\n") && out.lines().count() == 1, "{out}");
    assert_eq!(names_in(&folder), ["film"]);
    assert!(fs::read(world.path("files/film")).unwrap() == noise(SIZE));
}
