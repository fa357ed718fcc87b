//! The prekey server inside an existing axum app, whose own login decides who may register:
//! `cargo run -p kwaay-server --example own_login`.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use axum::Router;
use axum::routing::get;
use kwaay_client::{Client, Error, StoreKey};
use kwaay_server::{Api, Options, Service};
use parking_lot::Mutex;
use tokio::net::TcpListener;

/// Stands for the login that the app already has: tokens, and whose they are.
#[derive(Clone, Default)]
struct Logins(Arc<Mutex<HashMap<String, String>>>);

impl Logins {
    fn log_in(&self, user: &str) -> String {
        let token = hex::encode(rand::random::<[u8; 16]>());
        self.0.lock().insert(token.clone(), user.to_owned());
        token
    }

    async fn user_of(&self, token: &str) -> Option<String> {
        self.0.lock().get(token).cloned()
    }
}

/// The app's routes, with K-Waay's under `/kwaay`.
fn app(logins: Logins, service: Service) -> Router {
    let kwaay = Api::new(service).admit(move |applicant| {
        let logins = logins.clone();
        async move {
            match logins.user_of(&applicant.invite).await {
                Some(user) if user == applicant.account.as_str() => Ok(()),
                Some(user) => Err(format!("you are logged in as {user}; register that name")),
                None => Err("log in first".to_owned()),
            }
        }
    });
    Router::new().route("/", get(async || "The app's own page")).nest("/kwaay", kwaay.router())
}

/// A mounted router has no task of its own, so the app clears out what has expired.
async fn sweep_every_minute(service: Service) {
    loop {
        tokio::time::sleep(Duration::from_secs(60)).await;
        if let Err(error) = service.sweep().await {
            eprintln!("the sweep failed: {error}");
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let logins = Logins::default();
    let service = Service::open(folder.path().join("kwaay.db"), Options::default()).await?;
    tokio::spawn(sweep_every_minute(service.clone()));

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/kwaay", listener.local_addr()?);
    // With the clients' addresses, K-Waay can limit how fast each registers.
    let app = app(logins.clone(), service.clone());
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());

    // The devices' side: the login token goes where an invite code would.
    let device = |name: &str, token: &str| {
        Client::builder(folder.path().join(name), StoreKey::KeyFile).server(&url).invite(token)
    };
    for token in ["", &logins.log_in("mallory")] {
        match device("mallory", token).register("alice").await {
            Err(error @ Error::Refused(_)) => println!("Mallory asks to be alice: {error}"),
            other => bail!("Mallory was not refused: {other:?}"),
        }
    }
    let alice = device("alice", &logins.log_in("alice")).register("alice").await?;
    let bob = device("bob", &logins.log_in("bob")).register("bob").await?;

    alice.send("bob", "Hello, Bob.").await?;
    let unread = bob.receive().await?;
    ensure!(unread.len() == 1, "Bob has {} messages", unread.len());
    println!("Bob reads: {}", unread[0].text().unwrap_or_default());
    unread.mark_read().await?;

    service.close().await;
    Ok(())
}

#[test]
fn only_who_is_logged_in_registers() -> Result<()> {
    main()
}
