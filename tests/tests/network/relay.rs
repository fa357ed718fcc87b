//! The relay that benchmarks and tests measure with, on a virtual clock.

use kwaay_tests::Relay;
use tokio::time::Instant;

use crate::patience::tick_every;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn it_delays_throttles_and_counts() {
    tick_every(1);
    let front =
        Front::new(|head| response(OK, &encoded(if head.contains("/fetch") { 48_000 } else { 0 })));
    let front = front.await;
    let relay = Relay::start(front.address, "1s".parse().unwrap()).await.unwrap();
    let transport = plain(relay.address());
    let seconds = async |call, len| {
        let start = Instant::now();
        transport.call(call, &TOKEN, vec![0; len].into()).await.unwrap();
        start.elapsed().as_secs_f64().round()
    };
    // The first call waits for TCP's handshake too.
    assert_eq!([seconds("status", 0).await, seconds("status", 0).await], [2.0, 1.0]);
    let (traffic, head) = (relay.traffic(), front.heads.lock()[0].len());
    assert_eq!((traffic.connections, traffic.requests, relay.unanswered()), (1, 2, 0));
    assert_eq!((traffic.up, traffic.down), (2 * head, 2 * response(OK, &encoded(0)).len()));

    relay.set_link("16kB/s".parse().unwrap());
    assert_eq!([seconds("post", 80_000).await, seconds("fetch", 0).await], [5.0, 3.0]);
    assert!(relay.turns_since(traffic)[1].opening.starts_with(b"POST /v1/fetch "));
    // Two uploads share the line, and the directions do not.
    let (one, other, down) =
        tokio::join!(seconds("post", 80_000), seconds("post", 80_000), seconds("fetch", 0));
    assert_eq!([one, other, down], [10.0, 10.0, 3.0]);
}
