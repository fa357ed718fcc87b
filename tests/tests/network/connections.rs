//! How connections are opened, kept and shared.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use kwaay_client::{NetworkFault, connect};
use tokio::io::AsyncWriteExt;
use tokio::sync::Barrier;
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test]
async fn a_request_never_left_if_no_connection_or_handshake_came_about() {
    let (site, (closed, _held)) = (Site::new().await, closed_port());
    assert_eq!(status(&plain(closed)).await.unwrap_err().fault, NetworkFault::Connect);
    for (url, authority) in site.secured() {
        let mistaken = format!("{}://{}", url.split_once(':').unwrap().0, site.http);
        let transport = connect(&mistaken, Some(authority.as_bytes())).unwrap();
        assert_eq!(status(&transport).await.unwrap_err().fault, NetworkFault::Connect);
    }
}

#[tokio::test]
async fn a_request_is_not_repeated_when_a_kept_connection_closes_on_it() {
    let front = Front::new(|head| match head.contains("/post") {
        true => Vec::new(),
        false => response(OK, &encoded(0)),
    });
    let front = front.await;
    let transport = plain(front.address);
    status(&transport).await.unwrap();
    let error = transport.attempt("post", &TOKEN, "once".into()).await.unwrap_err();
    assert_eq!(error.fault, NetworkFault::Closed);
    status(&transport).await.unwrap();
    assert_eq!(front.paths(), ["/v1/status", "/v1/post", "/v1/status"]);
}

#[tokio::test]
async fn sixteen_calls_run_at_once_and_the_rest_wait_their_turn() {
    // Nothing is answered until 16 requests are in hand.
    let state = Arc::new((Barrier::new(16), AtomicUsize::new(0), AtomicUsize::new(0)));
    let shared = state.clone();
    let address = listen(move |mut tcp| {
        let state = shared.clone();
        async move {
            let (barrier, in_hand, most) = &*state;
            while read_request(&mut tcp).await.is_some() {
                most.fetch_max(in_hand.fetch_add(1, SeqCst) + 1, SeqCst);
                barrier.wait().await;
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                in_hand.fetch_sub(1, SeqCst);
                tcp.write_all(&response(OK, &encoded(0))).await.unwrap();
            }
        }
    });
    let transport = plain(address.await);
    let calls =
        std::iter::repeat_n(transport, 64).map(|t| async move { status(&t).await.unwrap() });
    calls.collect::<JoinSet<_>>().join_all().await;
    assert_eq!(state.2.load(SeqCst), 16);
}
