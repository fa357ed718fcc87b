//! What each side is told is true.

use kwaay_client::{Error, MAX_BODY, State};
use kwaay_proto::payload::Content;
use kwaay_proto::{Payload, Text};
use kwaay_tests::DAY;
use prost::Message;

use crate::stage::*;

#[tokio::test]
async fn a_used_id_takes_no_other_body_after_its_receipt() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    user(&host, "carol", 1).await;
    alice.send_with_id("bob", "r", "one").await.unwrap();
    assert_eq!(read(&bob).await, ["alice: one"]);
    next_day(&host, &[&alice]).await;

    let alice = host.device("alice").open().await.unwrap();
    for (to, body) in [("bob", "two"), ("bob", ""), ("carol", "one")] {
        let again = alice.send_with_id(to, "r", body).await;
        assert!(matches!(again, Err(Error::IdInUse(_))), "{again:?}");
    }
    assert_eq!(alice.send_with_id("bob", "r", "one").await.unwrap().state, State::Delivered);
    assert_eq!(read(&bob).await, NOTHING);
}

#[tokio::test]
async fn an_id_that_the_library_chose_takes_no_other_body_either() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let id = alice.send("bob", "one").await.unwrap().id;
    settle(&[&bob, &alice]).await;
    let again = alice.send_with_id("bob", id.as_str(), "two").await;
    assert!(matches!(again, Err(Error::IdInUse(_))), "{again:?}");
}

#[tokio::test]
async fn a_message_that_still_arrives_after_a_block_has_not_failed() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    alice.send_with_id("bob", "m", "x").await.unwrap();
    alice.block("bob").await.unwrap();
    assert_eq!(read(&bob).await, ["alice: x"]);
    assert_eq!(state(&alice, "m").await, State::Unconfirmed);
}

#[tokio::test]
async fn a_message_whose_answer_was_lost_has_not_failed_when_its_contact_is_forgotten() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("post", Fault::LoseAnswer);
    alice.send_with_id("bob", "m", "x").await.unwrap();
    alice.forget("bob").await.unwrap();
    assert_eq!(read(&bob).await, ["alice: x"]);
    assert_eq!(state(&alice, "m").await, State::Unconfirmed);
}

#[tokio::test]
async fn a_message_that_was_read_has_not_failed_when_its_recipient_is_deleted() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let (bob, tap) = tapped(&host, "bob").await;
    alice.send_with_id("bob", "m", "x").await.unwrap();
    tap.set("post", Fault::LoseRequest);
    bob.sync().await.unwrap_err();
    assert_eq!(bob.peek().await.unwrap().len(), 1);
    bob.delete_account().await.unwrap();
    next_day(&host, &[&alice]).await;
    assert_eq!(state(&alice, "m").await, State::Unconfirmed);
}

#[tokio::test]
async fn a_message_whose_answer_was_lost_has_not_failed_when_it_expires() {
    let host = host().await;
    pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("post", Fault::LoseAnswer);
    alice.send_with_id("bob", "m", "x").await.unwrap();
    tap.clear();
    host.pass(31 * DAY).await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(state(&alice, "m").await, State::Unconfirmed);
}

#[tokio::test]
async fn forgetting_a_contact_does_not_unblock_it() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    bob.block("alice").await.unwrap();
    bob.forget("alice").await.unwrap();
    alice.send("bob", "again").await.unwrap();
    next_day(&host, &[&bob, &alice]).await;
    assert_eq!(read(&bob).await, NOTHING);
    assert!(matches!(bob.send("alice", "x").await, Err(Error::Blocked(_))));
}

/// Each plaintext raises one event, and is neither shown nor in the way of the next message.
async fn assert_reported(plaintexts: impl IntoIterator<Item = Vec<u8>>) {
    let host = host().await;
    let (bob, mut carol) = (user(&host, "bob", 1).await, puppet(&host, "carol").await);
    let mut session = carol.greet(bob.address(), "hi", host.now()).await.unwrap();
    let (_, recipient) = carol.look_up(bob.address()).await.unwrap();
    assert_eq!(read(&bob).await, ["carol: hi"]);
    for (case, plaintext) in plaintexts.into_iter().enumerate() {
        let bad = session.encrypt(&plaintext, host.now(), &mut rand::rng()).unwrap();
        let good = carol.encrypt(&mut session, bob.address(), &format!("n{case}"), host.now());
        let letters = vec![(vec![], bad), (vec![], good.unwrap())];
        carol.post_all(recipient.clone(), letters).await.unwrap();
        assert!(read(&bob).await == [format!("carol: n{case}")], "case {case}");
        let events = format!("{:?}", bob.events().await.unwrap());
        assert!(events.starts_with("[Malformed(") && events.contains("carol"), "{case}: {events}");
        bob.dismiss_all().await.unwrap();
    }
}

fn text(id: &str, to: &str, length: usize) -> Vec<u8> {
    let body = vec![b'x'; length].into();
    let text = Text { id: id.into(), to: to.into(), body, ..Text::default() };
    Payload { content: Some(Content::Text(text)), ..Payload::default() }.encode_to_vec()
}

#[tokio::test]
async fn a_malformed_text_is_reported_to_the_receiving_app() {
    let ids = ["a b", "", " a", &"a".repeat(65)].map(|id| text(id, "bob", 1));
    assert_reported(ids.into_iter().chain([text("a", "", 1), vec![0xff; 9]])).await;
}

#[tokio::test]
async fn a_body_over_the_limit_is_reported_and_not_shown() {
    assert_reported([text("a", "bob", MAX_BODY + 1)]).await;
}
