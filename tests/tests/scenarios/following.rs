//! Devices that stay online.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kwaay_client::{Answer, Cause, Connection, Error, Event, Removed, State, Update};

use crate::tools::*;

fn has_tick(state: State) -> impl Fn(&Update) -> bool {
    move |update| update.ticks.iter().any(|tick| tick.state == state)
}

fn has_mail(update: &Update) -> bool {
    !update.messages.is_empty()
}

#[tokio::test]
async fn a_message_and_its_receipt_take_four_requests_at_most() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    settle(&[&alice, &bob]).await;
    let tap = Tap::new(&host);
    let alice = open_via(&host, "alice", tap.clone()).await;
    let bob = open_via(&host, "bob", tap.clone()).await;
    let (mut hers, mut his) = (alice.follow().await.unwrap(), bob.follow().await.unwrap());
    let calls = during(&tap, async {
        for _ in 0..10 {
            alice.send("bob", "see you at noon").await.unwrap();
            follow_until(&bob, &mut his, has_mail).await;
            follow_until(&alice, &mut hers, has_tick(State::Delivered)).await;
        }
    })
    .await;
    println!("ten messages take {} requests of {} bytes", calls.len(), bytes(&calls));
    assert!(calls.len() <= 40 && bytes(&calls) <= 15_000, "{:?}", names(&calls));
}

#[tokio::test]
async fn every_device_gets_each_tick_in_order() {
    let host = host().await;
    let (phone, bob) = pair(&host).await;
    let laptop = link(&host, "laptop", &phone).await;
    let mut followers = [phone.follow().await.unwrap(), laptop.follow().await.unwrap()];
    let id = phone.send("bob", "x").await.unwrap().id;
    for state in [State::Sent, State::Delivered] {
        for (client, follower) in [&phone, &laptop].into_iter().zip(&mut followers) {
            let ticks = follow_until(client, follower, has_tick(state)).await.ticks;
            let seen: Vec<_> = ticks.iter().map(|it| (&it.id, it.to.as_str(), it.state)).collect();
            assert_eq!(seen, [(&id, "bob", state)]);
        }
        bob.sync().await.unwrap();
    }
}

#[tokio::test]
async fn a_deleted_recipient_is_reported_once_and_with_its_cause() {
    let host = host().await;
    let ((alice, bob), carol) = (pair(&host).await, user(&host, "carol", 1).await);
    let mut follower = alice.follow().await.unwrap();
    alice.send("bob", "x").await.unwrap();
    bob.delete_account().await.unwrap();
    let mut events = follow_until(&alice, &mut follower, |it| !it.events.is_empty()).await.events;
    carol.send("alice", "later").await.unwrap();
    events.extend(follow_until(&alice, &mut follower, has_mail).await.events);

    let [Event::Undelivered(ended)] = &events[..] else { panic!("{events:?}") };
    assert_eq!((ended.state, ended.reason), (State::Unconfirmed, Some(Cause::AccountDeleted)));
}

#[tokio::test]
async fn following_outlasts_empty_answers_and_says_when_the_server_is_back() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let (bob, tap) = tapped(&host, "bob").await;
    alice.send("bob", "x").await.unwrap();
    tap.set("", Fault::Rewrite(Arc::new(|answer| *answer = Answer::default())));
    let mut follower = bob.follow().await.unwrap();
    follow_until(&bob, &mut follower, |it| matches!(it.connection, Some(Connection::Lost(_))))
        .await;
    tap.clear();
    let is_back = |it: &Update| has_mail(it) && matches!(it.connection, Some(Connection::Back));
    follow_until(&bob, &mut follower, is_back).await;
}

#[tokio::test]
async fn following_outlasts_a_sleep_of_13_hours_with_an_answer_buffered() {
    let host = host().await;
    let ((alice, _), slept) = (pair(&host).await, Arc::new(AtomicBool::new(false)));
    let sleeps = front(&host, move |call| {
        let is_first = call.name == "wait" && !slept.swap(true, Relaxed);
        async move {
            let answer = call.pass().await;
            call.host.pass(if is_first { 13 * 60 * 60 } else { 0 }).await.unwrap();
            answer
        }
    });
    let bob = open_via(&host, "bob", sleeps).await;
    let mut follower = bob.follow().await.unwrap();
    for text in ["before", "after"] {
        alice.send("bob", text).await.unwrap();
        let update = follow_until(&bob, &mut follower, has_mail).await;
        assert!(update.messages[0].text() == Some(text) && update.connection.is_none());
    }
}

#[tokio::test]
async fn following_ends_with_the_true_cause_when_the_device_is_removed() {
    let host = host().await;
    let phone = user(&host, "alice", 1).await;
    let laptop = link(&host, "laptop", &phone).await;
    let mut follower = laptop.follow().await.unwrap();
    phone.unlink(laptop.address().device).await.unwrap();
    let error = loop {
        if let Err(error) = soon(follower.next()).await {
            break error;
        }
    };
    assert!(matches!(error, Error::Removed(Removed::Unlinked)), "{error:?}");
}
