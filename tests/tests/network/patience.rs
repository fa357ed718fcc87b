//! Slow lines and silent servers, on a virtual clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use kwaay_client::{NetworkFault, connect};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

/// A paused clock jumps to the next timer even while bytes cross loopback. This keeps jumps short.
pub fn tick_every(millis: u64) {
    tokio::spawn(async move {
        loop {
            sleep(Duration::from_millis(millis)).await;
        }
    });
}

/// Holds the connection open and says nothing.
async fn hang(_tcp: TcpStream) {
    std::future::pending().await
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_is_given_up_and_a_long_poll_later_than_other_calls() {
    tick_every(50);
    let transport = plain(listen(hang).await);
    assert_eq!(transport.longest_wait(), 50 * SECOND);
    for (call, seconds) in [("status", 30..=40), ("wait", 60..=75)] {
        let start = Instant::now();
        let error = transport.attempt(call, &TOKEN, "".into()).await.unwrap_err();
        assert_eq!(error.fault, NetworkFault::Stalled);
        assert!(seconds.contains(&start.elapsed().as_secs()), "{call}: {:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn silence_ends_a_handshake_an_upload_and_half_an_answer() {
    tick_every(50);
    let silent = listen(hang).await;
    let authorities = [Certified::new("a").authority, kemtls_authority("a").certificate_pem()];
    for (scheme, authority) in ["https", "kemtls"].into_iter().zip(authorities) {
        let transport = connect(&format!("{scheme}://{silent}"), Some(authority.as_bytes()));
        assert_eq!(status(&transport.unwrap()).await.unwrap_err().fault, NetworkFault::Connect);
    }
    let half = listen(|mut tcp| async move {
        read_request(&mut tcp).await;
        tcp.write_all(&response(OK, &encoded(1000))[..500]).await.unwrap();
        hang(tcp).await
    });
    for address in [silent, half.await] {
        let error = plain(address).attempt("post", &TOKEN, vec![0; 1 << 20].into()).await;
        assert_eq!(error.unwrap_err().fault, NetworkFault::Stalled);
    }
}

#[tokio::test(start_paused = true)]
async fn a_transfer_that_moves_ends_however_long_it_takes() {
    const LEN: usize = 2_000_000;
    tick_every(50);
    // The kernel's buffers hide a whole upload on other systems, where 4 kB/s is too slow.
    for rate in [16_000, 4_000].into_iter().take(if cfg!(target_os = "linux") { 2 } else { 1 }) {
        let slow = listen(move |mut tcp| async move {
            read_head(&mut tcp).await;
            for _ in 0..LEN / rate {
                tcp.read_exact(&mut vec![0; rate]).await.unwrap();
                sleep(SECOND).await;
            }
            for piece in response(OK, &encoded(LEN)).chunks(rate) {
                tcp.write_all(piece).await.unwrap();
                sleep(SECOND).await;
            }
        });
        let answer = plain(slow.await).attempt("post", &TOKEN, vec![0; LEN].into()).await;
        assert_eq!(answer.unwrap().result.len(), LEN);
    }
}

#[tokio::test(start_paused = true)]
async fn an_upload_may_drain_from_a_buffer_on_the_way() {
    tick_every(50);
    let buffering = listen(|mut tcp| async move {
        read_request(&mut tcp).await;
        sleep(1_000_000 / 16_000 * SECOND).await;
        tcp.write_all(&response(OK, &encoded(0))).await
    });
    plain(buffering.await).attempt("post", &TOKEN, vec![0; 1_000_000].into()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_came_while_the_process_slept_is_read() {
    tick_every(50);
    let address = listen(|mut tcp| async move {
        read_request(&mut tcp).await;
        tokio::time::advance(13 * 3600 * SECOND).await;
        sleep(SECOND).await;
        tcp.write_all(&response(OK, &encoded(0))).await
    });
    plain(address.await).attempt("wait", &TOKEN, "".into()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_idle_hour_takes_one_connection_and_small_requests() {
    tick_every(50);
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let shared = counts.clone();
    let address = listen(move |mut tcp| {
        let counts = shared.clone();
        async move {
            counts[0].fetch_add(1, SeqCst);
            while let Some(head) = read_request(&mut tcp).await {
                counts[1].fetch_add(head.len(), SeqCst);
                sleep(50 * SECOND).await;
                tcp.write_all(&response(OK, &encoded(0))).await.unwrap();
            }
        }
    });
    let transport = plain(address.await);
    for _ in 0..72 {
        transport.attempt("wait", &TOKEN, vec![0; 30].into()).await.unwrap();
    }
    let [connections, bytes] = counts.each_ref().map(|count| count.load(SeqCst));
    assert!(connections == 1 && bytes <= 72 * 200, "{connections} connections, {bytes} bytes");
}
