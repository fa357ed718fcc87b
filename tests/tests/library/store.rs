use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use kwaay_client::{Client, Error, StoreError, StoreKey};
use kwaay_tests::{decrypt_pages, open_store};
use rusqlite::Connection;

use crate::support::*;

/// The key of every sealed value. Without that a value is noise, whatever else is known.
fn keys(folder: &Path) -> HashSet<Vec<u8>> {
    let database = open_store(folder).unwrap();
    let mut query = database.prepare("SELECT key FROM keys WHERE key != zeroblob(32)").unwrap();
    query.query_map((), |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn files(folder: &Path) -> Vec<u8> {
    fs::read_dir(folder)
        .unwrap()
        .flat_map(|entry| fs::read(entry.unwrap().path()).unwrap())
        .collect()
}

#[tokio::test]
async fn spent_secrets_and_read_messages_leave_nothing_in_the_files() {
    let host = host().await;
    let (bob, folder) = (user(&host, "bob", 6).await, host.path("bob"));
    let mut ever = keys(&folder);
    for number in 0..12 {
        let name = format!("sender{number}");
        let sender = user(&host, &name, 1).await;
        let text = "a private matter ".repeat(1 + number * number * 4);
        bob.send(&name, &text).await.unwrap();
        ever.extend(keys(&folder));
        puppet(&host, &format!("p{number}"))
            .await
            .greet(bob.address(), "hi", host.now())
            .await
            .unwrap();
        for _ in 0..4 {
            sender.send("bob", &text).await.unwrap();
        }
        bob.sync().await.unwrap();
        ever.extend(keys(&folder));
        bob.unread().await.unwrap().mark_first_read(3).await.unwrap();
    }
    // Enough at once that the table of keys outgrows a page, and then several.
    let sender = user(&host, "many", 1).await;
    for _ in 0..300 {
        sender.send("bob", "a private matter").await.unwrap();
    }
    bob.sync().await.unwrap();
    ever.extend(keys(&folder));
    bob.unread().await.unwrap().mark_first_read(290).await.unwrap();

    // The log is emptied soon, with no further call.
    let log = folder.join("data.db-wal");
    while log.metadata().unwrap().len() > 0 {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    let live = keys(&folder);
    drop(bob);
    let bytes = decrypt_pages(&folder).unwrap();
    let found: HashSet<_> =
        bytes.windows(32).filter(|w| w[..4] != [0; 4] && ever.contains(*w)).collect();
    assert!(ever.difference(&live).count() > 350 && found.len() > live.len() / 2);
    assert!(found.iter().all(|key| live.contains(*key)));
    assert!(!bytes.windows(16).any(|window| window == b"a private matter"));
}

#[tokio::test]
async fn a_store_opens_only_with_its_key_and_only_for_its_owner() {
    let host = host().await;
    let device = |name, key| {
        Client::builder(host.path(name), key).transport(host.clone()).clock(host.clock(0))
    };
    let phrase = |text: &str| StoreKey::Passphrase(text.into());
    let refusal = async |name, key| match device(name, key).open().await {
        Err(Error::Store(error)) => error,
        other => panic!("{other:?}"),
    };
    device("phrase", phrase("r\u{ed}ght")).register("phrase").await.unwrap();
    device("file", StoreKey::KeyFile).register("file").await.unwrap();
    // The same accent, as a character of its own.
    assert_eq!(
        device("phrase", phrase("ri\u{301}ght")).open().await.unwrap().name().as_str(),
        "phrase"
    );
    assert!(matches!(refusal("phrase", phrase("wrong")).await, StoreError::WrongKey(_)));
    assert!(matches!(refusal("phrase", StoreKey::KeyFile).await, StoreError::OtherKind { .. }));
    assert!(matches!(refusal("none", StoreKey::KeyFile).await, StoreError::Missing(_)));

    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&host.path("file")), 0o700);
    assert!(
        fs::read_dir(host.path("file")).unwrap().all(|entry| mode(&entry.unwrap().path()) == 0o600)
    );
}

#[tokio::test]
async fn a_newer_store_is_refused_by_name_and_left_untouched() {
    let host = host().await;
    drop(user(&host, "bob", 1).await);
    let running = host.device("bob").open().await.unwrap();
    for database in [
        open_store(&host.path("bob")).unwrap(),
        Connection::open(host.path("bob/store.db")).unwrap(),
    ] {
        database.pragma_update(None, "user_version", 3).unwrap();
    }
    assert!(running.sync().await.unwrap_err().to_string().contains("format version 3"));
    drop(running);
    let before = files(&host.path("bob"));
    for refused in [host.device("bob").open().await, host.device("bob").register("bob").await] {
        assert!(refused.unwrap_err().to_string().contains("format version 3"));
    }
    assert!(files(&host.path("bob")) == before);
}

#[tokio::test]
async fn another_programs_database_is_left_untouched() {
    let host = host().await;
    fs::create_dir(host.path("bob")).unwrap();
    let file = host.path("bob/store.db");
    Connection::open(&file).unwrap().execute_batch("CREATE TABLE stock (item)").unwrap();
    let before = fs::read(&file).unwrap();
    let refusal = host.device("bob").register("bob").await.unwrap_err();
    assert!(refusal.to_string().contains("another program"), "{refusal}");
    assert!(fs::read(&file).unwrap() == before);
}

#[tokio::test]
async fn registering_never_replaces_a_confirmed_device() {
    let host = host().await;
    user(&host, "bob", 1).await;
    for name in ["bob", "other"] {
        assert!(matches!(
            host.device("bob").register(name).await,
            Err(Error::AlreadyRegistered(_))
        ));
    }
    assert!(matches!(host.device("new").register("BOB").await, Err(Error::NameTaken)));

    // The server has it, although this device never heard so.
    let tap = Tap::new(&host);
    tap.set("register", Fault::LoseAnswer);
    assert!(host.device("new").transport(tap).register("carol").await.unwrap_err().is_temporary());
    assert!(matches!(host.device("new").register("dave").await, Err(Error::AlreadyRegistered(_))));
    assert_eq!(host.device("new").register("carol").await.unwrap().name().as_str(), "carol");
}
