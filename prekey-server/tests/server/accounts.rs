use std::time::Duration;

use futures_util::future::join_all;
use kwaay_core::{LinkCode, PrekeyUse, Suite};
use kwaay_proto::*;
use prost::Message;

use crate::support::{Backend, DAY, Device, MINUTE, World, code, letter};

on_both!(
    registration_can_be_repeated_only_with_its_token,
    a_refused_registration_stores_nothing,
    one_of_many_rivals_gets_a_name,
    an_invite_is_used_only_by_a_success,
    the_spent_count_only_rises,
    a_device_is_invisible_until_linked,
    a_removed_device_loses_everything,
    joiners_are_bounded_and_expire,
    deleting_an_account_leaves_only_what_it_sent,
    a_device_that_calls_too_often_waits_alone,
);

fn joining(device: &Device) -> Joining {
    Joining { code: LinkCode::of(device.party.peer().identity()).as_bytes().to_vec().into() }
}

async fn registration_can_be_repeated_only_with_its_token(backend: Backend) {
    let world = World::with_limits(backend, |limits| limits.one_time_prekeys = 2).await;
    let bob = world.stranger("bob/1");
    let first = Register { account: " Bob ".into(), ..bob.registration() };
    bob.call(first.clone()).await.unwrap();
    bob.call(first.clone()).await.unwrap();
    let (fits, ids) = bob.batch(PrekeyUse::OneTime, 2);
    let batches = vec![bob.batch(PrekeyUse::OneTime, 3).0.batch, fits.batch];
    bob.call(Register { batches, ..first.clone() }).await.unwrap();
    assert_eq!(bob.status().await.offered, ids);
    assert_eq!(bob.roster().await.identity(1), Some(bob.party.peer().identity()));

    let twin = bob.with_token([7; 32]);
    assert_eq!(code(twin.call(twin.registration()).await), Code::NameTaken);
    let rival = world.stranger("bob/1");
    assert_eq!(code(rival.call(rival.registration()).await), Code::NameTaken);
    for other in [rival, world.stranger("eve/1")] {
        assert_eq!(code(bob.call(other.with_token(bob.token).registration()).await), Code::Invalid);
    }
    assert_eq!(
        code(bob.call(Lookup { account: "eve".into(), ..Default::default() }).await),
        Code::UnknownAccount
    );
}

async fn a_refused_registration_stores_nothing(backend: Backend) {
    let world = World::with_limits(backend, |limits| limits.shared_prekeys = 1).await;
    let bob = world.stranger("bob/1");
    let good = bob.registration();
    let stolen = world.stranger("bob/1").registration().batches;
    for bad in [
        Register { account: "bob'; --\0".into(), ..good.clone() },
        Register { account: "rob".into(), ..good.clone() },
        Register { device: None, ..good.clone() },
        Register { batches: vec![], ..good.clone() },
        Register { batches: stolen, ..good.clone() },
    ] {
        assert_eq!(code(bob.call(bad).await), Code::Invalid);
    }
    let batches = vec![good.batches[0].clone(), bob.batch(PrekeyUse::Shared, 2).0.batch];
    assert_eq!(code(bob.call(Register { batches, ..good }).await), Code::TooManyPrekeys);
    assert_eq!(world.database.tables_in_use().await, ["secrets"]);
}

async fn one_of_many_rivals_gets_a_name(backend: Backend) {
    let world = World::new(backend).await;
    let rivals: Vec<_> = (0..4).map(|_| world.stranger("bob/1")).collect();
    let tries = rivals.iter().flat_map(|rival| [(); 2].map(|()| rival.call(rival.registration())));
    let (won, lost): (Vec<_>, Vec<_>) = join_all(tries).await.into_iter().partition(Result::is_ok);
    assert_eq!(won.len(), 2, "both tries of one rival");
    assert!(lost.into_iter().all(|result| code(result) == Code::NameTaken));
}

