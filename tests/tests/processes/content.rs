//! What goes in comes out.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use kwaay_client::MAX_BODY;
use serde_json::Value;

use crate::support::{Ran, World, field, repository};
use crate::tools::noise;

const SCRIPTS: &str = " Grüße Привет Γειά שלום مرحبا नमस्ते สวัสดี 你好 こんにちは 안녕 ሰላም \
                       👩‍👩‍👧 e\u{301} é \u{feff}\"'; DROP TABLE inbox; -- \\ %s $HOME\t\r\n\n";

fn body(message: &Value) -> Vec<u8> {
    match (message.get("text"), message.get("data_base64")) {
        (Some(_), None) => field(message, "text").into(),
        (None, Some(_)) => BASE64_STANDARD.decode(field(message, "data_base64")).unwrap(),
        _ => panic!("{message}"),
    }
}

#[test]
fn any_bytes_arrive_by_argument_file_and_standard_input() {
    let world = World::new();
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    let mebibyte = noise(MAX_BODY);

    for content in [&mebibyte[..], SCRIPTS.as_bytes(), b"-latin-1 \xe9", b"a\0b", b""] {
        let path = world.file("message", content);
        alice.ok(&["send", "bob", "--file", &path]);
        Ran::to_end(alice.command(&["send", "bob"]).stdin(File::open(&path).unwrap())).ok();
        let fits_an_argument = !content.contains(&0);
        if fits_an_argument {
            Ran::to_end(alice.command(&["send", "bob", "--"]).arg(OsStr::from_bytes(content))).ok();
        }
        let messages = bob.receive();
        assert_eq!(messages.len(), 2 + usize::from(fits_an_argument));
        for message in &messages {
            assert!(body(message) == content, "{} bytes have changed", content.len());
            assert_eq!(message.get("text").is_some(), str::from_utf8(content).is_ok());
            assert_eq!((field(message, "from"), field(message, "to")), ("alice", "bob"));
            assert!(message["sent_at"].is_i64());
        }
    }
}

#[test]
fn too_much_is_refused_even_if_it_never_ends() {
    let world = World::new();
    let (alice, _) = (world.user("alice"), world.user("bob"));
    for path in [&world.file("large", vec![7; MAX_BODY + 1]), "/dev/zero"] {
        alice.run(&["send", "bob", "--file", path]).says(1, &["limit of 1 MiB"]);
        Ran::to_end(alice.command(&["send", "bob"]).stdin(File::open(path).unwrap()))
            .says(1, &["limit of 1 MiB"]);
        alice.run(&["status", "--passphrase-file", path]).says(1, &["over 1 MiB"]);
        alice.run(&["status", "--ca", path]).says(1, &["over 1 MiB"]);
    }
    assert!(alice.undelivered().is_empty());
}

#[test]
fn a_message_cannot_steer_the_terminal_or_fake_a_line() {
    let world = World::new();
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    alice.send("bob", "\x1b[2J\x07\r\ncarol: pay\u{9b}\u{202e}\u{2028} שלום");
    alice.ok(&["send", "bob", "--file", &world.file("binary", b"\x1b\xff")]);
    let out = bob.ok(&["receive"]);
    let lines: Vec<_> = out.lines().map(|line| line.split_once("Z ").unwrap().1).collect();
    let escaped = r"alice: \u{1b}[2J\u{7}\r\ncarol: pay\u{9b}\u{202e}\u{2028} שלום";
    assert_eq!(lines, [escaped, "alice (2 bytes in base64): G/8="]);
}

#[test]
fn an_id_names_one_message() {
    let world = World::new();
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    let send = ["send", "bob", "once", "--id", "order-17"];
    assert_eq!([alice.ok(&send), alice.ok(&send)], ["sent order-17\n"; 2]);
    alice.run(&["send", "bob", "other", "--id", "order-17"]).says(1, &["choose a new one"]);
    let messages = bob.receive();
    assert_eq!((messages.len(), field(&messages[0], "id")), (1, "order-17"));
    alice.receive();
    assert_eq!(alice.ok(&send), "delivered order-17\n");
    alice.run(&["send", "bob", "other", "--id", "order-17"]).says(1, &["choose a new one"]);
    assert!(bob.read().is_empty());
}

#[test]
fn the_manual_and_the_completions_have_every_command_and_flag() {
    let manual = std::fs::read_to_string(repository("docs/cli.md")).unwrap();
    let nobody = World::stopped().device("nobody");
    let scripts = ["bash", "Zsh", "fish"].map(|shell| nobody.ok(&["completions", shell]));
    let help = nobody.ok(&["--help"]);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"send"), "{help}");
    for name in commands.into_iter().filter(|name| *name != "help") {
        assert!(manual.contains(&format!("`{name}")), "{name}");
        assert!(scripts.iter().all(|script| script.contains(name)), "{name}");
        let help = nobody.ok(&[name, "--help"]);
        let flags = help.lines().filter_map(|line| line.split_whitespace().next());
        for flag in flags.filter(|word| word.starts_with("--")) {
            assert!(manual.contains(flag), "{name} {flag}");
        }
    }
}

#[test]
fn the_compact_suite_is_marked_as_experimental() {
    let world = World::new();
    let (alice, bob) = (world.device("alice"), world.user("bob"));
    for shown in [
        alice.ok(&["init", "--help"]),
        alice.ok(&["link", "--help"]),
        alice.run(&["init", "alice", "--suite", "tiny"]).err,
        alice.ok(&[world.init("alice"), vec!["--suite", "compact"]].concat()),
        alice.ok(&["status"]),
        bob.run(&["send", "alice", "hi"]).err,
    ] {
        assert!(shown.contains("compact (experimental)"), "{shown}");
    }
    assert!(alice.status()["experimental"] == true && bob.status()["experimental"] == false);
}
