//! Each common mistake gets one sentence that says what to do, and costs nothing.

use std::fs;

use crate::support::{Ran, World, binary, command, converse, settle};

#[test]
fn the_server_is_down() {
    let mut world = World::stopped();
    let alice = world.device("alice");
    alice.run(&world.init("alice")).says(75, &[&world.url, "that it is running"]);
    world.start();
    let (alice, bob) = world.couple();
    bob.send("alice", "fetched already");
    alice.send("bob", "one");

    world.kill();
    let out =
        alice.run(&["send", "bob", "two", "--id", "2"]).says(75, &["queued", "`kwaay receive`"]);
    assert_eq!(out, "queued 2\n");
    assert!(alice.run(&["receive"]).says(75, &["cannot reach"]).ends_with("fetched already\n"));
    assert!(alice.run(&["status"]).says(0, &["cannot reach"]).contains("2 to bob is queued"));
    world.start();
    assert_eq!(settle([&alice, &bob])[1], ["alice: one", "alice: two"]);
}

#[test]
fn a_failed_init_is_corrected_in_the_same_folder() {
    let (world, elsewhere) = (World::new(), World::stopped());
    let (bob, alice) = (world.user("bob"), world.device("alice"));
    alice.run(&["send", "bob", "hi"]).says(1, &["kwaay init NAME", "--home"]);
    assert!(!alice.home.exists());
    let (url, tls) = (&world.url, world.url.replace("http", "https"));
    for (arguments, code, words) in [
        (["alice smith", "--server", url], 1, "' '"),
        (["alice", "--server", &url.replace("http://", "")], 1, "such as https://"),
        (["alice", "--server", &url.replace("http", "htp")], 1, "such as https://"),
        (["alice", "--server", &elsewhere.url], 75, "check the address"),
        (["alcie", "--server", &tls], 75, "check the address"),
        (["alcie", "--server", &format!("{url}/api")], 1, "check its URL"),
        (["bob", "--server", url], 1, "choose another"),
        (["alice", "--prekeys", "513"], 1, "at most 512"),
    ] {
        // A certificate of its own, so that the test needs none of the system's.
        let authority = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
        let mut init = alice.command(&["init", "--ca", &world.file("ca.pem", authority)]);
        Ran::to_end(init.args(arguments)).says(code, &[words]);
    }
    alice.ok(&world.init("alice"));
    converse(&alice, &bob, "at last");
    assert_eq!(world.operate(&["list"]).lines().count(), 3);
}

#[test]
fn init_twice_changes_nothing() {
    let (world, elsewhere) = (World::new(), World::stopped());
    let (alice, bob) = world.couple();
    bob.send("alice", "waiting");
    for init in [world.init("alice"), world.init("carol"), elsewhere.init("alice")] {
        alice.run(&init).says(1, &["already set up as alice", "--home"]);
    }
    assert_eq!(alice.read(), ["bob: waiting"]);
}

#[test]
fn a_mistake_in_send_queues_nothing() {
    let world = World::new();
    let (alice, _) = (world.user("alice"), world.user("bob"));
    world.device("carol").ok(&[world.init("carol"), vec!["--suite", "pq512"]].concat());
    let missing = world.path("missing");
    let crowd = String::from_iter((0..1001).map(|number| format!("user{number},")));
    for (arguments, words) in [
        (&["bbo", "hi"][..], &["no account bbo", "check the spelling"][..]),
        (&["carol", "hi"], &["suite pq512", "--suite pq512"]),
        (&["hello bob"], &["name", "' '"]),
        (&["bob,carol", "hi"], &["--conversation"]),
        (&[" , ", "hi", "--conversation", "team"], &["no other account"]),
        (&["bob,carol", "hi", "--conversation", "my team"], &["conversation's id"]),
        (&[&crowd, "hi", "--conversation", "team"], &["at most 1000"]),
        (&["bob", "hi", "--type", "a\nb"], &["content type"]),
        (&["bob", "hi", "--attach", missing.to_str().unwrap()], &["cannot use", "missing"]),
        (&["bob", "hi", "--attach", "/"], &["cannot use"]),
        (&["bob", "hello", "there"], &["in quotes"]),
        (&["bob", "--file", missing.to_str().unwrap()], &["cannot read", "missing"]),
        (&["bob", "hi", "--id", "two words"], &["message id"]),
    ] {
        Ran::to_end(alice.command(&["send"]).args(arguments)).says(1, words);
    }
    assert_eq!(alice.run(&["send", "bob", "hi", "--file", "x"]).code, Some(2));
    assert!(alice.undelivered().is_empty());
}

#[test]
fn a_mistyped_address_on_a_later_command_keeps_the_message() {
    let (world, other) = (World::new(), World::new());
    let (alice, bob) = world.couple();
    alice.run(&["send", "bob", "hi", "--server", &format!("{}/v1", world.url)]).says(75, &["URL"]);
    alice.run(&["receive", "--server", &other.url]).says(1, &["not hold this device", "--server"]);
    assert_eq!(settle([&alice, &bob])[1], ["alice: hi"]);
}

#[test]
fn an_invite_is_asked_for_by_its_flag() {
    let mut world = World::stopped();
    world.flags = vec!["--require-invite"];
    world.start();
    let alice = world.device("alice");
    alice.run(&world.init("alice")).says(1, &["needs an invite", "--invite"]);
    alice.run(&["init", "alice", "--invite", "guess"]).says(1, &["wrong"]);
    alice.ok(&["init", "alice", "--invite", &format!(" {}", world.operate(&["invite"]))]);
}

#[test]
fn input_works_as_people_type_it() {
    let world = World::new();
    let (alice, bob) = (world.device("my files/alice/"), world.device("bob"));
    let url = format!(" {}/ \r\n", world.url.to_uppercase());
    alice.ok(&[
        "init",
        " Alice ",
        "--server",
        &url,
        "--suite",
        "PQ512-Falcon ",
        "--prekeys",
        " 1 ",
    ]);
    bob.ok(&["init", "BOB", "--server", &url, "--suite", "pq512-falcon", "--prekeys", "0"]);
    assert_eq!(alice.status()["server"], world.url);
    alice.send("Bob\r", "hello");

    let key = fs::read_to_string(bob.home.join("key")).unwrap();
    fs::write(bob.home.join("key"), key.to_uppercase() + "\r\n").unwrap();
    assert_eq!(bob.read(), ["alice: hello"]);
}

#[test]
fn the_folder_comes_from_the_flag_the_environment_or_the_home_folder() {
    let world = World::new();
    let kwaay = |arguments: &[&str], kwaay_home: Option<&str>| {
        let mut kwaay = command(binary("kwaay"));
        kwaay.env("HOME", world.path("home")).envs(kwaay_home.map(|home| ("KWAAY_HOME", home)));
        Ran::to_end(kwaay.current_dir(world.path("")).args(arguments)).ok()
    };
    kwaay(&world.init("alice"), None);
    kwaay(&world.init("bob"), Some("second"));
    assert_eq!(
        [world.device("home/.kwaay").name(), world.device("second").name()],
        ["alice", "bob"]
    );
    assert!(kwaay(&["status", "--home", "home/.kwaay"], Some("second")).contains("alice"));
}
