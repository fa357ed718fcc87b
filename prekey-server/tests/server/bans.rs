//! What an operator does about an abuser.

use std::time::Duration;

use futures_util::future::join_all;
use kwaay_core::Party;
use kwaay_proto::*;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{Backend, DAY, Database, Device, MINUTE, Process, World, code, letter};

on_both!(
    a_ban_keeps_out_the_name_its_identities_and_its_invite,
    a_purge_removes_all_that_one_account_sent_and_nothing_else,
    a_registration_that_races_with_a_ban_loses,
    the_list_shows_who_is_active_and_who_floods,
);

/// The same identity under a new token, and another address of the same length.
fn renamed(world: &World, device: &Device, address: &str) -> Device {
    let (mut export, old) = (device.party.export(), device.party.peer().address());
    let at = export.windows(old.len()).position(|bytes| bytes == old).unwrap();
    export[at..at + old.len()].copy_from_slice(address.as_bytes());
    let mut other = world.stranger(address);
    other.party = Party::import(&export).unwrap().into();
    other
}

async fn a_ban_keeps_out_the_name_its_identities_and_its_invite(backend: Backend) {
    let world = World::with_options(backend, |options| options.require_invite = true).await;
    let invite = async || world.service.invite(9, Duration::from_secs(DAY)).await.unwrap();
    let (hers, other) = (invite().await, invite().await);
    let register = async |device: &Device, invite: &str| {
        device.call(Register { invite: invite.into(), ..device.registration() }).await
    };
    let (eve, bob) = (world.stranger("eve/1"), world.stranger("bob/1"));
    register(&eve, &hers).await.unwrap();
    register(&bob, &other).await.unwrap();
    let (laptop, bystander) = (eve.sibling(2).await, world.stranger("eve/3"));
    bystander.call(bystander.join()).await.unwrap();

    let banned = world.service.ban(&eve.address.account).await.unwrap();
    assert!(banned.had_account && banned.revoked_invites.len() == 1);
    for device in [&eve, &laptop] {
        let refusal = device.post(&bob, &[&letter(1)]).await.unwrap_err();
        assert_eq!((refusal.code(), refusal.removal()), (Code::UnknownToken, Removal::Banned));
        let again = renamed(&world, device, "max/1");
        assert!(register(&again, &other).await.unwrap_err().message.contains("banned"));
        let joiner = renamed(&world, device, "bob/2");
        assert!(joiner.call(joiner.join()).await.unwrap_err().message.contains("banned"));
    }
    world.pass(DAY / 2);
    world.service.sweep().await.unwrap();
    assert_eq!(code(register(&world.stranger("eve/1"), &other).await), Code::NameTaken);
    assert_eq!(code(register(&world.stranger("mallory/1"), &hers).await), Code::InviteRequired);
    assert_eq!(code(bob.post(&eve, &[&letter(1)]).await), Code::UnknownAccount);
    register(&renamed(&world, &bystander, "ann/1"), &other).await.unwrap();
    assert_eq!(world.service.bans("", 9).await.unwrap()[0].name, "eve");

    assert!(world.service.unban(&eve.address.account).await.unwrap());
    assert!(!world.service.unban(&eve.address.account).await.unwrap());
    register(&eve, &other).await.unwrap();
    world.pass(DAY);
    world.service.sweep().await.unwrap();
    let left = world.database.tables_in_use().await;
    assert!(
        !left.iter().any(|table| table.contains("invite") || table.contains("ban")),
        "{left:?}"
    );
}

