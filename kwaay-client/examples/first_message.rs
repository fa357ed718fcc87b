//! A first encrypted message. Start `kwaay-server serve`, and run this in an empty folder.

use kwaay_client::{Client, Error, StoreKey};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let device = |dir| Client::builder(dir, StoreKey::KeyFile).server("http://127.0.0.1:8470");
    let alice = device("alice").register("alice").await?;
    let bob = device("bob").register("bob").await?;
    alice.send("bob", "Hello, Bob.").await?;
    let unread = bob.receive().await?;
    for message in unread.iter() {
        println!("{}: {}", message.from, message.text().unwrap_or("(not text)"));
    }
    unread.mark_read().await
}
