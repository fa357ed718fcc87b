//! Older and newer schemas, and a database that is shared with an app.

use kwaay_proto::*;
use kwaay_server::{Error, Options, Service};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{Connection, PgConnection, SqlSafeStr};

use crate::support::{
    Backend, Database, Process, World, code, empty_database, letter, password_of, psql,
};

on_both!(a_server_stops_once_another_has_migrated, a_service_writes_nothing_after_a_migration);

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/v1");

async fn names(location: &str) -> Vec<String> {
    let service = Service::open(location, Options::default()).await.unwrap();
    assert!(service.is_ready().await);
    let accounts = service.accounts("", 99).await.unwrap();
    service.close().await;
    accounts.into_iter().map(|account| account.name).collect()
}

async fn load_version_1(url: &str) {
    psql(url, &std::fs::read_to_string(format!("{FIXTURES}/postgres.sql")).unwrap()).await;
}

/// What an app does at each start. Its tables have the names of two of ours.
async fn migrate_an_app(url: &str) {
    let sql = "CREATE TABLE accounts (email TEXT); CREATE TABLE devices (model TEXT)";
    let step = Migration::new(1, "app".into(), MigrationType::Simple, sql.into_sql_str(), false);
    let mut connection = PgConnection::connect(url).await.unwrap();
    Migrator::with_migrations(vec![step]).run(&mut connection).await.unwrap();
}

#[tokio::test]
async fn an_app_with_its_own_migrations_and_tables_shares_the_database() {
    for own_schema in [false, true] {
        let mut url = empty_database().await;
        if own_schema {
            psql(&url, "CREATE SCHEMA app").await;
            url += "?options=-c%20search_path%3Dapp";
        }
        for _start in 0..2 {
            migrate_an_app(&url).await;
            assert_eq!(names(&url).await, [""; 0]);
        }
        let here = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema ORDER BY 1";
        assert_eq!(psql(&url, here).await, ["_sqlx_migrations", "accounts", "devices"]);
    }
}

#[tokio::test]
async fn version_1_on_postgres_moves_out_with_its_record() {
    let url = empty_database().await;
    load_version_1(&url).await;
    let (one, other) = tokio::join!(names(&url), names(&url));
    assert_eq!(one, ["alice", "bob", "carol", "dora", "erin"]);
    assert_eq!(one, other);
    assert_eq!(
        psql(&url, "SELECT version FROM kwaay_server.kwaay_migrations ORDER BY 1").await,
        ["1", "2"]
    );

    // Release 0.1.0 must not be able to start afresh beside it, but an app must.
    let url_of_app = format!("{url}?options[search_path]=public");
    let first = include_str!("../../migrations/0001_schema.sql");
    let first = first.replace("{bytes}", "BYTEA").replace("{clustered}", "");
    let mut old = PgConnection::connect(&url_of_app).await.unwrap();
    let refused = sqlx::raw_sql(sqlx::AssertSqlSafe(first)).execute(&mut old).await.unwrap_err();
    assert!(refused.to_string().contains("already exists"), "{refused}");
    migrate_an_app(&url_of_app).await;
    assert_eq!(names(&url).await, one);
}

#[tokio::test]
async fn a_user_who_may_only_make_tables_keeps_them_where_they_are() {
    let (admin, user) = (empty_database().await, format!("user_{}", rand::random::<u64>()));
    let password = password_of(&admin);
    let make =
        format!("CREATE USER {user} PASSWORD '{password}'; GRANT ALL ON SCHEMA public TO {user}");
    psql(&admin, &make).await;
    let url = admin.replacen("kwaay", &user, 1);
    load_version_1(&url).await;
    assert_eq!(names(&url).await.len(), 5);
    psql(
        &admin,
        &format!("GRANT CREATE ON DATABASE {} TO {user}", url.rsplit('/').next().unwrap()),
    )
    .await;
    assert_eq!(names(&url).await.len(), 5, "more rights do not hide the tables");
}

#[tokio::test]
async fn version_1_on_sqlite_migrates_and_can_shrink() {
    let database = Database::new(Backend::Sqlite).await;
    let frozen = std::fs::read(format!("{FIXTURES}/deployment/server.db")).unwrap();
    std::fs::write(&database.location, frozen).unwrap();
    assert_eq!(names(&database.location).await, ["alice", "bob", "carol", "dora", "erin"]);
    assert_eq!(database.numbers("PRAGMA user_version").await, [2]);
    assert_eq!(database.numbers("PRAGMA auto_vacuum").await, [2]);
}

async fn migrate_further(database: &Database, backend: Backend) {
    database
        .numbers(match backend {
            Backend::Sqlite => "PRAGMA user_version = 99",
            Backend::Postgres => "INSERT INTO kwaay_migrations VALUES (99)",
        })
        .await;
}

async fn a_server_stops_once_another_has_migrated(backend: Backend) {
    let database = Database::new(backend).await;
    let mut server = Process::start(&database.location, &[]).await;
    migrate_further(&database, backend).await;
    assert_eq!(server.child.wait().await.unwrap().code(), Some(1));
    assert!(server.log().lines().last().unwrap().contains("has schema version 99, newer than"));
}

async fn a_service_writes_nothing_after_a_migration(backend: Backend) {
    let world = World::new(backend).await;
    let bob = world.account("bob").await;
    migrate_further(&world.database, backend).await;
    assert_eq!(code(bob.post(&bob, &[&letter(1)]).await), Code::Internal);
    assert_eq!(world.database.numbers("SELECT count(*) FROM letters").await, [0]);
    assert_eq!(code(bob.call(Fetch::default()).await), Code::Internal);
    assert!(matches!(world.service.check_version(), Err(Error::Newer { found: 99, .. })));
    assert!(!world.service.is_ready().await);
}
