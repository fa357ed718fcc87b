//! An account with several devices.

use serde_json::json;

use crate::support::{Device, Follower, World, converse, eventually, field, settle};

#[test]
fn three_devices_get_everything_until_one_is_unlinked() {
    let world = World::new();
    let (alice, phone) = world.couple();
    settle([&alice, &phone]);
    let number = alice.ok(&["verify", "bob"]);
    let laptop = world.link("laptop", &phone);
    let tablet = world.link("tablet", &laptop);

    // Alice's list of Bob's devices is stale, and is corrected as she sends.
    alice.send("bob", "to all three");
    for device in [&phone, &laptop, &tablet] {
        assert_eq!(device.read(), ["alice: to all three"]);
        assert_eq!(device.ok(&["verify", "alice"]), number);
    }
    assert_eq!(alice.ok(&["verify", "bob"]), number);

    tablet.send("alice", "from the tablet");
    for device in [&alice, &phone, &laptop] {
        let [message] = &device.receive()[..] else { panic!("not one message") };
        let fields = ["from", "to", "text"].map(|key| field(message, key));
        assert_eq!(fields, ["bob", "alice", "from the tablet"]);
    }
    assert!(settle([&alice, &phone, &laptop, &tablet]).concat().is_empty());

    let linked_by_it = format!("it had linked device {}", tablet.number());
    phone.run(&["unlink", &laptop.number()]).mentions(0, &[&linked_by_it]);
    alice.send("bob", "to two");
    assert_eq!(settle([&alice, &phone, &tablet]).concat(), ["alice: to two"; 2]);
    for command in [&["receive"][..], &["send", "alice", "too late"], &["receive", "--follow"]] {
        assert_eq!(
            laptop.run(command).mentions(1, &["this device was unlinked", "kwaay link"]),
            ""
        );
    }
    assert!(alice.read().is_empty());
    assert_eq!(tablet.status()["devices"].as_array().unwrap().len(), 2);
    assert_eq!(alice.run(&["verify", "bob", "--number", &number]).says(0, &["match"]), number);
}

#[test]
fn mistakes_in_linking_can_be_corrected() {
    let world = World::new();
    let (bob, laptop) = (world.user("bob"), world.device("laptop"));
    laptop.run(&["link", "bbo", "--server", &world.url]).says(1, &["no account", "bbo"]);
    laptop.run(&["link", "bob", "--suite", "pq512"]).says(1, &["suite hybrid"]);
    laptop.run(&world.init("bob")).says(1, &["taken", "kwaay link"]);
    bob.run(&["link", "--approve", "12ab"]).says(1, &["32 characters"]);
    bob.run(&["link", "--approve", &"0".repeat(32)]).says(1, &["code"]);
    bob.run(&["unlink", "7"]).says(1, &["no device 7"]);
    bob.run(&["unlink", "1"]).says(1, &["last device"]);
    let laptop = world.link("laptop", &bob);
    assert_eq!(laptop.status()["account_code"], bob.status()["account_code"]);
}

