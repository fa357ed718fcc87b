//! What every request and answer carries besides its call.

use futures_util::future::join_all;
use kwaay_core::PrekeyUse::{OneTime, Shared};
use kwaay_proto::*;
use kwaay_server::{Options, Service};
use prost::Message;

use crate::support::{Backend, Database, Device, Link, World, letter, request, to_each};

on_both!(
    the_count_moves_only_from_a_tag_that_the_caller_has,
    one_of_many_copies_spends_a_number,
    errands_come_first_and_survive_a_refusal,
    a_count_an_acknowledgement_and_a_post_share_a_commit,
    stock_changes_with_the_prekeys_and_nothing_else,
    a_restored_server_shows_another_stock,
    a_server_proves_that_it_holds_a_device,
);

/// A call that reports the counts up to `spent`, each tag being one byte eight times.
fn tagged(call: impl Message, spent: i64, tags: &[u8]) -> Request {
    let tags = tags.iter().flat_map(|&tag| [tag; TAG_LEN]).collect();
    Request { spent, tags, ..request(call) }
}

async fn report(device: &Device, spent: i64, tags: &[u8]) -> (i64, u8) {
    let answer = device.send("status", tagged(Status {}, spent, tags)).await;
    assert_eq!(answer.tag, [answer.tag[0]; TAG_LEN][..]);
    (answer.spent, answer.tag[0])
}

async fn the_count_moves_only_from_a_tag_that_the_caller_has(backend: Backend) {
    let world = World::new(backend).await;
    let bob = world.stranger("bob/1");
    let answer = bob.send("register", tagged(bob.registration(), 3, &[2, 3])).await;
    assert_eq!((answer.spent, &answer.tag[..]), (3, &[3; 8][..]));
    for (spent, tags, expected) in [
        (5, &[3, 4, 5][..], (5, 5)),
        (5, &[3, 4, 5], (5, 5)),
        (4, &[3, 4], (5, 5)),
        (5, &[3, 4, 55], (5, 5)),
        (6, &[4, 55, 66], (5, 5)),
        (6, &[5, 55, 66], (5, 5)),
        (9, &[7, 8, 9], (9, 9)),
        (9, &[], (9, 9)),
        (10, &[], (10, 0)),
        (i64::MAX, &[1], (i64::MAX, 1)),
        (i64::MAX, &[1], (i64::MAX, 1)),
    ] {
        assert_eq!(report(&bob, spent, tags).await, expected, "{spent} {tags:?}");
    }
    for length in [7, 65 * TAG_LEN] {
        let bad = Request { tags: vec![0; length].into(), ..Request::default() };
        assert_eq!(bob.send("status", bad).await.refusal.unwrap().code(), Code::Invalid);
    }
}

async fn one_of_many_copies_spends_a_number(backend: Backend) {
    let world = World::new(backend).await;
    let bob = world.account("bob").await;
    let answers = join_all((1..=20).map(async |tag| report(&bob, 1, &[0, tag]).await)).await;
    assert!(answers.iter().all(|&answer| answer == answers[0] && answer.0 == 1), "{answers:?}");
}

async fn errands_come_first_and_survive_a_refusal(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let nobody = Some(world.stranger("nobody/1").recipient());
    let lost = Post { recipient: nobody.clone(), letters: vec![letter(1)], ..Post::default() };
    let refused = [
        ("claim", Claim { recipient: nobody }.encode_to_vec()),
        ("post", lost.encode_to_vec()),
        ("link", bob.statement(&world.stranger("bob/2"), true).await.encode_to_vec()),
        ("wait", b"malformed".to_vec()),
    ];
    for (spent, (name, call)) in (1..).zip(refused) {
        let read = letter(1);
        alice.post(&bob, &[&read]).await.unwrap();
        let acknowledged = vec![alice.id_of(&read)];
        let request = Request { spent, call: call.into(), acknowledged, ..Request::default() };
        assert!(bob.send(name, request).await.refusal.is_some());
        assert_eq!((bob.waiting().await, report(&bob, 0, &[]).await.0), (vec![], spent), "{name}");
    }

    let [read, unread] = [1, 2].map(letter);
    alice.post(&bob, &[&read, &unread]).await.unwrap();
    let fetch = Request { acknowledged: vec![alice.id_of(&read)], ..Request::default() };
    let page = Page::decode(bob.send("fetch", fetch).await.result).unwrap();
    assert_eq!(
        Vec::from_iter(page.deliveries.into_iter().map(|got| got.envelope)),
        [unread.envelope]
    );
}

