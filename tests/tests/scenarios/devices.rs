//! Devices that come and go, and the mail that is on its way meanwhile.

use kwaay_client::{Cause, Client, Error, Event, InputError, Removed, State, Suite};
use kwaay_core::{Party, PrekeyUse, Roster};
use kwaay_proto::{Device, Link, Lookup, Register, token_hash};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::tools::*;

async fn ending(client: &Client, id: &str) -> (State, Option<Cause>) {
    let outgoing = client.outgoing(id).await.unwrap().unwrap();
    (outgoing.state, outgoing.reason)
}

#[tokio::test]
async fn what_a_removed_device_left_is_reported_and_can_be_sent_anew() {
    let host = host().await;
    let (phone, bob) = (user(&host, "alice", 1).await, user(&host, "bob", 1).await);
    let (laptop, tablet) =
        (link(&host, "laptop", &phone).await, link(&host, "tablet", &phone).await);
    laptop.send_with_id("bob", "m", "x").await.unwrap();
    phone.unlink(laptop.address().device).await.unwrap();
    assert_eq!(read(&bob).await, NOTHING);
    settle(&[&tablet, &phone]).await;
    for device in [&phone, &tablet] {
        assert_eq!(ending(device, "m").await, (State::Unconfirmed, Some(Cause::SenderUnlinked)));
        assert!(
            device.events().await.unwrap().iter().any(|it| matches!(it, Event::Undelivered(_)))
        );
    }

    assert_eq!(phone.resend_from(laptop.address().device).await.unwrap().len(), 1);
    assert_eq!(read(&bob).await, ["alice: x"]);
    settle(&[&phone, &tablet]).await;
    assert_eq!([state(&phone, "m").await, state(&tablet, "m").await], [State::Delivered; 2]);
    assert_eq!(read(&tablet).await, ["alice: x"]);
}

#[tokio::test]
async fn what_is_sent_anew_does_not_come_twice() {
    let host = host().await;
    let (phone, bob) = pair(&host).await;
    let laptop = link(&host, "laptop", &phone).await;
    laptop.send_with_id("bob", "m", "x").await.unwrap();
    assert_eq!(read(&bob).await, ["alice: x"]);
    phone.unlink(laptop.address().device).await.unwrap();
    assert_eq!(phone.resend_from(laptop.address().device).await.unwrap().len(), 1);
    settle(&[&bob, &phone]).await;
    assert_eq!((read(&bob).await, state(&phone, "m").await), (vec![], State::Delivered));
}

#[tokio::test]
async fn what_is_sent_anew_never_goes_to_another_identity() {
    let host = host().await;
    let (phone, bob) = pair(&host).await;
    let laptop = link(&host, "laptop", &phone).await;
    laptop.send("bob", "secret").await.unwrap();
    phone.unlink(laptop.address().device).await.unwrap();
    let newcomer = take_name(&host, "newcomer", &bob).await;
    accept(&phone, "bob").await;
    assert_eq!(phone.resend_from(laptop.address().device).await.unwrap(), []);
    assert_eq!(read(&newcomer).await, NOTHING);
}

#[tokio::test]
async fn mail_that_waited_for_an_old_phone_reaches_the_new_one() {
    let host = host().await;
    let (alice, old) = pair(&host).await;
    let new = host.device("new").prekeys(1).join("bob").await.unwrap();
    alice.send_with_id("bob", "m", "x").await.unwrap();
    old.link(&new.link_code().to_string()).await.unwrap();
    new.unlink(old.address().device).await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(read(&new).await, ["alice: x"]);
    alice.sync().await.unwrap();
    assert_eq!(state(&alice, "m").await, State::Delivered);
}

#[tokio::test]
async fn a_removed_device_is_told_the_true_cause_and_what_it_had_queued_ends() {
    let host = host().await;
    let (phone, _) = pair(&host).await;
    let laptop = link(&host, "laptop", &phone).await;
    laptop.send("bob", "a session").await.unwrap();
    unplugged(&host, "laptop").await.send_with_id("bob", "queued", "x").await.unwrap();
    phone.unlink(laptop.address().device).await.unwrap();

    let refused = laptop.send_with_id("bob", "new", "x").await;
    assert!(matches!(refused, Err(Error::Removed(Removed::Unlinked))), "{refused:?}");
    assert_eq!(laptop.outgoing("new").await.unwrap(), None);
    assert_eq!(ending(&laptop, "queued").await, (State::Failed, Some(Cause::SenderUnlinked)));
}

#[tokio::test]
async fn a_device_catches_up_in_the_order_in_which_the_server_got_the_messages() {
    let host = host().await;
    let (phone, carol) = (user(&host, "alice", 1).await, user(&host, "carol", 1).await);
    let (laptop, tablet) =
        (link(&host, "laptop", &phone).await, link(&host, "tablet", &carol).await);
    for (writer, text) in [(&tablet, "who?"), (&phone, "me"), (&carol, "when?"), (&phone, "now")] {
        writer.sync().await.unwrap();
        let to = if writer.name() == phone.name() { "carol" } else { "alice" };
        writer.send(to, text).await.unwrap();
    }
    assert_eq!(read(&laptop).await, ["carol: who?", "alice: me", "carol: when?", "alice: now"]);
}

