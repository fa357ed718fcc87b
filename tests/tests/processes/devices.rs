//! An account with several devices.

use crate::support::{Device, World, field, settle};

/// Links a new device to Bob's account, with the code as someone might copy it.
fn link(world: &World, folder: &str, approver: &Device) -> Device {
    let new = world.device(folder);
    let ask = new.run(&["link", "bob", "--server", &world.url, "--prekeys", "2"]);
    let code = ask.says(0, &["kwaay link --approve"]);
    new.run(&["receive"]).says(1, &["not linked yet", "kwaay link --approve"]);
    let linked = approver.ok(&["link", "--approve", &code.to_uppercase().replace('-', " ")]);
    assert!(new.read().is_empty());
    assert_eq!(linked, format!("linked device {}\n", new.status()["device"]));
    new
}

#[test]
fn three_devices_get_everything_until_one_is_unlinked() {
    let world = World::new();
    let (alice, phone) = world.couple();
    settle([&alice, &phone]);
    let number = alice.ok(&["verify", "bob"]);
    let laptop = link(&world, "laptop", &phone);
    let tablet = link(&world, "tablet", &laptop);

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

    phone.ok(&["unlink", &laptop.status()["device"].to_string()]);
    alice.send("bob", "to two");
    assert_eq!(settle([&alice, &phone, &tablet]).concat(), ["alice: to two"; 2]);
    assert_eq!(laptop.run(&["receive"]).says(1, &["does not know this device", "unlinked"]), "");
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
    let laptop = link(&world, "laptop", &bob);
    assert_eq!(laptop.status()["account_code"], bob.status()["account_code"]);
}
