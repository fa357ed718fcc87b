use std::sync::Arc;

use kwaay_client::{Client, State, Suite};
pub use kwaay_tests::{Fault, Tap};
use kwaay_tests::{Host, Puppet};

pub async fn host() -> Arc<Host> {
    Host::new(0).await.unwrap()
}

pub async fn user(host: &Arc<Host>, name: &str, prekeys: usize) -> Client {
    host.device(name).prekeys(prekeys).register(name).await.unwrap()
}

pub async fn puppet(host: &Arc<Host>, name: &str) -> Puppet {
    let seed = name.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(257) + u64::from(byte));
    Puppet::register(host.clone(), name, Suite::Hybrid, host.now(), seed).await.unwrap()
}

/// Syncs, and reads everything as "sender: text".
pub async fn read(client: &Client) -> Vec<String> {
    let unread = client.receive().await.unwrap();
    let lines = unread.iter().map(|m| format!("{}: {}", m.from, m.text().unwrap())).collect();
    unread.mark_read().await.unwrap();
    lines
}

/// How many rows each table has in the store of the device `name`.
pub fn rows<const N: usize>(host: &Host, name: &str, tables: [&str; N]) -> [u32; N] {
    kwaay_tests::count_rows(&kwaay_tests::open_store(&host.path(name)).unwrap(), tables).unwrap()
}

pub const NOTHING: [&str; 0] = [];

pub async fn state(client: &Client, id: &str) -> State {
    client.outgoing(id).await.unwrap().unwrap().state
}

/// Two users with a session that both have used.
pub async fn pair(host: &Arc<Host>) -> (Client, Client) {
    let (alice, bob) = (user(host, "alice", 2).await, user(host, "bob", 2).await);
    alice.send("bob", "hello").await.unwrap();
    assert_eq!(read(&bob).await, ["alice: hello"]);
    alice.sync().await.unwrap();
    (alice, bob)
}

/// Opens the device `name` behind a new tap.
pub async fn tapped(host: &Arc<Host>, name: &str) -> (Client, Arc<Tap>) {
    let tap = Tap::new(host);
    (host.device(name).transport(tap.clone()).open().await.unwrap(), tap)
}

/// Changes each decoded answer.
pub fn rewrite<M: prost::Message + Default>(
    change: impl Fn(&mut M) + Send + Sync + 'static,
) -> Fault {
    Fault::Rewrite(Arc::new(move |answer| {
        let mut message = M::decode(answer.result.clone()).unwrap();
        change(&mut message);
        answer.result = message.encode_to_vec().into();
    }))
}
