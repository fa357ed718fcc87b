//! Nothing reaches the wrong hands, and no reported state is false.

use kwaay_tests::Traffic;

use crate::support::{World, converse, settle};
use crate::tools::Line;

#[test]
fn old_mail_never_reaches_a_names_new_owner() {
    let world = World::new();
    let (alice, bob) = world.couple();
    let _switched_off = world.link("laptop", &bob);
    alice.send("bob", "secret");
    assert_eq!(bob.read(), ["alice: secret"]);
    alice.read();
    alice.ok(&["send", "bob", "secret and unfetched", "--id", "unfetched"]);
    bob.ok(&["delete-account", "bob"]);

    let newcomer = world.device("newcomer");
    newcomer.ok(&world.init("bob"));
    newcomer.send("alice", "hello");
    assert!(alice.read().is_empty());
    assert_eq!(alice.run(&["send", "bob", "is it you?"]).code, Some(75));
    let number = newcomer.ok(&["verify", "alice"]);
    let compared = alice.run(&["verify", "bob", "--number", &number]);
    let accepted = alice.run(&["verify", "bob", "--accept", "--number", &number]);
    assert_eq!(alice.read(), ["bob: hello"]);
    assert_eq!(newcomer.read(), ["alice: is it you?"]);

    compared.mentions(0, &["match", "1 waiting message would go to the new one"]);
    accepted.mentions(0, &["1 waiting message will go", "accepted", "marked as verified"]);
    assert_eq!(alice.contact("bob")["verified"], true);
    alice.run(&["receive"]).says(0, &["unfetched to bob is unconfirmed"]);
}

#[test]
fn a_mistyped_server_gets_no_token_and_is_not_remembered() {
    let (world, other) = (World::new(), World::new());
    let (right, wrong) = (Line::to(&world), Line::to(&other));
    let tokens = |line: &Line| {
        let turns = line.relay.turns_since(Traffic::default());
        let text = String::from_iter(turns.iter().map(|it| String::from_utf8_lossy(&it.opening)));
        Vec::from_iter(
            text.lines().filter_map(|line| Some(line.split_once("Bearer ")?.1.to_owned())),
        )
    };
    let (alice, bob) = (world.device("alice"), world.user("bob"));
    alice.ok(&["init", "alice", "--server", &right.relay.url()]);
    let token = tokens(&right).pop().unwrap();

    let mistyped = wrong.relay.url();
    let [receive, send] = [&["receive"][..], &["send", "bob", "hi"]]
        .map(|command| alice.run(&[command, &["--server", &mistyped]].concat()));
    assert!(!tokens(&wrong).is_empty() && !tokens(&wrong).contains(&token));
    receive.says(1, &["does not hold this device", "--server"]);
    send.says(1, &["does not hold this device", "--server"]);
    assert_eq!(alice.status()["server"], right.relay.url());

    // The same server at another address is taken.
    alice.ok(&["receive", "--server", &world.url]);
    assert_eq!(alice.status()["server"], world.url);
    converse(&alice, &bob, "as before");
    alice.ok(&["init", "alice", "--server", &mistyped]);
    assert!(!tokens(&wrong).contains(&token));
}

#[test]
fn blocking_calls_no_message_failed_that_may_arrive() {
    let world = World::new();
    let (alice, bob) = world.couple();
    settle([&alice, &bob]);
    alice.ok(&["send", "bob", "x", "--id", "x"]);
    let blocked = alice.run(&["block", "bob"]);
    assert_eq!(bob.read(), ["alice: x"]);
    assert_eq!(alice.undelivered()[0]["state"], "unconfirmed");
    blocked.says(0, &["x to bob is unconfirmed"]);
}

#[test]
fn forgetting_does_not_unblock() {
    let world = World::new();
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    alice.ok(&["verify", "bob"]);
    alice.ok(&["block", "bob"]);
    let forgotten = alice.run(&["forget", "bob"]);
    bob.send("alice", "unwanted");
    assert!(alice.read().is_empty());
    forgotten.says(0, &["stays blocked"]);
}

#[test]
fn a_copied_folder_starts_afresh_with_no_help_from_the_server() {
    let mut world = World::new();
    let ((alice, bob), copy) = (world.couple(), world.device("copy"));
    alice.send("bob", "unread");
    bob.after("exec >/dev/full", &["receive"]).says(1, &["stay unread"]);
    world.kill();
    bob.run(&["send", "alice", "queued"]).says(75, &["queued"]);
    bob.copy_to(&copy);
    copy.run(&["status"]).mentions(0, &["started afresh"]);

    // Moving a folder is no copy.
    let moved = world.device("moved");
    std::fs::rename(&bob.home, &moved.home).unwrap();
    moved.run(&["status"]).says(0, &["cannot reach"]);

    world.start();
    assert_eq!(settle([&alice, &copy]), [["bob: queued"], ["alice: unread"]]);
    copy.ok(&["dismiss"]);
    assert_eq!(copy.run(&["receive"]).err, "");
    converse(&alice, &copy, "afresh");
}
