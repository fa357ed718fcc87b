//! Who sweeps, what that costs, and the alerts that watch it all.

use kwaay_server::{Options, Service};

use crate::support::{Backend, DAY, Database, Process, World, letter, program};

on_both!(many_mailboxes_are_estimated_from_some);

#[tokio::test]
async fn one_process_sweeps_until_it_stops_or_falls_silent() {
    let world = World::new(Backend::Postgres).await;
    let mut options = Options::default();
    options.clock = world.clock.clone();
    let open = async || Service::open(&world.database.location, options.clone()).await.unwrap();
    let (first, second, bob) = (open().await, open().await, world.account("bob").await);
    let sweeps = async |service: &Service| {
        bob.post(&bob, &[&letter(1)]).await.unwrap();
        world.pass(31 * DAY);
        service.sweep().await.unwrap();
        world.database.numbers("SELECT count(*) FROM letters").await == [0]
    };
    assert!(sweeps(&first).await && !sweeps(&second).await && sweeps(&first).await);
    world.database.numbers("UPDATE kwaay_sweeper SET until = until - interval '91 s'").await;
    assert!(sweeps(&second).await && !sweeps(&first).await);
    second.close().await;
    assert!(sweeps(&first).await);
}

#[tokio::test]
async fn a_sweep_with_nothing_to_delete_reads_no_more_of_a_larger_database() {
    let world = World::new(Backend::Postgres).await;
    let rows_read = async |mailboxes: u32| {
        let ids = format!(
            "FROM (SELECT (random() * 9e18)::int8 AS id FROM generate_series(1, {mailboxes})) AS ids"
        );
        let letters = "1, '', '', 1, 1, 9999999999, '', '', 0, 0";
        world.database.numbers(&format!("INSERT INTO shares SELECT id, 0, 1 {ids}")).await;
        world.database.numbers(&format!("INSERT INTO letters SELECT id, {letters} {ids}")).await;
        // A connection reports what it has read when it closes.
        let count = "SELECT (sum(pg_stat_get_tuples_returned(oid)))::int8 FROM pg_class
            WHERE relnamespace = current_schema::regnamespace";
        let before = world.database.numbers(count).await[0];
        let service = Service::open(&world.database.location, Options::default()).await.unwrap();
        service.sweep().await.unwrap();
        service.close().await;
        crate::support::until(async || world.database.numbers(count).await[0] > before + 1000)
            .await;
        world.database.numbers(count).await[0] - before
    };
    let (small, large) = (rows_read(5_000).await, rows_read(45_000).await);
    assert!(large < small * 3 / 2, "{small} rows, and then {large}");
}

async fn many_mailboxes_are_estimated_from_some(backend: Backend) {
    let world = World::new(backend).await;
    let insert =
        "WITH RECURSIVE ids(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ids WHERE n < 9000)
        INSERT INTO shares SELECT n * (9223372036854775807 / 9000), 0, 1000 FROM ids";
    world.database.numbers(insert).await;
    world.service.sweep().await.unwrap();
    let metrics = world.service.metrics();
    let bytes = metrics.lines().find_map(|line| line.strip_prefix("kwaay_mailbox_bytes "));
    assert!(bytes.unwrap().parse::<i64>().unwrap().abs_diff(9_000_000) < 9_000, "{bytes:?}");
}

#[tokio::test]
async fn the_alert_rules_pass_their_tests_and_name_real_metrics() {
    let deploy = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");
    let mut promtool = program("promtool").await;
    let tested = promtool.current_dir(deploy).args(["test", "rules", "alerts.test.yml"]);
    let tested = tested.output().await.unwrap();
    assert!(tested.status.success(), "{tested:?}");

    let database = Database::new(Backend::Sqlite).await;
    let mut server = Process::start(&database.location, &["--metrics-listen", "127.0.0.1:0"]).await;
    let bob = server.account("bob").await;
    bob.post(&bob, &[&letter(1)]).await.unwrap();
    assert_eq!(server.http.get("/readyz").await.0, 200);
    let (_, metrics) = server.metrics().await.get("/metrics").await;
    assert!(metrics.contains("\nkwaay_ready 1\n"));
    let rules = include_str!("../../deploy/alerts.yml");
    let words = rules.split(|c: char| c != '_' && !c.is_ascii_alphabetic());
    let names: Vec<_> = words.filter(|word| word.starts_with("kwaay_")).collect();
    assert!(names.len() > 4);
    for name in names {
        assert!(metrics.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "{name}");
    }
}
