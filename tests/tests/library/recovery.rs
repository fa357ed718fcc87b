use std::fs;

use kwaay_client::{Error, Event, State};
use kwaay_core::{MAX_JUMP, PrekeyKind, SignedPrekey};
use kwaay_proto::envelope::Content;
use kwaay_proto::{Code, Envelope, Fetch, Reset};
use kwaay_tests::{Backup, DAY, Puppet, logs::logs};
use prost::Message;

use crate::support::*;

async fn resets(puppet: &Puppet) -> Vec<Reset> {
    let mail = puppet.call(Fetch { ..Default::default() }).await.unwrap().deliveries.into_iter();
    let content = mail.filter_map(|delivery| Envelope::decode(delivery.envelope).unwrap().content);
    content
        .filter_map(|content| if let Content::Reset(reset) = content { Some(reset) } else { None })
        .collect()
}

#[tokio::test]
async fn a_restored_device_notices_uses_no_old_secret_and_resumes() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let (carol, dave) = (user(&host, "carol", 1).await, user(&host, "dave", 1).await);
    drop(bob);
    let backup = Backup::of(&host.path("bob")).unwrap();
    let bob = host.device("bob").open().await.unwrap();
    carol.send("bob", "forgotten").await.unwrap();
    assert_eq!(read(&bob).await, ["carol: forgotten"]);
    carol.sync().await.unwrap();
    dave.send("bob", "to an old prekey").await.unwrap();
    alice.send("bob", "on an old session").await.unwrap();

    drop(bob);
    backup.restore_image().unwrap();
    let bob = host.device("bob").open().await.unwrap();
    let report = bob.sync().await.unwrap();
    assert_eq!((report.batches.len(), report.resets), (0, 2));
    assert_eq!(bob.events().await.unwrap(), [Event::Restored]);
    dave.sync().await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, ["dave: to an old prekey", "alice: on an old session"]);
    bob.dismiss_all().await.unwrap();
    assert_eq!(bob.events().await.unwrap(), []);
}

#[tokio::test]
async fn a_server_that_forgot_everything_is_reported_and_the_outbox_kept() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let number = alice.verify("bob").await.unwrap().safety_number;
    host.offline(|file| Ok(fs::remove_file(file)?)).await.unwrap();
    assert!(matches!(alice.sync().await, Err(Error::UnknownDevice)));
    assert_eq!(alice.send("bob", "kept").await.unwrap().state, State::Queued);

    user(&host, "bob", 2).await;
    user(&host, "alice", 2).await.sync().await.unwrap();
    assert_eq!(read(&bob).await, ["alice: kept"]);
    assert_eq!(alice.verify("bob").await.unwrap().safety_number, number);
}

#[tokio::test]
async fn what_a_restored_server_lost_is_posted_again_after_a_day() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let backup = host.offline(|file| Ok(fs::read(file)?)).await.unwrap();
    alice.send("bob", "again").await.unwrap();
    host.offline(|file| Ok(fs::write(file, backup)?)).await.unwrap();
    assert_eq!(read(&bob).await, NOTHING);
    host.pass(DAY).await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, ["alice: again"]);
}

#[tokio::test]
async fn a_gap_at_the_limit_decrypts_and_one_past_it_causes_a_single_reset() {
    let host = host().await;
    let (bob, mut alice) = (user(&host, "bob", 1).await, puppet(&host, "alice").await);
    let mut session = alice.greet(bob.address(), "first", host.now()).await.unwrap();
    let (_, recipient) = alice.look_up(bob.address()).await.unwrap();
    for (gap, text) in [(MAX_JUMP, "at"), (MAX_JUMP + 1, "past"), (0, "further"), (0, "yet")] {
        for _ in 0..gap {
            session.encrypt(b"", host.now(), &mut rand::rng()).unwrap();
        }
        let message = alice.encrypt(&mut session, bob.address(), text, host.now()).unwrap();
        alice.post(recipient.clone(), vec![], message).await.unwrap();
        bob.sync().await.unwrap();
    }
    assert_eq!(read(&bob).await, ["alice: first", "alice: at"]);
    let [reset] = &resets(&alice).await[..] else { panic!("not one reset") };
    assert_eq!(reset.session_id, session.id()[..]);
}

#[tokio::test]
async fn resets_carry_one_reserved_prekey_and_are_delayed_but_not_dropped() {
    let host = host().await;
    let (bob, mut noisy) = (user(&host, "bob", 1).await, puppet(&host, "noisy").await);
    let (_, recipient) = noisy.look_up(bob.address()).await.unwrap();
    for session in 0..20 {
        noisy.post(recipient.clone(), vec![], [&[1][..], &[session; 99]].concat()).await.unwrap();
    }
    assert_eq!(bob.sync().await.unwrap().resets, 16);
    host.pass(4 * 60).await.unwrap();
    assert_eq!(bob.sync().await.unwrap().resets, 4);
    let resets = resets(&noisy).await;
    assert!(resets.len() == 20 && resets.iter().all(|reset| reset.prekey == resets[0].prekey));

    // Whoever else has seen that prekey cannot spend it.
    let prekey = SignedPrekey::from_bytes(&resets[0].prekey).unwrap();
    assert_eq!(prekey.kind(), PrekeyKind::OneTime);
    puppet(&host, "thief")
        .await
        .spoil_prekey(recipient.clone(), prekey.id(), host.now())
        .await
        .unwrap();
    assert_eq!(bob.sync().await.unwrap().batches, []);
    noisy.spoil_prekey(recipient, prekey.id(), host.now()).await.unwrap();
    assert_eq!(bob.sync().await.unwrap().batches.len(), 1);
}