/// A number that grows by one with each transaction that writes a device or a letter.
async fn commits(database: &Database, backend: Backend, seen: &mut Vec<i64>) -> usize {
    if backend == Backend::Sqlite {
        // In SQLite's log, only the last frame of a transaction has the file's size.
        let log = std::fs::read(format!("{}-wal", database.location)).unwrap();
        let page = u32::from_be_bytes(log[8..12].try_into().unwrap()) as usize;
        return log[32..].chunks(24 + page).filter(|frame| frame[4..8] != [0; 4]).count();
    }
    let writers = ["devices", "letters", "shares"]
        .map(|table| format!("SELECT xmin::text::bigint FROM {table}"));
    seen.extend(database.numbers(&writers.join(" UNION ")).await);
    seen.sort();
    seen.dedup();
    seen.len()
}

async fn a_count_an_acknowledgement_and_a_post_share_a_commit(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let mut seen = Vec::new();
    for (spent, name) in [(1, "post"), (2, "wait")] {
        let [read, unread, reply] = [1, 2, 3].map(letter);
        alice.post(&bob, &[&read, &unread]).await.unwrap();
        let (post, tags) = (to_each(&[&alice], &reply), &[0, 1, 2][..=spent as usize]);
        let request = match name {
            "post" => tagged(post, spent, tags),
            _ => tagged(Wait { post: Some(post), ..Wait::default() }, spent, tags),
        };
        let request = Request { acknowledged: vec![alice.id_of(&read)], ..request };
        let before = commits(&world.database, backend, &mut seen).await;
        for _ in 0..2 {
            assert_eq!(bob.send(name, request.clone()).await.spent, spent);
            assert_eq!(commits(&world.database, backend, &mut seen).await, before + 1, "{name}");
        }
        assert_eq!((alice.drain().await.len(), bob.drain().await.len()), (1, 1));
    }
}

async fn stock(device: &Device) -> u64 {
    device.send("wait", Request::default()).await.stock
}

async fn stock_changes_with_the_prekeys_and_nothing_else(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let mut seen = vec![stock(&bob).await];
    let mut changed = async || {
        let now = stock(&bob).await;
        assert!(!seen[..seen.len() - 1].contains(&now));
        let changed = seen.last() != Some(&now);
        seen.extend(changed.then_some(now));
        changed
    };
    let (upload, ids) = bob.batch(OneTime, 3);
    let answer = bob.send("upload", request(upload.clone())).await;
    assert_eq!(answer.stock, stock(&bob).await, "this call included");
    assert_eq!(Stock::decode(answer.result).unwrap().offered, ids);
    assert!(changed().await);
    bob.call(upload).await.unwrap();
    alice.post(&bob, &[&letter(1)]).await.unwrap();
    assert!(!changed().await);

    alice.claim(&bob).await.unwrap();
    assert!(changed().await);
    let greeting = alice.greeting(&bob).await;
    assert!(!changed().await, "it held that prekey already");
    alice.post(&bob, &[&greeting]).await.unwrap();
    assert!(changed().await);
    for expected in [true, false] {
        bob.call(Retire { all: true, ..Retire::default() }).await.unwrap();
        assert_eq!(changed().await, expected);
    }
    let shared = bob.stock(Shared, 1).await;
    assert!(changed().await);
    bob.seal(&shared[0]).await;
    assert!(changed().await);
    bob.call(bob.sender_batch(1)).await.unwrap();
    assert!(changed().await);
}

async fn a_restored_server_shows_another_stock(backend: Backend) {
    let (world, backup) = (World::new(backend).await, Database::new(backend).await);
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    bob.stock(OneTime, 2).await;
    world.service.copy_to(&backup.location).await.unwrap();
    alice.claim(&bob).await.unwrap();

    let mut options = Options::default();
    options.clock = world.clock.clone();
    let restored = Link::Direct(Service::open(&backup.location, options).await.unwrap());
    let there = bob.via(restored.clone());
    assert_ne!(stock(&there).await, stock(&bob).await);
    world.pass(1);
    alice.via(restored).claim(&bob).await.unwrap();
    assert_ne!(stock(&there).await, stock(&bob).await, "after as many changes");
}

async fn a_server_proves_that_it_holds_a_device(backend: Backend) {
    let world = World::new(backend).await;
    let (bob, phone) = (world.account("bob").await, world.stranger("bob/2"));
    phone.call(phone.join()).await.unwrap();
    let anyone = world.stranger("anyone/1");
    let ask = async |device: &Device, side| {
        let (hash, nonce) = (token_hash(&device.token), [5; 32]);
        let proof = recognition(side, &hash, &nonce).to_vec().into();
        let (device, nonce) = (hash[..8].to_vec().into(), nonce.to_vec().into());
        let proof = anyone.call(Recognise { device, nonce, proof }).await;
        let expected = recognition("holds", &hash, &[5; 32]);
        proof.map(|given| given.proof == expected[..]).map_err(|why| why.code())
    };
    assert_eq!((ask(&bob, "asks").await, ask(&phone, "asks").await), (Ok(true), Ok(true)));
    assert_eq!(ask(&bob, "holds").await, Err(Code::UnknownToken));
    assert_eq!(ask(&anyone, "asks").await, Err(Code::UnknownToken));
}
