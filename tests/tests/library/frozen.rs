//! Everything that a release wrote still opens and carries on, and a later version's is refused.
//!
//! The fixtures are never made again. If one of these fails, the code needs a migration.

use std::sync::Arc;

use kwaay_client::{Builder, Client, State};
use kwaay_core::*;
use kwaay_kemtls::{Authority, Connection, Credentials, Kem, ServerConfig, Validity};
use kwaay_tests::fixtures::{Fixtures, SERVER_NAME, framing, store_key};
use kwaay_tests::{Host, START};
use sqlx::{AssertSqlSafe, Connection as _, PgConnection};

use crate::support::*;

/// The transcripts that a set has, in the order of the suites.
fn transcripts(fixtures: &Fixtures) -> Vec<Fixtures> {
    let parts = Suite::ALL.map(|suite| fixtures.part(suite.name()));
    parts.into_iter().filter(|part| part.folder().exists()).collect()
}

fn parties(files: &Fixtures) -> [Party; 2] {
    ["alice.party", "bob.party"].map(|name| Party::import(&files.read(name)).unwrap())
}

fn open_handshake(files: &Fixtures, handshake: &[u8]) -> SessionKey {
    let [_, bob] = parties(files);
    let secret = ReceiverPrekeySecret::import(&files.read("receiver.secret")).unwrap();
    let checked =
        bob.check(Handshake::from_bytes(handshake).unwrap(), b"alice/1", secret.id(), START);
    bob.receive(secret, checked.unwrap()).unwrap()
}

fn check_handshake(files: &Fixtures) {
    let [alice, bob] = parties(files);
    let key = open_handshake(files, &files.read("handshake"));
    assert_eq!((&key.expose()[..], key.peer()), (&files.read("key")[..], alice.peer()));
    assert_eq!(Session::new(key).decrypt(&files.read("first")).unwrap(), b"first");

    for (name, owner) in [("sender.batch", &alice), ("receiver.batch", &bob)] {
        let batch = PrekeyBatch::from_bytes(&files.read(name)).unwrap();
        assert!(batch.verify(owner.peer(), START).unwrap().to_bytes() == files.read(name));
        // The stored signing key still signs.
        let prekey = owner.sender_prekey(START, &mut rand::rng()).prekey().clone();
        prekey.verify(owner.peer(), START).unwrap();
    }
    let prekey = SignedPrekey::from_bytes(&files.read("receiver.prekey")).unwrap();
    let unspent = SenderPrekeySecret::import(&files.read("sender.secret")).unwrap();
    let (key, handshake) = alice.send(unspent, &prekey.verify(bob.peer(), START).unwrap()).unwrap();
    assert_eq!(open_handshake(files, &handshake.to_bytes()).expose(), key.expose());
}

fn check_ratchet(files: &Fixtures) {
    let session = |name| Session::import(&files.read(name)).unwrap();
    let converse = |one: &mut Session, other: &mut Session| {
        let (mut from, mut to) = (one, other);
        for _ in 0..4 {
            let message = from.encrypt(b"more", START, &mut rand::rng()).unwrap();
            assert_eq!(to.decrypt(&message).unwrap(), b"more");
            (from, to) = (to, from);
        }
    };
    let hears = |session: &mut Session, name: &str| {
        assert_eq!(session.decrypt(&files.read(name)).unwrap(), name.as_bytes());
    };
    converse(&mut session("bob-listening.session"), &mut session("alice.session"));
    let (mut alice, mut bob) = (session("alice.session"), session("bob.session"));
    hears(&mut alice, "second");
    converse(&mut alice, &mut bob);
    hears(&mut bob, "late");
    assert_eq!(bob.decrypt(&files.read("first")), Err(DecryptError::NoKey));
    hears(&mut session("bob.session"), "third");
}

fn check_roster(files: &Fixtures) {
    let name = "bob".parse().unwrap();
    let stored = Roster::import(&name, &files.read("bob.roster")).unwrap();
    let roster = Roster::verify(&name, stored.as_proto()).unwrap();
    assert_eq!(roster.devices().map(|(number, _)| number).collect::<Vec<_>>(), [1, 2]);
    assert!(roster.is_removed(3));
    assert_eq!(roster.code().to_string(), files.text("bob.code"));
}

