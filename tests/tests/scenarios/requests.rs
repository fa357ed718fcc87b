//! How many requests and bytes each thing takes.

use kwaay_client::{DEFAULT_POOL, State, Suite};
use kwaay_proto::Post;
use kwaay_tests::{DAY, count_rows};

use crate::tools::*;

#[tokio::test]
async fn a_later_message_and_an_idle_sync_take_one_request_each() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    settle(&[&alice, &bob]).await;
    let (alice, tap) = tapped(&host, "alice").await;
    assert_eq!(names(&during(&tap, alice.sync()).await), ["fetch"]);
    assert_eq!(names(&during(&tap, alice.flush()).await), NOTHING);
    assert_eq!(names(&during(&tap, alice.send("bob", "later")).await), ["post"]);
    assert_eq!(read(&bob).await, ["alice: later"]);
}

#[tokio::test]
async fn a_first_message_leaves_with_the_second_request() {
    let host = host().await;
    let (_, bob) = (user(&host, "alice", 1).await, user(&host, "bob", 1).await);
    let laptop = link(&host, "laptop", &bob).await;
    let (alice, tap) = tapped(&host, "alice").await;
    let calls = names(&during(&tap, alice.send("bob", "first")).await);
    assert_eq!(calls, ["introduce", "post", "upload"]);
    assert_eq!([read(&bob).await, read(&laptop).await], [["alice: first"]; 2]);
}

#[tokio::test]
async fn sends_at_once_share_their_requests() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    let sent = send_at_once(&alice, "bob", "x", 200).await;
    assert!(sent.iter().all(|it| it.state == State::Sent));
    assert!(tap.calls().len() <= 20, "{:?}", names(&tap.calls()));
    assert_eq!(read(&bob).await.len(), 200);
}

#[tokio::test]
async fn a_device_that_only_sends_still_sees_its_receipts() {
    let host = host().await;
    let (_, bob) = pair(&host).await;
    let (alice, tap) = tapped(&host, "alice").await;
    alice.send_with_id("bob", "first", "x").await.unwrap();
    bob.sync().await.unwrap();
    alice.send("bob", "second").await.unwrap();
    assert_eq!(state(&alice, "first").await, State::Delivered);
    assert_eq!(names(&tap.calls()), ["post", "post"]);
}

#[tokio::test]
async fn a_body_is_uploaded_and_stored_once_and_the_daily_check_sends_only_ids() {
    const LENGTH: usize = 500_000;
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let mut readers = vec![link(&host, "laptop", &alice).await];
    readers.extend([link(&host, "tablet", &bob).await, link(&host, "watch", &bob).await, bob]);
    alice.send("bob", "sessions").await.unwrap();
    drop(alice);
    let before = folder_bytes(&host.path("alice"));

    let (alice, tap) = tapped(&host, "alice").await;
    let sending = during(&tap, alice.send("bob", "x".repeat(LENGTH))).await;
    assert!(bytes(&sending) < LENGTH * 11 / 10, "{}", bytes(&sending));
    let stored = host.offline(|file| count_rows(&rusqlite::Connection::open(file)?, ["bodies"]));
    assert_eq!(stored.await.unwrap(), [1]);
    alice.flush().await.unwrap();
    host.pass(DAY).await.unwrap();
    let checking = during(&tap, alice.sync()).await;
    assert!(names(&checking).contains(&"holds") && decoded::<Post>(&checking).is_empty());
    assert!(bytes(&checking) < 2000, "{}", bytes(&checking));
    drop(alice);
    assert!(folder_bytes(&host.path("alice")) < before + LENGTH * 12 / 10);
    for reader in &readers {
        assert_eq!(read(reader).await.len(), 2);
    }
}

#[tokio::test]
async fn the_daily_check_posts_again_only_what_the_server_has_lost() {
    let host = host().await;
    pair(&host).await;
    let ((alice, tap), (bob, to_bob)) = (tapped(&host, "alice").await, tapped(&host, "bob").await);
    bob.sync().await.unwrap();
    alice.send("bob", "lost").await.unwrap();
    withhold(&host, &to_bob).await;
    alice.send("bob", "kept").await.unwrap();
    host.pass(DAY).await.unwrap();
    let posts = decoded::<Post>(&during(&tap, alice.sync()).await);
    assert_eq!(posts.iter().flat_map(|it| &it.parcels).flat_map(|it| &it.letters).count(), 1);
    assert_eq!(read(&bob).await, ["alice: kept", "alice: lost"]);
}

#[tokio::test]
async fn signing_up_uploads_little() {
    for (suite, most) in [(Suite::default(), 250_000), (Suite::Compact, 60_000)] {
        let host = host().await;
        let tap = Tap::new(&host);
        let bob = host.device("bob").suite(suite).transport(tap.clone()).register("bob").await;
        let (sent, pools) = (bytes(&tap.calls()), bob.unwrap().pools().await.unwrap());
        println!("signing up with {suite} takes {sent} bytes");
        assert!(sent <= most);
        assert_eq!((pools.one_time, pools.shared, pools.sender), (4, 4, 2));
    }
}

#[tokio::test]
async fn a_pool_grows_when_it_ran_dry_and_shrinks_when_unused_unless_its_size_was_given() {
    let host = host().await;
    let bob = host.device("bob").register("bob").await.unwrap();
    let fixed = user(&host, "fixed", DEFAULT_POOL).await;
    for stranger in 0..=DEFAULT_POOL {
        let mut stranger = puppet(&host, &format!("stranger{stranger}")).await;
        for client in [&bob, &fixed] {
            stranger.greet(client.address(), "hi", host.now()).await.unwrap();
        }
    }
    let sizes = async || {
        settle(&[&bob, &fixed]).await;
        [bob.pools().await.unwrap().one_time, fixed.pools().await.unwrap().one_time]
    };
    assert_eq!(sizes().await, [2 * DEFAULT_POOL, DEFAULT_POOL]);
    host.pass(kwaay_core::MAX_PREKEY_LIFE - kwaay_core::MIN_PREKEY_LIFE).await.unwrap();
    assert_eq!(sizes().await, [DEFAULT_POOL; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn several_clients_on_one_folder_lose_and_repeat_nothing() {
    let host = host().await;
    let (alice, bob) = (user(&host, "alice", 2).await, user(&host, "bob", 2).await);
    let mut tasks = tokio::task::JoinSet::new();
    for task in 0..3 {
        let open = async |folder| host.device(folder).open().await.unwrap();
        let (alice, bob) = (open("alice").await, open("bob").await);
        tasks.spawn(async move {
            let mut seen = Vec::new();
            for turn in 0..8 {
                alice.send("bob", format!("{task}.{turn}")).await.unwrap();
                seen.extend(read(&bob).await);
            }
            seen
        });
    }
    let mut seen = tasks.join_all().await.concat();
    next_day(&host, &[&alice, &bob]).await;
    seen.extend(read(&bob).await);
    seen.sort();
    let all = (0..3).flat_map(|task| (0..8).map(move |turn| format!("alice: {task}.{turn}")));
    assert_eq!(seen, Vec::from_iter(all));
    assert_eq!(alice.status().await.unwrap().undelivered, []);
    assert_eq!([alice.events().await.unwrap(), bob.events().await.unwrap()], [[], []]);
}
