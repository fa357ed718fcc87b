//! Posts to many mailboxes, shared bodies, ephemeral letters, and pages of a given size.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use kwaay_core::PrekeyUse::OneTime;
use kwaay_core::Suite;
use kwaay_proto::*;
use kwaay_server::Wake;
use tokio::sync::mpsc;

use crate::support::{Backend, DAY, Device, World, code, letter, request, to_each, until};

on_both!(
    each_parcel_gets_its_own_verdict,
    a_body_is_stored_once_until_the_last_mailbox_lets_go,
    bodies_count_in_quotas_and_pages,
    an_ephemeral_letter_fades_and_wakes_nobody,
    a_wait_posts_and_brings_the_mail,
    a_sender_learns_which_letters_are_held,
    posts_that_cross_never_deadlock,
    a_flood_costs_only_its_source,
);

fn summary(verdicts: &[Verdict]) -> Vec<(u32, Option<Code>)> {
    let code = |verdict: &Verdict| verdict.refusal.as_ref().map(Refusal::code);
    verdicts.iter().map(|verdict| (verdict.accepted, code(verdict))).collect()
}

fn with_body(to: &[&Device], body: Bytes) -> Post {
    Post { bodies: vec![body], ..to_each(to, &Letter { body: 1, ..letter(1) }) }
}

async fn each_parcel_gets_its_own_verdict(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await.upgraded().await);
    let (carol, dave) = (world.account("carol").await, world.account("dave").await);
    let other_suite = world.stranger("erin/1").with_suite(Suite::Pq512).registered().await;
    dave.sibling(2).await;
    bob.stock(OneTime, 1).await;
    let (good, greeting) = (letter(1), alice.greeting(&bob).await);
    let stale = Recipient { statements: 0, ..dave.recipient() };
    let parcels = vec![
        bob.parcel(&[&greeting, &good]),
        carol.parcel(&[&good, &Letter { body: 2, ..letter(1) }, &letter(1)]),
        Parcel { recipient: Some(stale), ..dave.parcel(&[&good]) },
        other_suite.parcel(&[&good, &greeting]),
        world.stranger("bob/2").parcel(&[&good]),
        world.stranger("nobody/1").parcel(&[&good]),
        bob.parcel(&[&letter(1)]),
        Parcel { recipient: None, letters: vec![letter(1)] },
        alice.parcel(&[&Letter { body: 1, ..letter(1) }]),
    ];
    let post = Post { parcels, bodies: vec![vec![0; MAX_SHARED + 1].into()], ..Post::default() };
    for _ in 0..2 {
        let verdicts = alice.call(post.clone()).await.unwrap().verdicts;
        let expected = [
            (2, None),
            (1, Some(Code::Invalid)),
            (0, Some(Code::RosterChanged)),
            (1, Some(Code::Invalid)),
            (0, Some(Code::RosterChanged)),
            (0, Some(Code::UnknownAccount)),
            (0, Some(Code::Invalid)),
            (0, Some(Code::Invalid)),
            (0, Some(Code::TooLarge)),
        ];
        assert_eq!(summary(&verdicts), expected);
        assert_eq!((verdicts[0].outdated, verdicts[1].outdated), (false, true));
        assert_eq!(bob.waiting().await, [alice.id_of(&greeting), alice.id_of(&good)]);
        assert_eq!(carol.waiting().await, [alice.id_of(&good)]);
    }
    assert_eq!(world.database.numbers("SELECT id FROM bodies").await, [0; 0]);

    let many = Parcel { letters: (0..513).map(|_| letter(1)).collect(), ..bob.parcel(&[]) };
    let post = Post { parcels: vec![many; 2], ..Post::default() };
    assert_eq!(code(alice.call(post).await), Code::TooLarge);
}

