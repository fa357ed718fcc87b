//! Ephemeral messages.

use kwaay_client::{Draft, Error, InputError, State};

use crate::tools::*;

fn typing(to: &str) -> Draft {
    Draft::to(to).content_type("typing")
}

#[tokio::test]
async fn a_signal_reaches_a_follower_with_no_entry_receipt_or_copy() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    link(&host, "laptop", &alice).await;
    let ((alice, to_alice), (laptop, to_laptop)) =
        (tapped(&host, "alice").await, tapped(&host, "laptop").await);
    settle(&[&alice, &laptop]).await;
    let mut follower = bob.follow().await.unwrap();
    assert_eq!(alice.signal(typing("bob").id("s")).await.unwrap(), 1);

    let update = follow_until(&bob, &mut follower, |it| !it.signals.is_empty()).await;
    let [signal] = &update.signals[..] else { panic!("{update:?}") };
    assert_eq!((signal.from.as_str(), signal.content_type.as_deref()), ("alice", Some("typing")));
    drop(follower);
    assert!(update.messages.is_empty() && read(&bob).await.is_empty());
    assert_eq!(alice.outgoing("s").await.unwrap(), None);
    assert_eq!([withhold(&host, &to_alice).await, withhold(&host, &to_laptop).await], [[], []]);
}

#[tokio::test]
async fn a_signal_starts_no_session_and_is_small() {
    let host = host().await;
    pair(&host).await;
    user(&host, "carol", 1).await;
    let (alice, tap) = tapped(&host, "alice").await;
    assert_eq!(alice.signal(typing("carol")).await.unwrap(), 0);
    for draft in [typing("bob").body(vec![0; 4097]), typing("bob").attach("file")] {
        assert!(matches!(alice.signal(draft).await, Err(Error::Input(InputError::Signal))));
    }
    assert!(tap.calls().is_empty());
}

#[tokio::test]
async fn losing_a_thousand_signals_harms_no_session() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let (bob, tap) = tapped(&host, "bob").await;
    bob.sync().await.unwrap();
    for _ in 0..1000 {
        assert_eq!(alice.signal(typing("bob")).await.unwrap(), 1);
    }
    host.pass(60).await.unwrap();
    assert_eq!(withhold(&host, &tap).await, []);

    alice.send_with_id("bob", "m", "x").await.unwrap();
    assert_eq!(bob.sync().await.unwrap(), Default::default());
    assert_eq!(read(&bob).await, ["alice: x"]);
    alice.sync().await.unwrap();
    assert_eq!(state(&alice, "m").await, State::Delivered);
}
