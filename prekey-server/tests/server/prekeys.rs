use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::future::join_all;
use kwaay_core::PrekeyUse::{OneTime, Shared};
use kwaay_core::Suite;
use kwaay_proto::*;
use prost::Message;

use crate::support::{Backend, DAY, Device, MINUTE, World, code, letter, prekey_id};

on_both!(
    a_retried_upload_brings_no_key_back,
    concurrent_claims_get_distinct_keys,
    one_account_cannot_drain_a_pool,
    uploads_stop_at_the_limits_and_store_nothing,
    the_newest_sender_prekeys_stay_readable,
    a_handshake_needs_its_prekey_and_its_sender,
    a_shared_prekey_takes_one_handshake_a_device,
    an_account_is_tied_to_one_shared_prekey,
    a_handshake_is_sealed_in_or_refused,
    retired_prekeys_are_not_offered,
    everything_expires,
);

async fn senders(world: &World, count: usize) -> Vec<Device> {
    join_all((0..count).map(async |n| world.account(&format!("sender{n}")).await)).await
}

async fn a_retried_upload_brings_no_key_back(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let (upload, ids) = bob.batch(OneTime, 1);
    bob.call(upload.clone()).await.unwrap();
    let greeting = alice.greeting(&bob).await;
    bob.call(upload.clone()).await.unwrap();
    let stock = bob.status().await;
    assert_eq!((stock.offered, stock.claimed), (vec![], ids));

    alice.post(&bob, &[&greeting]).await.unwrap();
    world.pass(80 * DAY);
    world.service.sweep().await.unwrap();
    bob.call(upload).await.unwrap();
    let refusal = alice.claim(&bob).await.unwrap_err();
    assert_eq!((refusal.code(), refusal.retry_after), (Code::NoPrekeys, 2));
    let signatures = "SELECT count(*) FROM batches WHERE readable = 0 AND length(body) > 0";
    assert_eq!(world.database.numbers(signatures).await, [0]);
}

async fn concurrent_claims_get_distinct_keys(backend: Backend) {
    let world = World::new(backend).await;
    let (bob, senders) = (world.account("bob").await, senders(&world, 64).await);
    let (mut one_time, shared) = (bob.stock(OneTime, 50).await, bob.stock(Shared, 4).await);
    let claims = join_all(senders.iter().map(|sender| sender.claim(&bob))).await;
    let ids = claims.into_iter().map(|claim| prekey_id(&claim.unwrap()));
    let (many, mut once): (Vec<_>, Vec<_>) = ids.partition(|id| shared.contains(id));
    once.sort();
    one_time.sort();
    assert_eq!((once, many.len()), (one_time, 14));
}

async fn one_account_cannot_drain_a_pool(backend: Backend) {
    let world = World::new(backend).await;
    let (bob, eve) = (world.account("bob").await, world.account("eve").await);
    let ids = [bob.stock(OneTime, 7).await, bob.stock(OneTime, 13).await].concat();
    for _ in 0..20 {
        assert_eq!(prekey_id(&eve.claim(&bob).await.unwrap()), ids[0]);
    }
    for id in &ids[..10] {
        let prekey = eve.claim(&bob).await.unwrap();
        assert_eq!(&prekey_id(&prekey), id, "oldest first");
        eve.post(&bob, &[&eve.handshake(&bob, &prekey)]).await.unwrap();
    }
    let refusal = eve.claim(&bob).await.unwrap_err();
    assert_eq!((refusal.code(), refusal.retry_after), (Code::TooManyClaims, 60));
    assert_eq!(code(eve.sibling(2).await.claim(&bob).await), Code::TooManyClaims);
    assert_eq!(bob.status().await.offered, ids[10..]);
    world.account("alice").await.claim(&bob).await.unwrap();

    world.pass(MINUTE);
    world.service.sweep().await.unwrap();
    eve.post(&bob, &[&eve.greeting(&bob).await]).await.unwrap();
    assert_eq!(code(eve.claim(&bob).await), Code::TooManyClaims);
}

