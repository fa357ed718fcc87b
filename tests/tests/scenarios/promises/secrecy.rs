//! What a server learns from mail, and what it can open later with a stolen store.
//!
//! The device itself stands for the thief: if it answers an envelope with a reset, it had no key.

use std::sync::Arc;

use kwaay_client::Client;
use kwaay_core::Session;
use kwaay_proto::envelope::Content;
use kwaay_proto::{Delivery, ENVELOPE_VERSION, Envelope, LetterId, Reset};
use kwaay_tests::{DAY, Host};
use prost::Message;

use crate::stage::*;

/// A reset in Bob's name for the session of `mail`, which any server can make.
async fn forged_reset(host: &Arc<Host>, bob: &Client, mail: &Delivery) -> Delivery {
    let server = puppet(host, "server").await;
    let prekey = server.claim(&server.look_up(bob.address()).await.unwrap().1).await.unwrap();
    let content = Envelope::decode(mail.envelope.clone()).unwrap().content;
    let Some(Content::Ciphertext(ciphertext)) = content else { panic!("{content:?}") };
    let session_id = Session::id_of(&ciphertext.message).unwrap().to_vec().into();
    let content = Some(Content::Reset(Reset { session_id, prekey: prekey.to_bytes().into() }));
    Delivery {
        id: Some(LetterId { sender: bob.address().to_string(), id: vec![0; 16].into() }),
        envelope: Envelope { version: ENVELOPE_VERSION, content }.encode_to_vec().into(),
        ..Delivery::default()
    }
}

/// The server holds back Alice's next message, and has her send it again on a new session.
async fn assert_a_withheld_copy_no_longer_opens(host: &Arc<Host>) {
    let ((alice, to_alice), (bob, to_bob)) =
        (tapped(host, "alice").await, tapped(host, "bob").await);
    bob.sync().await.unwrap();
    alice.send("bob", "secret").await.unwrap();
    let withheld = withhold(host, &to_bob).await;
    slip_in(&to_alice, vec![forged_reset(host, &bob, &withheld[0]).await]);
    settle(&[&alice, &bob]).await;
    assert_eq!(read(&bob).await, ["alice: secret"]);

    slip_in(&to_bob, withheld);
    let report = bob.sync().await.unwrap();
    assert_eq!((report.batches.len(), report.resets), (0, 1));
}

#[tokio::test]
async fn a_forged_reset_ends_the_receivers_half_of_the_session_too() {
    let host = host().await;
    pair(&host).await;
    assert_a_withheld_copy_no_longer_opens(&host).await;
}

#[tokio::test]
async fn a_forged_reset_ends_the_prekey_of_a_withheld_handshake() {
    let host = host().await;
    user(&host, "alice", 1).await;
    user(&host, "bob", 3).await;
    assert_a_withheld_copy_no_longer_opens(&host).await;
}

/// Whether Bob opens a message that was held back for `days`, while a later one reached him on the
/// same session or on a new one.
async fn opens_after(days: i64, on_a_new_session: bool) -> bool {
    let host = host().await;
    let (bob, mut carol) = (user(&host, "bob", 2).await, puppet(&host, "carol").await);
    let (to, recipient) = (bob.address(), carol.look_up(bob.address()).await.unwrap().1);
    let mut session = carol.greet(to, "first", host.now()).await.unwrap();
    let withheld = carol.encrypt(&mut session, to, "withheld", host.now()).unwrap();
    if on_a_new_session {
        carol.greet(to, "later", host.now()).await.unwrap();
    } else {
        let later = carol.encrypt(&mut session, to, "later", host.now()).unwrap();
        carol.post(recipient.clone(), vec![], later).await.unwrap();
    }
    assert_eq!(read(&bob).await, ["carol: first", "carol: later"]);

    host.pass(days * DAY).await.unwrap();
    bob.sync().await.unwrap();
    carol.post(recipient, vec![], withheld).await.unwrap();
    read(&bob).await == ["carol: withheld"]
}

#[tokio::test]
async fn a_superseded_session_lasts_as_long_as_mail_does() {
    assert_eq!([opens_after(29, true).await, opens_after(31, true).await], [true, false]);
}

#[tokio::test]
async fn a_skipped_key_lasts_as_long_as_mail_does() {
    assert_eq!([opens_after(29, false).await, opens_after(31, false).await], [true, false]);
}

#[tokio::test]
async fn the_server_sees_only_the_bucket_of_a_length() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let (bob, tap) = tapped(&host, "bob").await;
    bob.sync().await.unwrap();
    for lengths in
        [[0, 2, 80], [600, 630, 660], [20_000, 20_050, 20_100], [500_000, 501_000, 502_000]]
    {
        for length in lengths {
            alice.send("bob", vec![0; length]).await.unwrap();
        }
        let seen: Vec<_> = withhold(&host, &tap).await.iter().map(Message::encoded_len).collect();
        assert_eq!(seen, [seen[0]; 3], "{lengths:?}");
        assert!(lengths[0] < 20_000 || seen[0] <= lengths[0] * 112 / 100, "{seen:?}");
    }
}
