use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep};

use crate::*;

type Outcome = io::Result<Stream<DuplexStream>>;

async fn connect(setup: &Setup, capacity: usize) -> (Outcome, Outcome) {
    let (near, far) = duplex(capacity);
    let (connector, acceptor) =
        (Connector::new(setup.client.clone()), Acceptor::new(setup.server.clone()));
    tokio::join!(connector.connect(NAME, setup.known.as_ref(), near), acceptor.accept(far))
}

fn cause(error: io::Error) -> Error {
    error.downcast().unwrap()
}

#[tokio::test(start_paused = true)]
async fn every_handshake_echoes_through_a_narrow_pipe() {
    let data: Vec<u8> = (0..150_000).map(|index| (index % 251) as u8).collect();
    for setup in Setup::all() {
        let (client, server) = connect(&setup, 61).await;
        let mut client = client.unwrap();
        assert_eq!(client.info().mode, setup.mode);
        client.update_keys().unwrap();
        // Spawning shows that streams are `Send`.
        let echo = tokio::spawn(async move {
            let (mut from, mut to) = tokio::io::split(server?);
            tokio::io::copy(&mut from, &mut to).await?;
            to.shutdown().await
        });
        let (mut from, mut to) = tokio::io::split(client);
        let mut answer = Vec::new();
        let send = async {
            to.write_all(&data).await?;
            to.shutdown().await
        };
        tokio::try_join!(send, from.read_to_end(&mut answer)).unwrap();
        echo.await.unwrap().unwrap();
        assert_eq!(answer, data);
    }
}

#[tokio::test]
async fn over_tcp_a_client_moves_to_pdk_and_survives_a_new_key() {
    let authority = authority();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let connector = Connector::new(ClientConfig::new(authority.roots()));
    let (mut known, mut modes) = (None, Vec::new());
    for _ in 0..2 {
        let credentials = authority.issue_server(&["127.0.0.1"], Kem::default(), always()).unwrap();
        let acceptor = Acceptor::new(ServerConfig::new(credentials));
        for _ in 0..2 {
            let (near, (far, _)) =
                tokio::try_join!(TcpStream::connect(address), listener.accept()).unwrap();
            let client = connector.connect("127.0.0.1", known.as_ref(), near);
            let (client, _) = tokio::try_join!(client, acceptor.accept(far)).unwrap();
            modes.push(client.info().mode);
            known = client.info().peer_certificate.clone();
        }
    }
    assert_eq!(modes, [Mode::Kemtls, Mode::Pdk, Mode::Fallback, Mode::Pdk]);
}

#[tokio::test]
async fn a_cut_stream_is_an_error_after_its_data() {
    let (client, server) = connect(&Setup::new(Mode::Pdk, false), 1 << 16).await;
    server.unwrap().write_all(b"part").await.unwrap();
    let mut data = Vec::new();
    let error = client.unwrap().read_to_end(&mut data).await.unwrap_err();
    assert_eq!((error.kind(), &data[..]), (io::ErrorKind::UnexpectedEof, &b"part"[..]));
}

#[tokio::test]
async fn the_alert_reaches_the_peer() {
    let mut setup = Setup::new(Mode::Kemtls, false);
    setup.client = ClientConfig::new(authority().roots());
    let (client, server) = connect(&setup, 1 << 16).await;
    assert_eq!(cause(client.unwrap_err()), CertificateError::Untrusted.into());
    assert_eq!(cause(server.unwrap_err()), Error::Alert(Alert::UNKNOWN_CA));
}

#[tokio::test(start_paused = true)]
async fn a_trickle_does_not_extend_the_deadline() {
    let setup = Setup::new(Mode::Kemtls, false);
    let ((mut near, far), hello) = (duplex(4096), setup.start().client.take_outgoing());
    tokio::spawn(async move {
        for byte in hello {
            sleep(Duration::from_millis(700)).await;
            near.write_u8(byte).await?;
        }
        io::Result::Ok(())
    });
    let (start, timeout) = (Instant::now(), Duration::from_secs(3));
    let error = Acceptor::new(setup.server).with_timeout(timeout).accept(far).await.unwrap_err();
    assert_eq!((error.kind(), start.elapsed()), (io::ErrorKind::TimedOut, timeout));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_neither_reads_nor_writes_times_out() {
    let (near, _far) = duplex(1);
    let connector = Connector::new(Setup::new(Mode::Kemtls, false).client);
    assert_eq!(cause(connector.connect(NAME, None, near).await.unwrap_err()), Error::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_binds_an_implicit_client_until_the_handshake_is_complete() {
    let setup = Setup::new(Mode::Kemtls, false);
    let connector = Connector::new(setup.client.clone().with_implicit_send(true));
    for finishes in [false, true] {
        let ((near, mut far), mut server) = (duplex(1 << 16), setup.start().server);
        let mut answer = async || {
            let mut flight = Vec::with_capacity(1 << 16);
            far.read_buf(&mut flight).await?;
            server.receive(&flight)?;
            far.write_all(&server.take_outgoing()).await
        };
        let (mut client, ()) =
            tokio::try_join!(connector.connect(NAME, None, near), answer()).unwrap();
        assert_eq!(client.stage(), Stage::Implicit);
        if finishes {
            answer().await.unwrap();
        }
        let read = tokio::time::timeout(2 * DEFAULT_HANDSHAKE_TIMEOUT, client.read_u8()).await;
        let outcome = read.ok().map(|read| cause(read.unwrap_err()));
        let expected = if finishes {
            (None, Stage::Complete)
        } else {
            (Some(Error::TimedOut), Stage::Implicit)
        };
        assert_eq!((outcome, client.stage()), expected);
    }
}