async fn uploads_stop_at_the_limits_and_store_nothing(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    for _ in 0..4 {
        bob.stock(OneTime, 128).await;
    }
    bob.stock(Shared, 16).await;
    let before = world.database.rows().await;
    let (one_more, _) = bob.batch(OneTime, 1);
    assert_eq!(code(bob.call(one_more.clone()).await), Code::TooManyPrekeys);
    assert_eq!(code(bob.call(bob.batch(Shared, 1).0).await), Code::TooManyPrekeys);

    let good = PrekeyBatch::decode(bob.sender_batch(2).batch).unwrap();
    let flip = |bytes: &Bytes| [&bytes[..9], &[bytes[9] ^ 1], &bytes[10..]].concat().into();
    for bad in [
        PrekeyBatch { header: flip(&good.header), ..good.clone() },
        PrekeyBatch { signature: flip(&good.signature), ..good.clone() },
        PrekeyBatch { keys: flip(&good.keys), ..good.clone() },
        PrekeyBatch { keys: good.keys.slice(2..), ..good.clone() },
        PrekeyBatch::decode(alice.sender_batch(1).batch).unwrap(),
    ] {
        assert_eq!(
            code(bob.call(Upload { batch: bad.encode_to_vec().into() }).await),
            Code::Invalid
        );
    }
    assert_eq!(world.database.rows().await, before);
    assert_eq!(bob.status().await.offered.len(), 512 + 16);

    alice.claim(&bob).await.unwrap();
    bob.call(one_more).await.unwrap();
}

async fn the_newest_sender_prekeys_stay_readable(backend: Backend) {
    let world = World::with_limits(backend, |limits| limits.sender_prekeys = 5).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let uploads = [2, 2, 3].map(|count| bob.sender_batch(count));
    for upload in uploads.iter().chain(&uploads[..1]) {
        bob.call(upload.clone()).await.unwrap();
    }
    let read = |address: &str, skip| alice.call(SenderPrekeys { address: address.into(), skip });
    for (skip, batch) in [(0, &uploads[2].batch), (1, &uploads[1].batch), (2, &Bytes::new())] {
        assert_eq!(&read("bob/1", skip).await.unwrap().batch, batch);
    }
    let id = |upload: &Upload| kwaay_core::PrekeyBatch::from_bytes(&upload.batch).unwrap().id();
    assert_eq!(bob.status().await.sender_batches, [&id(&uploads[1])[..], &id(&uploads[2])]);
    assert_eq!(code(read("bob/2", 0).await), Code::RosterChanged);
    assert_eq!(code(read("eve/1", 0).await), Code::UnknownAccount);
    world.pass(90 * DAY);
    assert_eq!(read("bob/1", 0).await.unwrap().batch, Bytes::new());
}

async fn a_handshake_needs_its_prekey_and_its_sender(backend: Backend) {
    let world = World::new(backend).await;
    let (bob, senders) = (world.account("bob").await, senders(&world, 2).await);
    let (alice, eve) = (&senders[0], &senders[1]);
    for usage in [OneTime, Shared] {
        bob.stock(usage, 1).await;
        let prekey = alice.claim(&bob).await.unwrap();
        let greeting = alice.handshake(&bob, &prekey);
        assert_eq!(
            code(eve.post(&bob, &[&eve.handshake(&bob, &prekey)]).await),
            Code::PrekeyClosed
        );
        assert_eq!(code(eve.post(&bob, &[&greeting]).await), Code::Invalid);
        let twin = world.stranger("sender0/1").handshake(&bob, &prekey);
        assert_eq!(code(alice.post(&bob, &[&twin]).await), Code::Invalid);
        alice.post(&bob, &[&greeting]).await.unwrap();
    }
    let carol = world.stranger("carol/1").with_suite(Suite::Pq512).registered().await;
    let (_, reserved) = bob.party.receiver_prekey(OneTime, bob.now(), &mut rand::rng());
    let after_reset = eve.handshake(&bob, &reserved.to_proto());
    assert_eq!(code(eve.post(&carol, &[&after_reset]).await), Code::Invalid);
    eve.post(&bob, &[&after_reset]).await.unwrap();
    assert_eq!(bob.waiting().await.len(), 3);
}