#[tokio::test]
async fn every_device_learns_that_a_message_has_failed() {
    let host = host().await;
    let (phone, bob) = pair(&host).await;
    let laptop = link(&host, "laptop", &phone).await;
    bob.delete_account().await.unwrap();
    phone.send_with_id("bob", "m", "x").await.unwrap();
    settle(&[&phone, &laptop]).await;
    for device in [&phone, &laptop] {
        assert_eq!(ending(device, "m").await, (State::Failed, Some(Cause::AccountDeleted)));
    }
}

#[tokio::test]
async fn devices_have_labels_and_times_and_never_come_or_go_in_silence() {
    let host = host().await;
    let phone = host.device("alice").label("Phone").register("alice").await.unwrap();
    let laptop = link(&host, "laptop", &phone).await;
    host.pass(60).await.unwrap();
    let tap = Tap::new(&host);
    let tablet = host.device("tablet").transport(tap.clone()).label(" Kitchen tablet ");
    let tablet = tablet.join("alice").await.unwrap();
    laptop.link(&tablet.link_code().to_string()).await.unwrap();
    settle(&[&tablet, &laptop, &phone]).await;

    let events = phone.events().await.unwrap();
    let [Event::DeviceLinked(linked)] = &events[..] else { panic!("{events:?}") };
    assert_eq!(linked.label.as_deref(), Some("Kitchen tablet"));
    assert_eq!(
        (linked.linked_at, linked.linked_by),
        (Some(host.now()), Some(laptop.address().device))
    );
    assert!(tap.calls().iter().all(|it| !String::from_utf8_lossy(&it.request).contains("Kitchen")));
    assert_eq!(tablet.status().await.unwrap().devices, phone.status().await.unwrap().devices);
    assert!(matches!(phone.set_label(1, "a\x1b[2J").await, Err(Error::Input(InputError::Label))));

    phone.unlink(laptop.address().device).await.unwrap();
    tablet.sync().await.unwrap();
    let events = tablet.events().await.unwrap();
    let [Event::DeviceUnlinked(gone)] = &events[..] else { panic!("{events:?}") };
    assert_eq!(gone.code, laptop.link_code());
}

#[tokio::test]
async fn a_long_roster_comes_in_pages_and_only_once() {
    let (host, token, mut rng) = (host().await, [1; 32], StdRng::seed_from_u64(0));
    let bob = Party::generate(Suite::Hybrid, "bob/1", &mut rng).unwrap();
    let (identity, now) = (bob.peer().identity(), host.now());
    let register = Register {
        account: "bob".into(),
        device: Some(Device { number: 1, identity: identity.as_bytes().to_vec().into() }),
        batches: vec![
            bob.receiver_prekeys(PrekeyUse::Shared, 1, now, &mut rng).1.to_bytes().into(),
        ],
        proof: bob.sign_registration(&token_hash(&token)).into(),
        ..Register::default()
    };
    call(&host, &token, register).await;
    let mut roster = Roster::new("bob/1".parse().unwrap(), identity.clone());
    for number in 2..=136 {
        let browser = Party::generate(Suite::Hybrid, format!("bob/{number}"), &mut rng).unwrap();
        for identity in [Some(browser.peer().identity()), None] {
            let statement = roster.sign(&bob, number, identity).unwrap();
            roster.append(&statement).unwrap();
            call(&host, &token, Link { statement: Some(statement), replay: true }).await;
        }
    }

    user(&host, "alice", 0).await;
    let (alice, tap) = tapped(&host, "alice").await;
    let known = || Vec::from_iter(decoded::<Lookup>(&tap.calls()).iter().map(|it| it.known));
    assert_eq!(alice.verify("bob").await.unwrap().devices, [1]);
    assert_eq!(known(), [0, 256]);
    alice.verify("bob").await.unwrap();
    assert_eq!(known(), [0, 256, 270]);
    assert_eq!(alice.send("bob", "x").await.unwrap().state, State::Sent);
}

#[tokio::test]
async fn a_removed_devices_message_to_many_can_be_sent_anew() {
    let host = host().await;
    let ((phone, bob), carol) = (pair(&host).await, user(&host, "carol", 1).await);
    let laptop = link(&host, "laptop", &phone).await;
    laptop.send_to_many(["bob", "carol"], "team", "x").await.unwrap();
    phone.unlink(laptop.address().device).await.unwrap();
    assert_eq!(phone.resend_from(laptop.address().device).await.unwrap().len(), 1);
    assert_eq!([read(&bob).await, read(&carol).await], [["alice: x"]; 2]);
}
