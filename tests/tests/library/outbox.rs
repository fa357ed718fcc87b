use std::time::Duration;

use kwaay_client::{Error, Event, MAX_BODY, State, Suite};
use kwaay_proto::Code;
use kwaay_tests::{DAY, Host};
use tokio::time::timeout;

use crate::support::*;

#[tokio::test]
async fn a_message_goes_from_queued_to_sent_to_delivered() {
    let host = host().await;
    let bob = user(&host, "bob", 1).await;
    user(&host, "alice", 1).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("", Fault::LoseRequest);
    let queued = alice.send_with_id(" Bob ", "m", "hi").await.unwrap();
    assert_eq!((queued.state, queued.cause.as_deref()), (State::Queued, Some("lost")));
    tap.clear();
    alice.sync().await.unwrap();
    assert_eq!(state(&alice, "m").await, State::Sent);
    bob.sync().await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(alice.send_with_id("bob", "m", "hi").await.unwrap().state, State::Delivered);
    assert_eq!(read(&bob).await, ["alice: hi"]);
}

#[tokio::test]
async fn what_cannot_be_sent_queues_nothing() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    host.device("carol").suite(Suite::Pq512).register("carol").await.unwrap();
    alice.send_with_id("bob", "m", "one").await.unwrap();
    assert!(matches!(alice.send("nobody", "").await, Err(Error::UnknownAccount(_))));
    assert!(matches!(alice.send("no body", "").await, Err(Error::Name(_))));
    assert!(matches!(alice.send("carol", "").await, Err(Error::SuiteMismatch { .. })));
    assert!(matches!(alice.send("bob", vec![0; MAX_BODY + 1]).await, Err(Error::TooLarge)));
    assert!(matches!(alice.send_with_id("bob", "a\nb", "").await, Err(Error::BadId)));
    assert!(matches!(alice.send_with_id("bob", "m", "two").await, Err(Error::IdInUse(_))));
    assert!(matches!(alice.send_with_id("alice", "m", "one").await, Err(Error::IdInUse(_))));
    assert_eq!(alice.status().await.unwrap().undelivered.len(), 1);
}

#[tokio::test]
async fn the_largest_and_the_empty_message_arrive_in_every_suite() {
    for suite in Suite::ALL {
        let host = host().await;
        let to = "b".repeat(64);
        let alice = host.device("alice").suite(suite).register(&"a".repeat(64)).await.unwrap();
        let bob = host.device("bob").suite(suite).register(&to).await.unwrap();
        let large: Vec<u8> = (0..MAX_BODY).map(|index| (index % 251) as u8).collect();
        alice.send_with_id(&to, &"i".repeat(64), &large).await.unwrap();
        alice.send(&to, "").await.unwrap();
        let unread = bob.receive().await.unwrap();
        assert!(unread.len() == 2 && unread[0].body == large && unread[1].body.is_empty());
    }
}

#[tokio::test]
async fn a_final_refusal_fails_one_message_and_later_ones_go_on() {
    let host = Host::with_limits(0, |limits| limits.envelope_bytes = 50_000).await.unwrap();
    let bob = user(&host, "bob", 4).await;
    user(&host, "alice", 1).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("", Fault::LoseRequest);
    alice.send_with_id("bob", "large", vec![0; 300_000]).await.unwrap();
    alice.send_with_id("nobody", "astray", "").await.unwrap();
    tap.clear();
    assert_eq!(alice.send("bob", "small").await.unwrap().state, State::Sent);
    assert_eq!(read(&bob).await, ["alice: small"]);

    let events = alice.events().await.unwrap();
    let [Event::Undelivered(large), Event::Undelivered(astray)] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!((large.state, astray.state), (State::Failed, State::Failed));
    assert!(astray.cause.as_ref().unwrap().contains("no account nobody"));
    assert!(alice.dismiss("large").await.unwrap());
    assert_eq!(alice.events().await.unwrap(), events[1..]);
}

