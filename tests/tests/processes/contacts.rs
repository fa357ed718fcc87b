//! Safety numbers, changed identities, blocking, and starting afresh.

use serde_json::json;

use crate::support::{Device, Follower, World, converse, eventually, field, settle};

#[test]
fn status_shows_pools_contacts_and_what_is_undelivered() {
    let world = World::new();
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    alice.ok(&["send", "bob", "hello", "--id", "greeting"]);
    let text = alice.ok(&["status"]);
    for line in ["contact:  bob\n", "outbox:   message greeting to bob is sent\n", &world.url] {
        assert!(text.contains(line), "{text}");
    }
    assert_eq!(bob.status()["prekeys"]["one_time"], 1);

    // Sending does the pending work too, but leaves messages unread.
    bob.send("alice", "hi");
    let status = bob.status();
    assert_eq!((&status["prekeys"]["one_time"], &status["unread"]), (&json!(2), &json!(1)));
    let number = bob.ok(&["verify", "alice"]);
    let contact = json!({
        "name": "alice", "safety_number": number.trim(), "devices": [1],
        "changed": false, "held": 0, "blocked": false,
        "waiting": 0, "verified": false, "was_verified": false, "written": true,
    });
    assert_eq!(status["contacts"], json!([contact]));
    assert_eq!(settle([&alice, &bob]), [["bob: hi"], ["alice: hello"]]);
}

#[test]
fn a_new_identity_is_held_until_it_is_accepted() {
    let world = World::new();
    let (alice, old_bob) = world.couple();
    let old = alice.ok(&["verify", "bob"]);
    assert_eq!(old.chars().filter(char::is_ascii_digit).count(), 60);
    old_bob.run(&["verify", "alice", "--number", &old.replace(' ', "")]).says(0, &["match"]);
    alice.run(&["verify", "bob", "--accept"]).says(0, &["trusted already"]);
    alice.read();

    old_bob.run(&["delete-account", "alice"]).says(1, &["this account is bob"]);
    old_bob.ok(&["delete-account", "Bob"]);
    let bob = world.device("new-bob");
    bob.ok(&world.init("bob"));
    bob.send("alice", "new phone");
    assert_eq!(alice.run(&["receive"]).says(0, &["has changed", "1 message held", "--accept"]), "");
    alice.run(&["send", "bob", "is it you?"]).says(75, &["queued", "kwaay verify bob", "--accept"]);
    assert!(bob.read().is_empty());

    let refused = alice.run(&["verify", "bob", "--accept", "--number", &old]);
    assert!(refused.code == Some(1) && refused.err.contains("compare it again"), "{refused:?}");
    assert_eq!(alice.status()["contacts"][0]["changed"], true);
    let new = bob.ok(&["verify", "alice"]);
    let words = ["1 waiting message will go", "accepted"];
    assert_eq!(alice.run(&["verify", "bob", "--accept"]).mentions(0, &words), new);
    assert_eq!(alice.contact("bob")["verified"], false);
    assert_ne!(old, new);
    assert_eq!(settle([&alice, &bob]), [["bob: new phone"], ["alice: is it you?"]]);
}

#[test]
fn a_blocked_account_is_not_heard() {
    let world = World::new();
    let (alice, bob) = world.couple();
    assert_eq!(bob.ok(&["block", "Alice"]), "blocked alice\n");
    alice.send("bob", "unwanted");
    assert!(bob.read().is_empty());
    let refused = bob.run(&["send", "alice", "x"]);
    assert!(
        refused.code == Some(1) && refused.err.contains("`kwaay unblock alice`"),
        "{refused:?}"
    );
    bob.ok(&["dismiss"]);

    bob.run(&["unblock", "alcie"]).says(1, &["alcie is not blocked"]);
    bob.run(&["forget", "alcie"]).says(1, &["alcie is not a contact"]);
    bob.run(&["block", "alcie"]).says(0, &["typo"]);
    bob.run(&["block", "bob"]).says(1, &["own account"]);
    bob.ok(&["unblock", "alice"]);
    alice.send("bob", "wanted");
    let mut read = Vec::new();
    eventually("Alice is heard again", || {
        alice.read();
        read.extend(bob.read());
        read.contains(&"alice: wanted".into())
    });
}

