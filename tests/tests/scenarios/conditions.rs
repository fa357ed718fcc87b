//! Slow lines, odd fronts, wrong clocks, and second thoughts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kwaay_client::{Answer, Cause, Client, Code, Delay, Error, Event, MAX_BODY, Refusal, State};
use kwaay_tests::{DAY, Host, copy_folder};
use prost::Message;

use crate::tools::*;

const HOUR: i64 = 60 * 60;

/// Opens a device on a line of 16 kB/s, which breaks when a call has taken 20 seconds.
async fn on_a_slow_line(host: &Arc<Host>, folder: &str) -> Client {
    let line = front(host, |call| async move {
        let (up, most) = (call.request.len() as i64 / 16_000, 20);
        let answer = if up > most { lost() } else { call.pass().await };
        let took = up + answer.as_ref().map_or(0, |it| it.encoded_len() as i64 / 16_000);
        call.host.pass(took.min(most)).await.unwrap();
        if took > most { lost() } else { answer }
    });
    open_via(host, folder, line).await
}

#[tokio::test]
async fn large_messages_cross_a_slow_line_that_breaks_in_both_directions() {
    let host = host().await;
    pair(&host).await;
    send_at_once(&unplugged(&host, "alice").await, "bob", &"x".repeat(200_000), 10).await;
    for folder in ["alice", "bob"] {
        let (client, mut breaks) = (on_a_slow_line(&host, folder).await, 0);
        while let Err(error) = client.sync().await {
            breaks += 1;
            assert!(error.is_temporary() && breaks <= 3, "{folder}: {error}");
        }
        // It has remembered what the line takes.
        on_a_slow_line(&host, folder).await.sync().await.unwrap();
    }
    assert_eq!(read(&on_a_slow_line(&host, "bob").await).await.len(), 10);
}

#[tokio::test]
async fn a_fetch_that_hangs_holds_up_no_send_and_says_why_it_waits() {
    let host = host().await;
    let ((alice, other_process), gate) = (pair(&host).await, Gate::default());
    let (tell, mut delays) = tokio::sync::mpsc::unbounded_channel();
    let bob = host.device("bob").transport(gate.before(&host, |call| call.name == "fetch"));
    let bob = bob.on_delay(move |delay| _ = tell.send(delay)).open().await.unwrap();
    let meanwhile = async {
        gate.reached().await;
        for client in [&bob, &other_process] {
            assert_eq!(soon(client.send("alice", "x")).await.unwrap().state, State::Sent);
        }
        while soon(delays.recv()).await != Some(Delay::Server) {}
        gate.open();
    };
    tokio::join!(bob.sync(), meanwhile).0.unwrap();
    assert_eq!(read(&alice).await, ["bob: x"; 2]);
}

#[tokio::test]
async fn a_fetch_that_fails_stops_no_post() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    unplugged(&host, "alice").await.send("bob", "queued").await.unwrap();
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("fetch", Fault::LoseRequest);
    alice.sync().await.unwrap_err();
    assert_eq!(read(&bob).await, ["alice: queued"]);
}

#[tokio::test]
async fn a_large_message_holds_up_no_other_contact() {
    let host = host().await;
    let ((_, bob), carol, gate) =
        (pair(&host).await, user(&host, "carol", 1).await, Gate::default());
    let alice = open_via(&host, "alice", gate.before(&host, |it| it.request.len() > 200_000)).await;
    let meanwhile = async {
        gate.reached().await;
        soon(alice.send("carol", "small")).await.unwrap();
        assert_eq!(read(&carol).await, ["alice: small"]);
        gate.open();
    };
    tokio::join!(alice.send("bob", "x".repeat(500_000)), meanwhile).0.unwrap();
    assert_eq!(read(&bob).await.len(), 1);
}

#[tokio::test]
async fn a_front_that_limits_bodies_costs_little_and_lets_the_largest_message_through() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    send_at_once(&unplugged(&host, "alice").await, "bob", &"x".repeat(20_000), 200).await;
    let uploaded = Arc::new(AtomicUsize::new(0));
    let count = uploaded.clone();
    let limited = front(&host, move |call| {
        count.fetch_add(call.request.len(), Relaxed);
        let refusal = Some(Refusal { code: Code::TooLarge.into(), ..Refusal::default() });
        async move {
            match call.request.len() > 1 << 20 {
                true => Ok(Answer { refusal, ..Answer::default() }),
                false => call.pass().await,
            }
        }
    });
    let alice = open_via(&host, "alice", limited.clone()).await;
    alice.flush().await.unwrap();
    assert!(uploaded.swap(0, Relaxed) < 4_400_000);

    // The first is refused once. The limit is then remembered.
    for most in [MAX_BODY * 22 / 10, MAX_BODY * 11 / 10] {
        let alice = open_via(&host, "alice", limited.clone()).await;
        assert_eq!(alice.send("bob", "x".repeat(MAX_BODY)).await.unwrap().state, State::Sent);
        assert!(uploaded.swap(0, Relaxed) < most);
    }
    assert_eq!(read(&bob).await.len() + read(&bob).await.len(), 202);
}

