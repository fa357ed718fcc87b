//! What the operator does, as devices see it.

use std::process::Stdio;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::{Running, World, command, converse, repository, settle};

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[test]
fn https_needs_the_right_authority_which_is_remembered() {
    let mut world = World::stopped();
    let (ours, key) = (authority("ours"), KeyPair::generate().unwrap());
    let leaf =
        CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ours).unwrap();
    world.file("cert.pem", leaf.pem());
    let not_a_certificate = world.file("key.pem", key.serialize_pem());
    world.flags = vec!["--tls-cert", "cert.pem", "--tls-key", "key.pem"];
    world.start();
    assert!(world.url.starts_with("https://"));

    let right = world.file("right.pem", ours.pem().replace('\n', "\r\n"));
    let wrong = world.file("wrong.pem", authority("another").pem());
    let (alice, bob) = (world.device("alice"), world.device("bob"));
    let init = |name, ca| [world.init(name), vec!["--ca", ca]].concat();
    alice.run(&init("alice", &wrong)).says(75, &["certificate", "--ca"]);
    alice.run(&init("alice", &not_a_certificate)).says(1, &["no PEM certificate"]);
    alice.ok(&init("alice", &right));
    bob.ok(&init("bob", &right));
    converse(&alice, &bob, "over TLS");

    alice.run(&["send", "bob", "kept", "--ca", &wrong]).says(75, &["queued", "certificate"]);
    alice.ok(&["receive", "--ca", &right]);
    assert_eq!(settle([&alice, &bob])[1], ["alice: kept"]);
}

#[test]
fn a_conversation_survives_a_restore_from_backup() {
    let mut world = World::new();
    let (alice, bob) = world.couple();
    alice.send("bob", "in the backup");
    world.operate(&["backup", "backup.db"]);
    assert_eq!(bob.read(), ["alice: in the backup"]);
    let carol = world.user("carol");
    converse(&carol, &bob, "on a prekey that the backup still offers");
    converse(&alice, &bob, "after the backup");
    settle([&alice, &bob, &carol]);
    alice.send("bob", "only on the lost server");

    world.kill();
    world.database = "backup.db".into();
    world.start();
    let dave = world.user("dave");
    dave.send("bob", "on that spent prekey");
    carol.run(&["receive"]).says(1, &["does not know this device", "kwaay init"]);
    carol.ok(&["init", "carol"]);
    // Without this, Alice would post her unconfirmed message again after a day.
    alice.ok(&["reset"]);
    let [.., mut read] = settle([&alice, &carol, &dave, &bob]);
    read.sort();
    assert_eq!(read, ["alice: only on the lost server", "dave: on that spent prekey"]);
    converse(&alice, &bob, "after the restore");
    converse(&carol, &bob, "after the restore");
}

/// A cluster that lives until the script's input is closed.
struct Postgres(Running);

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.0.0.wait();
    }
}

#[test]
fn a_conversation_survives_the_move_to_postgresql() {
    let mut script = command(repository("scripts/with-postgres"));
    script.args(["sh", "-c", "echo $KWAAY_TEST_POSTGRES; cat"]);
    let mut postgres =
        Postgres(Running::spawn(script.stdin(Stdio::piped()).stderr(Stdio::inherit())));
    let url = postgres.0.first_line();
    assert!(url.starts_with("postgres://"), "PostgreSQL did not start");

    let mut world = World::new();
    let (alice, bob) = world.couple();
    let strangers = ["carol", "dave", "erin"].map(|name| world.user(name));
    alice.send("bob", "in the mailbox");
    // Two of them use up the one-time prekeys, and the third waits on a shared one.
    strangers.iter().for_each(|stranger| stranger.send("bob", "hello"));

    world.kill();
    alice.run(&["send", "bob", "during the move"]).says(75, &["queued"]);
    assert!(world.operate(&["copy", "--to", &url]).contains("copied 5 accounts"));
    world.database = url;
    world.start();
    let [.., mut read] = settle([&alice, &bob]);
    read.sort();
    let greetings = ["carol: hello", "dave: hello", "erin: hello"];
    assert_eq!(
        read,
        [&["alice: during the move", "alice: in the mailbox"][..], &greetings].concat()
    );
    converse(&bob, &strangers[2], "on PostgreSQL");
    converse(&world.user("frank"), &bob, "on PostgreSQL");
}
