//! A SQLite server on a real disk of 32 MiB, which it has in a mount namespace of its own.
#![cfg(target_os = "linux")]

use std::path::PathBuf;

use futures_util::future::join_all;
use kwaay_core::PrekeyUse::OneTime;
use kwaay_proto::*;
use tempfile::TempDir;

use crate::support::{Device, Process, code, letter, until};

struct Small {
    server: Process,
    /// The disk, as seen from outside the namespace.
    disk: PathBuf,
    _folder: TempDir,
}

impl Small {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let script = r#"mount -t tmpfs -o size=32m small "$1" &&
            exec "$0" serve --listen 127.0.0.1:0 --database "$1/server.db" --mailbox-shares 1"#;
        let mut serve = tokio::process::Command::new("unshare");
        serve.args(["--map-root-user", "--mount", "sh", "-c", script]);
        serve.arg(env!("CARGO_BIN_EXE_kwaay-server")).arg(folder.path()).kill_on_drop(true);
        let server = Process::spawn(&mut serve).await;
        let disk = format!("/proc/{}/root{}", server.child.id().unwrap(), folder.path().display());
        Self { server, disk: disk.into(), _folder: folder }
    }

    fn megabytes(&self, file: &str) -> u64 {
        self.disk.join(file).metadata().unwrap().len() >> 20
    }

    async fn readiness(&self) -> u16 {
        self.server.http.get("/readyz").await.0
    }
}

/// Posts eight at a time until none is taken, and returns how many were.
async fn fill(from: &Device, to: &Device, bytes: usize) -> usize {
    let mut taken = 0;
    loop {
        let letters = [(); 8].map(|()| letter(bytes));
        let posted = join_all(letters.iter().map(async |one| from.post(to, &[one]).await)).await;
        for refusal in posted.iter().filter_map(|posted| posted.as_ref().err()) {
            assert!(
                refusal.code() == Code::Busy && refusal.message.contains("disk"),
                "{refusal:?}"
            );
        }
        match posted.iter().flatten().count() {
            0 => return taken,
            more => taken += more,
        }
    }
}

#[tokio::test]
async fn posts_are_refused_in_time_and_draining_gives_the_space_back() {
    let small = Small::start().await;
    let (alice, bob) = (small.server.account("alice").await, small.server.account("bob").await);
    let mut taken = fill(&alice, &bob, 500_000).await;
    assert!(taken > 40, "only {taken} fit, so the log or the reserve has most of the disk");
    assert_eq!(small.readiness().await, 503);
    taken += fill(&alice, &bob, 4_000).await;
    assert_eq!(code(bob.call(bob.batch(OneTime, 4).0).await), Code::Busy);
    let carol = small.server.stranger("carol/1");
    assert_eq!(code(carol.call(carol.registration()).await), Code::Busy);
    assert!(small.server.log().contains("nearly full"));

    assert_eq!(bob.drain().await.len(), taken);
    until(async || small.readiness().await == 200 && small.megabytes("server.db") < 17).await;
    assert!(fill(&alice, &bob, 500_000).await > 40);
}

#[tokio::test]
async fn mailboxes_drain_when_another_program_has_filled_the_disk() {
    let small = Small::start().await;
    let (alice, bob) = (small.server.account("alice").await, small.server.account("bob").await);
    let taken = fill(&alice, &bob, 500_000).await;
    let full = std::fs::write(small.disk.join("other"), vec![1; 32 << 20]).unwrap_err();
    assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    assert_eq!(bob.drain().await.len(), taken);
    until(async || small.readiness().await == 200).await;
}
