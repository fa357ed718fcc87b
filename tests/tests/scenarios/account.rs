//! Pins, blocks and marks belong to the account.

use std::sync::Arc;

use kwaay_client::{Cause, Client, Contact, Error, Event, State};
use kwaay_proto::{Lookup, Post, Request};
use kwaay_tests::Host;
use prost::Message;

use crate::tools::*;

/// Alice's phone and laptop, and Bob, whom the phone has pinned.
async fn two_devices(host: &Arc<Host>) -> (Client, Client, Client) {
    let (phone, bob) = pair(host).await;
    let laptop = link(host, "laptop", &phone).await;
    (phone, laptop, bob)
}

async fn contact(client: &Client, name: &str) -> Contact {
    client.contacts().await.unwrap().into_iter().find(|it| it.name.as_str() == name).unwrap()
}

#[tokio::test]
async fn a_block_holds_on_every_device_until_any_lifts_it() {
    let host = host().await;
    let (phone, laptop, bob) = two_devices(&host).await;
    phone.block("bob").await.unwrap();
    bob.send("alice", "x").await.unwrap();
    assert_eq!(read(&laptop).await, NOTHING);
    assert!(matches!(laptop.send("bob", "x").await, Err(Error::Blocked(_))));
    assert_eq!(read(&phone).await, NOTHING);

    laptop.unblock("bob").await.unwrap();
    next_day(&host, &[&phone, &laptop, &bob]).await;
    assert_eq!([read(&phone).await, read(&laptop).await], [["bob: x"]; 2]);
}

#[tokio::test]
async fn a_new_device_knows_the_pin_and_holds_until_any_device_accepts() {
    let host = host().await;
    let (phone, laptop, bob) = two_devices(&host).await;
    let newcomer = take_name(&host, "newcomer", &bob).await;
    let held = laptop.send("bob", "for Bob").await.unwrap();
    assert_eq!((held.state, held.reason), (State::Queued, Some(Cause::IdentityChanged)));
    newcomer.send("alice", "it is me").await.unwrap();
    assert_eq!([read(&laptop).await, read(&newcomer).await], [NOTHING; 2]);

    accept(&phone, "bob").await;
    assert_eq!(read(&laptop).await, ["bob: it is me"]);
    assert_eq!(read(&newcomer).await, ["alice: for Bob"]);
    assert_eq!(laptop.events().await.unwrap(), []);
}

#[tokio::test]
async fn the_verified_mark_is_shared_and_an_identity_change_clears_it() {
    let host = host().await;
    let (phone, laptop, bob) = two_devices(&host).await;
    let wrong = phone.mark_verified("bob", &"0".repeat(60)).await;
    assert!(matches!(wrong, Err(Error::WrongSafetyNumber(_))));
    phone.mark_verified("bob", &number(&bob, "alice").await).await.unwrap();
    laptop.sync().await.unwrap();
    assert!(contact(&laptop, "bob").await.verified);

    take_name(&host, "newcomer", &bob).await.send("alice", "x").await.unwrap();
    laptop.sync().await.unwrap();
    let events = laptop.events().await.unwrap();
    let [Event::IdentityChanged(changed)] = &events[..] else { panic!("{events:?}") };
    assert!(changed.was_verified && !changed.verified);
    accept(&laptop, "bob").await;
    phone.sync().await.unwrap();
    let accepted = contact(&phone, "bob").await;
    assert!(!accepted.verified && !accepted.changed);
}

#[tokio::test]
async fn of_a_block_and_an_unblock_that_were_made_apart_the_block_wins() {
    let host = host().await;
    let (phone, laptop, _) = two_devices(&host).await;
    unplugged(&host, "alice").await.block("bob").await.unwrap();
    host.pass(60).await.unwrap();
    laptop.block("bob").await.unwrap();
    laptop.unblock("bob").await.unwrap();
    settle(&[&phone, &laptop]).await;
    assert!(contact(&phone, "bob").await.blocked && contact(&laptop, "bob").await.blocked);
}

#[tokio::test]
async fn devices_that_pinned_different_identities_apart_both_ask_the_user() {
    let host = host().await;
    let (phone, bob) = (user(&host, "alice", 1).await, user(&host, "bob", 1).await);
    let laptop = link(&host, "laptop", &phone).await;
    phone.verify("bob").await.unwrap();
    let newcomer = take_name(&host, "newcomer", &bob).await;
    laptop.verify("bob").await.unwrap();
    settle(&[&phone, &laptop]).await;
    for device in [&phone, &laptop] {
        assert!(contact(device, "bob").await.changed);
        assert_eq!(device.send("bob", "x").await.unwrap().state, State::Queued);
    }
    accept(&phone, "bob").await;
    settle(&[&phone, &laptop]).await;
    assert_eq!(read(&newcomer).await, ["alice: x"; 2]);
}

#[tokio::test]
async fn a_contact_is_a_stranger_until_any_device_has_written_to_it() {
    let host = host().await;
    let (phone, laptop, _) = two_devices(&host).await;
    user(&host, "carol", 1).await.send("alice", "hi").await.unwrap();
    settle(&[&phone, &laptop]).await;
    assert!(contact(&laptop, "bob").await.written && !contact(&laptop, "carol").await.written);
    phone.send("carol", "hi").await.unwrap();
    laptop.sync().await.unwrap();
    assert!(contact(&laptop, "carol").await.written);
}

