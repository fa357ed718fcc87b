//! The subcommands, through the real binary.

use kwaay_core::PrekeyUse::{OneTime, Shared};
use kwaay_proto::*;
use kwaay_server::{Options, Service};

use crate::support::{Backend, Database, Link, Process, code, command, letter, prekey_id};

on_both!(
    invite_list_and_delete_work_beside_a_running_server,
    a_conversation_survives_a_copy_to_the_other_database,
    a_backup_under_load_is_one_moment,
    a_newer_database_is_refused_untouched,
);

/// What the command printed: its output if it succeeded, and otherwise its error.
async fn run(database: &str, arguments: &[&str]) -> Result<String, String> {
    let output = command(arguments).env("KWAAY_DATABASE", database).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[track_caller]
fn says(result: Result<String, String>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.starts_with("error: ") && error.contains(words), "{error}");
}

fn beside(database: &Database, name: &str) -> String {
    database.folder.path().join(name).to_str().unwrap().into()
}

async fn invite_list_and_delete_work_beside_a_running_server(backend: Backend) {
    let database = Database::new(backend).await;
    let run = async |arguments| run(&database.location, arguments).await;
    says(run(&["invite"]).await, "no server has run on the database");
    says(run(&["invite"]).await, "--create");
    let early = run(&["invite", "--create"]).await.unwrap();
    let server = Process::start(&database.location, &["--require-invite"]).await;
    let (alice, bob) = (server.stranger("alice/1"), server.stranger("bob/1"));
    alice.call(Register { invite: early.clone(), ..alice.registration() }).await.unwrap();
    let reused = bob.call(Register { invite: early, ..bob.registration() }).await;
    assert_eq!(code(reused), Code::InviteRequired);
    let invite = run(&["invite", "--uses", "5", "--valid-for", "1h"]).await.unwrap();
    bob.call(Register { invite, ..bob.registration() }).await.unwrap();
    bob.sibling(2).await.stock(OneTime, 3).await;
    alice.post(&bob, &[&letter(38)]).await.unwrap();

    let list = run(&["list"]).await.unwrap();
    let without_dates = |line: &str| {
        let columns: Vec<_> = line.split('\t').collect();
        [&columns[..1], &columns[2..5], &columns[6..]].concat().join(" ")
    };
    let expected = [
        "account devices one_time_prekeys mailbox_bytes sent_bytes",
        "alice 1 0 0 300",
        "bob 2 3 300 0",
    ];
    assert_eq!(list.lines().map(without_dates).collect::<Vec<_>>(), expected);

    let objects = |lines: String| -> Vec<serde_json::Value> {
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let listed = objects(run(&["list", "--json"]).await.unwrap());
    assert_eq!((&listed[0]["account"], &listed[0]["sent_bytes"]), (&"alice".into(), &300.into()));
    assert!(listed[1]["last_seen"].as_str().unwrap().ends_with(":00:00Z"));

    let [by_code, by_id] = [run(&["invite"]).await.unwrap(), run(&["invite"]).await.unwrap()];
    assert_eq!(run(&["invite", "list"]).await.unwrap().lines().count(), 4);
    let revoke =
        async |what: &str| self::run(&database.location, &["invite", "revoke", what]).await;
    revoke(&by_code.to_uppercase()).await.unwrap();
    says(revoke(&by_code).await, "no invite");
    says(revoke("").await, "no invite");
    let invites = objects(run(&["invite", "list", "--json"]).await.unwrap());
    assert_eq!((invites.len(), &invites[0]["uses"]), (2, &4.into()));
    revoke(invites[1]["id"].as_str().unwrap()).await.unwrap();
    let carol = server.stranger("carol/1");
    for invite in [by_code, by_id] {
        let refused = carol.call(Register { invite, ..carol.registration() }).await;
        assert_eq!(code(refused), Code::InviteRequired);
    }

    let banned = run(&["ban", "Alice", "--purge"]).await.unwrap();
    assert_eq!((&*banned, bob.waiting().await.len()), ("banned alice\nremoved 1 envelope\n", 0));
    assert_eq!(objects(run(&["list", "--banned", "--json"]).await.unwrap())[0]["account"], "alice");
    assert_eq!(run(&["unban", "alice"]).await.unwrap(), "unbanned alice\n");
    says(run(&["unban", "alice"]).await, "is not banned");

    assert_eq!(run(&["delete", "Bob"]).await.unwrap(), "deleted bob\n");
    assert_eq!(code(bob.call(Fetch { ..Default::default() }).await), Code::UnknownToken);
    says(run(&["delete", "bob"]).await, "no account named bob");
}

async fn a_conversation_survives_a_copy_to_the_other_database(backend: Backend) {
    let other = if backend == Backend::Sqlite { Backend::Postgres } else { Backend::Sqlite };
    let (source, target) = (Database::new(backend).await, Database::new(other).await);
    let mut old = Process::start(&source.location, &[]).await;
    let (alice, bob) = (old.account("alice").await, old.account("bob").await);
    let (carol, shared) = (old.account("carol").await, bob.stock(Shared, 2).await);
    bob.seal(&shared[0]).await;
    let greeting = carol.greeting(&bob).await;
    carol.post(&bob, &[&greeting, &letter(MAX_BODY), &letter(0)]).await.unwrap();
    let (upload, _) = bob.batch(OneTime, 70);
    bob.call(upload.clone()).await.unwrap();
    let claimed = alice.claim(&bob).await.unwrap();
    bob.ask("status", 5, vec![]).await;
    alice.fill_other_tables().await;
    let (stock, page) =
        (bob.status().await, bob.call(Fetch { ..Default::default() }).await.unwrap());
    assert!(old.terminate().await);
    let mut options = Options::default();
    options.require_invite = true;
    let service = Service::open(&source.location, options).await.unwrap();
    for name in ["dora/1", "eve/1"] {
        let invite = service.invite(2, std::time::Duration::from_secs(999)).await.unwrap();
        let device = old.stranger(name).via(Link::Direct(service.clone()));
        device.call(Register { invite, ..device.registration() }).await.unwrap();
    }
    service.ban(&"eve".parse().unwrap()).await.unwrap();
    service.close().await;

    let copy = async || run(&source.location, &["copy", "--to", &target.location]).await;
    assert!(copy().await.unwrap().starts_with("copied 4 accounts to "));
    says(copy().await, "already holds data");
    let rows = target.rows().await;
    assert_eq!(rows, source.rows().await);
    assert!(rows.iter().all(|&(_, count)| count > 0), "every table takes part: {rows:?}");

    let new = Process::start(&target.location, &[]).await;
    let [alice, bob, carol] = [alice, bob, carol].map(|one| one.via(Link::Http(new.http.clone())));
    bob.call(upload).await.unwrap();
    assert_eq!(
        (bob.status().await, bob.call(Fetch { ..Default::default() }).await.unwrap()),
        (stock, page)
    );
    assert_eq!(bob.ask("status", 0, vec![]).await.spent, 5);
    assert_eq!(alice.claim(&bob).await.unwrap(), claimed);
    assert_ne!(prekey_id(&carol.claim(&bob).await.unwrap()), prekey_id(&claimed));
    alice.post(&bob, &[&alice.handshake(&bob, &claimed)]).await.unwrap();
    carol.post(&bob, &[&greeting]).await.unwrap();
    assert_eq!(bob.seal(&shared[1]).await, [carol.id_of(&greeting)]);
    assert_eq!(bob.drain().await.len(), 4);
    assert_eq!(alice.drain().await[0].body, "body");
    assert_eq!(target.numbers("SELECT bytes FROM shares").await, [0; 0]);
}

async fn a_backup_under_load_is_one_moment(backend: Backend) {
    let database = Database::new(backend).await;
    let server = Process::start(&database.location, &[]).await;
    let (alice, bob) = (server.account("alice").await, server.account("bob").await);
    let mut posted = vec![letter(MAX_BODY)];
    alice.post(&bob, &[&posted[0]]).await.unwrap();

    let (copy, restored) = (Database::new(Backend::Sqlite).await, Database::new(backend).await);
    let load = async {
        loop {
            posted.push(letter(1000));
            alice.post(&bob, &[posted.last().unwrap()]).await.unwrap();
        }
    };
    let backup = ["backup", &copy.location];
    tokio::select! {
        done = run(&database.location, &backup) => done.unwrap(),
        never = load => never,
    };
    assert_eq!(std::fs::read_dir(copy.folder.path()).unwrap().count(), 1, "it is one file");
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(&copy.location).unwrap()) & 0o77,
        0
    );
    says(run(&database.location, &backup).await, "already holds data");
    let counted = copy.numbers("SELECT sum(size + 256) FROM letters").await[0];
    assert_eq!(copy.numbers("SELECT bytes FROM shares").await, [counted; 2]);

    run(&copy.location, &["copy", "--to", &restored.location]).await.unwrap();
    let service = Service::open(&restored.location, Options::default()).await.unwrap();
    let found = bob.via(Link::Direct(service)).drain().await;
    let found: Vec<_> = found.iter().map(|delivery| &delivery.envelope).collect();
    let prefix = posted[..found.len().max(1)].iter().map(|letter| &letter.envelope);
    assert!(found.into_iter().eq(prefix));
}