async fn a_body_is_stored_once_until_the_last_mailbox_lets_go(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let (carol, dave) = (world.account("carol").await, world.account("dave").await);
    let bodies = async || {
        world.service.sweep().await.unwrap();
        world.database.numbers("SELECT count(*) FROM bodies").await[0]
    };
    let body = Bytes::from(vec![7; MAX_SHARED]);
    let post = with_body(&[&bob, &carol, &dave], body.clone());
    for _ in 0..2 {
        alice.call(post.clone()).await.unwrap();
        assert_eq!(bodies().await, 1);
    }
    assert_eq!(bob.drain().await[0].body, body);
    carol.call(DeleteAccount {}).await.unwrap();
    alice.call(DeleteAccount {}).await.unwrap();
    assert_eq!(bodies().await, 1);
    assert_eq!(dave.drain().await[0].body, body);
    assert_eq!(bodies().await, 0);

    // The same sender, body and instant make two, which end apart.
    for to in [&bob, &dave] {
        bob.call(with_body(&[to], body.clone())).await.unwrap();
    }
    bob.drain().await;
    assert_eq!(bodies().await, 1);
    world.pass(30 * DAY);
    assert_eq!(bodies().await, 0);
    assert_eq!(world.database.numbers("SELECT body FROM body_counts").await, [0; 0]);
}

async fn bodies_count_in_quotas_and_pages(backend: Backend) {
    let world = World::with_limits(backend, |limits| limits.mailbox_bytes = 8 * 35_000).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    for expected in [None, None, None, Some(Code::MailboxFull)] {
        let posted = alice.call(with_body(&[&bob], vec![1; 10_000].into())).await.unwrap();
        assert_eq!(summary(&posted.verdicts)[0].1, expected);
    }
    alice.post(&bob, &[&letter(1)]).await.unwrap();
    for (page, single, expected) in [
        (u32::MAX, 0, (4, false)),
        (25_000, 0, (2, true)),
        (100, 25_000, (1, true)),
        (100, 10_000, (0, true)),
    ] {
        let page = bob.call(Fetch { room: Some(Room { page, single }) }).await.unwrap();
        assert_eq!((page.deliveries.len(), page.more), expected);
    }
    assert_eq!(alice.call(Fetch { room: Some(Room::default()) }).await, Ok(Page::default()));
}

async fn an_ephemeral_letter_fades_and_wakes_nobody(backend: Backend) {
    let (tell, told) = mpsc::unbounded_channel();
    let wake: Wake = Arc::new(move |address| tell.send(address.to_string()).unwrap());
    let world = World::with_options(backend, |options| options.wake = Some(wake)).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let typing = || Letter { ephemeral: true, ..letter(1) };
    alice.post(&bob, &[&typing()]).await.unwrap();
    assert!(told.is_empty());
    assert!(bob.call(Fetch::default()).await.unwrap().deliveries[0].ephemeral);
    world.pass(10);
    assert!(!bob.call(Wait::default()).await.unwrap().mail);

    let text = letter(1);
    alice.post(&bob, &[&text, &typing()]).await.unwrap();
    world.pass(10);
    let page = bob.call(Fetch::default()).await.unwrap();
    assert_eq!((bob.waiting().await, page.more), (vec![alice.id_of(&text)], false));
    world.service.sweep().await.unwrap();
    assert_eq!(world.database.numbers("SELECT count(*) FROM letters").await, [1]);
}

async fn a_wait_posts_and_brings_the_mail(backend: Backend) {
    let forever = Duration::from_secs(3600);
    let world = World::with_limits(backend, |limits| limits.long_poll = forever).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let room = Some(Room { page: 1000, single: 1000 });
    let wait = |post| Wait { seconds: u32::MAX, room, post: Some(post) };
    let lost = to_each(&[&world.stranger("nobody/1")], &letter(1));
    let waited = alice.call(wait(lost)).await.unwrap();
    assert_eq!(summary(&waited.verdicts), [(0, Some(Code::UnknownAccount))]);

    alice.stock(OneTime, 1).await;
    let [question, reply] = [1, 2].map(letter);
    let asks = alice.send("wait", request(wait(to_each(&[&bob], &question))));
    let (answer, ()) = tokio::join!(asks, async {
        until(async || !bob.waiting().await.is_empty()).await;
        bob.claim(&alice).await.unwrap();
        let posted = bob.call(Post { room, ..to_each(&[&alice], &reply) }).await.unwrap();
        assert_eq!(posted.page.unwrap().deliveries[0].envelope, question.envelope);
    });
    assert_eq!(answer.stock, alice.send("status", Request::default()).await.stock, "at its end");
    let waited: Waited = prost::Message::decode(answer.result).unwrap();
    assert_eq!(summary(&waited.verdicts), [(1, None)]);
    assert_eq!(waited.page.unwrap().deliveries[0].envelope, reply.envelope);
}

