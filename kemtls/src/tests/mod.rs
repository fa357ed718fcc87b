//! Tests that need what the public API will not make: foreign keys, and peers that break rules.

mod against_rustls;
mod rogue_peers;
mod version_1;

use std::time::{Duration, SystemTime};

use crate::*;

const NAME: &str = "example.org";

fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000)
}

/// An authority's roots, and the credentials of its server and its client.
fn issue() -> (Roots, Credentials, Credentials) {
    let validity = Validity::days_from(now(), 1).unwrap();
    let authority = Authority::generate("Test", Scheme::ml_dsa_44(), validity).unwrap();
    let server = authority.issue_server(&[NAME], Kem::default(), validity).unwrap();
    let client = authority.issue_client("alice", Kem::default(), validity).unwrap();
    (authority.roots(), server, client)
}

/// A client and a server, after they have nothing more to say.
fn run(
    client: ClientConfig,
    server: ServerConfig,
    known: Option<&Certificate>,
) -> (Connection, Connection) {
    let mut client = Connection::client(client.into(), NAME, known, now()).unwrap();
    let mut server = Connection::server(server.into(), now());
    while !client.outgoing().is_empty() {
        // Each side keeps its error.
        let _ = server.receive(&client.take_outgoing());
        let _ = client.receive(&server.take_outgoing());
    }
    (client, server)
}

fn connected() -> (Connection, Connection) {
    let (roots, server, _) = issue();
    run(ClientConfig::new(roots), ServerConfig::new(server), None)
}
