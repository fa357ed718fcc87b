use std::collections::HashSet;

use kwaay_client::{Error, Event, MAX_POOL, State};
use kwaay_core::PrekeyKind;
use kwaay_proto::{Code, Stock};
use kwaay_tests::{DAY, open_store};

use crate::support::*;

#[tokio::test]
async fn senders_beyond_the_pool_are_opened_in_batches() {
    let host = host().await;
    let bob = user(&host, "bob", 2).await;
    for number in 0..12 {
        puppet(&host, &format!("s{number}"))
            .await
            .greet(bob.address(), "hi", host.now())
            .await
            .unwrap();
    }
    let batches = bob.sync().await.unwrap().batches;
    let total =
        |shared| batches.iter().filter(|b| b.shared == shared).map(|b| b.handshakes).sum::<usize>();
    assert_eq!((total(false), total(true), read(&bob).await.len()), (2, 10, 12));
    let pools = bob.pools().await.unwrap();
    assert_eq!((pools.one_time, pools.shared), (2, 4));
}

#[tokio::test]
async fn a_claimed_key_stays_gone_when_its_upload_is_repeated() {
    let host = host().await;
    user(&host, "bob", 1).await;
    let (bob, tap) = tapped(&host, "bob").await;
    let claim = async |name| {
        let claimer = puppet(&host, name).await;
        claimer.claim(&claimer.look_up(bob.address()).await.unwrap().1).await.unwrap()
    };
    let first = claim("a").await;
    tap.set("upload", Fault::LoseAnswer);
    bob.sync().await.unwrap();
    let second = claim("b").await;
    tap.clear();
    bob.sync().await.unwrap();
    bob.sync().await.unwrap();
    let claimed = [first, second, claim("c").await];
    assert!(claimed.iter().all(|prekey| prekey.kind() == PrekeyKind::OneTime));
    assert_eq!(claimed.iter().map(|prekey| prekey.id()).collect::<HashSet<_>>().len(), 3);
}

#[tokio::test]
async fn abandoned_claims_leave_every_offered_key_its_secret_in_bounded_storage() {
    let host = host().await;
    user(&host, "bob", 1).await;
    let (bob, tap) = tapped(&host, "bob").await;
    let folder = host.path("bob");
    tap.set(
        "status",
        rewrite(move |stock: &mut Stock| {
            let database = open_store(&folder).unwrap();
            let mut held = database.prepare("SELECT 1 FROM prekeys WHERE id = ?").unwrap();
            assert!(stock.offered.iter().all(|id| held.exists([&id[..]]).unwrap()));
        }),
    );
    // A claim is held until its prekey expires, so each account abandons one every 100 days.
    let mut claimers = Vec::new();
    for number in 0..100 {
        claimers.push(puppet(&host, &format!("c{number}")).await);
    }
    let (_, recipient) = claimers[0].look_up(bob.address()).await.unwrap();
    let mut claimed = HashSet::new();
    for claimer in claimers.iter().cycle().take(300) {
        claimed.insert(*claimer.claim(&recipient).await.unwrap().id());
        host.pass(DAY).await.unwrap();
        bob.sync().await.unwrap();
    }
    assert_eq!(claimed.len(), 300);
    let [prekeys] = rows(&host, "bob", ["prekeys"]);
    assert!(prekeys <= 121 + 5 * 4 + 16, "{prekeys}");
}

#[tokio::test]
async fn a_handshake_held_back_across_two_rotations_still_arrives() {
    let host = host().await;
    let bob = user(&host, "bob", 0).await;
    user(&host, "alice", 0).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("post", Fault::LoseRequest);
    assert_eq!(alice.send("bob", "late").await.unwrap().state, State::Queued);
    for _ in 0..2 {
        bob.reset().await.unwrap();
    }
    tap.clear();
    alice.sync().await.unwrap();
    assert_eq!(read(&bob).await, ["alice: late"]);
}

#[tokio::test]
async fn a_handshake_in_the_mailbox_outlives_its_prekeys_retirement() {
    let host = host().await;
    let (bob, alice) = (user(&host, "bob", 0).await, user(&host, "alice", 0).await);
    host.pass(80 * DAY).await.unwrap();
    alice.send("bob", "slow").await.unwrap();
    host.pass(29 * DAY).await.unwrap();
    assert_eq!(read(&bob).await, ["alice: slow"]);
}

#[tokio::test]
async fn refills_converge_up_to_the_largest_pool() {
    let host = host().await;
    let refused = host.device("bob").prekeys(MAX_POOL + 1).register("bob").await;
    assert!(matches!(refused, Err(Error::PoolTooLarge)) && !host.path("bob").exists());
    user(&host, "bob", MAX_POOL).await;
    let (bob, tap) = tapped(&host, "bob").await;
    for (days, uploads) in [(0, 0), (31, 15), (0, 15)] {
        host.pass(days * DAY).await.unwrap();
        bob.sync().await.unwrap();
        assert_eq!((tap.count("upload"), bob.pools().await.unwrap().one_time), (uploads, MAX_POOL));
    }
}

#[tokio::test]
async fn refused_refills_stop_no_conversation_and_are_explained() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let carol = user(&host, "carol", 1).await;
    let (alice, tap) = tapped(&host, "alice").await;
    tap.set("upload", Fault::Refuse(Code::TooManyPrekeys, 0));
    host.pass(31 * DAY).await.unwrap();

    assert_eq!(alice.send("bob", "still here").await.unwrap().state, State::Sent);
    assert_eq!(read(&bob).await, ["alice: still here"]);
    let cause = r"the server refused: no\u{1b} way";
    assert_eq!(alice.events().await.unwrap(), [Event::RefillFailed(cause.into())]);
    let stuck = alice.send("carol", "new").await.unwrap();
    assert!(stuck.state == State::Queued && stuck.cause.unwrap().contains(cause));

    tap.clear();
    host.pass(60).await.unwrap();
    alice.sync().await.unwrap();
    assert_eq!(
        (read(&carol).await, alice.events().await.unwrap()),
        (vec!["alice: new".into()], vec![])
    );
}

#[tokio::test]
async fn a_clock_an_hour_off_works_and_a_year_off_deletes_nothing() {
    let host = host().await;
    let ahead = host.device("alice").clock(host.clock(3600)).register("alice").await.unwrap();
    let behind = host.device("bob").clock(host.clock(-3600)).register("bob").await.unwrap();
    ahead.send("bob", "one").await.unwrap();
    assert_eq!(read(&behind).await, ["alice: one"]);

    for (skew, word) in [(365 * DAY, "ahead of"), (-365 * DAY, "behind")] {
        let tables = || rows(&host, "alice", ["prekeys", "sessions"]);
        let (before, wrong) =
            (tables(), host.device("alice").clock(host.clock(skew)).open().await.unwrap());
        assert!(wrong.send("bob", word).await.unwrap().cause.unwrap().contains(word));
        assert!(matches!(wrong.sync().await, Err(Error::Clock { seconds }) if seconds == skew));
        assert_eq!(tables(), before);
        let new = host.device("carol").clock(host.clock(skew)).register("carol").await;
        assert!(matches!(new, Err(Error::Clock { .. })));
        ahead.sync().await.unwrap();
        assert_eq!(read(&behind).await, [format!("alice: {word}")]);
    }
}
