//! Devices and two servers through the promotion of a PostgreSQL standby that has fallen behind.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use sqlx::{Connection, PgConnection};

use crate::support::{Ran, Running, World, command, converse, eventually, repository, settle};

/// A cluster that lives until its script's input is closed.
struct Postgres {
    script: Running,
    url: String,
    control: String,
}

impl Postgres {
    fn start(options: &[&str]) -> Self {
        let mut script = command(repository("scripts/with-postgres"));
        let hold = "echo $KWAAY_TEST_POSTGRES; echo $KWAAY_TEST_POSTGRES_CTL; cat";
        script.args(options).args(["sh", "-c", hold]);
        let mut script = Running::spawn(script.stdin(Stdio::piped()).stderr(Stdio::inherit()));
        let mut lines = BufReader::new(script.0.stdout.take().unwrap()).lines();
        let mut line = || lines.next().expect("PostgreSQL did not start").unwrap();
        Self { url: line(), control: line(), script }
    }

    fn control(&self, words: &[&str]) {
        Ran::to_end(command(&self.control).args(words)).ok();
    }

    fn host(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap()
    }

    /// The prekey that the waiting handshake of `sender` names.
    #[tokio::main(flavor = "current_thread")]
    async fn prekey_of(&self, sender: &str) -> Vec<u8> {
        let select = "SELECT prekey FROM kwaay_server.letters WHERE sender = $1 AND prekey <> ''";
        let mut connection = PgConnection::connect(&self.url).await.unwrap();
        sqlx::query_scalar(select).bind(sender).fetch_one(&mut connection).await.unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.script.0.wait();
    }
}

#[test]
fn promoting_an_asynchronous_standby_loses_no_message_and_reuses_no_secret() {
    let primary = Postgres::start(&[]);
    let mut servers = [World::stopped(), World::stopped()];
    let start = |servers: &mut [World; 2], url: &str| {
        for server in servers {
            server.database = url.into();
            server.start();
        }
    };
    start(&mut servers, &primary.url);
    let [alice, carol, dave] = ["alice", "carol", "dave"].map(|name| servers[0].user(name));
    let [bob, erin] = ["bob", "erin"].map(|name| servers[1].user(name));
    converse(&alice, &erin, "at first");
    settle([&alice, &erin]);

    // The standby gets nothing from here on.
    let standby = Postgres::start(&["--standby-of", &primary.url]);
    standby.control(&["stop"]);
    servers.iter_mut().for_each(World::kill);
    let hosts = format!("{},{}", primary.host(), standby.host());
    start(&mut servers, &primary.url.replace(primary.host(), &hosts));
    carol.send("bob", "before");
    let spent = primary.prekey_of("carol/1");
    assert_eq!(bob.read(), ["carol: before"]);

    let (sent, over, mut read) = (AtomicUsize::new(0), AtomicBool::new(false), Vec::new());
    let send_more = |count| {
        let goal = sent.load(SeqCst) + count;
        eventually("more is sent", || sent.load(SeqCst) >= goal);
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !over.load(SeqCst) && sent.load(SeqCst) < 2000 {
                let ran = alice.run(&["send", "erin", &sent.load(SeqCst).to_string()]);
                assert!(matches!(ran.code, Some(0 | 75)), "{ran:?}");
                sent.fetch_add(1, SeqCst);
            }
        });
        send_more(5);
        read.extend(erin.read());
        send_more(5);
        primary.control(&["stop", "-m", "immediate"]);
        standby.control(&["start"]);
        standby.control(&["promote"]);
        send_more(5);
        over.store(true, SeqCst);
    });

    // The new primary offers the prekey again, but its secret is gone.
    dave.send("bob", "after");
    assert_eq!(standby.prekey_of("dave/1"), spent);
    assert_eq!(bob.read(), [""; 0]);
    assert_eq!(settle([&dave, &bob])[1], ["dave: after"]);

    // Without this, Alice would post what the old primary took with it again after a day.
    read.extend(erin.read());
    let (sent, missing) = (sent.load(SeqCst), sent.load(SeqCst) - read.len());
    assert!(missing >= 4, "the standby was not behind");
    alice.ok(&["reset"]);
    read.extend_from_slice(&settle([&alice, &erin])[1]);
    let mut expected = Vec::from_iter((0..sent).map(|number| format!("alice: {number}")));
    expected.sort();
    read.sort();
    assert_eq!(read, expected);
    converse(&carol, &bob, "on the new primary");
    println!("{sent} messages, of which {missing} had to be posted again");
}
