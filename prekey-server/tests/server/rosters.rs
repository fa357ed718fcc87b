//! Reading rosters, and hearing that they changed.

use std::time::Duration;

use bytes::Bytes;
use kwaay_core::PrekeyUse::OneTime;
use kwaay_proto::*;
use prost::Message;

use crate::support::{Backend, DAY, Device, World, code, letter, prekey_id, request, until};

on_both!(
    a_lookup_gives_only_what_the_caller_lacks,
    a_long_roster_comes_in_pages,
    an_introduction_brings_rosters_and_prekeys,
    an_accounts_devices_hear_of_links_and_removals,
    senders_hear_that_their_letters_were_dropped,
    a_removed_token_is_told_why,
    public_keys_alone_register_nobody,
);

fn lookup(account: &str, known: u32, head: &Bytes) -> Lookup {
    Lookup { account: account.into(), known, head: head.clone() }
}

fn wanted(account: &str, except: &[u32]) -> Wanted {
    Wanted { lookup: Some(lookup(account, 0, &Bytes::new())), except: except.into() }
}

/// Empties a mailbox of notices, and gives the addresses that they were about.
async fn notices(device: &Device) -> Vec<String> {
    let deliveries = device.drain().await;
    assert!(deliveries.iter().all(|delivery| delivery.envelope.is_empty()));
    let ids = deliveries.into_iter().map(|delivery| delivery.id.unwrap());
    ids.inspect(|id| assert_eq!(id.id.len(), 16)).map(|id| id.sender).collect()
}

async fn a_lookup_gives_only_what_the_caller_lacks(backend: Backend) {
    let world = World::new(backend).await;
    let bob = world.account("bob").await.upgraded().await;
    bob.sibling(2).await;
    let old = bob.call(lookup("bob", 0, &Bytes::new())).await.unwrap();
    assert_eq!((old.continues, old.more, &old.outdated[..]), (false, false, &[2][..]));
    assert_eq!(old.head, bob.roster().await.head(1).unwrap()[..]);
    let unchanged = Roster { continues: true, first: None, statements: vec![], ..old.clone() };
    assert_eq!(bob.call(lookup("bob", 1, &old.head)).await, Ok(unchanged));

    bob.sibling(3).await;
    let whole = bob.call(lookup("bob", 0, &Bytes::new())).await.unwrap();
    let statements = whole.statements[1..].into();
    let news = Roster { continues: true, first: None, statements, ..whole.clone() };
    // As an account from version 1 has it.
    world.database.numbers("DELETE FROM roster_parts RETURNING seq").await;
    assert_eq!(bob.call(lookup("bob", 1, &old.head)).await, Ok(news));
    for (known, head) in [(0, &old.head), (1, &whole.head), (u32::MAX, &whole.head)] {
        assert_eq!(bob.call(lookup("bob", known, head)).await.as_ref(), Ok(&whole));
    }
}

async fn a_long_roster_comes_in_pages(backend: Backend) {
    let world = World::new(backend).await;
    let bob = world.account("bob").await;
    let (mut roster, other) = (bob.roster().await, world.stranger("bob/2"));
    for number in 2..=131 {
        for identity in [Some(other.party.peer().identity()), None] {
            let statement = roster.sign(&bob.party, number, identity).unwrap();
            roster.append(&statement).unwrap();
            bob.call(Link { statement: Some(statement), replay: true }).await.unwrap();
        }
    }
    let first = bob.call(lookup("bob", 0, &Bytes::new())).await.unwrap();
    let second = bob.call(lookup("bob", 256, &first.head)).await.unwrap();
    assert_eq!((first.more, second.continues, second.more), (true, true, false));
    assert_eq!([first.statements, second.statements].concat(), roster.as_proto().statements);

    let all = Introduce { accounts: vec![wanted("bob", &[]); MAX_WANTED] };
    let answer = bob.send("introduce", request(all)).await;
    assert!(answer.encoded_len() <= MAX_ANSWER);
    let accounts = Introduced::decode_bounded(answer.result).unwrap().accounts;
    let pages: Vec<_> = accounts.into_iter().map(|account| account.roster.unwrap()).collect();
    assert!(pages[0].statements.len() == 128 && pages[15].statements.len() < 64);
    for page in pages {
        assert!(page.more && page.first.is_some());
        assert_eq!(page.head, roster.head(page.statements.len() as u32).unwrap()[..]);
    }
}

