use std::sync::Arc;
use std::time::Duration;

use kwaay_proto::*;
use kwaay_server::Wake;
use prost::Message;
use tokio::sync::mpsc;

use crate::support::{Backend, Device, World, code, letter, until};

on_both!(
    envelopes_wait_in_order_until_acknowledged,
    pages_are_bounded,
    a_post_takes_the_longest_prefix,
    a_full_mailbox_still_takes_a_small_first_envelope,
    a_long_poll_ends_for_mail_removal_or_closing,
    the_wake_hook_hears_of_new_envelopes,
    lists_are_bounded,
);

async fn pair(world: &World) -> (Device, Device) {
    (world.account("alice").await, world.account("bob").await)
}

async fn envelopes_wait_in_order_until_acknowledged(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = pair(&world).await;
    let [one, two, three] = [1, 2, 3].map(letter);
    assert_eq!(alice.post(&bob, &[&one, &two, &one]).await, Ok(3));
    assert_eq!(bob.post(&bob, &[&one]).await, Ok(1), "another sender's id is another envelope");
    assert_eq!(alice.post(&bob, &[&two, &three]).await, Ok(2));
    let ids = [alice.id_of(&one), alice.id_of(&two), bob.id_of(&one), alice.id_of(&three)];
    assert_eq!(bob.waiting().await, ids);

    let unknown = LetterId { sender: "\0'".into(), id: two.id.clone() };
    bob.call(Acknowledge { ids: vec![ids[0].clone(), unknown, ids[0].clone()] }).await.unwrap();
    assert_eq!(bob.waiting().await, ids[1..]);
    alice.post(&bob, &[&one]).await.unwrap();
    let envelopes: Vec<_> = bob.drain().await.into_iter().map(|got| got.envelope).collect();
    assert_eq!(envelopes, [&two, &one, &three, &one].map(|letter| &letter.envelope));
}

async fn pages_are_bounded(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = pair(&world).await;
    let small: Vec<_> = (0..=MAX_PAGE_ITEMS).map(|_| letter(10)).collect();
    let large = [MAX_ENVELOPE - 10; 2].map(letter);
    assert_eq!(large[0].envelope.len(), MAX_ENVELOPE);
    for post in small.chunks(MAX_PAGE_ITEMS).chain(large.chunks(1)) {
        assert_eq!(alice.post(&bob, &Vec::from_iter(post)).await, Ok(post.len() as u32));
    }
    assert_eq!(code(alice.post(&bob, &[&letter(MAX_ENVELOPE - 9)]).await), Code::TooLarge);
    assert_eq!(code(alice.post(&bob, &[&large[0], &large[1]]).await), Code::TooLarge);
    for expected in [(MAX_PAGE_ITEMS, true), (2, true), (1, false), (0, false)] {
        let page = bob.call(Fetch { ..Default::default() }).await.unwrap();
        assert_eq!((page.deliveries.len(), page.more), expected);
        bob.call(Acknowledge { ids: bob.waiting().await }).await.unwrap();
    }
}

async fn a_post_takes_the_longest_prefix(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = pair(&world).await;
    let good = letter(5);
    let future = Envelope { version: 2, ..Envelope::decode(good.envelope.clone()).unwrap() };
    for bad in [
        Letter { id: "short".into(), ..letter(1) },
        Letter { envelope: "not an envelope".into(), ..letter(1) },
        Letter { envelope: future.encode_to_vec().into(), ..letter(1) },
    ] {
        assert_eq!(alice.post(&bob, &[&good, &bad, &letter(1)]).await, Ok(1));
        assert_eq!(code(alice.post(&bob, &[&bad, &good]).await), Code::Invalid);
    }
    assert_eq!(code(alice.post(&bob, &[]).await), Code::Invalid);

    bob.sibling(2).await;
    let recipient = Some(Recipient { statements: 0, ..bob.recipient() });
    let letters = vec![Letter { envelope: "changed".into(), ..good.clone() }, letter(1)];
    assert_eq!(
        alice.call(Post { recipient, letters, ..Default::default() }).await,
        Ok(Posted { accepted: 1, ..Default::default() })
    );
    let delivery =
        Delivery { id: Some(alice.id_of(&good)), envelope: good.envelope, ..Default::default() };
    assert_eq!(bob.drain().await, [delivery]);
}