async fn a_newer_database_is_refused_untouched(backend: Backend) {
    let database = Database::new(backend).await;
    run(&database.location, &["invite", "--create"]).await.unwrap();
    let sqlite = backend == Backend::Sqlite;
    let newer = if sqlite {
        "PRAGMA user_version = 99"
    } else {
        "INSERT INTO kwaay_migrations VALUES (99)"
    };
    database.numbers(newer).await;
    let state = async || (database.rows().await, std::fs::read(&database.location).ok());
    let before = state().await;
    let backup = beside(&database, "backup.db");
    for arguments in [&["serve", "--listen", "127.0.0.1:0"][..], &["invite"], &["backup", &backup]]
    {
        let refused = run(&database.location, arguments).await;
        says(refused.clone(), "has schema version 99, newer than");
        says(refused, if sqlite { &database.location } else { "/postgres " });
    }
    assert!(state().await == before);
}

#[tokio::test]
async fn mistakes_get_one_clear_sentence() {
    let database = Database::new(Backend::Sqlite).await;
    let [missing, text, foreign] = ["typo.db", "notes.txt", "app.db"].map(|f| beside(&database, f));
    std::fs::write(&text, "some notes that are not a database").unwrap();
    let app = format!("sqlite://{foreign}?mode=rwc");
    let app = sqlx::SqlitePool::connect(&app).await.unwrap();
    sqlx::query("CREATE TABLE mine (a)").execute(&app).await.unwrap();
    app.close().await;

    says(run(&missing, &["list"]).await, "no server has run on the database");
    says(run(&missing, &["invite"]).await, "typo.db; give the --database");
    says(run(&text, &["list"]).await, "notes.txt: file is not a database");
    says(run(&foreign, &["invite"]).await, "app.db: it belongs to another program");
    says(run(&beside(&database, ""), &["list"]).await, "it is a folder");
    says(run("mysql://", &["list"]).await, "postgres:// URL");
    assert_eq!(std::fs::read_dir(database.folder.path()).unwrap().count(), 2);

    let server = Process::start(&database.location, &[]).await;
    let (taken, other) = (server.address.to_string(), beside(&database, "other.db"));
    for (flags, words) in [
        (&["--mailbox-bytes", "lots"][..], "such as 4096 or 256MiB"),
        (&["--shared-handshakes", "1025"], "at most 1024"),
        (&["--idle-timeout", "20"], "with its unit"),
        (&["--claim-rate", "10"], "such as 10,1/min"),
        (&["--wake-url", "127.0.0.1"], "http:// or https://"),
        (&["--tls-cert", &text, "--tls-key", &text], "notes.txt holds no PEM certificate"),
        (&["--open-registration", "--require-invite"], "contradict"),
        (&["--proxy-hops", "2"], "needs --behind-proxy"),
        (&["--log-level", "off", "--database", &other], "Address already in use"),
        (&["--log-level", "off"], "another server is running on"),
    ] {
        says(
            run(&database.location, &[&["serve", "--listen", &taken], flags].concat()).await,
            words,
        );
    }
    says(run(&database.location, &["backup", &format!("{missing}/x")]).await, "No such file");
}

#[tokio::test]
async fn every_flag_has_a_twin_a_completion_and_its_place_in_the_manual() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/server.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let completions = run("unused", &["completions", "bash"]).await.unwrap();
    let help = run("unused", &["serve", "--help"]).await.unwrap();
    let flags = help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split(' ').next());
    let flags: Vec<_> = flags.collect();
    assert!(flags.contains(&"claim-rate"));
    for flag in flags {
        assert!(
            help.contains(&format!("KWAAY_{}", flag.to_uppercase().replace('-', "_"))),
            "{flag}"
        );
        assert!(completions.contains(flag) && manual.contains(&format!("`--{flag}")), "{flag}");
    }
    for call in CALLS {
        assert!(manual.contains(&format!("| `{call}`")), "{call}");
    }
}