fn kemtls_server(files: &Fixtures) -> Connection {
    let authority =
        Authority::load(files.path("authority.pem"), files.path("authority.key")).unwrap();
    let validity = Validity::days_from(START.into(), 1).unwrap();
    authority.issue_server(&[SERVER_NAME], Kem::default(), validity).unwrap();
    let config = ServerConfig::new(Credentials::from_one_pem(&files.text("server.pem")).unwrap());
    Connection::server(config.require_client_certificates(authority.roots()).into(), START.into())
}

/// The server answers only once it has decrypted and verified the certificate behind the hello.
fn check_kemtls(files: &Fixtures) {
    let mut server = kemtls_server(files);
    server.receive(&files.read("hello")).unwrap();
    assert!(server.outgoing().len() > 2 * Kem::default().ciphertext_len());
}

async fn deployment(fixtures: &Fixtures) -> Arc<Host> {
    Host::copy_of(fixtures.part("deployment").folder(), |_| {}).await.unwrap()
}

fn builder(host: &Host, name: &str) -> Builder {
    Client::builder(host.path(name), store_key(name)).clock(host.clock(0))
}

async fn open(host: &Arc<Host>, name: &str) -> Client {
    builder(host, name).transport(host.clone()).open().await.unwrap()
}

async fn check_deployment(host: &Arc<Host>, database: &str) {
    host.reopen_by_invite(database).await.unwrap();
    let (alice, bob) = (open(host, "alice").await, open(host, "bob").await);
    let joining = open(host, "bob-joining").await;

    // With no transport given, opening needs the stored address, authority and client key.
    let server = builder(host, "bob").open().await.unwrap().status().await.unwrap().server.unwrap();
    assert_eq!(server, "kemtls://example.org:8471");
    let contacts = bob.contacts().await.unwrap();
    assert!(contacts.iter().any(|contact| contact.name.as_str() == "mallory" && contact.blocked));
    assert_eq!(
        [state(&alice, "read").await, state(&alice, "waiting").await],
        [State::Delivered, State::Sent]
    );
    assert_eq!(state(&bob, "queued").await, State::Queued);

    let report = bob.sync().await.unwrap();
    let batches: Vec<_> = report.batches.iter().map(|b| (b.handshakes, b.aborted)).collect();
    assert_eq!((batches, report.resets), (vec![(2, false), (1, false)], 0));
    let greetings = ["carol: greetings", "dora: greetings", "erin: greetings"];
    assert_eq!(
        read(&bob).await,
        [&["alice: unread"][..], &greetings, &["alice: waiting"]].concat()
    );
    assert_eq!(read(&alice).await, ["bob: reply", "bob: queued"]);
    bob.sync().await.unwrap();
    assert_eq!(
        [state(&alice, "waiting").await, state(&bob, "queued").await],
        [State::Delivered; 2]
    );

    // Stored prekeys of each kind, a waiting device and an invite.
    bob.link(&joining.link_code().to_string()).await.unwrap();
    let invite = std::fs::read_to_string(host.path("invite")).unwrap();
    let frank = host.device("frank").invite(invite).register("frank").await.unwrap();
    frank.send("alice", "hello").await.unwrap();
    alice.send("bob", "to both").await.unwrap();
    for (device, expected) in
        [(&alice, "frank: hello"), (&bob, "alice: to both"), (&joining, "alice: to both")]
    {
        assert_eq!(device.sync().await.unwrap().resets, 0);
        assert_eq!(read(device).await, [expected]);
        assert_eq!(device.events().await.unwrap(), []);
    }
}

async fn check_all(fixtures: &Fixtures) {
    for files in transcripts(fixtures) {
        check_handshake(&files);
        check_ratchet(&files);
        check_roster(&files);
    }
    check_kemtls(&fixtures.part("kemtls"));
    let host = deployment(fixtures).await;
    check_deployment(&host, host.path("server.db").to_str().unwrap()).await;
}

#[test]
fn the_first_transcript_of_every_suite_opens_and_carries_on() {
    for files in Suite::ALL.map(Fixtures::first_transcript) {
        check_handshake(&files);
        check_ratchet(&files);
        check_roster(&files);
    }
}

#[tokio::test]
async fn version_1_opens_and_carries_on() {
    check_all(&Fixtures::frozen(1)).await;
}