async fn a_purge_removes_all_that_one_account_sent_and_nothing_else(backend: Backend) {
    let world = World::new(backend).await;
    let (eve, alice) = (world.account("eve").await, world.account("alice").await);
    let victims = join_all((0..11).map(async |n| world.account(&format!("user{n}")).await)).await;
    let parcel = |to: &Device| Parcel {
        recipient: Some(to.recipient()),
        letters: vec![Letter { body: 1, ..letter(9) }],
    };
    let parcels = victims.iter().map(parcel).collect();
    eve.call(Post { parcels, bodies: vec![vec![7; 9999].into()], ..Post::default() })
        .await
        .unwrap();
    let (flood, honest) = (Vec::from_iter((0..700).map(|_| letter(1))), letter(1));
    alice.post(&victims[0], &[&honest]).await.unwrap();
    eve.sibling(2).await.post(&victims[0], &Vec::from_iter(&flood)).await.unwrap();
    eve.call(crate::files::File(1, 1).chunk(0)).await.unwrap();

    // An abuser may well delete the account first.
    eve.call(DeleteAccount {}).await.unwrap();
    assert!(!world.service.ban(&eve.address.account).await.unwrap().had_account);
    assert_eq!(world.service.purge(&eve.address.account).await, Ok(711));
    assert_eq!(victims[0].drain().await[0].envelope, honest.envelope);
    assert_eq!(world.database.numbers("SELECT count(*) FROM bodies").await, [0]);
    world.service.sweep().await.unwrap();
    let left = world.database.tables_in_use().await;
    for table in ["letters", "shares", "body_counts", "chunks"] {
        assert!(!left.contains(&table.into()), "{left:?}");
    }
}

async fn a_registration_that_races_with_a_ban_loses(backend: Backend) {
    let world = World::new(backend).await;
    for n in 0..20 {
        let eve = world.stranger(&format!("eve{n}/1"));
        let ban = async {
            tokio::time::sleep(Duration::from_millis(n)).await;
            world.service.ban(&eve.address.account).await.unwrap()
        };
        let (registered, banned) = tokio::join!(eve.call(eve.registration()), ban);
        assert_eq!(registered.is_ok(), banned.had_account);
    }
    assert_eq!(world.service.accounts("", 99).await.unwrap(), []);
}

async fn the_list_shows_who_is_active_and_who_floods(backend: Backend) {
    let world = World::new(backend).await;
    let (bob, eve) = (world.account("bob").await, world.account("eve").await);
    let (laptop, start) = (eve.sibling(2).await, (world.clock)());
    world.pass(3 * DAY);
    laptop.post(&bob, &[&letter(38), &letter(38)]).await.unwrap();
    laptop.post(&eve, &[&letter(38)]).await.unwrap();

    let [bob, eve] = world.service.accounts("", 9).await.unwrap().try_into().unwrap();
    assert_eq!((bob.sent_bytes, eve.sent_bytes), (0, 600));
    for (account, called) in [(bob, start), (eve, (world.clock)())] {
        assert!(called.duration_since(account.last_seen.unwrap()).unwrap().as_secs() < 60 * MINUTE);
    }
}

#[tokio::test]
async fn a_request_that_was_held_open_does_not_outlive_a_ban() {
    let database = Database::new(Backend::Sqlite).await;
    let server = Process::start(&database.location, &[]).await;
    let (eve, bob) = (server.account("eve").await, server.account("bob").await);
    let post =
        Post { recipient: Some(bob.recipient()), letters: vec![letter(1)], ..Post::default() };
    let body = Request { call: post.encode_to_vec().into(), ..Request::default() }.encode_to_vec();
    let head = format!(
        "POST /v1/post HTTP/1.1\r\nauthorization: Bearer {}\r\ncontent-length: {}\r\n\
         expect: 100-continue\r\n\r\n",
        hex::encode(eve.token),
        body.len()
    );
    let mut held = tokio::net::TcpStream::connect(server.address).await.unwrap();
    held.write_all(head.as_bytes()).await.unwrap();
    held.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();

    let ban = ["ban", "eve", "--purge", "--database", &database.location];
    assert!(crate::support::command(&ban).output().await.unwrap().status.success());
    tokio::time::sleep(Duration::from_secs(1)).await;
    held.write_all(&body).await.unwrap();
    let mut status = [0; 12];
    held.read_exact(&mut status).await.unwrap();
    assert_eq!((&status, bob.waiting().await.len()), (b"HTTP/1.1 401", 0));
}