async fn an_invite_is_used_only_by_a_success(backend: Backend) {
    let world = World::with_options(backend, |options| options.require_invite = true).await;
    let register = async |device: &Device, invite: &str| {
        device.call(Register { invite: invite.into(), ..device.registration() }).await
    };
    let invite = world.service.invite(2, Duration::from_secs(DAY)).await.unwrap();
    let [alice, bob, carol] = ["alice/1", "bob/1", "carol/1"].map(|name| world.stranger(name));
    assert_eq!(code(register(&alice, "").await), Code::InviteRequired);
    assert_eq!(code(register(&alice, "guess").await), Code::InviteRequired);
    register(&alice, &format!(" {}\r\n", invite.to_uppercase())).await.unwrap();
    register(&alice, &invite).await.unwrap();
    assert_eq!(code(register(&world.stranger("alice/1"), &invite).await), Code::NameTaken);
    register(&bob, &invite).await.unwrap();
    assert_eq!(code(register(&carol, &invite).await), Code::InviteRequired);
    bob.sibling(2).await;

    let late = world.service.invite(1, Duration::from_secs(DAY)).await.unwrap();
    world.pass(DAY);
    assert_eq!(code(register(&carol, &late).await), Code::InviteRequired);
}

async fn the_spent_count_only_rises(backend: Backend) {
    let world = World::new(backend).await;
    let bob = world.stranger("bob/1");
    let answer = bob.ask("register", 3, bob.registration().encode_to_vec()).await;
    assert_eq!((answer.spent, answer.time), (3, bob.now().unix()));
    for (call, sent, highest) in
        [("status", 0, 3), ("acknowledge", 5, 5), ("wait", 6, 6), ("wait", 0, 6), ("fetch", 1, 6)]
    {
        assert_eq!(bob.ask(call, sent, vec![]).await.spent, highest);
    }
    assert_eq!(bob.ask("register", 0, bob.registration().encode_to_vec()).await.spent, 6);
    assert_eq!(bob.ask("status", -1, vec![]).await.refusal.unwrap().code(), Code::Invalid);
    assert_eq!(world.database.numbers("SELECT spent FROM devices").await, [6]);
}

async fn a_device_is_invisible_until_linked(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let phone = world.stranger("bob/2");
    let link = bob.statement(&phone, true).await;
    assert_eq!(code(bob.call(link.clone()).await), Code::UnknownLinkCode);
    assert_eq!(code(bob.call(joining(&phone)).await), Code::UnknownLinkCode);

    phone.call(phone.join()).await.unwrap();
    phone.call(phone.join()).await.unwrap();
    let twin = phone.with_token([7; 32]);
    assert_eq!(code(twin.call(twin.join()).await), Code::DeviceTaken);
    assert_eq!(code(phone.call(Fetch { ..Default::default() }).await), Code::NotLinked);
    assert_eq!(code(alice.claim(&phone).await), Code::RosterChanged);
    assert_eq!(code(alice.call(joining(&phone)).await), Code::UnknownLinkCode);
    assert_eq!(code(alice.call(link.clone()).await), Code::Invalid);
    assert_eq!(bob.call(joining(&phone)).await.ok(), phone.join().device);

    bob.call(link.clone()).await.unwrap();
    bob.call(link).await.unwrap();
    phone.call(phone.join()).await.unwrap();
    assert_eq!(phone.roster().await.statements(), 1);
    alice.post(&phone, &[&alice.greeting(&phone).await]).await.unwrap();

    let post = |statements| {
        let recipient = Some(Recipient { statements, ..bob.recipient() });
        alice.call(Post { recipient, letters: vec![letter(1)], ..Default::default() })
    };
    assert_eq!(code(post(0).await), Code::RosterChanged);
    post(1).await.unwrap();
}

async fn a_removed_device_loses_everything(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let before = world.database.rows().await;
    let phone = bob.sibling(2).await;
    alice.post(&phone, &[&alice.greeting(&phone).await]).await.unwrap();
    let removal = bob.statement(&phone, false).await;
    bob.call(removal.clone()).await.unwrap();
    bob.call(removal).await.unwrap();

    let mut changed = world.database.rows().await;
    changed.retain(|table| !before.contains(table));
    assert_eq!(changed, [("removals".into(), 1), ("roster_parts".into(), 4)]);
    assert_eq!(code(phone.call(Fetch { ..Default::default() }).await), Code::UnknownToken);
    assert_eq!(code(alice.post(&phone, &[&letter(1)]).await), Code::RosterChanged);
    assert_eq!(code(phone.call(phone.join()).await), Code::DeviceTaken);
}