#[tokio::test]
async fn version_1_opens_and_carries_on_in_postgres() {
    let url = std::env::var("KWAAY_TEST_POSTGRES").expect("run this under scripts/with-postgres");
    let run = async |url: &str, sql: String| {
        let mut connection = PgConnection::connect(url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
    };
    let (fixtures, name) = (Fixtures::frozen(1), format!("frozen_{}", rand::random::<u64>()));
    run(&url, format!("CREATE DATABASE {name}")).await;
    let url = format!("{}/{name}", url.rsplit_once('/').unwrap().0);
    run(&url, fixtures.text("postgres.sql")).await;
    check_deployment(&deployment(&fixtures).await, &url).await;
}

#[tokio::test]
async fn what_version_1_has_seen_is_still_a_duplicate() {
    let host = deployment(&Fixtures::frozen(1)).await;
    let (alice, bob) = (open(&host, "alice").await, open(&host, "bob").await);
    // Bob has "unread", and Alice no receipt. She posts its envelope again, and then encrypts it anew.
    host.pass(DAY).await.unwrap();
    alice.sync().await.unwrap();
    alice.reset().await.unwrap();
    assert_eq!(bob.sync().await.unwrap().resets, 0);
    let from_alice = read(&bob).await.into_iter().filter(|line| line.starts_with("alice"));
    assert_eq!(from_alice.collect::<Vec<_>>(), ["alice: unread", "alice: waiting"]);
}

/// The fixtures have no row in some tables, and no bytes of some messages.
#[tokio::test]
async fn a_migrated_store_has_todays_schema_and_the_framing_has_only_grown() {
    let host = deployment(&Fixtures::frozen(1)).await;
    user(&host, "new", 0).await;
    let schema = |device: &str| -> String {
        let store = kwaay_tests::open_store(&host.path(device)).unwrap();
        store
            .query_one("SELECT group_concat(sql) FROM sqlite_schema", (), |row| row.get(0))
            .unwrap()
    };
    open(&host, "bob").await;
    assert_eq!(schema("new"), schema("bob"));

    let today = framing();
    let mut today = today.lines();
    for line in Fixtures::frozen(1).text("framing").lines() {
        // A message that had no field may have got some.
        assert!(
            today.any(|same| same == line || line.strip_suffix('}') == Some(same)),
            "{line} has changed or moved"
        );
    }
}

#[tokio::test]
async fn todays_formats_can_be_frozen_too_but_not_over_older_ones() {
    let folder = tempfile::tempdir().unwrap();
    check_all(&Fixtures::make(&folder.path().join("new")).await.unwrap()).await;
    assert!(Fixtures::make(&folder.path().join("new")).await.is_err());
}

/// Stored secrets, client stores and server databases have tests of their own for this.
#[test]
fn a_newer_version_on_the_wire_is_refused_by_name() {
    // The first `marker` in `name` starts with a version byte, which becomes 2.
    let newer = |files: &Fixtures, name: &str, marker: &[u8]| {
        let mut bytes = files.read(name);
        let at = bytes.windows(marker.len()).position(|window| window == marker).unwrap();
        bytes[at] = 2;
        bytes
    };
    let version = |what| DecodeError::Version { what, found: 2 };
    for (files, suite) in transcripts(&Fixtures::frozen(1)).iter().zip(Suite::ALL) {
        let start = [1, suite as u8];
        let handshake = Handshake::from_bytes(&newer(files, "handshake", &start));
        assert_eq!(handshake.unwrap_err(), version("identity"));
        let prekey = SignedPrekey::from_bytes(&newer(files, "receiver.prekey", &start));
        assert_eq!(prekey.unwrap_err(), version("prekey header"));
        let batch = PrekeyBatch::from_bytes(&newer(files, "sender.batch", &start));
        assert_eq!(batch.unwrap_err(), version("prekey header"));
        let mut bob = Session::import(&files.read("bob.session")).unwrap();
        let before = bob.export();
        assert_eq!(
            bob.decrypt(&newer(files, "third", &[1])),
            Err(version("ratchet message").into())
        );
        assert!(bob.export() == before);
    }
    let files = Fixtures::frozen(1).part("kemtls");
    let mut hello = files.read("hello");
    hello[10] = 2; // Behind the record's header, the message's, and a "K".
    assert_eq!(kemtls_server(&files).receive(&hello), Err(kwaay_kemtls::Error::Version(2)));
}
