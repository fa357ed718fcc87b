//! A name that changes hands.

use std::sync::Arc;

use kwaay_client::{Client, Event, State};
use kwaay_tests::Host;

use crate::stage::*;

/// Someone else takes Bob's name and writes to Alice, who accepts. Gives what the newcomer reads.
async fn hand_over(host: &Arc<Host>, alice: &Client, bob: &Client) -> Vec<String> {
    let newcomer = take_name(host, "newcomer", bob).await;
    newcomer.send("alice", "it is me").await.unwrap();
    alice.sync().await.unwrap();
    accept(alice, "bob").await;
    next_day(host, &[alice, &newcomer]).await;
    assert_eq!(read(alice).await, ["bob: it is me"]);
    read(&newcomer).await
}

#[tokio::test]
async fn what_one_device_confirmed_never_goes_to_the_names_next_owner() {
    for reader in 0..2 {
        let host = host().await;
        let (alice, bob) = pair(&host).await;
        let devices = [link(&host, "laptop", &bob).await, bob];
        alice.send_with_id("bob", "m", "secret").await.unwrap();
        // The other is switched off.
        assert_eq!(read(&devices[reader]).await, ["alice: secret"]);
        alice.sync().await.unwrap();

        assert_eq!(hand_over(&host, &alice, &devices[reader]).await, NOTHING);
        assert_eq!(state(&alice, "m").await, State::Delivered);
    }
}

#[tokio::test]
async fn what_the_server_took_never_goes_to_the_names_next_owner() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    alice.send_with_id("bob", "m", "secret").await.unwrap();

    assert_eq!(hand_over(&host, &alice, &bob).await, NOTHING);
    assert_eq!(state(&alice, "m").await, State::Unconfirmed);
}

#[tokio::test]
async fn what_the_server_may_have_taken_never_goes_to_the_names_next_owner() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("post", Fault::LoseAnswer);
    assert_eq!(alice.send_with_id("bob", "m", "secret").await.unwrap().state, State::Queued);
    tap.clear();

    assert_eq!(hand_over(&host, &alice, &bob).await, NOTHING);
    assert_eq!(state(&alice, "m").await, State::Unconfirmed);
}

#[tokio::test]
async fn a_reset_does_not_send_old_mail_to_the_names_next_owner() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    alice.send("bob", "secret").await.unwrap();
    let newcomer = take_name(&host, "newcomer", &bob).await;
    alice.reset().await.unwrap();
    accept(&alice, "bob").await;
    alice.send("bob", "welcome").await.unwrap();
    next_day(&host, &[&alice, &newcomer]).await;
    assert_eq!(read(&newcomer).await, ["alice: welcome"]);
}

#[tokio::test]
async fn a_pending_identity_change_follows_the_name_to_its_present_owner() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let second = take_name(&host, "second", &bob).await;
    second.send("alice", "from the second").await.unwrap();
    alice.sync().await.unwrap();
    let dead = number(&alice, "bob").await;
    let third = take_name(&host, "third", &second).await;
    let true_number = number(&third, "alice").await;

    assert_eq!(number(&alice, "bob").await, true_number);
    let events = alice.events().await.unwrap();
    let [Event::IdentityChanged(contact)] = &events[..] else { panic!("{events:?}") };
    assert_eq!(contact.safety_number.unwrap().to_string(), true_number);
    alice.accept("bob", &dead).await.unwrap_err();
}

#[tokio::test]
async fn the_present_owners_number_is_accepted_and_releases_only_its_own_messages() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let second = take_name(&host, "second", &bob).await;
    second.send("alice", "from the second").await.unwrap();
    alice.sync().await.unwrap();
    let third = take_name(&host, "third", &second).await;

    alice.accept("bob", &number(&third, "alice").await).await.unwrap();
    third.send("alice", "from the third").await.unwrap();
    assert_eq!(read(&alice).await, ["bob: from the third"]);
    assert_eq!(alice.events().await.unwrap(), []);
}
