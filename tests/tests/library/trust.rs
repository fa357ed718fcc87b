use std::sync::Arc;

use kwaay_client::{Client, Error, Event, State};
use kwaay_proto::Page;
use kwaay_tests::{DAY, Host};

use crate::support::*;

async fn register_anew(host: &Arc<Host>, old: &Client) -> Client {
    old.delete_account().await.unwrap();
    host.device("anew").register(old.name().as_str()).await.unwrap()
}

async fn accept(client: &Client, name: &str) {
    let number = client.verify(name).await.unwrap().safety_number.unwrap();
    client.accept(name, &number.to_string()).await.unwrap();
}

#[tokio::test]
async fn nothing_is_sent_or_resent_to_a_new_identity_until_it_is_accepted() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let old = alice.verify("bob").await.unwrap().safety_number.unwrap();
    assert_eq!(bob.verify("alice").await.unwrap().safety_number, Some(old));
    alice.send("bob", "unconfirmed").await.unwrap();
    let bob = register_anew(&host, &bob).await;

    let stopped = alice.send("bob", "stopped").await.unwrap();
    assert!(stopped.state == State::Queued && stopped.cause.unwrap().contains("has changed"));
    host.pass(2 * DAY).await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, NOTHING);
    let events = alice.events().await.unwrap();
    let [Event::IdentityChanged(contact)] = &events[..] else { panic!("{events:?}") };
    assert_eq!(contact.safety_number, bob.verify("alice").await.unwrap().safety_number);

    assert!(matches!(
        alice.accept("bob", &old.to_string()).await,
        Err(Error::WrongSafetyNumber(_))
    ));
    accept(&alice, "bob").await;
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, ["alice: stopped"]);
}

#[tokio::test]
async fn a_new_identitys_messages_are_held_without_a_receipt() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let alice = register_anew(&host, &alice).await;
    alice.send_with_id("bob", "m", "it is me").await.unwrap();
    for _ in 0..2 {
        assert_eq!(read(&bob).await, NOTHING);
        host.pass(DAY).await.unwrap();
        alice.sync().await.unwrap();
        assert_eq!(state(&alice, "m").await, State::Sent);
    }
    assert_eq!(bob.verify("alice").await.unwrap().held, 1);
    accept(&bob, "alice").await;
    assert_eq!(read(&bob).await, ["alice: it is me"]);
    alice.sync().await.unwrap();
    assert_eq!(state(&alice, "m").await, State::Delivered);
}

#[tokio::test]
async fn a_held_message_that_was_dropped_is_never_confirmed_unseen() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let alice = register_anew(&host, &alice).await;
    alice.send("bob", "held").await.unwrap();
    bob.sync().await.unwrap();
    bob.forget("alice").await.unwrap();
    assert_eq!((read(&bob).await, bob.contacts().await.unwrap()), (vec![], vec![]));

    host.pass(DAY).await.unwrap();
    for client in [&alice, &bob, &alice] {
        client.sync().await.unwrap();
    }
    assert_eq!(read(&bob).await, ["alice: held"]);
}

#[tokio::test]
async fn a_blocked_account_gets_no_answer_and_spoils_nothing() {
    let host = host().await;
    let (alice, bob) = (user(&host, "alice", 0).await, user(&host, "bob", 0).await);
    for name in ["alice", "mallory"] {
        bob.block(name).await.unwrap();
    }
    alice.send_with_id("bob", "m", "hi").await.unwrap();
    puppet(&host, "mallory").await.spoil(bob.address(), host.now()).await.unwrap();
    assert_eq!(bob.sync().await.unwrap(), Default::default());
    assert!(matches!(bob.send("alice", "").await, Err(Error::Blocked(_))));
    assert!(matches!(bob.block("bob").await, Err(Error::OwnAccount)));
    alice.sync().await.unwrap();
    assert_eq!((read(&bob).await, state(&alice, "m").await), (vec![], State::Sent));

    bob.unblock("alice").await.unwrap();
    host.pass(DAY).await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, ["alice: hi"]);
}

#[tokio::test]
async fn a_server_that_relabels_the_sender_gets_the_message_refused() {
    let host = host().await;
    let ((alice, _), carol) = (pair(&host).await, user(&host, "carol", 1).await);
    user(&host, "dave", 1).await;
    let (bob, tap) = tapped(&host, "bob").await;
    alice.send("bob", "on a session").await.unwrap();
    carol.send("bob", "with a handshake").await.unwrap();
    tap.set(
        "fetch",
        rewrite(|page: &mut Page| {
            page.deliveries
                .iter_mut()
                .for_each(|mail| mail.id.as_mut().unwrap().sender = "dave/1".into());
        }),
    );
    assert_eq!(read(&bob).await, NOTHING);
    tap.clear();
    assert_eq!(read(&bob).await, ["alice: on a session", "carol: with a handshake"]);
}

#[tokio::test]
async fn a_damaged_envelope_is_refused_and_its_message_still_arrives() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let (bob, tap) = tapped(&host, "bob").await;
    for position in [0, 1, 4, 7, 12, 30, 60, 110] {
        alice.send("bob", "whole").await.unwrap();
        let damage = move |page: &mut Page| {
            for mail in &mut page.deliveries {
                let mut bytes = mail.envelope.to_vec();
                bytes[position] ^= 0x41;
                mail.envelope = bytes.into();
            }
        };
        tap.set("fetch", rewrite(damage));
        assert_eq!(read(&bob).await, NOTHING, "{position}");
        tap.clear();
        host.pass(DAY).await.unwrap();
        alice.sync().await.unwrap();
        assert_eq!(read(&bob).await, ["alice: whole"], "{position}");
    }
}