async fn joiners_are_bounded_and_expire(backend: Backend) {
    let world = World::with_limits(backend, |limits| limits.joiners = 2).await;
    let bob = world.account("bob").await;
    let before = world.database.rows().await;
    for (joiner, refusal) in [
        (world.stranger("eve/2"), Code::UnknownAccount),
        (world.stranger("bob/1"), Code::DeviceTaken),
        (world.stranger("bob/2").with_suite(Suite::Pq512), Code::Invalid),
    ] {
        assert_eq!(code(joiner.call(joiner.join()).await), refusal);
    }
    let joiners = ["bob/2"; 3].map(|address| world.stranger(address));
    let batches = vec![joiners[0].batch(PrekeyUse::Shared, 2).0.batch];
    assert_eq!(
        code(joiners[0].call(Register { batches, ..joiners[0].join() }).await),
        Code::Invalid
    );
    for joiner in &joiners {
        joiner.call(joiner.join()).await.unwrap();
    }
    assert_eq!(code(joiners[0].call(Fetch { ..Default::default() }).await), Code::UnknownToken);
    assert_eq!(code(joiners[1].call(Fetch { ..Default::default() }).await), Code::NotLinked);

    world.pass(61 * MINUTE);
    assert_eq!(code(joiners[1].call(Fetch { ..Default::default() }).await), Code::UnknownToken);
    assert_eq!(code(bob.call(bob.statement(&joiners[1], true).await).await), Code::UnknownLinkCode);
    joiners[2].call(joiners[2].join()).await.unwrap();
    bob.call(joining(&joiners[2])).await.unwrap();
    world.pass(61 * MINUTE);
    bob.call(bob.sender_batch(1)).await.unwrap();
    world.service.sweep().await.unwrap();
    let more = |(table, rows): (String, i64)| (table.clone(), rows + i64::from(table == "batches"));
    assert_eq!(world.database.rows().await, before.into_iter().map(more).collect::<Vec<_>>());
}

async fn deleting_an_account_leaves_only_what_it_sent(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let (phone, farewell) = (bob.sibling(2).await, letter(9));
    bob.seal(&bob.stock(PrekeyUse::Shared, 2).await[0]).await;
    alice.post(&bob, &[&alice.greeting(&bob).await]).await.unwrap();
    bob.post(&alice, &[&farewell]).await.unwrap();
    phone.call(DeleteAccount {}).await.unwrap();

    assert_eq!(code(bob.call(Status {}).await), Code::UnknownToken);
    assert_eq!(code(alice.claim(&bob).await), Code::UnknownAccount);
    assert_eq!(alice.waiting().await, [bob.id_of(&farewell)]);
    let heir = world.account("bob").await;
    assert_eq!(heir.waiting().await, []);
    assert_eq!(code(alice.post(&bob, &[&letter(1)]).await), Code::RosterChanged);

    heir.call(DeleteAccount {}).await.unwrap();
    assert!(world.service.delete(&alice.address.account).await.unwrap());
    assert_eq!(world.database.tables_in_use().await, ["removals", "secrets"]);
}

async fn a_device_that_calls_too_often_waits_alone(backend: Backend) {
    let rate = "3,1/min".parse().unwrap();
    let world = World::with_limits(backend, |limits| limits.request_rate = rate).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    for _ in 0..3 {
        bob.status().await;
    }
    let refusal = bob.call(Status {}).await.unwrap_err();
    assert_eq!((refusal.code(), refusal.retry_after), (Code::RateLimited, 60));
    alice.status().await;
    world.pass(MINUTE);
    bob.status().await;
    assert_eq!(code(bob.call(Status {}).await), Code::RateLimited);
    // A clock that is put right locks nobody out.
    world.set_back(DAY);
    bob.status().await;
}