async fn an_introduction_brings_rosters_and_prekeys(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let (laptop, phone) = (alice.sibling(2).await, bob.sibling(2).await);
    let passed = bob.sibling(3).await;
    let ids = phone.stock(OneTime, 2).await;
    passed.stock(OneTime, 1).await;
    let accounts = vec![wanted("Bob", &[3]), wanted("nobody", &[]), wanted("alice", &[])];
    let introduce = Introduce { accounts: [accounts, vec![Wanted::default()]].concat() };
    let answer = alice.send("introduce", Request { spent: 4, ..request(introduce.clone()) }).await;
    let introduced = Introduced::decode(answer.result).unwrap();
    assert_eq!((answer.spent, alice.call(introduce).await.as_ref()), (4, Ok(&introduced)));

    let [bobs, nobodys, own, nameless] = &introduced.accounts[..] else { panic!() };
    assert_eq!(bobs.roster, alice.call(lookup("bob", 0, &Bytes::new())).await.ok());
    let [empty, claimed] = &bobs.claims[..] else { panic!() };
    assert_eq!((empty.device, empty.refusal.as_ref().unwrap().code()), (1, Code::NoPrekeys));
    assert_eq!((claimed.device, prekey_id(claimed.prekey.as_ref().unwrap())), (2, ids[0].clone()));
    assert!(passed.status().await.claimed.is_empty());
    assert_eq!(nobodys.refusal.as_ref().unwrap().code(), Code::UnknownAccount);
    assert_eq!(nameless.refusal.as_ref().unwrap().code(), Code::Invalid);
    let [sibling] = &own.claims[..] else { panic!() };
    let greeting = alice.handshake(&laptop, sibling.prekey.as_ref().unwrap());
    assert_eq!(alice.post(&laptop, &[&greeting]).await, Ok(1));

    let accounts = vec![wanted("bob", &[]); MAX_WANTED + 1];
    assert_eq!(code(alice.call(Introduce { accounts }).await), Code::TooLarge);
}

async fn an_accounts_devices_hear_of_links_and_removals(backend: Backend) {
    let world = World::with_limits(backend, |limits| {
        (limits.long_poll, limits.mailbox_bytes) = (Duration::from_secs(3600), 1);
    })
    .await;
    let bob = world.account("bob").await.upgraded().await;
    let (phone, outdated) = (bob.sibling(2).await.upgraded().await, bob.sibling(3).await);
    assert_eq!(notices(&phone).await, ["bob/3"]);
    let wait = phone.call(Wait { seconds: u32::MAX, ..Wait::default() });
    let (waited, laptop) = tokio::join!(wait, bob.sibling(4));
    assert!(waited.unwrap().mail);
    let removal = bob.statement(&laptop, false).await;
    bob.call(removal.clone()).await.unwrap();
    assert_eq!(notices(&phone).await, ["bob/4", "bob/4"]);
    bob.call(removal).await.unwrap();
    for device in [bob, phone, outdated] {
        assert_eq!(device.waiting().await, []);
    }
    assert_eq!(world.database.numbers("SELECT bytes FROM shares").await, [0; 0]);
}

async fn senders_hear_that_their_letters_were_dropped(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await.upgraded().await, world.account("bob").await);
    let (carol, dave) = (world.account("carol").await, world.account("dave").await);
    let (bob, phone) = (bob.clone().upgraded().await, bob.sibling(2).await);
    for to in [&bob, &phone, &carol, &dave] {
        alice.post(to, &[&letter(1), &letter(2)]).await.unwrap();
    }
    bob.drain().await;
    bob.post(&phone, &[&letter(1)]).await.unwrap();
    bob.call(bob.statement(&phone, false).await).await.unwrap();
    assert_eq!(notices(&bob).await, ["bob/2"]);
    bob.call(DeleteAccount {}).await.unwrap();
    carol.call(DeleteAccount {}).await.unwrap();
    world.service.delete(&dave.address.account).await.unwrap();
    assert_eq!(notices(&alice).await, ["bob/2", "carol/1", "dave/1"]);
}

async fn a_removed_token_is_told_why(backend: Backend) {
    let forever = Duration::from_secs(3600);
    let world = World::with_limits(backend, |limits| limits.long_poll = forever).await;
    let bob = world.account("bob").await;
    let phone = bob.sibling(2).await;
    let why = async |device: &Device| device.call(Status {}).await.unwrap_err().removal();
    let wait = phone.call(Wait { seconds: u32::MAX, ..Wait::default() });
    let (waited, ()) = tokio::join!(wait, async {
        until(async || world.service.metrics().contains("kwaay_long_polls 1\n")).await;
        bob.call(bob.statement(&phone, false).await).await.unwrap();
    });
    assert_eq!(waited.unwrap_err().removal(), Removal::Unlinked);
    for _ in 0..2 {
        bob.call(DeleteAccount {}).await.unwrap();
        assert_eq!(why(&bob).await, Removal::AccountDeleted);
        bob.call(bob.registration()).await.unwrap();
    }
    for (days, expected) in [(365, Removal::Unlinked), (1, Removal::Unknown)] {
        world.pass(days * DAY);
        world.service.sweep().await.unwrap();
        assert_eq!(why(&phone).await, expected);
    }
}

async fn public_keys_alone_register_nobody(backend: Backend) {
    let world = World::new(backend).await;
    let bob = world.account("bob").await;
    bob.call(DeleteAccount {}).await.unwrap();
    let (thief, seen) = (bob.with_token([7; 32]), bob.registration());
    assert_eq!(code(thief.call(seen.clone()).await), Code::Invalid);
    let refusal = thief.call(Register { proof: Bytes::new(), ..seen }).await.unwrap_err();
    assert!(refusal.message.ends_with("upgrade the client"));
}
