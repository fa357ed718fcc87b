//! What a reverse proxy before the server may answer, and answers that are damaged.

use kwaay_client::NetworkFault::{Closed, Foreign, Lost};
use kwaay_client::{Code, connect};
use kwaay_proto::MAX_ANSWER;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use crate::support::*;

fn redirect(status: u16, location: &str) -> Vec<u8> {
    response(&format!("{status} Moved\r\nlocation: {location}"), b"")
}

#[tokio::test]
async fn a_request_has_its_length_and_few_other_headers() {
    let front = Front::new(|_| response(OK, &encoded(0))).await;
    let transport = connect(&format!("http://{}/Mount/", front.address), None).unwrap();
    status(&transport).await.unwrap();
    transport.call("post", &TOKEN, "abc".into()).await.unwrap();
    assert_eq!(front.paths(), ["/Mount/v1/status", "/Mount/v1/post"]);
    for (head, len) in front.heads.lock().iter().zip(["0", "3"]) {
        assert_eq!(header(head, "content-length"), Some(len));
        assert_eq!(head.trim().lines().count(), 5, "{head}");
    }
}

#[tokio::test]
async fn a_redirect_within_the_origin_is_followed_and_a_permanent_one_remembered() {
    let (old, new) = ("/v1/post", "/new/v1/post");
    for (code, paths) in [(307, &[old, new, old, new][..]), (308, &[old, new, new])] {
        let front = Front::new(move |head| match head.contains(new) {
            true => response(OK, &encoded(1)),
            false => redirect(code, new),
        });
        let front = front.await;
        let transport = plain(front.address);
        for _ in 0..2 {
            assert_eq!(transport.call("post", &TOKEN, "abc".into()).await.unwrap().result.len(), 1);
        }
        assert_eq!(front.paths(), paths);
        for head in front.heads.lock().iter() {
            assert!(head.contains(&hex::encode(TOKEN)) && head.contains("content-length: 3"));
        }
    }
}

#[tokio::test]
async fn any_other_redirect_is_named_and_not_followed() {
    let other = Front::new(|_| response(OK, &encoded(0))).await;
    let elsewhere = format!("http://{}", other.address);
    for code in [301, 302, 307, 308] {
        let error =
            outcome_of(redirect(code, &format!("{elsewhere}/v1/status"))).await.unwrap_err();
        assert_eq!(error.fault, Foreign);
        assert!(error.text.contains(&format!("redirects to {elsewhere} ")), "{error}");
    }
    assert!(other.paths().is_empty());

    for (code, requests) in [(302, 1), (307, 6)] {
        let circle = Front::new(move |_| redirect(code, "/again")).await;
        assert_eq!(status(&plain(circle.address)).await.unwrap_err().fault, Foreign);
        assert_eq!(circle.paths().len(), requests);
    }
}

#[tokio::test]
async fn a_request_that_was_redirected_has_left() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let transport = plain(listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut tcp = listener.accept().await.unwrap().0;
        drop(listener);
        read_request(&mut tcp).await;
        tcp.write_all(&redirect(307, "/new\r\nconnection: close")).await
    });
    let error = status(&transport).await.unwrap_err();
    assert!(!error.fault.never_left(), "{error:?}");
}

#[tokio::test]
async fn a_busy_front_gives_its_pause_in_seconds_or_as_a_date() {
    let date = "date: Sun, 06 Nov 1994 08:49:37 GMT";
    for (head, seconds) in [
        ("429 Slow".to_owned(), 0),
        ("429 Slow\r\nretry-after: 7".into(), 7),
        ("429 Slow\r\nretry-after: soon".into(), 0),
        (format!("503 Down\r\n{date}\r\nretry-after: Sun, 06 Nov 1994 08:51:37 GMT"), 120),
        (format!("503 Down\r\n{date}\r\nretry-after: Sun, 06 Nov 1994 08:00:00 GMT"), 0),
        ("503 Down\r\nretry-after: Fri, 31 Dec 9999 23:59:59 GMT".into(), u32::MAX),
    ] {
        let answer = outcome_of(response(&head, b"<html>")).await.unwrap();
        let refusal = answer.refusal.unwrap();
        assert_eq!((refusal.code(), refusal.retry_after, answer.time), (Code::Busy, seconds, 0));
    }
}

/// The front has a thread of its own, so that it hangs up between two of the client's writes.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn too_large_is_heard_from_a_front_that_hangs_up_in_mid_body() {
    let certified = Certified::new("front");
    let tls = certified.acceptor(speaking(&rustls::version::TLS13).with_no_client_auth());
    async fn refuse(mut stream: impl kwaay_server::Stream) -> std::io::Result<()> {
        read_head(&mut stream).await;
        stream.write_all(&response("413 Too Large", b"<html>")).await?;
        stream.flush().await
    }
    let secured = listen(move |tcp| {
        tcp.set_nodelay(true).unwrap();
        let handshake = tls.accept(tcp);
        async { refuse(handshake.await?).await }
    });
    let secured = format!("https://{}", secured.await);
    let secured = connect(&secured, Some(certified.authority.as_bytes())).unwrap();
    let body = bytes::Bytes::from(vec![0; 2 << 20]);
    for transport in [plain(listen(refuse).await), secured] {
        for _ in 0..50 {
            let answer = transport.attempt("post", &TOKEN, body.clone()).await.unwrap();
            assert_eq!((answer.refusal.unwrap().code(), answer.time), (Code::TooLarge, 0));
        }
    }
}

#[tokio::test]
async fn an_answer_that_is_cut_off_anywhere_is_no_answer() {
    let body = encoded(3);
    let chunked =
        format!("HTTP/1.1 {OK}\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n", body.len());
    for whole in [response(OK, &body), [chunked.as_bytes(), &body, b"\r\n0\r\n\r\n"].concat()] {
        for len in 0..whole.len() {
            assert_eq!(outcome_of(&whole[..len]).await.unwrap_err().fault, Closed, "{len}");
        }
        assert_eq!(outcome_of(whole).await.unwrap().result.len(), 3);
    }
    let unframed = [format!("HTTP/1.1 {OK}\r\n\r\n").as_bytes(), &body[..2]].concat();
    for bytes in [response(OK, b""), response("200 OK", b""), response(OK, &body[..5]), unframed] {
        assert_eq!(outcome_of(bytes).await.unwrap_err().fault, Closed);
    }
}

#[tokio::test]
async fn something_else_that_answers_is_named() {
    for (bytes, fault, words) in [
        (response("200 OK\r\ncontent-type: text/html", b"Log in"), Foreign, "status 200"),
        (response("404 Not Found", b""), Foreign, "status 404"),
        (response("502 Bad Gateway", b""), Lost, "status 502"),
        (b"SSH-2.0-OpenSSH\r\n".into(), Foreign, "not in HTTP"),
        (response(OK, &encoded(MAX_ANSWER)), Foreign, "longer than"),
    ] {
        let error = outcome_of(bytes).await.unwrap_err();
        assert!(error.fault == fault && error.text.contains(words), "{error:?}");
    }
    let respelt = "200 OK\r\nContent-Type: Application/X-Protobuf; charset=utf-8";
    assert_eq!(outcome_of(response(respelt, &encoded(MAX_ANSWER - 16))).await.unwrap().time, 1);
}
