//! A crash before each commit in turn. The client looks at its clock as each transaction starts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use kwaay_client::{Builder, State};
use kwaay_tests::Host;

use crate::support::*;

fn crashing(host: &Arc<Host>, name: &str, after: u32) -> Builder {
    let (looks, clock) = (AtomicU32::new(0), host.clock(0));
    host.device(name).clock(move || {
        if looks.fetch_add(1, SeqCst) >= after {
            std::panic::resume_unwind(Box::new(()));
        }
        clock()
    })
}

async fn survives(run: impl Future<Output = ()> + Send + 'static) -> bool {
    tokio::spawn(run).await.map_err(|crash| assert!(crash.into_panic().is::<()>())).is_ok()
}

#[tokio::test]
async fn a_crash_at_any_write_of_a_receive_hands_each_message_over_once() {
    let host = host().await;
    user(&host, "bob", 1).await;
    for after in 0.. {
        let senders = [format!("a{after}"), format!("b{after}")];
        for name in &senders {
            puppet(&host, name)
                .await
                .greet(&"bob/1".parse().unwrap(), "hi", host.now())
                .await
                .unwrap();
        }
        let bob = crashing(&host, "bob", after);
        let done = survives(async { drop(bob.open().await.unwrap().sync().await.unwrap()) }).await;
        let mut lines = read(&host.device("bob").open().await.unwrap()).await;
        lines.sort();
        assert_eq!(lines, senders.map(|name| format!("{name}: hi")), "after {after}");
        if done {
            return assert!(after > 20);
        }
    }
}

#[tokio::test]
async fn a_send_that_crashed_at_any_write_is_safe_to_repeat() {
    let host = host().await;
    let alice = user(&host, "alice", 1).await;
    for after in 0.. {
        let name = format!("bob{after}");
        let (bob, doomed, to) =
            (user(&host, &name, 1).await, crashing(&host, "alice", after), name.clone());
        let send = async move {
            drop(doomed.open().await.unwrap().send_with_id(&to, &to, "hi").await.unwrap())
        };
        let done = survives(send).await;
        assert_eq!(alice.send_with_id(&name, &name, "hi").await.unwrap().state, State::Sent);
        assert_eq!(read(&bob).await, ["alice: hi"], "after {after}");
        if done {
            return assert!(after > 10);
        }
    }
}

#[tokio::test]
async fn a_crash_before_or_after_any_upload_does_not_block_registering() {
    let host = host().await;
    for after in 0.. {
        let name = format!("user{after}");
        let (doomed, same) = (crashing(&host, &name, after).prekeys(2), name.clone());
        if survives(async move { drop(doomed.register(&same).await.unwrap()) }).await {
            return assert!(after > 10);
        }
        let client = user(&host, &name, 2).await;
        let pools = client.pools().await.unwrap();
        assert!(
            pools.one_time == 2 && pools.shared >= 4 && pools.sender == 2,
            "{after}: {pools:?}"
        );
    }
}