#[test]
fn a_failed_message_is_reported_by_every_command_until_it_is_dismissed() {
    let mut world = World::new();
    let (alice, bob) = (world.user("alice"), world.user("bob"));
    world.kill();
    alice.run(&["send", "bbo", "mistyped", "--id", "typo"]).says(75, &["queued"]);
    alice.run(&["send", "bob", "later"]).says(75, &["queued"]);
    world.start();
    for command in [&["receive"][..], &["status"], &["verify", "bob"]] {
        alice.run(command).says(0, &["typo to bbo failed", "no account bbo", "kwaay dismiss"]);
    }
    assert_eq!(field(&alice.undelivered()[0], "state"), "failed");
    assert_eq!(alice.run(&["dismiss", "typo"]).err, "");
    alice.run(&["dismiss", "other"]).says(1, &["kwaay status"]);
    assert_eq!(settle([&alice, &bob])[1], ["alice: later"]);
}

#[test]
fn conversations_resume_after_a_reset() {
    let mut world = World::new();
    let (alice, bob) = world.couple();
    let carol = world.user("carol");
    alice.send("bob", "on the old session");
    carol.send("bob", "on an old prekey");
    bob.ok(&["reset"]);
    let [at_alice, at_carol, mut at_bob] = settle([&alice, &carol, &bob]);
    at_bob.sort();
    assert_eq!(at_bob, ["alice: on the old session", "carol: on an old prekey"]);
    assert!(at_alice.is_empty() && at_carol.is_empty());

    world.kill();
    bob.run(&["reset"]).says(75, &["`kwaay receive`", "cannot reach"]);
    world.start();
    bob.read();
    converse(&bob, &alice, "after");
}

#[test]
fn a_restored_folder_notices_and_carries_on() {
    let world = World::new();
    let ((alice, bob), backup) = (world.couple(), world.device("backup"));
    settle([&alice, &bob]);
    bob.copy_to(&backup);
    converse(&world.user("carol"), &bob, "a prekey is spent after the backup");
    converse(&alice, &bob, "and the ratchet moves on");
    settle([&alice, &bob]);

    alice.send("bob", "to the restored one");
    backup.copy_to(&bob);
    let first = bob.run(&["receive"]);
    assert!(first.err.contains("restored from an old copy"), "{first:?}");
    assert_eq!(first.ok(), "");
    assert_eq!(settle([&alice, &bob])[1], ["alice: to the restored one"]);
    bob.ok(&["dismiss"]);
    assert_eq!(bob.run(&["receive"]).err, "");
    converse(&bob, &alice, "after");
}

#[test]
fn many_undelivered_messages_get_one_line() {
    let mut world = World::new();
    let alice = world.user("alice");
    world.kill();
    (0..7).for_each(|_| _ = alice.run(&["send", "nobody", "lost"]).says(75, &["queued"]));
    world.start();
    let summary = ["7 messages have failed", "kwaay status", "kwaay dismiss"];
    alice.run(&["receive"]).says(0, &summary);
    assert!(Follower::start(&alice, &[]).notice().contains(summary[0]));
    assert_eq!(alice.run(&["status"]).says(0, &summary).matches("to nobody failed").count(), 7);
    assert_eq!(alice.run(&["dismiss"]).err, "");
}

#[test]
fn a_queued_message_can_be_cancelled() {
    let mut world = World::new();
    let (alice, bob) = world.couple();
    alice.ok(&["send", "bob", "gone", "--id", "gone"]);
    world.kill();
    alice.run(&["send", "bob", "by mistake", "--id", "oops"]).says(75, &["queued"]);
    alice.run(&["send", "bob", "meant"]).says(75, &["queued"]);
    let cancelled = alice.run(&["cancel", "oops"]);
    assert_eq!((&*cancelled.out, &*cancelled.err), ("cancelled oops\n", ""));
    alice.run(&["cancel", "gone"]).says(1, &["no longer queued"]);
    alice.run(&["cancel", "other"]).says(1, &["no message with the id other", "kwaay status"]);
    world.start();
    assert_eq!(settle([&alice, &bob])[1], ["alice: gone", "alice: meant"]);
}

#[test]
fn a_pool_follows_its_use_unless_its_size_is_given() {
    let world = World::new();
    let (bob, fixed) = (world.device("bob"), world.user("fixed"));
    bob.ok(&["init", "bob", "--server", &world.url]);
    let target = |device: &Device| device.status()["prekeys"]["one_time_target"].as_u64().unwrap();
    let first = target(&bob);
    for number in 0..=first {
        let stranger = world.user(&format!("stranger{number}"));
        stranger.ok(&["send", "bob,fixed", "hello", "--conversation", "all"]);
    }
    for device in [&bob, &fixed] {
        assert_eq!(device.read().len() as u64, first + 1);
    }
    assert!(target(&bob) > first);
    assert_eq!(target(&fixed), 2);
}