#[test]
fn devices_have_labels_and_times_and_never_come_or_go_in_silence() {
    let (world, phone) = (World::new(), "Bob's \"phone\"\u{202e}");
    let bob = world.device("bob");
    bob.run(&[world.init("bob"), vec!["--label", "a\nb"]].concat()).says(1, &["label"]);
    bob.ok(&[world.init("bob"), vec!["--label", phone]].concat());
    let laptop = world.link("laptop", &bob);
    let (tablet, _) = world.approve("tablet", &bob, &["--label", "Tablet"]);
    let number = (tablet.read(), tablet.number()).1;
    let labels = |device: &Device| {
        let status = device.status();
        let devices = status["devices"].as_array().unwrap().iter();
        assert!(
            devices.clone().all(|it| it["linked_by"] == json!((it["number"] != 1).then_some(1)))
        );
        let timed = devices.filter(|it| it["linked_at"].is_i64());
        let mut labels =
            Vec::from_iter(timed.filter_map(|it| Some(it["label"].as_str()?.to_owned())));
        labels.sort();
        labels
    };
    bob.ok(&["label", "Work", "--device", &laptop.number()]);
    eventually("all know every label and time", || {
        [&bob, &laptop, &tablet].map(|it| (it.read(), labels(it)).1)
            == [[phone, "Tablet", "Work"]; 3]
    });
    let status = laptop.run(&["status"]).says(0, &["new device", &number, "\"Tablet\""]);
    assert!(status.contains(r#""Bob's \"phone\"\u{202e}" since 20"#), "{status}");
    laptop.ok(&["dismiss"]);
    laptop.ok(&["label", ""]);
    assert_eq!(labels(&laptop), [phone, "Tablet"]);
    bob.run(&["label", "x", "--device", "0"]).says(1, &["no device 0"]);

    bob.ok(&["unlink", &number]);
    laptop.run(&["receive"]).says(0, &["has unlinked device", &number, "\"Tablet\""]);
}

#[test]
fn what_a_removed_device_had_under_way_is_reported_and_can_be_sent_anew() {
    let world = World::new();
    let (alice, phone) = world.couple();
    let laptop = world.link("laptop", &phone);
    settle([&alice, &phone, &laptop]);
    let number = laptop.number();
    laptop.ok(&["send", "alice", "from the laptop", "--id", "last"]);
    let advice = format!("kwaay unlink {number} --resend");
    phone.run(&["unlink", &number]).says(0, &["last to alice is unconfirmed", &advice]);
    assert_eq!(phone.undelivered()[0]["reason"], "sender-unlinked");
    assert!(phone.ok(&["unlink", &number, "--resend"]).ends_with("\nsent last\n"));
    assert_eq!(settle([&alice, &phone])[0], ["bob: from the laptop"]);
}

#[test]
fn every_device_hears_each_state_but_prints_it_only_if_asked() {
    let world = World::new();
    let (alice, phone) = world.couple();
    let laptop = world.link("laptop", &phone);
    settle([&alice, &phone, &laptop]);
    phone.ok(&["send", "alice", "first", "--id", "first"]);
    assert_eq!(laptop.read(), ["bob: first"]);
    assert_eq!(laptop.undelivered()[0]["state"], "sent");

    let (ticking, plain) = (Follower::start(&laptop, &["--ticks"]), Follower::start(&phone, &[]));
    alice.send("bob", "both are following");
    for follower in [&ticking, &plain] {
        // The receipt may come before or after.
        let message = std::iter::repeat_with(|| follower.object()).find(|it| it["tick"].is_null());
        assert_eq!(message.unwrap()["text"], "both are following");
    }
    phone.ok(&["send", "alice", "second", "--id", "second"]);
    assert_eq!(alice.read(), ["bob: first", "bob: second"]);
    let delivered = json!({ "tick": {
        "id": "second", "author": 1, "conversation": null, "to": "alice", "state": "delivered",
        "reason": null,
    }});
    while ticking.object() != delivered {}
    alice.send("bob", "no tick before this");
    assert_eq!(plain.message(), "alice: no tick before this");
}

#[test]
fn a_new_device_can_go_on_without_the_accounts_state() {
    let world = World::new();
    let (alice, lost) = world.couple();
    let (new, _) = world.approve("new", &lost, &[]);
    // Without its prekeys it cannot open the state, and the lost device never sends that again.
    new.ok(&["reset"]);
    new.ok(&["unlink", "1"]);
    alice.send("bob", "held");
    assert_eq!(new.run(&["receive"]).mentions(0, &["kwaay proceed"]), "");
    assert_eq!(new.status()["awaiting_account"], true);
    new.run(&["send", "alice", "waiting"]).says(75, &["queued", "kwaay proceed"]);
    new.ok(&["proceed"]);
    assert_eq!(new.status()["awaiting_account"], false);
    assert_eq!(settle([&alice, &new]), [["bob: waiting"], ["alice: held"]]);
}

#[test]
fn moving_to_a_new_phone_loses_no_message_and_no_trust() {
    let world = World::new();
    let (alice, old) = world.couple();
    let [carol, dave, mallory] = ["carol", "dave", "mallory"].map(|name| world.user(name));
    converse(&carol, &old, "hello");
    for (name, contact) in [("alice", &alice), ("carol", &carol)] {
        old.run(&["verify", name, "--number", &contact.ok(&["verify", "bob"])])
            .says(0, &["verified"]);
    }
    old.ok(&["block", "mallory"]);
    dave.send("bob", "unanswered");
    assert_eq!(old.read(), ["dave: unanswered"]);
    settle([&alice, &carol, &dave, &old]);
    let contacts = old.status()["contacts"].clone();

    // Mail is on its way in both directions, before the link and before the removal.
    old.send("alice", "before the link");
    let new = world.link("new", &old);
    old.send("alice", "after the link");
    alice.send("bob", "to both phones");
    dave.send("bob", "while the old one is off");
    new.ok(&["unlink", "1", "--resend"]);
    mallory.send("bob", "unwanted");
    let [mut at_alice, at_dave, mut at_new] = settle([&alice, &dave, &new]);
    at_alice.sort();
    at_new.sort();
    assert_eq!(at_alice, ["bob: after the link", "bob: before the link"]);
    at_new.retain(|line| !line.starts_with("bob: "));
    assert_eq!(at_new, ["alice: to both phones", "dave: while the old one is off"]);
    assert!(at_dave.is_empty());

    for before in contacts.as_array().unwrap() {
        let after = new.contact(field(before, "name"));
        for key in ["safety_number", "verified", "blocked", "written"] {
            assert_eq!(before[key], after[key], "{key} of {after}");
        }
    }
    let status = new.ok(&["status"]);
    for line in ["alice (verified)", "dave (never written to)", "mallory (blocked)"] {
        assert!(status.contains(line), "{status}");
    }

    // The new phone has never met Carol, and yet it refuses her impostor.
    carol.ok(&["delete-account", "carol"]);
    let impostor = world.device("impostor");
    impostor.ok(&world.init("carol"));
    new.run(&["send", "carol", "secret"])
        .mentions(75, &["carol, which you had verified, has changed"]);
    assert!(impostor.read().is_empty());
    converse(&alice, &new, "on the new phone");
}
