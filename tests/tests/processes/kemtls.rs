//! The KEMTLS listener and `kemtls://`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Device, Ran, World, binary, command, converse, eventually, field};

const SERVER_KEY: [&str; 2] = ["--kemtls-key", "kemtls-keys/server.key"];
const MUTUAL: [&str; 2] = ["--kemtls-client-ca", "kemtls-keys/authority.pem"];

/// A server that is certified for 127.0.0.1 and serves KEMTLS alone.
fn world(flags: &[&'static str]) -> World {
    let mut world = World::stopped();
    world.operate(&["certify", "127.0.0.1"]);
    world.flags = [&SERVER_KEY, flags].concat();
    world.start_with("--kemtls-listen");
    world
}

fn path(world: &World, file: &str) -> String {
    world.path(file).to_str().unwrap().into()
}

fn init(world: &World, name: &str, flags: &[&str]) -> Ran {
    let authority = path(world, "kemtls-keys/authority.pem");
    world.device(name).run(&[&world.init(name)[..], &["--ca", &authority], flags].concat())
}

/// The handshake of the device's next command.
fn handshake(device: &Device) -> String {
    field(&device.status(), "via").replace(", X25519+ML-KEM-768", "")
}

/// Replaces the server's key under the running server.
fn replace_key(world: &World, device: &Device, flags: &[&str]) -> String {
    let out = world.operate(&[&["certify", "127.0.0.1"], flags].concat());
    assert!(out.starts_with("kept the authority") && out.contains("\nreplaced "), "{out}");
    let mut last = String::new();
    eventually("the new key is in use", || {
        last = handshake(device);
        !last.starts_with("KEMTLS-PDK")
    });
    last
}

#[test]
fn a_conversation_runs_as_kemtls_then_as_pdk_and_outlives_the_servers_key() {
    let world = world(&[]);
    assert!(world.url.starts_with("kemtls://127.0.0.1:"));
    for name in ["alice", "bob"] {
        assert!(init(&world, name, &[]).ok().ends_with(" KEMTLS, X25519+ML-KEM-768\n"));
    }
    let (alice, bob) = (world.device("alice"), world.device("bob"));
    assert_eq!(handshake(&alice), "KEMTLS-PDK");
    converse(&alice, &bob, "before");

    let fallback = replace_key(&world, &alice, &["--kem", "ml-kem-1024"]);
    assert_eq!(fallback, "KEMTLS after PDK was declined");
    assert_eq!(handshake(&alice), "KEMTLS-PDK");
    let large = world.file("large", "x".repeat(1 << 20));
    bob.ok(&["send", "alice", "--file", &large]);
    assert_eq!(alice.read()[0].len(), "bob: ".len() + (1 << 20));
    converse(&alice, &bob, "after");

    world.file("kemtls-keys/server.key", "damaged");
    eventually("the damage is logged", || {
        assert_eq!(handshake(&alice), "KEMTLS-PDK");
        fs::read_to_string(world.path("server.log")).unwrap().contains("keeping the previous")
    });
}

#[test]
fn a_damaged_or_foreign_remembered_certificate_is_replaced() {
    let world = world(&[]);
    init(&world, "alice", &[]).ok();
    let alice = world.device("alice");
    let remembered = alice.home.join("server.pem");
    let good = fs::read(&remembered).unwrap();
    world.operate(&["certify", "127.0.0.1", "--folder", "other"]);
    let foreign = fs::read(world.path("other/server.key")).unwrap();
    for bad in [&good[..good.len() / 2], b"", b"\xff\0", &foreign] {
        fs::write(&remembered, bad).unwrap();
        assert_eq!(handshake(&alice), "KEMTLS");
        assert_eq!(fs::read(&remembered).unwrap(), good);
    }

    // With another authority, having the right certificate is no reason to trust it.
    let other = path(&world, "other/authority.pem");
    alice.run(&["receive", "--ca", &other]).says(75, &["not signed by a trusted", "--ca"]);
}

#[test]
fn a_missing_or_wrong_authority_or_name_is_named() {
    let world = world(&[]);
    let alice = world.device("alice");
    let with = |flags: &[&str]| alice.run(&[&world.init("alice")[..], flags].concat());
    with(&[]).says(1, &["first use", "--ca"]);
    with(&["--ca", &path(&world, "kemtls-keys/server.key")]).says(1, &["not an authority's"]);
    assert!(!alice.home.exists());

    let authority = path(&world, "kemtls-keys/authority.pem");
    let by_name = world.url.replace("127.0.0.1", "localhost");
    let ran = alice.run(&["init", "alice", "--server", &by_name, "--ca", &authority]);
    ran.says(75, &["not valid for localhost"]);
    world.operate(&["certify", "127.0.0.1", "--folder", "other"]);
    with(&["--ca", &path(&world, "other/authority.pem")]).says(75, &["not signed by a trusted"]);
    let plain = World::new();
    let not_kemtls = plain.url.replace("http", "kemtls");
    alice.run(&["init", "alice", "--server", &not_kemtls]).says(75, &["does not speak"]);

    // The first authority is remembered, even for another name.
    alice.ok(&world.init("carol"));
    assert_eq!(handshake(&alice), "KEMTLS-PDK");
}

#[test]
fn with_client_certificates_required_a_client_without_one_gets_nowhere() {
    let mut world = world(&MUTUAL);
    world.operate(&["certify", "--client", " Alice "]);
    world.operate(&["certify", "--client", "bob", "--folder", "other"]);
    let key = path(&world, "kemtls-keys/client-alice.key");
    init(&world, "alice", &["--client-key", &key]).ok();
    let (alice, bob) = (world.device("alice"), world.device("bob"));
    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o777, 0o600);
    fs::remove_file(key).unwrap();
    assert_eq!(handshake(&alice), "KEMTLS-PDK, mutual");
    for file in fs::read_dir(&alice.home).unwrap().map(Result::unwrap) {
        assert!(!String::from_utf8_lossy(&fs::read(file.path()).unwrap()).contains("PRIVATE KEY"));
    }

    let refused = |flags: &[&str], words: &[&str]| {
        _ = fs::remove_dir_all(&bob.home);
        init(&world, "bob", flags).says(75, words);
        fs::copy(alice.home.join("server.pem"), bob.home.join("server.pem")).unwrap();
        // Nor does PDK let him in.
        init(&world, "bob", flags).says(75, words);
    };
    refused(&[], &["requires a client certificate", "--client-key"]);
    refused(&["--client-key", &path(&world, "other/client-bob.key")], &["untrusted authority"]);
    refused(&["--client-key", &path(&world, "kemtls-keys/server.key")], &["refused the client"]);
    let no_key = path(&world, "kemtls-keys/authority.pem");
    init(&world, "bob", &["--client-key", &no_key]).says(1, &["not a client certificate"]);
    let plain = world.url.replace("kemtls", "http");
    assert_eq!(world.device("eve").run(&["init", "eve", "--server", &plain]).code, Some(75));
    assert_eq!(world.operate(&["list"]).lines().count(), 2);

    world.operate(&["certify", "--client", "bob"]);
    init(&world, "bob", &["--client-key", &path(&world, "kemtls-keys/client-bob.key")]).ok();
    assert_eq!(replace_key(&world, &alice, &[]), "KEMTLS after PDK was declined, mutual");
    converse(&alice, &bob, "certified");

    world.kill();
    let mut both = command(binary("kwaay-server"));
    both.current_dir(world.path("")).arg("serve").args(SERVER_KEY).args(MUTUAL);
    both.env("KWAAY_KEMTLS_LISTEN", "127.0.0.1:0").env("KWAAY_LISTEN", "127.0.0.1:0");
    let ran = Ran::to_end(&mut both);
    assert!(ran.code == Some(1) && ran.err.contains("would ask for none"), "{ran:?}");
}

#[test]
fn certify_names_a_mistake_and_never_replaces_an_authority() {
    let world = World::stopped();
    let refusal = |arguments: &[&str], cause: &str| {
        let mut certify = command(binary("kwaay-server"));
        let ran = Ran::to_end(certify.current_dir(world.path("")).arg("certify").args(arguments));
        assert!(matches!(ran.code, Some(1 | 2)) && ran.err.contains(cause), "{ran:?}");
    };
    refusal(&[], "<HOST>");
    refusal(&["example.org:8471"], "neither a DNS name nor an IP address");
    refusal(&["example.org", "--kem", "sike"], "ML-KEM-768");
    refusal(&["--client", "../alice"], "--client");
    assert!(!world.path("kemtls-keys").exists());

    world.operate(&["certify", "Example.org, ::1"]);
    let read = || ["authority.pem", "server.key"].map(|f| world.path("kemtls-keys").join(f));
    let read = || read().map(|file| fs::read(file).unwrap());
    let before = read();
    fs::remove_file(world.path("kemtls-keys/authority.key")).unwrap();
    refusal(&["example.org"], "authority.key");
    assert_eq!(read(), before);
}