async fn a_full_mailbox_still_takes_a_small_first_envelope(backend: Backend) {
    let world = World::with_limits(backend, |limits| {
        (limits.mailbox_bytes, limits.mailbox_shares) = (42_000, 2);
        limits.small_envelope_bytes = 5_000;
    })
    .await;
    let (alice, bob) = pair(&world).await;
    let (carol, dave) = (world.account("carol").await, world.account("dave").await);
    let [one, two, three] = [10_000; 3].map(letter);
    assert_eq!(code(alice.post(&bob, &[&letter(21_000)]).await), Code::TooLarge);
    assert_eq!(alice.post(&bob, &[&one, &two, &three]).await, Ok(2));
    let refusal = alice.sibling(2).await.post(&bob, &[&three]).await.unwrap_err();
    assert_eq!((refusal.code(), refusal.retry_after), (Code::MailboxFull, 5));
    assert_eq!(carol.post(&bob, &[&one, &two, &three]).await, Ok(2));

    assert_eq!(code(dave.post(&bob, &[&letter(20_500)]).await), Code::MailboxFull);
    assert_eq!(dave.post(&bob, &[&letter(4_000), &letter(16_300)]).await, Ok(1));
    assert_eq!(alice.post(&bob, &[&two]).await, Ok(1), "it is there already");
    assert_eq!(bob.drain().await.len(), 5);
    assert_eq!(alice.post(&bob, &[&three, &one, &two]).await, Ok(2));
}

async fn a_long_poll_ends_for_mail_removal_or_closing(backend: Backend) {
    let forever = Duration::from_secs(3600);
    let world = World::with_limits(backend, |limits| limits.long_poll = forever).await;
    let (alice, bob) = pair(&world).await;
    let wait = async |device: &Device, seconds| {
        Ok(device.call(Wait { seconds, ..Default::default() }).await?.mail)
    };
    let polls = async |count| {
        let line = format!("kwaay_long_polls {count}\n");
        until(async || world.service.metrics().contains(&line)).await;
        // It has enrolled; let it find its mailbox empty too.
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    assert_eq!((wait(&bob, 0).await, wait(&bob, 1).await), (Ok(false), Ok(false)));

    let post = async {
        polls(2).await;
        alice.post(&bob, &[&letter(1)]).await.unwrap();
    };
    let woken = tokio::join!(wait(&bob, u32::MAX), wait(&bob, u32::MAX), post);
    assert_eq!(woken, (Ok(true), Ok(true), ()));
    assert_eq!(wait(&bob, u32::MAX).await, Ok(true));

    let phone = bob.sibling(2).await;
    let (removed, ()) = tokio::join!(wait(&phone, u32::MAX), async {
        polls(1).await;
        bob.call(bob.statement(&phone, false).await).await.unwrap();
    });
    assert_eq!(code(removed), Code::UnknownToken);

    let (closed, ()) = tokio::join!(wait(&alice, u32::MAX), async {
        polls(1).await;
        world.service.close().await;
    });
    assert_eq!(closed, Ok(false));
    assert_eq!(code(alice.call(Fetch { ..Default::default() }).await), Code::Internal);
    assert!(!world.service.is_ready().await);
}

async fn the_wake_hook_hears_of_new_envelopes(backend: Backend) {
    let (tell, mut told) = mpsc::unbounded_channel();
    let wake: Wake = Arc::new(move |address| tell.send(address.to_string()).unwrap());
    let world = World::with_options(backend, |options| options.wake = Some(wake)).await;
    let ((alice, bob), once) = (pair(&world).await, letter(1));
    alice.post(&bob, &[&once, &letter(1)]).await.unwrap();
    alice.post(&bob, &[&once]).await.unwrap();
    alice.post(&bob, &[&Letter::default()]).await.unwrap_err();
    assert_eq!(told.try_recv().as_deref(), Ok("bob/1"));
    assert!(told.is_empty());
}

async fn lists_are_bounded(backend: Backend) {
    let world = World::new(backend).await;
    let bob = world.account("bob").await;
    for count in [MAX_PAGE_ITEMS + 1, 60_000] {
        let post = Post {
            recipient: Some(bob.recipient()),
            letters: vec![Letter::default(); count],
            ..Default::default()
        };
        assert_eq!(code(bob.call(post).await), Code::TooLarge);
        let ids = vec![LetterId::default(); count];
        assert_eq!(code(bob.call(Acknowledge { ids }).await), Code::TooLarge);
        let prekey_ids = vec![Default::default(); count];
        assert_eq!(code(bob.call(Retire { prekey_ids, all: false }).await), Code::TooLarge);
    }
    let longest = LetterId { sender: format!("{}/{}", "a".repeat(64), u32::MAX), id: letter(0).id };
    bob.call(Acknowledge { ids: vec![longest; MAX_PAGE_ITEMS] }).await.unwrap();
}
