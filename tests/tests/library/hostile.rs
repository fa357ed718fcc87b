//! A server that lies, and peers and servers of a later version. None can make a sync run for ever,
//! ruin a store, or lose a message unnoticed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use kwaay_client::{Answer, Code, Error, Event, Refusal, State};
use kwaay_proto::{
    Delivery, Envelope, Letter, LetterId, Page, Post, Posted, Roster, Sealed, Verdict,
};
use prost::Message;

use crate::support::*;

fn answering(change: impl Fn(&mut Answer) + Send + Sync + 'static) -> Fault {
    Fault::Rewrite(Arc::new(change))
}

#[tokio::test]
async fn a_sync_ends_though_the_server_refuses_every_second_envelope() {
    let host = host().await;
    pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("", Fault::LoseRequest);
    for text in ["one", "two"] {
        alice.send("bob", text).await.unwrap();
    }
    let posts = AtomicUsize::new(0);
    let every_second = move |posted: &mut Posted| {
        assert!(posts.fetch_add(1, Relaxed) < 100, "the sync does not end");
        let refusal = Some(Refusal { code: Code::Invalid.into(), ..Refusal::default() });
        posted.verdicts = vec![Verdict { accepted: 1, refusal, ..Verdict::default() }];
    };
    tap.set("post", rewrite(every_second));
    alice.sync().await.unwrap();
    assert!(tap.count("introduce") >= 4);
}

#[tokio::test]
async fn a_sync_ends_though_the_server_is_slower_than_every_backoff() {
    let host = host().await;
    pair(&host).await;
    // On this clock, a minute passes whenever it is read.
    let (tap, clock, minutes) = (Tap::new(&host), host.clock(0), AtomicU64::new(0));
    let slow = move || clock() + Duration::from_secs(60 * minutes.fetch_add(1, Relaxed));
    let alice = host.device("alice").transport(tap.clone()).clock(slow).open().await.unwrap();
    tap.set("post", Fault::Refuse(Code::MailboxFull, 0));
    alice.send("bob", "hi").await.unwrap();
    // Once for the message, and once with whatever else is due.
    assert_eq!(tap.count("post"), 2);
}

#[tokio::test]
async fn a_sync_ends_though_a_sealed_envelope_never_comes() {
    let host = host().await;
    user(&host, "bob", 0).await;
    user(&host, "alice", 0).await.send("bob", "hi").await.unwrap();
    let (bob, tap) = tapped(&host, "bob").await;
    let later = Arc::downgrade(&tap);
    let promise = move |sealed: &mut Sealed| {
        sealed.waiting.push(LetterId::default());
        let id = Some(LetterId { sender: "nobody".into(), ..LetterId::default() });
        let junk = Delivery { id, ..Delivery::default() };
        let endless =
            move |page: &mut Page| (page.deliveries, page.more) = (vec![junk.clone()], true);
        later.upgrade().unwrap().set("fetch", rewrite(endless));
    };
    tap.set("seal", rewrite(promise));
    assert_eq!(read(&bob).await, ["alice: hi"]);
    assert_eq!(tap.count("fetch"), 1 + 1024);
}

#[tokio::test]
async fn envelopes_that_wait_for_a_batch_count_against_the_inbox() {
    let host = host().await;
    user(&host, "bob", 0).await;
    let (alice, tap) = (user(&host, "alice", 0).await, Tap::new(&host));
    let bob = host.device("bob").transport(tap.clone()).inbox_limit(100_000).open().await.unwrap();
    tap.set("seal", Fault::LoseRequest);
    for _ in 0..3 {
        alice.send("bob", "x".repeat(100_000)).await.unwrap();
        bob.sync().await.unwrap_err();
    }
    assert_eq!(rows(&host, "bob", ["incoming"]), [1]);
    tap.clear();
    let mut arrived = 0;
    for _ in 0..3 {
        arrived += read(&bob).await.len();
    }
    assert_eq!(arrived, 3);
}

#[tokio::test]
async fn one_answer_cannot_fill_the_memory_or_ruin_the_store() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set(
        "lookup",
        rewrite(|roster: &mut Roster| roster.statements = vec![<_>::default(); 2000]),
    );
    assert!(alice.verify("bob").await.unwrap_err().to_string().contains("too many parts"));

    let refusal = Refusal {
        code: Code::Invalid.into(),
        message: "é".repeat(9999),
        retry_after: 0,
        ..Default::default()
    };
    tap.set("lookup", answering(move |answer| answer.refusal = Some(refusal.clone())));
    assert!(alice.verify("bob").await.unwrap_err().to_string().len() < 500);

    // The highest count that is believed, and then one more prekey spent.
    tap.set("fetch", answering(|answer| answer.spent = i64::MAX / 2));
    alice.sync().await.unwrap();
    tap.clear();
    assert_eq!(alice.send("bob", "still here").await.unwrap().state, State::Sent);
    assert_eq!(read(&bob).await, ["alice: still here"]);
}

#[tokio::test]
async fn a_refusal_with_an_unknown_code_holds_up_one_recipient_only() {
    let host = host().await;
    pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    let refusal =
        Refusal { code: 99, message: "not today".into(), retry_after: 60, ..Default::default() };
    tap.set("post", answering(move |answer| answer.refusal = Some(refusal.clone())));
    assert!(alice.send("bob", "hi").await.unwrap().cause.unwrap().contains("not today"));
    alice.sync().await.unwrap();
}

#[tokio::test]
async fn a_newer_envelope_is_refused_by_name_and_arrives_after_an_upgrade() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let envelope = Envelope { version: 2, content: None }.encode_to_vec();
    let (carol, (bob, tap)) = (puppet(&host, "carol").await, tapped(&host, "bob").await);
    let recipient = Some(carol.look_up(bob.address()).await.unwrap().1);
    let letters = vec![Letter {
        id: vec![0; 16].into(),
        envelope: envelope.clone().into(),
        ..Default::default()
    }];
    let refusal = carol.call(Post { recipient, letters, ..Default::default() }).await.unwrap_err();
    assert!(refusal.to_string().contains("format version 2"), "{refusal}");

    alice.send("bob", "hi").await.unwrap();
    let newer = move |page: &mut Page| page.deliveries[0].envelope = envelope.clone().into();
    tap.set("fetch", rewrite(newer));
    assert_eq!(read(&bob).await, NOTHING);
    assert_eq!(bob.events().await.unwrap(), [Event::NewerFormat(alice.name().clone())]);

    tap.clear();
    bob.dismiss_all().await.unwrap();
    host.pass(kwaay_tests::DAY).await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, ["alice: hi"]);
    assert_eq!(bob.events().await.unwrap(), []);
}

#[tokio::test]
async fn a_newer_payload_is_reported_and_its_repost_is_not_taken_for_a_duplicate()
-> Result<(), Error> {
    let host = host().await;
    let (bob, mut carol) = (user(&host, "bob", 1).await, puppet(&host, "carol").await);
    let mut session = carol.greet(bob.address(), "hi", host.now()).await.unwrap();
    let field_15 = [15 << 3 | 2, 0];
    let message = session.encrypt(&field_15, host.now(), &mut rand::rng()).unwrap();
    let (_, recipient) = carol.look_up(bob.address()).await.unwrap();
    for resets in [0, 1] {
        carol.post(recipient.clone(), vec![], message.clone()).await.unwrap();
        assert_eq!(bob.sync().await?.resets, resets);
        assert_eq!(bob.events().await?, [Event::NewerFormat("carol".parse()?)]);
    }
    Ok(())
}
