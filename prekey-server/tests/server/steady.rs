//! Ten minutes of steady traffic, after which nothing may still be growing.

use std::time::Duration;

use kwaay_proto::*;
use tokio::time::{Instant, interval};

use crate::support::{Backend, Database, Link, Process, letter};

const MINUTES: usize = 10;

/// Megabytes of the database and of the first server's peak memory, at their highest in each minute.
async fn run(backend: Backend) -> Vec<(f64, u64)> {
    let database = Database::new(backend).await;
    let mut servers = vec![Process::start(&database.location, &[]).await];
    if backend == Backend::Postgres {
        servers.push(Process::start(&database.location, &[]).await);
    }
    let mut devices = Vec::new();
    for n in 0..16 {
        let server = &servers[n % servers.len()];
        devices
            .push(server.account(&format!("user{n}")).await.via(Link::Http(server.http.clone())));
    }
    let bytes = async || match backend {
        Backend::Sqlite => {
            let files = ["", "-wal"].map(|end| format!("{}{end}", database.location));
            files.iter().map(|file| std::fs::metadata(file).unwrap().len() as i64).sum()
        }
        Backend::Postgres => {
            let select = "SELECT sum(pg_total_relation_size(oid))::int8 FROM pg_class
                WHERE relkind = 'r' AND relnamespace = current_schema::regnamespace";
            database.numbers(select).await[0]
        }
    };

    let (start, mut ticks, mut peaks) =
        (Instant::now(), interval(Duration::from_millis(100)), vec![]);
    for turn in 0..MINUTES * 600 {
        ticks.tick().await;
        // Half a megabyte a second, each envelope to a device that waits for it.
        let (from, to) = (&devices[turn % 16], &devices[(turn + 1) % 16]);
        let letters = [letter(49_000), letter(500), letter(500)];
        let (wait, letters) = (Wait { seconds: 50, ..Wait::default() }, letters.each_ref());
        let (waited, posted) = tokio::join!(to.call(wait), from.post(to, &letters));
        assert!(waited.unwrap().mail && posted == Ok(3));
        assert_eq!(to.drain().await.len(), 3);
        if turn % 50 == 49 {
            peaks.resize(turn / 600 + 1, (0.0, 0));
            let size = f64::max(peaks[turn / 600].0, bytes().await as f64 / 1e6);
            peaks[turn / 600] = (size, servers[0].megabytes().await);
        }
    }
    println!("{:?} in {:?}", peaks, start.elapsed());
    peaks
}

#[tokio::test]
#[ignore = "it takes ten minutes; docs/postgresql.md has the command"]
async fn the_database_and_the_memory_level_off() {
    for peaks in <[_; 2]>::from(tokio::join!(run(Backend::Sqlite), run(Backend::Postgres))) {
        let (early, late) = peaks.split_at(MINUTES / 2);
        let largest = |half: &[(f64, u64)]| half.iter().map(|peak| peak.0).fold(0.0, f64::max);
        assert!(largest(late) < 1.25 * largest(early), "{peaks:?}");
        assert!(late[late.len() - 1].1 <= early[early.len() - 1].1 * 11 / 10, "{peaks:?}");
    }
}