#[tokio::test]
async fn an_empty_answer_is_a_broken_line_and_no_wrong_clock() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("", Fault::Rewrite(Arc::new(|answer| *answer = Answer::default())));
    assert!(matches!(alice.sync().await, Err(Error::Unreachable(_))));
    assert_eq!(alice.send("bob", "once").await.unwrap().reason, Some(Cause::Unreachable));
    tap.clear();
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, ["alice: once"]);
}

#[tokio::test]
async fn no_wait_that_a_fast_clock_has_stored_outlasts_its_correction() {
    for code in [Code::MailboxFull, Code::RateLimited] {
        let host = host().await;
        let ((_, bob), tap) = (pair(&host).await, Tap::new(&host));
        let fast = host.device("alice").transport(tap.clone()).clock(host.clock(11 * HOUR));
        tap.set("post", Fault::Refuse(code, 5));
        let queued = fast.open().await.unwrap().send("bob", "x").await.unwrap();
        assert_eq!(queued.state, State::Queued);

        host.pass(5).await.unwrap();
        host.device("alice").open().await.unwrap().sync().await.unwrap();
        assert_eq!(read(&bob).await, ["alice: x"], "{code:?}");
    }
}

#[tokio::test]
async fn a_clock_that_is_far_ahead_expires_nothing() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    alice.send_with_id("bob", "m", "x").await.unwrap();
    let ahead = host.device("alice").clock(host.clock(400 * DAY)).open().await.unwrap();
    assert!(matches!(ahead.sync().await, Err(Error::Clock { .. })));
    settle(&[&bob, &alice]).await;
    assert_eq!(
        (state(&alice, "m").await, alice.events().await.unwrap()),
        (State::Delivered, vec![])
    );
}

#[tokio::test]
async fn many_unconfirmed_messages_make_one_summary() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    send_at_once(&alice, "bob", "x", 50).await;
    host.pass(31 * DAY).await.unwrap();
    alice.sync().await.unwrap();
    let summary = alice.events_up_to(3).await.unwrap();
    assert_eq!((summary.events.len(), summary.omitted), (3, 47));
    alice.dismiss_all().await.unwrap();
    assert_eq!(alice.events().await.unwrap(), []);
}

#[tokio::test]
async fn what_has_not_left_can_be_cancelled_and_what_follows_still_arrives() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let offline = unplugged(&host, "alice").await;
    offline.send_with_id("bob", "mistake", vec![0; MAX_BODY]).await.unwrap();
    offline.send_with_id("bob", "next", "next").await.unwrap();
    let cancelled = offline.cancel("mistake").await.unwrap();
    assert_eq!((cancelled.state, cancelled.reason), (State::Failed, Some(Cause::Cancelled)));

    alice.sync().await.unwrap();
    assert!(matches!(alice.cancel("next").await, Err(Error::NotQueued(_))));
    assert!(matches!(alice.cancel("other").await, Err(Error::UnknownMessage(_))));
    next_day(&host, &[&alice, &bob]).await;
    assert_eq!(read(&bob).await, ["alice: next"]);
    assert_eq!(alice.events().await.unwrap(), []);
}

#[tokio::test]
async fn cancelling_what_may_have_left_does_not_call_it_failed() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("post", Fault::LoseAnswer);
    alice.send_with_id("bob", "m", "x").await.unwrap();
    assert_eq!(alice.cancel("m").await.unwrap().state, State::Unconfirmed);
    tap.clear();
    settle(&[&bob, &alice]).await;
    assert_eq!(state(&alice, "m").await, State::Delivered);
}

#[tokio::test]
async fn a_send_that_is_dropped_in_its_request_leaves_with_a_flush_some_seconds_later() {
    let host = host().await;
    let ((_, bob), gate) = (pair(&host).await, Gate::default());
    let alice = open_via(&host, "alice", gate.before(&host, |call| call.name == "post")).await;
    tokio::select! {
        sent = alice.send("bob", "x") => panic!("{sent:?}"),
        () = gate.reached() => gate.open(),
    }
    host.pass(5).await.unwrap();
    alice.flush().await.unwrap();
    assert_eq!(read(&bob).await, ["alice: x"]);
}

#[tokio::test]
async fn only_what_never_left_waits_for_a_new_identity_and_is_counted() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    alice.send("bob", "taken").await.unwrap();
    unplugged(&host, "alice").await.send("bob", "never left").await.unwrap();
    let newcomer = take_name(&host, "newcomer", &bob).await;
    alice.send("bob", "refused").await.unwrap();
    let events = alice.events().await.unwrap();
    assert!(matches!(&events[..], [Event::IdentityChanged(it)] if it.waiting == 2), "{events:?}");
    accept(&alice, "bob").await;
    alice.sync().await.unwrap();
    assert_eq!(read(&newcomer).await, ["alice: never left", "alice: refused"]);
}

#[tokio::test]
async fn what_was_queued_in_a_backup_never_goes_to_a_new_identity() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    unplugged(&host, "alice").await.send_with_id("bob", "m", "secret").await.unwrap();
    copy_folder(&host.path("alice"), &host.path("backup")).unwrap();
    host.device("alice").open().await.unwrap().sync().await.unwrap();
    let newcomer = take_name(&host, "newcomer", &bob).await;

    let restored = host.device("backup").open().await.unwrap();
    accept(&restored, "bob").await;
    settle(&[&restored, &newcomer]).await;
    assert_eq!((read(&newcomer).await, state(&restored, "m").await), (vec![], State::Unconfirmed));
}
