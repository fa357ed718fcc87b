use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// A PostgreSQL cluster for one test alone.
pub struct Cluster {
    pub url: String,
    control: String,
    script: Child,
}

impl Cluster {
    pub fn start() -> Self {
        Self::launch(&[])
    }

    /// With options for `scripts/with-postgres`.
    pub async fn with(options: &[&str]) -> Self {
        let options: Vec<_> = options.iter().map(|&option| option.to_owned()).collect();
        tokio::task::spawn_blocking(move || Self::launch(&options)).await.unwrap()
    }

    fn launch(options: &[String]) -> Self {
        let hold = r#"printf '%s\n' "$KWAAY_TEST_POSTGRES" "$KWAAY_TEST_POSTGRES_CTL"; cat"#;
        let mut script =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/with-postgres"))
                .args(options)
                .args(["sh", "-c", hold])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
        let mut lines = BufReader::new(script.stdout.take().unwrap()).lines();
        let mut line = || lines.next().expect("scripts/with-postgres started no cluster").unwrap();
        Self { url: line(), control: line(), script }
    }

    pub async fn control(&self, words: &[&str]) {
        let status = tokio::process::Command::new(&self.control).args(words).status().await;
        assert!(status.unwrap().success());
    }

    /// A URL of this cluster and of its standby.
    pub fn url_with(&self, standby: &Self) -> String {
        let (first, second) = (host_of(&self.url), host_of(&standby.url));
        let url = self.url.replace(&first.to_string(), &format!("{first},{second}"));
        url + "?target_session_attrs=read-write"
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its input, on which it cleans up.
        _ = self.script.wait();
    }
}

pub fn host_of(url: &str) -> SocketAddr {
    url.split(['@', '/']).nth(3).unwrap().parse().unwrap()
}

pub fn password_of(url: &str) -> &str {
    url.split([':', '@']).nth(2).unwrap()
}

/// The URL of a new, empty database in the cluster that the tests share.
pub async fn empty_database() -> String {
    let url = std::env::var("KWAAY_TEST_POSTGRES").expect("run this under scripts/with-postgres");
    let name = format!("test_{}", rand::random::<u64>());
    psql(&url, &format!("CREATE DATABASE {name}")).await;
    format!("{}/{name}", url.rsplit_once('/').unwrap().0)
}

/// Runs statements, and returns the first column of their rows as text.
pub async fn psql(url: &str, script: &str) -> Vec<String> {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let rows = sqlx::raw_sql(AssertSqlSafe(script)).fetch_all(&mut connection).await.unwrap();
    rows.iter().map(|row| sqlx::Row::get_unchecked(row, 0)).collect()
}
