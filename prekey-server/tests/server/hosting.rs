//! What is around the calls: another app's router, TLS, a proxy, metrics, logs and shutdown.

use std::sync::Arc;

use axum::{Extension, Router};
use kwaay_core::PrekeyUse::{OneTime, Shared};
use kwaay_proto::*;
use kwaay_server::{Api, Options, Service};
use rustls::{ClientConfig, NamedGroup, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use crate::support::{
    Backend, Database, Device, Http, Link, Process, World, code, command, letter, until,
};

on_both!(a_shutdown_ends_long_polls_and_finishes_requests);

/// Serves `app` on loopback, and returns its URL.
async fn serve(app: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

#[tokio::test]
async fn another_app_decides_who_registers() {
    let world = World::with_options(Backend::Sqlite, |options| options.require_invite = true).await;
    let api = Api::new(world.service.clone()).admit(|applicant| async move {
        let user = applicant.request.headers.get("x-user");
        let ticket = applicant.request.extensions.get::<&str>();
        match user.is_some_and(|user| user == applicant.account.as_str()) {
            true if ticket == Some(&&*applicant.invite) => Ok(()),
            _ => Err("log in first".to_owned()),
        }
    });
    let app = Router::new().nest("/{tenant}/e2ee", api.router()).layer(Extension("ticket"));
    let http = Http::new(&format!("{}/acme/e2ee", serve(app).await));

    let bob = world.stranger("bob/1").via(Link::Http(http.clone()));
    let registration = Register { invite: "ticket".into(), ..bob.registration() };
    let refusal = bob.call(registration.clone()).await.unwrap_err();
    assert_eq!((refusal.code(), &*refusal.message), (Code::InviteRequired, "log in first"));
    let logged_in = bob.via(http.with_header("x-user", "bob"));
    assert_eq!(code(logged_in.call(bob.registration()).await), Code::InviteRequired);
    logged_in.call(registration.clone()).await.unwrap();
    bob.call(registration).await.unwrap();
    assert_eq!(bob.sibling(2).await.post(&bob, &[&letter(1)]).await, Ok(1));
}

#[tokio::test]
async fn a_forwarded_address_counts_only_behind_a_proxy() {
    let database = Database::new(Backend::Sqlite).await;
    let start = async |twins: &[(&str, &str)]| {
        let mut serve = command(&["serve", "--listen", "127.0.0.1:0"]);
        serve.env("KWAAY_DATABASE", &database.location).env("KWAAY_REGISTRATION_RATE", "2, 1/H");
        Process::spawn(serve.envs(twins.iter().copied())).await
    };
    let register = async |server: &Process, from: &str| {
        let device = server.stranger(&format!("user{}/1", rand::random::<u64>()));
        let device = device.via(server.http.with_header("x-forwarded-for", from));
        device.call(device.registration()).await.map(|_| device).map_err(|why| why.code())
    };
    let mut direct = start(&[("KWAAY_BEHIND_PROXY", "0")]).await;
    for _ in 0..3 {
        register(&direct, "192.0.2.1").await.unwrap();
    }
    assert!(direct.terminate().await);
    let mut closed = start(&[("KWAAY_BEHIND_PROXY", "1")]).await;
    assert_eq!(register(&closed, "192.0.2.1").await.err(), Some(Code::InviteRequired));
    assert!(closed.terminate().await);

    let open = start(&[("KWAAY_BEHIND_PROXY", "true"), ("KWAAY_OPEN_REGISTRATION", "yes")]).await;
    let first: Device = register(&open, "2001:db8::1").await.unwrap();
    first.sibling(2).await;
    for same in ["2001:db8::2", "192.0.2.9, [2001:db8::3]:443"] {
        assert_eq!(register(&open, same).await.err(), Some(Code::RateLimited));
    }
    first.call(first.registration()).await.unwrap();
    register(&open, "2001:db8:0:1::1").await.unwrap();
}

#[tokio::test]
async fn tls_is_post_quantum_and_follows_a_renewal() {
    let database = Database::new(Backend::Sqlite).await;
    let files = ["chain.pem", "key.pem"].map(|name| database.folder.path().join(name));
    let [chain, key] = files.each_ref().map(|path| path.to_str().unwrap());
    let issue = || rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (old, new) = (issue(), issue());
    std::fs::write(chain, format!("\u{feff}{}", old.cert.pem().replace('\n', "\r\n"))).unwrap();
    std::fs::write(key, format!("\u{feff}{}", old.signing_key.serialize_pem())).unwrap();
    let server = Process::start(&database.location, &["--tls-cert", chain, "--tls-key", key]).await;
    assert!(server.http.url.starts_with("https://"));

    let connect = async |trusted: &rcgen::Certificate| {
        let mut roots = RootCertStore::empty();
        roots.add(trusted.der().clone()).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let config =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.unwrap().with_root_certificates(roots).with_no_client_auth();
        let tcp = TcpStream::connect(server.address).await?;
        let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
        connector.connect("localhost".try_into().unwrap(), tcp).await
    };
    let _silent = TcpStream::connect(server.address).await.unwrap();
    let mut stream = connect(&old.cert).await.unwrap();
    let group = stream.get_ref().1.negotiated_key_exchange_group().unwrap();
    assert_eq!(group.name(), NamedGroup::X25519MLKEM768);
    stream.write_all(b"GET /healthz HTTP/1.1\r\nconnection: close\r\n\r\n").await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"));

    // Halfway through a renewal the two files do not match.
    std::fs::write(chain, new.cert.pem()).unwrap();
    until(async || connect(&old.cert).await.is_ok() && server.log().contains("previous")).await;
    std::fs::write(key, new.signing_key.serialize_pem()).unwrap();
    until(async || connect(&new.cert).await.is_ok()).await;
}

#[tokio::test]
async fn the_wake_url_gets_the_address_and_delays_no_post() {
    let (tell, mut told) = mpsc::unbounded_channel();
    let hang = move |headers: http::HeaderMap, body: String| async move {
        assert_eq!(headers["authorization"], "Basic bWU6cEBzcw==", "me:p@ss");
        tell.send(body).unwrap();
        std::future::pending::<()>().await;
    };
    let url = serve(Router::new().route("/push", axum::routing::post(hang))).await + "/push";
    let url = url.replace("://", "://me:p%40ss@");
    let database = Database::new(Backend::Sqlite).await;
    let server = Process::start(&database.location, &["--wake-url", &url]).await;
    let (alice, bob) = (server.account("alice").await, server.account("bob").await);
    for (from, to) in [(&alice, &bob), (&bob, &alice), (&alice, &bob)] {
        from.post(to, &[&letter(1)]).await.unwrap();
        assert_eq!(told.recv().await, Some(to.address.to_string()));
    }
}

#[tokio::test]
async fn metrics_count_and_logs_name_nobody() {
    let database = Database::new(Backend::Sqlite).await;
    let flags = ["--metrics-listen", "localhost:0", "--log-level", "trace"];
    let mut server = Process::start(&database.location, &flags).await;
    let (alice, bob) = (server.account("alice").await, server.account("bobby").await);
    let shared = bob.stock(Shared, 1).await;
    bob.stock(OneTime, 1).await;
    for _ in 0..2 {
        alice.post(&bob, &[&alice.greeting(&bob).await]).await.unwrap();
    }
    bob.seal(&shared[0]).await;
    alice.claim(&bob).await.unwrap_err();
    alice.ask("bobby", 0, vec![]).await;

    let (_, metrics) = server.metrics().await.get("/metrics").await;
    for line in [
        r#"kwaay_claims_total{kind="one_time"} 1"#,
        r#"kwaay_claims_total{kind="shared"} 1"#,
        r#"kwaay_calls_total{call="claim",code="NO_PREKEYS"} 1"#,
        r#"kwaay_calls_total{call="unknown",code="INVALID"} 1"#,
        r#"kwaay_call_seconds_count{call="post"} 2"#,
        "kwaay_empty_pools_total 2",
        "kwaay_sealed_handshakes_sum 1.0",
        "kwaay_uploaded_prekeys_count 2",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} in {metrics}");
    }
    assert_eq!(server.http.get("/metrics").await.0, 404);
    assert!(server.terminate().await);

    let log = server.log();
    let lines = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    assert_eq!(lines.filter(|line| line["call"] == "post").count(), 2);
    for secret in ["alice", "bobby", &hex::encode(alice.token)] {
        assert!(!log.contains(secret) && !metrics.contains(secret));
    }
    let file = std::fs::read(&database.location).unwrap();
    assert!(!file.windows(32).any(|bytes| bytes == alice.token), "tokens are stored hashed");

    let service = Service::open(&database.location, Options::default()).await.unwrap();
    service.sweep().await.unwrap();
    let waiting = database.numbers("SELECT sum(size + 256) FROM letters").await[0];
    assert!(service.metrics().contains(&format!("kwaay_mailbox_bytes {waiting}\n")));
}

async fn a_shutdown_ends_long_polls_and_finishes_requests(backend: Backend) {
    let database = Database::new(backend).await;
    let flags = ["--long-poll", "1h", "--metrics-listen", "127.0.0.1:0"];
    let mut server = Process::start(&database.location, &flags).await;
    let (bob, metrics) = (server.account("bob").await, server.metrics().await);

    let mut begun = TcpStream::connect(server.address).await.unwrap();
    let head = "POST /v1/status HTTP/1.1\r\ncontent-length: 2\r\nexpect: 100-continue";
    let head = format!("{head}\r\nauthorization: bearer {}\r\n\r\n", hex::encode_upper(bob.token));
    begun.write_all(head.as_bytes()).await.unwrap();
    begun.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();

    let stop = async {
        until(async || metrics.get("/metrics").await.1.contains("kwaay_long_polls 1\n")).await;
        server.terminate().await
    };
    let finish = async {
        assert_eq!(
            bob.call(Wait { seconds: 3600, ..Default::default() }).await,
            Ok(Waited { mail: false, ..Default::default() })
        );
        begun.write_all(&[8, 42]).await.unwrap();
    };
    assert!(tokio::join!(stop, finish).0);
    assert!(std::fs::read_dir(database.folder.path()).unwrap().count() <= 1, "no log is left");
    assert_eq!(database.numbers("SELECT spent FROM devices").await, [42]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_disk_that_takes_no_more_refuses_and_loses_nothing() {
    let database = Database::new(Backend::Sqlite).await;
    let mut limited = tokio::process::Command::new("bash");
    let script =
        r#"trap '' XFSZ; ulimit -f 3000; exec "$0" serve --listen 127.0.0.1:0 --database "$1""#;
    limited.args(["-c", script, env!("CARGO_BIN_EXE_kwaay-server"), &database.location]);
    let mut server = Process::spawn(limited.kill_on_drop(true)).await;
    let bob = server.account("bob").await;

    let letters: Vec<_> = (0..16).map(|_| letter(400_000)).collect();
    let post = async |letter| bob.post(&bob, &[letter]).await.map(|_| bob.id_of(letter).id);
    let mut results = vec![post(&letters[0]).await];
    results.extend(futures_util::future::join_all(letters[1..].iter().map(post)).await);
    let mut accepted: Vec<_> = results.iter().flatten().collect();
    assert!((1..16).contains(&accepted.len()));
    assert!(results.iter().filter_map(|r| r.as_ref().err()).all(|r| r.code() == Code::Internal));
    assert!(server.log().contains("ERROR") && !bob.waiting().await.is_empty());
    server.child.kill().await.unwrap();

    let service = Service::open(&database.location, Options::default()).await.unwrap();
    let found = bob.via(Link::Direct(service)).drain().await;
    let mut found: Vec<_> = found.iter().map(|got| &got.id.as_ref().unwrap().id).collect();
    accepted.sort();
    found.sort();
    assert_eq!(found, accepted);
}

/// What a simulation needs: a paused clock, a file that can be copied, and the same run twice.
#[tokio::test(start_paused = true)]
async fn a_seed_fixes_a_run_and_a_closed_file_is_whole() {
    let run = async || {
        let world = World::new(Backend::Sqlite).await;
        let (bob, mut ties) = (world.account("bob").await, Vec::new());
        let shared = bob.stock(Shared, 8).await;
        for n in 0..8 {
            let prekey = world.account(&format!("sender{n}")).await.claim(&bob).await.unwrap();
            ties.push(prekey.index);
        }
        world.service.close().await;
        let copy = world.database.folder.path().join("copy.db");
        std::fs::copy(&world.database.location, &copy).unwrap();
        let service = Service::open(copy, Options::default()).await.unwrap();
        assert_eq!(bob.via(Link::Direct(service)).status().await.offered, shared);
        ties
    };
    assert_eq!(run().await, run().await);
}
