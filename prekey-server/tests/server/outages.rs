//! A PostgreSQL that goes silent, stalls or is a standby, and what processes tell each other.

use std::sync::atomic::Ordering;

use kwaay_proto::*;
use sqlx::postgres::PgListener;
use sqlx::{Connection, Executor, PgConnection};

use crate::support::{
    Backend, Cluster, Database, Link, Process, Relay, a_post_wakes_a_poll, code, command, host_of,
    letter, psql, until,
};

async fn becomes(server: &Process, status: u16) {
    until(async || server.http.get("/readyz").await.0 == status).await;
}

#[tokio::test]
async fn connections_that_are_dropped_in_silence_are_replaced() {
    let database = Database::new(Backend::Postgres).await;
    let (direct, host) = (Process::patient(&database.location).await, host_of(&database.location));
    let relay = Relay::to(host).await;
    let url = database.location.replace(&host.to_string(), &relay.address.to_string());
    let relayed = Process::patient(&url).await;
    let bob = relayed.account("bob").await;

    // The poll would last an hour, and the post's wake-up goes to a connection that is dead.
    let post = async {
        until(async || database.numbers("SELECT 1::int8 FROM kwaay_waiting").await == [1]).await;
        relay.drop_connections();
        bob.via(Link::Http(direct.http.clone())).post(&bob, &[&letter(1)]).await.unwrap();
    };
    tokio::join!(
        post,
        until(async || bob.call(Wait { seconds: 3600, ..Wait::default() }).await.is_ok())
    );
    assert_eq!(bob.drain().await.len(), 1);
    a_post_wakes_a_poll(&relayed, &direct, &bob).await;

    relay.drops_new_ones.store(true, Ordering::SeqCst);
    relay.drop_connections();
    assert_eq!(relayed.http.get("/readyz").await.0, 503);
    assert_eq!(code(bob.call(Fetch::default()).await), Code::Internal);
    relay.drops_new_ones.store(false, Ordering::SeqCst);
    becomes(&relayed, 200).await;
    a_post_wakes_a_poll(&direct, &relayed, &bob).await;
}

#[tokio::test]
async fn a_lock_that_is_never_released_fails_calls_and_readiness() {
    let database = Database::new(Backend::Postgres).await;
    let server = Process::start(&database.location, &["--database-timeout", "4s"]).await;
    let bob = server.account("bob").await;
    let mut other = PgConnection::connect(&database.location).await.unwrap();
    other.execute("BEGIN; LOCK letters IN SHARE MODE").await.unwrap();
    let letter = letter(1);
    let letters = [&letter];
    let (posted, ready) = tokio::join!(bob.post(&bob, &letters), server.http.get("/readyz"));
    assert_eq!((code(posted), ready.0), (Code::Internal, 503));
    assert!(server.log().contains("lock timeout"));
    other.close().await.unwrap();
    bob.post(&bob, &letters).await.unwrap();
    assert_eq!(server.http.get("/readyz").await.0, 200);
}

#[tokio::test]
async fn a_server_on_a_standby_is_not_ready_until_the_promotion() {
    let primary = Cluster::with(&[]).await;
    let first = Process::start(&primary.url, &[]).await;
    let bob = first.account("bob").await;
    let standby = Cluster::with(&["--standby-of", &primary.url]).await;
    let second = Process::start(&standby.url, &[]).await;
    let bob = bob.via(Link::Http(second.http.clone()));
    assert_eq!(
        (second.http.get("/healthz").await.0, second.http.get("/readyz").await.0),
        (200, 503)
    );
    assert_eq!(
        code(bob.call(Fetch::default()).await),
        Code::Internal,
        "a stale answer could mislead"
    );

    let backup = Database::new(Backend::Sqlite).await;
    let arguments = ["backup", &backup.location, "--database", &standby.url];
    assert!(command(&arguments).output().await.unwrap().status.success());
    assert_eq!(backup.numbers("SELECT count(*) FROM accounts").await, [1]);

    let standby_first = Process::start(&standby.url_with(&primary), &[]).await;
    assert_eq!(standby_first.http.get("/readyz").await.0, 200);
    psql(&primary.url, "ALTER SYSTEM SET default_transaction_read_only = on").await;
    primary.control(&["reload"]).await;
    becomes(&first, 503).await;
    standby.control(&["promote"]).await;
    becomes(&second, 200).await;
    becomes(&standby_first, 200).await;
    bob.post(&bob, &[&letter(1)]).await.unwrap();
    assert_eq!(bob.via(Link::Http(standby_first.http.clone())).drain().await.len(), 1);
}

#[tokio::test]
async fn a_process_hears_only_of_the_devices_that_wait_at_it() {
    let database = Database::new(Backend::Postgres).await;
    let url = &database.location;
    let (posting, waiting) = tokio::join!(Process::patient(url), Process::patient(url));
    let (alice, bob) = (posting.account("alice").await, posting.account("bob").await);
    a_post_wakes_a_poll(&posting, &waiting, &bob).await;

    let entered = "SELECT process FROM kwaay_waiting";
    let mut overhearing = PgListener::connect(url).await.unwrap();
    overhearing.listen(&format!("kwaay_{}", database.numbers(entered).await[0])).await.unwrap();
    for to in [&alice, &alice, &bob] {
        alice.post(to, &[&letter(1)]).await.unwrap();
    }
    let id = database.numbers("SELECT id FROM devices WHERE account = 'bob'").await[0];
    assert_eq!(overhearing.recv().await.unwrap().payload(), id.to_string());
}

#[tokio::test]
async fn an_operators_command_ends_the_long_polls_that_it_concerns() {
    let database = Database::new(Backend::Postgres).await;
    let server = Process::patient(&database.location).await;
    let bob = server.account("bob").await;
    let delete = async {
        until(async || database.numbers("SELECT 1::int8 FROM kwaay_waiting").await == [1]).await;
        command(&["delete", "bob", "--database", &database.location]).output().await.unwrap()
    };
    let wait = bob.call(Wait { seconds: 3600, ..Wait::default() });
    assert_eq!(code(tokio::join!(wait, delete).0), Code::UnknownToken);
}