async fn a_shared_prekey_takes_one_handshake_a_device(backend: Backend) {
    let world = World::with_limits(backend, |limits| limits.shared_handshakes = 2).await;
    let (bob, senders) = (world.account("bob").await, senders(&world, 3).await);
    let ids = bob.stock(Shared, 1).await;
    let (eve, alice, late) = (&senders[0], &senders[1], &senders[2]);
    let too_late = late.greeting(&bob).await;
    alice.post(&bob, &[&alice.greeting(&bob).await]).await.unwrap();
    assert_eq!(bob.drain().await.len(), 1, "acknowledged, and still in the batch");

    let prekey = eve.claim(&bob).await.unwrap();
    let handshakes: Vec<_> = (0..11).map(|_| eve.handshake(&bob, &prekey)).collect();
    assert_eq!(eve.post(&bob, &handshakes.iter().collect::<Vec<_>>()).await, Ok(10));
    assert_eq!(bob.waiting().await, [eve.id_of(&handshakes[9])]);
    assert_eq!(code(eve.claim(&bob).await), Code::TooManyClaims);
    world.pass(MINUTE);
    eve.post(&bob, &[&handshakes[10]]).await.unwrap();

    let refusal = late.post(&bob, &[&too_late]).await.unwrap_err();
    assert_eq!((refusal.code(), refusal.retry_after), (Code::MailboxFull, 2));
    assert_eq!(code(late.claim(&bob).await), Code::MailboxFull);
    assert_eq!(bob.status().await.offered, ids);
    assert_eq!(bob.seal(&ids[0]).await, [eve.id_of(&handshakes[10])]);
    bob.drain().await;
    assert_eq!(world.database.numbers("SELECT bytes FROM shares").await, [0; 0]);
}

async fn an_account_is_tied_to_one_shared_prekey(backend: Backend) {
    let world = World::new(backend).await;
    let (bob, senders) = (world.account("bob").await, senders(&world, 24).await);
    let ties = async || {
        join_all(senders.iter().map(async |one| prekey_id(&one.claim(&bob).await.unwrap()))).await
    };
    bob.stock(Shared, 4).await;
    let first = ties().await;
    assert_eq!(BTreeSet::from_iter(&first).len(), 4);
    bob.stock(Shared, 12).await;
    assert_eq!(ties().await, first);
    assert_eq!(prekey_id(&senders[0].sibling(2).await.claim(&bob).await.unwrap()), first[0]);
    bob.seal(&first[0]).await;
    for (before, after) in first.iter().zip(ties().await) {
        assert_eq!(*before == after, *before != first[0]);
    }
}

async fn a_handshake_is_sealed_in_or_refused(backend: Backend) {
    let world = World::new(backend).await;
    let (bob, senders) = (world.account("bob").await, senders(&world, 16).await);
    let id = &bob.stock(Shared, 1).await[0];
    let greetings = join_all(senders.iter().map(|sender| sender.greeting(&bob))).await;
    let post = async |n: usize| senders[n].post(&bob, &[&greetings[n]]).await;
    post(0).await.unwrap();
    let (early, sealed, late) =
        tokio::join!(join_all((0..8).map(post)), bob.seal(id), join_all((8..15).map(post)));
    for (n, posted) in [early, late, vec![post(15).await]].concat().into_iter().enumerate() {
        let listed = sealed.contains(&senders[n].id_of(&greetings[n]));
        assert_eq!(
            posted.map_err(|why| why.code()),
            if listed { Ok(1) } else { Err(Code::PrekeyClosed) }
        );
    }
    assert_eq!(bob.seal(id).await, sealed);
    assert_eq!(bob.waiting().await, sealed);
    assert_eq!(post(0).await, Ok(1), "it is in the mailbox already");
    assert_eq!(code(senders[0].claim(&bob).await), Code::NoPrekeys);

    // As after a restore of the server, which then never held the prekey.
    let (_, unheld) = bob.party.receiver_prekey(Shared, bob.now(), &mut rand::rng());
    let [first, second] = [0, 1].map(|n| senders[n].handshake(&bob, &unheld.to_proto()));
    senders[0].post(&bob, &[&first]).await.unwrap();
    assert_eq!(bob.seal(&unheld.id().to_vec().into()).await, [senders[0].id_of(&first)]);
    assert_eq!(code(senders[1].post(&bob, &[&second]).await), Code::PrekeyClosed);
}

