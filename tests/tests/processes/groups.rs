//! Messages to several accounts, content types and signals.

use serde_json::json;

use crate::support::{Follower, World, settle};

#[test]
fn each_member_gets_it_once_with_its_conversation_and_members() {
    let world = World::new();
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| world.user(name));
    let names = " Carol, bob,bob  alice,";
    let send = ["send", names, "hello", "--conversation", "team", "--type", "text/markdown"];
    assert_eq!(alice.ok(&[&send[..], &["--id", "m"]].concat()), "sent m\n");
    let [mut message] = bob.receive().try_into().unwrap();
    assert!(message["sent_at"].take().is_i64());
    let expected = json!({
        "id": "m", "from": "alice", "to": "bob", "sent_at": null, "text": "hello",
        "conversation": "team", "members": ["bob", "carol"], "content_type": "text/markdown",
        "attachments": [],
    });
    assert_eq!(message, expected);
    alice.read();
    let states = json!([
        { "name": "bob", "state": "delivered", "reason": null },
        { "name": "carol", "state": "sent", "reason": null },
    ]);
    assert_eq!(alice.undelivered()[0]["members"], states);
    let line = carol.ok(&["receive"]);
    assert!(
        line.ends_with("Z alice to bob, carol in \"team\" as \"text/markdown\": hello\n"),
        "{line}"
    );
    assert!(settle([&alice, &bob, &carol]).concat().is_empty());
}

#[test]
fn members_that_fail_or_wait_are_named_and_hold_up_nobody() {
    let mut world = World::new();
    let ((alice, bob), carol) = (world.couple(), world.user("carol"));
    alice.ok(&["block", "mallory"]);
    let send = |names| alice.run(&["send", names, "news", "--conversation", "team"]);
    send("bob,carol,nobody,mallory").mentions(1, &["to nobody failed", "to mallory failed"]);
    assert_eq!([bob.read(), carol.read()], [["alice: news"]; 2]);
    alice.run(&["receive"]).says(0, &["to nobody failed: there is no account nobody"]);
    alice.ok(&["dismiss"]);

    carol.ok(&["delete-account", "carol"]);
    world.device("newcomer").ok(&world.init("carol"));
    send("bob,carol").mentions(75, &["to carol is queued: the identity of carol has changed"]);
    assert_eq!(bob.read(), ["alice: news"]);
    world.kill();
    send("bob,dave").mentions(75, &["is queued, and", "reach"]);
}

#[test]
fn a_signal_is_shown_only_to_a_follower_that_asks() {
    let world = World::new();
    let (alice, bob) = world.couple();
    let signal = ["send", "bob", "typing", "--ephemeral", "--type", "mark"];
    for flags in [&["--signals"][..], &[]] {
        let follower = Follower::start(&bob, flags);
        alice.send("bob", "before");
        assert_eq!(follower.message(), "alice: before");
        assert_eq!(alice.ok(&signal), "signalled 1 device\n");
        if !flags.is_empty() {
            let shown = &follower.object()["signal"];
            assert!(shown["text"] == "typing" && shown["content_type"] == "mark", "{shown}");
        }
        alice.send("bob", "after");
        assert_eq!(follower.message(), "alice: after");
        drop(follower);
        bob.read();
    }
    alice.run(&["send", "bob", &"x".repeat(5000), "--ephemeral"]).says(1, &["4 KiB"]);
    assert!(settle([&alice, &bob]).concat().is_empty());
}