#[tokio::test]
async fn two_sides_that_start_at_once_get_everything_in_every_order() {
    let host = host().await;
    for order in 0..16 {
        let names = [format!("a{order}"), format!("b{order}")];
        let (mut sides, mut got) = (Vec::new(), [Vec::new(), Vec::new()]);
        for name in &names {
            user(&host, name, order % 2).await;
            sides.push(tapped(&host, name).await);
        }
        for (side, (client, tap)) in sides.iter().enumerate() {
            tap.set("post", Fault::LoseRequest);
            client.send(&names[1 - side], "first").await.unwrap();
            tap.clear();
        }
        let turns = (0..4).map(|step| order >> step & 1).chain([0, 1]);
        for (step, side) in turns.enumerate() {
            sides[side].0.send(&names[1 - side], step.to_string()).await.unwrap();
        }
        for side in [0, 1, 0, 1] {
            got[side].extend(read(&sides[side].0).await);
        }
        assert_eq!(got[0].len() + got[1].len(), 8, "{got:?}");
        for side in [0, 1] {
            assert!(got[side][0].ends_with("first") && got[side][1..].is_sorted(), "{got:?}");
            assert_eq!(sides[side].0.status().await.unwrap().undelivered, []);
        }
    }
}

#[tokio::test]
async fn logs_and_debug_output_hold_no_secret() {
    drop(logs());
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let (bob, tap) = tapped(&host, "bob").await;
    alice.send("bob", "a private matter").await.unwrap();
    let unread = bob.receive().await.unwrap();
    let key = kwaay_client::StoreKey::Passphrase("a private matter".into());
    let shown = format!("{bob:?} {unread:?} {key:?} {:?}", bob.status().await.unwrap());

    let logs = logs();
    assert!(unread.len() == 1 && logs.values.contains("opening a prekey"));
    for secret in [&b"a private matter"[..], &tap.token(), &[7; 32]] {
        let list = format!("{secret:?}");
        for form in
            [&hex::encode(secret), &list[1..list.len() - 1], &String::from_utf8_lossy(secret)]
        {
            assert!(logs.values.iter().chain([&shown]).all(|text| !text.contains(form)), "{form}");
        }
    }
}

#[test]
fn a_conversation_runs_on_small_stacks() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(256 << 10)
        .enable_time()
        .build();
    runtime.unwrap().block_on(async {
        let host = host().await;
        let (alice, bob) = pair(&host).await;
        bob.send("alice", "hi").await.unwrap();
        assert_eq!(read(&alice).await, ["bob: hi"]);
    });
}

#[tokio::test]
async fn junk_from_a_device_that_takes_no_mail_fills_no_disk() {
    let host = host().await;
    user(&host, "bob", 1).await;
    let ((bob, tap), mut noisy) = (tapped(&host, "bob").await, puppet(&host, "noisy").await);
    let (_, recipient) = noisy.look_up(bob.address()).await.unwrap();
    tap.set("post", Fault::Refuse(Code::MailboxFull, 0));
    for round in 0..4 {
        let junk = (0..200).map(|session| (vec![], [&[1, round][..], &[session; 99]].concat()));
        noisy.post_all(recipient.clone(), junk.collect()).await.unwrap();
        bob.sync().await.unwrap();
        host.pass(3600).await.unwrap();
    }
    assert_eq!(rows(&host, "bob", ["envelopes", "resets"]), [16, 64]);
}

#[tokio::test]
async fn an_old_receipt_does_not_confirm_a_restored_senders_new_message() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    alice.send("bob", "starts the turn").await.unwrap();
    drop(alice);
    let backup = Backup::of(&host.path("alice")).unwrap();
    let alice = host.device("alice").open().await.unwrap();
    alice.send_with_id("bob", "7", "old").await.unwrap();
    assert_eq!(read(&bob).await.len(), 2);

    drop(alice);
    backup.restore_image().unwrap();
    host.pass(1).await.unwrap();
    let alice = host.device("alice").open().await.unwrap();
    assert_eq!(alice.send_with_id("bob", "7", "new").await.unwrap().state, State::Sent);
    // Its session is an old one, so the message takes a reset.
    for device in [&bob, &alice] {
        device.sync().await.unwrap();
    }
    assert_eq!(read(&bob).await, ["alice: new"]);
}