async fn retired_prekeys_are_not_offered(backend: Backend) {
    let rate = "4,1/min".parse().unwrap();
    let world = World::with_limits(backend, |limits| limits.upkeep_rate = rate).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let shared = bob.stock(Shared, 1).await;
    let on_shared = alice.greeting(&bob).await;
    let one_time = bob.stock(OneTime, 3).await;
    let on_one_time = alice.greeting(&bob).await;
    let prekey_ids = [&one_time[..2], &shared, &[Bytes::from("unknown")]].concat();
    bob.call(Retire { prekey_ids, all: false }).await.unwrap();
    let stock = bob.status().await;
    assert_eq!((&stock.offered[..], stock.claimed), (&one_time[2..], vec![]));
    assert_eq!(code(alice.post(&bob, &[&on_shared]).await), Code::PrekeyClosed);
    alice.post(&bob, &[&on_one_time]).await.unwrap();
    bob.call(Retire { prekey_ids: vec![], all: true }).await.unwrap();
    assert_eq!(code(alice.claim(&bob).await), Code::NoPrekeys);

    // Three batches and this seal use up the burst.
    bob.seal(&vec![1; 32].into()).await;
    bob.seal(&vec![1; 32].into()).await;
    assert_eq!(code(bob.call(Seal { prekey_id: vec![2; 32].into() }).await), Code::RateLimited);
    assert_eq!(code(bob.call(bob.batch(OneTime, 1).0).await), Code::RateLimited);
    assert_eq!(bob.status().await.offered, [""; 0]);
}

async fn everything_expires(backend: Backend) {
    let world = World::new(backend).await;
    let (bob, senders) = (world.account("bob").await, senders(&world, 2).await);
    let one_time = bob.stock(OneTime, 1).await;
    bob.seal(&bob.stock(Shared, 2).await[0]).await;
    let (stale, _) = bob.batch(OneTime, 1);
    senders[0].claim(&bob).await.unwrap();
    senders[1].post(&bob, &[&senders[1].greeting(&bob).await]).await.unwrap();
    let many: Vec<_> = (0..600).map(|_| letter(1)).collect();
    senders[1].post(&bob, &many.iter().collect::<Vec<_>>()).await.unwrap();

    let sweep_after = async |seconds| {
        world.pass(seconds);
        world.service.sweep().await.unwrap();
    };
    sweep_after(30 * DAY - 1).await;
    let fresh = letter(1);
    senders[0].post(&bob, &[&fresh]).await.unwrap();
    assert_eq!(bob.waiting().await.len(), 602);
    sweep_after(1).await;
    assert_eq!(bob.waiting().await, [senders[0].id_of(&fresh)]);

    sweep_after(57 * DAY).await;
    senders[1].claim(&bob).await.unwrap();
    sweep_after(DAY).await;
    bob.call(stale).await.unwrap();
    let stock = bob.status().await;
    assert_eq!((stock.offered, stock.claimed), (vec![], one_time));
    assert_eq!(code(senders[0].claim(&bob).await), Code::NoPrekeys);

    sweep_after(5 * DAY).await;
    let kept = ["accounts", "devices", "identities", "roster_parts", "secrets"];
    assert_eq!(world.database.tables_in_use().await, kept);
}
