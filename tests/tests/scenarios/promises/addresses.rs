//! Which server is given a device's token.

use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::Request;
use axum::middleware::map_request;
use kwaay_client::{Builder, Client, StoreKey};
use kwaay_server::Api;
use kwaay_tests::Host;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use crate::stage::*;

/// A host's server on loopback, and the tokens that it has been shown there.
struct Site {
    url: String,
    tokens: Arc<Mutex<HashSet<Vec<u8>>>>,
}

impl Site {
    async fn new(host: &Host) -> Self {
        let tokens = Arc::<Mutex<HashSet<_>>>::default();
        let log = tokens.clone();
        let note = move |request: Request| {
            log.lock()
                .extend(request.headers().get("authorization").map(|it| it.as_bytes().into()));
            async { request }
        };
        let router: axum::Router = Api::new(host.service().await).router().layer(map_request(note));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, tokens }
    }

    fn shares_a_token_with(&self, other: &Self) -> bool {
        !self.tokens.lock().is_disjoint(&other.tokens.lock())
    }
}

fn device(host: &Host) -> Builder {
    Client::builder(host.path("alice"), StoreKey::KeyFile).clock(host.clock(0)).prekeys(1)
}

async fn remembered(host: &Host) -> String {
    let alice = device(host).open().await.unwrap();
    alice.status().await.unwrap().server.unwrap().trim_end_matches('/').into()
}

#[tokio::test]
async fn a_mistyped_address_gets_no_token_and_is_not_remembered() {
    let (host, other) = (host().await, host().await);
    let (right, wrong) = (Site::new(&host).await, Site::new(&other).await);
    device(&host).server(&right.url).register("alice").await.unwrap();

    let alice = device(&host).server(&wrong.url).open().await.unwrap();
    alice.sync().await.unwrap_err();
    alice.verify("bob").await.unwrap_err();
    alice.delete_account().await.unwrap_err();
    assert!(!wrong.shares_a_token_with(&right));
    assert_eq!(remembered(&host).await, right.url);
}

#[tokio::test]
async fn a_new_address_is_remembered_only_once_it_has_shown_that_it_holds_the_device() {
    let host = host().await;
    let (old, new) = (Site::new(&host).await, Site::new(&host).await);
    device(&host).server(&old.url).register("alice").await.unwrap();

    let alice = device(&host).server(&new.url).open().await.unwrap();
    assert_eq!(remembered(&host).await, old.url);
    alice.sync().await.unwrap();
    assert!(new.shares_a_token_with(&old));
    assert_eq!(remembered(&host).await, new.url);
}

#[tokio::test]
async fn registering_elsewhere_uses_a_fresh_token() {
    let (host, other) = (host().await, host().await);
    let (first, second) = (Site::new(&host).await, Site::new(&other).await);
    device(&host).server(&first.url).register("alice").await.unwrap();

    let alice = device(&host).server(&second.url).register("alice").await.unwrap();
    alice.sync().await.unwrap();
    assert!(!second.shares_a_token_with(&first));
    assert_eq!(remembered(&host).await, second.url);
}
