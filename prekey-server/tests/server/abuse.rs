//! Bad requests and many idle ones, against the real process on loopback.

use bytes::Bytes;
use futures_util::future::join_all;
use kwaay_proto::*;
use prost::Message;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{
    Backend, Database, Device, Process, World, code, letter, post, to_each, until,
};

on_both!(five_thousand_long_polls_fit_in_200_megabytes, damaged_requests_never_fail_the_server);

async fn start(flags: &[&str]) -> (Process, Device, Database) {
    let database = Database::new(Backend::Sqlite).await;
    let server = Process::start(&database.location, flags).await;
    let eve = server.account("eve").await;
    (server, eve, database)
}

/// Opens a connection and sends a request's head.
async fn begin(server: &Process, call: &str, token: &[u8; 32], framing: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.address).await.unwrap();
    let token = hex::encode(token);
    let head = format!(
        "POST /v1/{call} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n{framing}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

async fn status(stream: &mut (impl AsyncReadExt + Unpin)) -> u16 {
    let mut start = [0; 12];
    stream.read_exact(&mut start).await.unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

/// Reads until the server hangs up, and returns how many bytes came.
async fn hung_up(stream: &mut TcpStream) -> usize {
    let mut rest = Vec::new();
    _ = stream.read_to_end(&mut rest).await;
    rest.len()
}

async fn honest_clients_go_on(server: &Process) {
    let device = server.account(&format!("honest{}", rand::random::<u32>())).await;
    device.post(&device, &[&letter(MAX_BODY)]).await.unwrap();
    assert_eq!(device.drain().await.len(), 1);
}

#[tokio::test]
async fn oversized_and_endless_bodies_are_refused_unread() {
    let (server, eve, _database) = start(&["--idle-timeout", "1h"]).await;
    for call in CALLS {
        let mut announced = begin(&server, call, &eve.token, "content-length: 1000000000000").await;
        assert_eq!(status(&mut announced).await, 413);
    }
    let mut unknown = begin(&server, "post", &[7; 32], "content-length: 100").await;
    assert_eq!(status(&mut unknown).await, 401, "without waiting for the body");
    for _ in 0..20 {
        let large = eve.with_token([7; 32]).post(&eve, &[&letter(MAX_BODY)]).await;
        assert_eq!(code(large), Code::UnknownToken, "an early answer reaches a client that writes");
    }

    let chunk = [b"10000\r\n", &[0; 0x10000][..], b"\r\n"].concat();
    let endless = async |(call, token)| {
        let mut stream = begin(&server, call, &token, "transfer-encoding: chunked").await;
        let (mut reader, mut writer) = stream.split();
        let flood = async { while writer.write_all(&chunk).await.is_ok() {} };
        tokio::join!(status(&mut reader), flood).0
    };
    let floods = [("post", eve.token), ("fetch", eve.token), ("register", [7; 32])].map(endless);
    let (statuses, ()) = tokio::join!(join_all(floods), honest_clients_go_on(&server));
    assert_eq!(statuses, [413; 3]);
    assert!(server.megabytes().await < 100);
}

#[tokio::test]
async fn unfinished_bodies_and_unread_answers_hold_bounded_memory() {
    let (server, eve, _database) = start(&["--idle-timeout", "1h"]).await;
    let most = vec![0; MAX_PAGE_BYTES - 1];
    let mut held = Vec::new();
    let probe = Letter { id: "refused if it is read".into(), ..letter(MAX_BODY) };
    while held.len() < 120 || code(eve.post(&eve, &[&probe]).await) != Code::Busy {
        assert!(held.len() < 500, "one device's bodies are not bounded");
        let framing = format!("content-length: {MAX_PAGE_BYTES}");
        let mut stream = begin(&server, "post", &eve.token, &framing).await;
        _ = stream.write_all(&most).await;
        held.push(stream);
    }
    honest_clients_go_on(&server).await;
    held.clear();
    until(async || eve.post(&eve, &[&letter(MAX_BODY - 99), &letter(MAX_BODY)]).await.is_ok())
        .await;

    // The system's socket buffers swallow the first answers; those behind them wait in the server.
    let token = hex::encode(eve.token);
    let again =
        format!("\r\nPOST /v1/fetch HTTP/1.1\r\nauthorization: Bearer {token}\r\nhost: x\r\n");
    for _ in 0..40 {
        let pipelined = format!("accept: */*\r\n{}accept: */*", again.repeat(7));
        held.push(begin(&server, "fetch", &eve.token, &pipelined).await);
    }
    until(async || {
        eve.call(Fetch { ..Default::default() }).await.is_err_and(|why| why.code() == Code::Busy)
    })
    .await;
    honest_clients_go_on(&server).await;
    assert!(server.megabytes().await < 150);
}

#[tokio::test]
async fn slow_and_idle_connections_are_dropped() {
    let (server, eve, _database) = start(&["--idle-timeout", "2s"]).await;
    let trickle = async |mut stream: TcpStream| {
        let (mut reader, mut writer) = stream.split();
        let write = async {
            while writer.write_all(b"a").await.is_ok() {
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            }
        };
        let mut said = Vec::new();
        _ = tokio::join!(reader.read_to_end(&mut said), write);
        String::from_utf8_lossy(&said).into_owned()
    };
    let connect = async || TcpStream::connect(server.address).await.unwrap();
    let mut silent = connect().await;
    let mut idle = begin(&server, "status", &eve.token, "content-length: 0").await;
    let mut stalled = begin(&server, "post", &eve.token, "content-length: 9").await;
    let mut head = connect().await;
    head.write_all(b"POST /v1/status HTTP/1.1\r\nslow: ").await.unwrap();
    let body = begin(&server, "post", &eve.token, "content-length: 1000000").await;

    let (_, body, ()) = tokio::join!(trickle(head), trickle(body), honest_clients_go_on(&server));
    assert!(body.starts_with("HTTP/1.1 503") && body.contains("too slowly"), "{body}");
    assert_eq!((status(&mut idle).await, status(&mut stalled).await), (200, 503));
    assert_eq!(hung_up(&mut silent).await, 0);
    hung_up(&mut idle).await;
    // A long poll is not idle.
    assert_eq!(
        eve.call(Wait { seconds: 3, ..Default::default() }).await,
        Ok(Waited { mail: false, ..Default::default() })
    );
}

#[tokio::test]
async fn malformed_http_gets_a_clear_refusal() {
    let (server, eve, _database) = start(&[]).await;
    let long = format!("long: {}", "a".repeat(100_000));
    for (framing, expected) in [("content-length: -1", 400), ("no colon", 400), (&long, 431)] {
        assert_eq!(
            status(&mut begin(&server, "status", &eve.token, framing).await).await,
            expected
        );
    }
    let get = http::Request::get("/v1/status").body(Bytes::new()).unwrap();
    let elsewhere = http::Request::post("/v2/status").body(Bytes::new()).unwrap();
    for (request, expected) in [
        (get, 405),
        (elsewhere, 404),
        (post("unheard-of", &eve.token, Bytes::new()), 404),
        (post("status", &eve.token, "{\"json\": 1}".into()), 400),
    ] {
        let response = server.http.send(request).await.unwrap();
        let answer = Answer::decode(response.body().clone()).unwrap();
        assert_eq!((response.status().as_u16(), answer.time > 0), (expected, true));
        assert_eq!(answer.refusal.unwrap().code(), Code::Invalid);
    }
}

#[tokio::test]
async fn connections_past_the_limit_are_closed() {
    let (server, eve, _database) = start(&["--connections", "3", "--idle-timeout", "1h"]).await;
    let mut streams = Vec::new();
    for _ in 0..4 {
        streams.push(TcpStream::connect(server.address).await.unwrap());
    }
    assert_eq!(hung_up(&mut streams[3]).await, 0);
    streams.clear();
    let newcomer = eve.via(crate::support::Link::Http(crate::support::Http::new(&server.http.url)));
    until(async || newcomer.call(Status {}).await.is_ok()).await;
}

#[tokio::test]
async fn requests_past_the_limit_get_503() {
    use sqlx::{Connection, Executor};

    let (server, eve, database) = start(&["--requests-in-flight", "8"]).await;
    let bob = server.account("bob").await;
    // While the file is locked, one of Eve's writes stays in flight, which is her eighth.
    let mut lock = sqlx::SqliteConnection::connect(&database.location).await.unwrap();
    lock.execute("BEGIN IMMEDIATE").await.unwrap();
    let writes = [(); 2].map(|()| Box::pin(eve.call(Retire::default())));
    let (first, _, stuck) = futures_util::future::select_all(writes).await;
    assert_eq!(code(first), Code::Busy);
    bob.status().await;
    lock.close().await.unwrap();
    assert!(matches!(join_all(stuck).await[..], [Ok(_)]));
}

async fn five_thousand_long_polls_fit_in_200_megabytes(backend: Backend) {
    const POLLS: usize = 5_000;
    let files = rlimit::increase_nofile_limit(16_384).unwrap();
    assert!(files > 12_000, "this test needs a limit on open files above 12,000");
    let database = Database::new(backend).await;
    let flags = ["--long-poll", "1h", "--metrics-listen", "127.0.0.1:0"];
    let mut server = Process::start(&database.location, &flags).await;
    let metrics = server.metrics().await;
    let devices = join_all((0..10).map(async |n| server.account(&format!("idle{n}")).await)).await;

    let wait = Request {
        spent: 0,
        call: Wait { seconds: 3600, ..Default::default() }.encode_to_vec().into(),
        ..Default::default()
    };
    let (wait, mut polls) = (wait.encode_to_vec(), Vec::new());
    while polls.len() < POLLS {
        for device in devices.iter().cycle().take(250) {
            let framing = format!("content-length: {}", wait.len());
            let mut stream = begin(&server, "wait", &device.token, &framing).await;
            stream.write_all(&wait).await.unwrap();
            polls.push(stream);
        }
        let line = format!("kwaay_long_polls {}\n", polls.len());
        until(async || metrics.get("/metrics").await.1.contains(&line)).await;
    }
    honest_clients_go_on(&server).await;
    let megabytes = server.megabytes().await;
    println!("{POLLS} long polls: {megabytes} MB");
    assert!(megabytes < 200);

    devices[0].post(&devices[1], &[&letter(1)]).await.unwrap();
    for poll in polls.iter_mut().skip(1).step_by(devices.len()) {
        assert_eq!(status(poll).await, 200);
    }
    drop(polls);
    until(async || metrics.get("/metrics").await.1.contains("kwaay_long_polls 0\n")).await;
}

async fn damaged_requests_never_fail_the_server(backend: Backend) {
    let world = World::new(backend).await;
    let (bob, phone) = (world.account("bob").await, world.stranger("bob/2"));
    let (upload, prekey_ids) = bob.batch(kwaay_core::PrekeyUse::Shared, 1);
    bob.call(upload.clone()).await.unwrap();
    let (recipient, greeting) = (Some(bob.recipient()), bob.greeting(&bob).await);
    let lookup = Lookup { account: "bob".into(), known: 1, head: vec![0; 32].into() };
    let shared = Letter { body: 1, ..letter(1) };
    let samples = [
        phone.join().encode_to_vec(),
        bob.statement(&phone, true).await.encode_to_vec(),
        upload.encode_to_vec(),
        SenderPrekeys { address: "bob/1".into(), skip: u32::MAX }.encode_to_vec(),
        Acknowledge { ids: vec![bob.id_of(&greeting)] }.encode_to_vec(),
        Post { recipient: recipient.clone(), letters: vec![greeting], ..Default::default() }
            .encode_to_vec(),
        Claim { recipient }.encode_to_vec(),
        Post { bodies: vec!["body".into()], ..to_each(&[&bob, &phone], &shared) }.encode_to_vec(),
        Introduce { accounts: vec![Wanted { lookup: Some(lookup), except: vec![2] }] }
            .encode_to_vec(),
        crate::files::File(1, 1).chunk(0).encode_to_vec(),
        Retire { prekey_ids, all: false }.encode_to_vec(),
    ];
    let rng = &mut StdRng::seed_from_u64(1);
    for call in CALLS.iter().filter(|&&call| call != Wait::NAME && call != DeleteAccount::NAME) {
        for mut bytes in samples.iter().cycle().take(6 * samples.len()).cloned() {
            let near = bytes.len().min(if rng.random() { 48 } else { usize::MAX });
            match (rng.random_range(0..near), rng.random_range(0..4)) {
                (at, 0) => bytes.truncate(at),
                (at, 1) => bytes[at] = 0,
                (at, _) => bytes[at] = rng.random(),
            }
            let refusal = bob.ask(call, 0, bytes).await.refusal;
            assert_ne!(refusal.map(|refusal| refusal.code()), Some(Code::Internal), "{call}");
        }
    }
}
