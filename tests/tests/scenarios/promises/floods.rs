//! A flood costs only its source.

use kwaay_client::{MAX_BODY, State};
use kwaay_core::MAX_JUMP;
use kwaay_tests::Host;

use crate::stage::*;

#[tokio::test]
async fn held_messages_do_not_fill_the_inbox() {
    let host = host().await;
    let ((alice, _), carol) = (pair(&host).await, user(&host, "carol", 1).await);
    let bob = host.device("bob").inbox_limit(200_000).open().await.unwrap();
    let impostor = take_name(&host, "impostor", &alice).await;
    for _ in 0..3 {
        impostor.send("bob", vec![0; 100_000]).await.unwrap();
    }
    assert_eq!(read(&bob).await, NOTHING);
    carol.send("bob", "still there?").await.unwrap();
    assert_eq!(read(&bob).await, ["carol: still there?"]);
}

#[tokio::test]
async fn one_account_has_only_so_much_held() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let impostor = take_name(&host, "impostor", &alice).await;
    for _ in 0..18 {
        impostor.send("bob", vec![0; MAX_BODY]).await.unwrap();
        bob.sync().await.unwrap();
    }
    assert_eq!(read(&bob).await, NOTHING);
    assert_eq!(bob.verify("alice").await.unwrap().held, 16);
}

#[tokio::test]
async fn one_account_can_have_only_so_many_keys_skipped() {
    let host = host().await;
    let ((alice, bob), mut mallory) = (pair(&host).await, puppet(&host, "mallory").await);
    let (to, now) = (bob.address(), host.now());
    let mut session = mallory.greet(to, "hi", now).await.unwrap();
    let (recipient, mut rng) = (mallory.look_up(to).await.unwrap().1, rand::rng());
    for text in ["one", "two", "three"] {
        for _ in 0..MAX_JUMP * 7 / 10 {
            session.encrypt(&[], now, &mut rng).unwrap();
        }
        let message = mallory.encrypt(&mut session, to, text, now).unwrap();
        mallory.post(recipient.clone(), vec![], message).await.unwrap();
    }
    alice.send("bob", "mine").await.unwrap();
    assert_eq!(read(&bob).await, ["mallory: hi", "mallory: one", "mallory: two", "alice: mine"]);
}

#[tokio::test]
async fn eight_accounts_cannot_close_a_mailbox_to_everyone_else() {
    let host = Host::with_limits(0, |limits| limits.mailbox_bytes = 2 << 20).await.unwrap();
    let (alice, bob) = pair(&host).await;
    for flooder in 0..8 {
        let mut mallory = puppet(&host, &format!("mallory{flooder}")).await;
        let (_, recipient) = mallory.look_up(bob.address()).await.unwrap();
        for size in [32 << 10, 4 << 10] {
            while mallory.post(recipient.clone(), vec![], vec![1; size]).await.is_ok() {}
        }
    }
    let long = "x".repeat(100_000);
    for text in ["short", &long] {
        assert_eq!(alice.send("bob", text).await.unwrap().state, State::Sent);
    }
    assert_eq!(read(&bob).await.len(), 2);
}
