use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;

use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::until;

/// `pgbouncer`, `nginx` or `promtool`, which is fetched first if it is missing.
pub async fn program(name: &str) -> Command {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/find-program");
    let found = Command::new(script).arg(name).output().await.unwrap();
    assert!(found.status.success(), "{}", String::from_utf8_lossy(&found.stderr));
    let mut command = Command::new(str::from_utf8(&found.stdout).unwrap().trim());
    command.kill_on_drop(true);
    command
}

/// A loopback address for a program that cannot report its port. It is outside the ranges that the
/// system and `scripts/with-postgres` take from.
pub fn free_address() -> SocketAddr {
    let ports = std::iter::repeat_with(|| rand::random_range(10_000..20_000));
    let mut free = ports.filter_map(|port| TcpListener::bind(("127.0.0.1", port)).ok());
    free.next().unwrap().local_addr().unwrap()
}

/// Starts a program, and waits until it listens. What it says goes to `log`.
pub async fn listening(command: &mut Command, address: SocketAddr, log: &Path) -> Child {
    let errors = std::fs::File::create(log).unwrap();
    let mut child = command.stdout(Stdio::null()).stderr(errors).spawn().unwrap();
    until(async || {
        assert!(child.try_wait().unwrap().is_none(), "{:?}", std::fs::read_to_string(log));
        TcpStream::connect(address).await.is_ok()
    })
    .await;
    child
}
