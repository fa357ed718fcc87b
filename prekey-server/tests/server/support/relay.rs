use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

/// Passes connections on, and can drop them as a firewall does: with no word to either end.
pub struct Relay {
    pub address: SocketAddr,
    drop: Arc<Mutex<CancellationToken>>,
    pub drops_new_ones: Arc<AtomicBool>,
}

impl Relay {
    pub async fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let relay = Self { address, drop: Arc::default(), drops_new_ones: Arc::default() };
        let (drop, drops_new_ones) = (relay.drop.clone(), relay.drops_new_ones.clone());
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let (dropped, at_once) =
                    (drop.lock().clone(), drops_new_ones.load(Ordering::SeqCst));
                tokio::spawn(async move {
                    let mut far = TcpStream::connect(target).await.unwrap();
                    near.set_nodelay(true).and(far.set_nodelay(true)).unwrap();
                    let passing = copy_bidirectional(&mut near, &mut far);
                    if at_once || dropped.run_until_cancelled(passing).await.is_none() {
                        std::future::pending::<()>().await;
                    }
                });
            }
        });
        relay
    }

    pub fn drop_connections(&self) {
        std::mem::take(&mut *self.drop.lock()).cancel();
    }
}
