//! What stands between a device and the server: nginx as we ship it, more proxies, and slow lines.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kwaay_proto::*;
use prost::Message;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;

use crate::support::{
    Backend, Database, Http, Link, Process, code, free_address, letter, listening, program, until,
};

/// Lets the tests' plain client speak TLS to `target`.
async fn tunnel(target: SocketAddr, trusted: &rcgen::Certificate) -> Http {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.der().clone()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_root_certificates(roots).with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let http = Http::new(&format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let tcp = TcpStream::connect(target).await.unwrap();
            let mut far = connector.connect("localhost".try_into().unwrap(), tcp).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut near, &mut far).await });
        }
    });
    http
}

#[tokio::test]
async fn our_nginx_configuration_serves_through_the_loss_of_a_server() {
    let database = Database::new(Backend::Postgres).await;
    let flags = "--behind-proxy --proxy-hops 2 --open-registration --registration-rate 1,1/h";
    let flags: Vec<_> = flags.split(' ').collect();
    let start = || Process::start(&database.location, &flags);
    let (mut doomed, survivor) = tokio::join!(start(), start());

    let (folder, address) = (database.folder.path(), free_address());
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let site = include_str!("../../deploy/nginx.conf")
        .replace("127.0.0.1:8470", &doomed.address.to_string())
        .replace("127.0.0.1:8472", &survivor.address.to_string())
        .replace("listen 443", &format!("listen {address}"))
        .replace("/etc/kwaay", folder.to_str().unwrap());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let config = format!(
        "daemon off; master_process off; pid pid; error_log stderr; events {{}}
        http {{ access_log off; {temporary} {site} }}"
    );
    std::fs::write(folder.join("chain.pem"), issued.cert.pem()).unwrap();
    std::fs::write(folder.join("key.pem"), issued.signing_key.serialize_pem()).unwrap();
    std::fs::write(folder.join("nginx.conf"), config).unwrap();
    let mut nginx = program("nginx").await;
    nginx.arg("-p").arg(folder).args(["-c", "nginx.conf", "-e", "stderr"]);
    let _nginx = listening(&mut nginx, address, &folder.join("log")).await;
    let front = tunnel(address, &issued.cert).await;
    assert_eq!((front.get("/readyz").await.0, front.get("/metrics").await.0), (200, 404));

    // The header is what an outer proxy would send: what the client made up, then its address.
    let from = |name: &str, header| {
        survivor.stranger(name).via(front.with_header("x-forwarded-for", header))
    };
    let bob = from("bob/1", "192.0.2.1").registered().await;
    let upload = Register {
        batches: vec![bob.batch(kwaay_core::PrekeyUse::OneTime, MAX_POOL / 4).0.batch; 2],
        ..bob.registration()
    };
    assert!(upload.encoded_len() > 4 << 20);
    bob.call(upload).await.unwrap();

    let waits = [(); 4].map(|()| bob.call(Wait { seconds: 50, ..Wait::default() }));
    let kill = async {
        let entered = "SELECT count(*) FROM kwaay_waiting";
        until(async || database.numbers(entered).await == [2]).await;
        doomed.child.kill().await.unwrap();
        bob.post(&bob, &[&letter(MAX_BODY)]).await.unwrap();
    };
    let (waited, ()) = tokio::join!(futures_util::future::join_all(waits), kill);
    assert!(waited.into_iter().all(|waited| waited.unwrap().mail));
    assert_eq!(bob.drain().await.len(), 1);

    from("carol/1", "192.0.2.2").registered().await;
    from("dora/1", "192.0.2.2, 192.0.2.3").registered().await;
    let eve = from("eve/1", "198.51.100.1, 192.0.2.3");
    assert_eq!(code(eve.call(eve.registration()).await), Code::RateLimited);
}

#[tokio::test]
async fn a_transfer_that_keeps_moving_outlasts_the_idle_timeout() {
    let database = Database::new(Backend::Sqlite).await;
    let server = Process::start(&database.location, &["--idle-timeout", "2s"]).await;
    let bob = server.account("bob").await;
    let begin = async |name: &str, length: usize| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(32 << 10).unwrap();
        let mut stream = socket.connect(server.address).await.unwrap();
        let head = format!(
            "POST /v1/{name} HTTP/1.1\r\nauthorization: Bearer {}\r\nconnection: close\r\n\
             content-length: {length}\r\n\r\n",
            hex::encode(bob.token)
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        stream
    };
    let pause = || sleep(Duration::from_millis(100));
    bob.post(&bob, &[&letter(MAX_BODY - 99), &letter(MAX_BODY - 99)]).await.unwrap();

    let up = async {
        let post = Post {
            recipient: Some(bob.recipient()),
            letters: vec![letter(6000)],
            ..Post::default()
        };
        let body =
            Request { call: post.encode_to_vec().into(), ..Request::default() }.encode_to_vec();
        let (mut stream, mut answer) = (begin("post", body.len()).await, Vec::new());
        for piece in body.chunks(100) {
            stream.write_all(piece).await.unwrap();
            pause().await;
        }
        stream.read_to_end(&mut answer).await.unwrap();
        assert!(answer.starts_with(b"HTTP/1.1 200"));
    };
    let down = async {
        let (mut stream, mut answer) = (begin("fetch", 0).await, Vec::new());
        for _ in 0..60 {
            (&mut stream).take(16 << 10).read_to_end(&mut answer).await.unwrap();
            pause().await;
        }
        stream.read_to_end(&mut answer).await.unwrap();
        assert!(answer.len() > 2 * (MAX_BODY - 99));
    };
    tokio::join!(up, down);
    assert_eq!(bob.via(Link::Http(Http::new(&server.http.url))).drain().await.len(), 3);
}