async fn a_sender_learns_which_letters_are_held(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let [read, held, anothers] = [1, 2, 3].map(letter);
    alice.post(&bob, &[&read, &held]).await.unwrap();
    bob.post(&bob, &[&anothers]).await.unwrap();
    bob.call(Acknowledge { ids: vec![alice.id_of(&read)] }).await.unwrap();
    let ids = [read, held, anothers].map(|sent| Letter { id: sent.id, ..Letter::default() });
    let asked = [&bob, &world.stranger("bob/1"), &world.stranger("nobody/1")];
    let parcels = asked.map(|to| to.parcel(&ids.each_ref())).into();
    let verdicts = alice.call(Holds { parcels }).await.unwrap().verdicts;
    let expected = [(3, None), (0, Some(Code::RosterChanged)), (0, Some(Code::UnknownAccount))];
    assert_eq!((summary(&verdicts), &verdicts[0].missing), (expected.into(), &vec![0, 2]));
}

async fn posts_that_cross_never_deadlock(backend: Backend) {
    const ROUNDS: usize = 4;
    let world = World::new(backend).await;
    let devices = join_all((0..40).map(async |n| world.account(&format!("user{n}")).await)).await;
    let sends = devices.iter().enumerate().take(8).map(async |(n, from)| {
        let mut to = Vec::from_iter(devices.iter().filter(|to| to.address != from.address));
        to.rotate_left(5 * n);
        for spent in 1..=ROUNDS as i64 {
            let post = request(with_body(&to, "body".into()));
            assert_eq!(from.send("post", Request { spent, ..post }).await.refusal, None);
        }
    });
    let changes = async {
        let (owner, phone) = (&devices[39], devices[39].sibling(2).await);
        owner.call(owner.statement(&phone, false).await).await.unwrap();
    };
    tokio::join!(join_all(sends), changes);
    for device in &devices[8..] {
        assert_eq!(device.drain().await.len(), 8 * ROUNDS);
    }
}

async fn a_flood_costs_only_its_source(backend: Backend) {
    let world = World::with_limits(backend, |limits| {
        (limits.mailbox_bytes, limits.small_envelope_bytes) = (800_000, 1_000);
    })
    .await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let spam = [9_700; 10].map(letter);
    let flood = join_all((0..8).map(async |n| world.account(&format!("spam{n}")).await)).await;
    for source in &flood {
        assert_eq!(source.post(&bob, &spam.each_ref()).await, Ok(10));
    }
    let typing = Letter { ephemeral: true, ..letter(9_700) };
    assert_eq!(code(alice.post(&bob, &[&typing]).await), Code::MailboxFull);

    let texts = [9_700; 10].map(letter);
    assert_eq!(alice.post(&bob, &texts.each_ref()).await, Ok(8), "as much as anyone");
    for source in &flood {
        assert_eq!(source.post(&bob, &spam.each_ref()).await, Ok(9));
    }
    let waiting = bob.waiting().await;
    for (source, sent) in flood.iter().map(|one| (one, &spam[..9])).chain([(&alice, &texts[..8])]) {
        let left = waiting.iter().filter(|id| id.sender == source.address.to_string());
        assert!(left.map(|id| &id.id).eq(sent.iter().map(|letter| &letter.id)));
    }
    assert!(world.service.metrics().contains("kwaay_displaced_letters_total 8\n"));
}