#[tokio::test]
async fn a_message_is_unconfirmed_after_30_days_unless_its_receipt_is_waiting() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    alice.send_with_id("bob", "read", "").await.unwrap();
    host.pass(20 * DAY).await.unwrap();
    bob.sync().await.unwrap();
    user(&host, "carol", 1).await;
    host.pass(11 * DAY).await.unwrap();
    alice.send_with_id("carol", "unread", "").await.unwrap();
    assert_eq!(state(&alice, "read").await, State::Delivered);

    host.pass(30 * DAY).await.unwrap();
    alice.sync().await.unwrap();
    let unconfirmed = alice.outgoing("unread").await.unwrap().unwrap();
    assert_eq!(unconfirmed.state, State::Unconfirmed);
    assert_eq!(alice.events().await.unwrap(), [Event::Undelivered(unconfirmed)]);
}

#[tokio::test]
async fn one_full_mailbox_delays_nobody_else() {
    let host = Host::with_limits(0, |limits| limits.mailbox_bytes = 800_000).await.unwrap();
    let ((alice, bob), carol) = (pair(&host).await, user(&host, "carol", 1).await);
    let text = "x".repeat(60_000);
    assert_eq!(alice.send("bob", &text).await.unwrap().state, State::Sent);
    assert_eq!(alice.send("bob", &text).await.unwrap().state, State::Queued);
    assert_eq!(alice.send("bob", "last").await.unwrap().state, State::Queued);
    alice.send("carol", "hi").await.unwrap();
    assert_eq!((read(&carol).await.len(), read(&bob).await.len()), (1, 1));

    host.pass(3600).await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, [format!("alice: {text}"), "alice: last".into()]);
}

#[tokio::test]
async fn the_server_is_left_alone_for_as_long_as_it_asks() {
    let host = host().await;
    pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("", Fault::Refuse(Code::RateLimited, 30));
    assert!(matches!(alice.sync().await, Err(Error::Busy { seconds: 30, .. })));
    tap.clear();
    host.pass(29).await.unwrap();
    assert_eq!((alice.send("bob", "hi").await.unwrap().state, tap.count("")), (State::Queued, 1));
    host.pass(1).await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(tap.count("post"), 1);
}

#[tokio::test]
async fn fetching_pauses_while_the_inbox_is_full() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let bob = host.device("bob").inbox_limit(1).open().await.unwrap();
    for text in ["one", "two"] {
        alice.send("bob", text).await.unwrap();
        bob.sync().await.unwrap();
    }
    assert_eq!(bob.events().await.unwrap(), [Event::InboxFull]);
    assert_eq!([read(&bob).await, read(&bob).await], [["alice: one"], ["alice: two"]]);
}

#[tokio::test]
async fn messages_come_again_until_they_are_marked_read() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    alice.send("bob", "one").await.unwrap();
    alice.send("bob", "two").await.unwrap();
    let first = bob.receive().await.unwrap();
    assert!(matches!(bob.unread().await, Err(Error::AlreadyReading)));
    let other_process = host.device("bob").open().await.unwrap();
    assert!(timeout(Duration::from_millis(50), other_process.unread()).await.is_err());

    let seen = first.to_vec();
    drop(first);
    let again = other_process.unread().await.unwrap();
    assert_eq!(*again, seen);
    again.mark_first_read(1).await.unwrap();
    assert_eq!(read(&bob).await, ["alice: two"]);
}

#[tokio::test]
async fn waiting_ends_with_mail_and_blocks_nothing() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    assert!(timeout(Duration::from_millis(50), bob.wait()).await.is_err());
    let (waited, ()) = tokio::join!(bob.wait(), async {
        bob.send("bob", "to self").await.unwrap();
        alice.send("bob", "hi").await.unwrap();
    });
    waited.unwrap();
    assert_eq!(read(&bob).await, ["bob: to self", "alice: hi"]);
}

#[tokio::test]
async fn messages_can_be_marked_read_in_any_order() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    for text in ["one", "two", "three"] {
        alice.send("bob", text).await.unwrap();
    }
    bob.sync().await.unwrap();
    let second = (alice.address().clone(), bob.peek().await.unwrap().remove(1).id);
    bob.mark_read(vec![second.clone(), second]).await.unwrap();
    assert_eq!(read(&bob).await, ["alice: one", "alice: three"]);
}