#[tokio::test]
async fn a_copy_says_which_identity_it_went_to() {
    let host = host().await;
    let (phone, laptop, bob) = two_devices(&host).await;
    phone.send("bob", "x").await.unwrap();
    let (copies, code) =
        (laptop.receive().await.unwrap(), bob.status().await.unwrap().account_code);
    assert!(code.is_some() && copies[0].to_code == code);
}

#[tokio::test]
async fn every_device_learns_that_a_message_went_to_an_identity_that_was_accepted_later() {
    let host = host().await;
    let (phone, laptop, bob) = two_devices(&host).await;
    let code = take_name(&host, "newcomer", &bob).await.status().await.unwrap().account_code;
    phone.send_with_id("bob", "m", "x").await.unwrap();
    accept(&phone, "bob").await;
    settle(&[&phone, &laptop]).await;
    let member = laptop.outgoing("m").await.unwrap().unwrap().members.remove(0);
    assert_eq!((member.state, member.code), (State::Sent, code));
}

/// Alice's phone approves a laptop, and is cut off before it has sent the account's state.
async fn half_linked(host: &Arc<Host>) -> Client {
    let (phone, tap) = tapped(host, "alice").await;
    let laptop = host.device("laptop").prekeys(1).join("alice").await.unwrap();
    tap.set("post", Fault::LoseRequest);
    phone.link(&laptop.link_code().to_string()).await.unwrap();
    laptop
}

#[tokio::test]
async fn a_new_device_trusts_nobody_until_it_has_the_accounts_state() {
    let host = host().await;
    let ((phone, bob), mallory) = (pair(&host).await, user(&host, "mallory", 1).await);
    phone.block("mallory").await.unwrap();
    let laptop = half_linked(&host).await;
    assert_eq!(laptop.send("bob", "out").await.unwrap().reason, Some(Cause::AwaitingAccount));
    for sender in [&bob, &mallory] {
        sender.send("alice", "in").await.unwrap();
    }
    assert_eq!([read(&laptop).await, read(&bob).await], [NOTHING; 2]);

    settle(&[&phone, &laptop]).await;
    assert_eq!([read(&laptop).await, read(&bob).await], [["bob: in"], ["alice: out"]]);
}

#[tokio::test]
async fn a_new_device_whose_approver_is_lost_says_so_and_can_go_on() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let laptop = half_linked(&host).await;
    laptop.send("bob", "out").await.unwrap();
    bob.send("alice", "in").await.unwrap();
    next_day(&host, &[&laptop]).await;
    assert_eq!(laptop.events().await.unwrap(), [Event::AwaitingAccount]);

    laptop.proceed_without_account().await.unwrap();
    assert_eq!([read(&laptop).await, read(&bob).await], [["bob: in"], ["alice: out"]]);
    assert_eq!(laptop.events().await.unwrap(), []);
}

async fn assert_the_state_scales(contacts: usize) {
    let host = host().await;
    pair(&host).await;
    // On this server, every name has Bob's identity.
    let crowd = front(&host, |mut call| async move {
        let lookup = Lookup { account: "bob".into(), ..Lookup::default() }.encode_to_vec().into();
        call.request = Request { call: lookup, ..call.decoded() }.encode_to_vec().into();
        call.pass().await
    });
    let phone = open_via(&host, "alice", crowd).await;
    for contact in 0..contacts {
        phone.verify(&format!("contact{contact:05}")).await.unwrap();
    }

    let (phone, tap) = tapped(&host, "alice").await;
    let laptop = host.device("laptop").transport(tap.clone()).join("alice").await.unwrap();
    phone.link(&laptop.link_code().to_string()).await.unwrap();
    settle(&[&laptop, &phone]).await;
    assert_eq!(laptop.contacts().await.unwrap().len(), contacts + 1);
    let posts = decoded::<Post>(&tap.calls());
    let moved: usize = posts.iter().flat_map(|post| &post.bodies).map(|body| body.len()).sum();
    println!("linking moves {} bytes for each of {contacts} contacts", moved / contacts);
    assert!((32..=110).contains(&(moved / contacts)));

    let change = during(&tap, phone.block("contact00007")).await;
    println!("one change takes {} bytes", bytes(&change));
    assert!(names(&change) == ["post"] && bytes(&change) < 1000);
    laptop.sync().await.unwrap();
    assert!(contact(&laptop, "contact00007").await.blocked);
}

#[tokio::test]
async fn linking_moves_little_for_each_contact_and_a_change_only_itself() {
    assert_the_state_scales(200).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn linking_moves_little_for_each_of_ten_thousand_contacts() {
    assert_the_state_scales(10_000).await;
}

#[tokio::test]
async fn what_only_a_new_device_was_told_reaches_the_others_once_the_teller_is_gone() {
    let host = host().await;
    let (phone, laptop, _) = two_devices(&host).await;
    phone.block("bob").await.unwrap();
    let tablet = link(&host, "tablet", &phone).await;
    tablet.unlink(phone.address().device).await.unwrap();
    for device in [&tablet, &laptop] {
        device.sync().await.unwrap();
    }
    assert!(contact(&laptop, "bob").await.blocked);
}
