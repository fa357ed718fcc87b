//! A store that shows nothing, and takes no change from outside.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use kwaay_client::{Client, Error, State, StoreError, StoreKey};
use kwaay_tests::{Host, copy_folder};

use crate::tools::*;

async fn open_with(host: &Arc<Host>, key: StoreKey) -> Result<Client, Error> {
    Client::builder(host.path("bob"), key).transport(host.clone()).clock(host.clock(0)).open().await
}

#[tokio::test]
async fn after_a_change_of_key_only_the_new_one_opens_the_store() {
    let host = host().await;
    let (alice, bob) = pair(&host).await;
    let keys: [fn() -> StoreKey; 5] = [
        || StoreKey::Bytes([7; 32]),
        || StoreKey::Bytes([8; 32]),
        || StoreKey::KeyFile,
        || StoreKey::Passphrase("correct horse".into()),
        || StoreKey::Bytes([9; 32]),
    ];
    for step in keys.windows(2) {
        alice.send("bob", "kept").await.unwrap();
        bob.sync().await.unwrap();
        bob.change_key(step[1]()).await.unwrap();
        let refused = open_with(&host, step[0]()).await.unwrap_err();
        let Error::Store(StoreError::WrongKey(_) | StoreError::OtherKind { .. }) = refused else {
            panic!("{refused:?}")
        };
        assert_eq!(read(&open_with(&host, step[1]()).await.unwrap()).await, ["alice: kept"]);
        assert_eq!(host.path("bob/key").exists(), matches!(step[1](), StoreKey::KeyFile));
    }
    assert_eq!(bob.events().await.unwrap(), []);
}

#[tokio::test]
async fn a_change_to_an_empty_passphrase_leaves_the_key_as_it_was() {
    let host = host().await;
    let refused = user(&host, "bob", 0).await.change_key(StoreKey::Passphrase("".into())).await;
    assert!(matches!(refused, Err(Error::Store(StoreError::EmptyPassphrase))));
    host.device("bob").open().await.unwrap();
}

#[tokio::test]
async fn no_file_shows_a_name_an_id_or_a_text() {
    let host = host().await;
    let (alice, bob) = (user(&host, "alexandra", 1).await, user(&host, "bartholomew", 1).await);
    alice.send_with_id("bartholomew", "invoice-17", "pay at once").await.unwrap();
    bob.sync().await.unwrap();
    for (name, content) in ["alexandra", "bartholomew"].iter().flat_map(|it| files(&host.path(it)))
    {
        let shown = name.clone() + &String::from_utf8_lossy(&content);
        for word in ["alexandra", "bartholomew", "invoice-17", "pay at once"] {
            assert!(!shown.contains(word), "{name} shows {word}");
        }
    }
}

/// Changes each of the bytes that `choose` picks, in a copy of Bob's folder. It must then give an
/// error of the store, or all that it held.
async fn assert_changes_are_harmless(file: &str, choose: impl Fn(&[u8]) -> Vec<usize>) {
    let host = host().await;
    let (alice, bob) = (user(&host, "alice", 0).await, user(&host, "bob", 0).await);
    alice.send("bob", "unread").await.unwrap();
    bob.sync().await.unwrap();
    bob.block("mallory").await.unwrap();
    let look = async |bob: Client| Ok::<_, Error>((bob.contacts().await?, bob.peek().await?));
    let (whole, mut refused) = (look(bob).await.unwrap(), 0);

    let original = fs::read(host.path("bob").join(file)).unwrap();
    for place in choose(&original) {
        let (folder, mut changed) = (host.path("changed"), original.clone());
        changed[place] ^= 2;
        copy_folder(&host.path("bob"), &folder).unwrap();
        fs::write(folder.join(file), changed).unwrap();
        match async { look(host.device("changed").open().await?).await }.await {
            Ok(found) => assert_eq!(found, whole, "byte {place}"),
            Err(Error::Store(_)) => refused += 1,
            Err(error) => panic!("byte {place}: {error:?}"),
        }
        fs::remove_dir_all(folder).unwrap();
    }
    assert!(refused > 20, "{refused}");
}

#[tokio::test]
async fn a_changed_byte_in_any_page_of_the_data_gives_an_error_or_the_truth() {
    let pages = |file: &[u8]| (0..file.len() / 4096).map(|n| n * 4096 + n * 613 % 4096).collect();
    assert_changes_are_harmless("data.db", pages).await;
}

#[tokio::test]
async fn a_changed_byte_beside_the_locked_key_gives_an_error_or_the_truth() {
    let in_use = |file: &[u8]| (0..file.len()).filter(|&n| n < 100 || file[n] != 0).collect();
    assert_changes_are_harmless("store.db", in_use).await;
}

#[tokio::test]
async fn a_damaged_store_is_not_taken_for_an_empty_folder() {
    let host = host().await;
    pair(&host).await;
    let (path, data) = (host.path("bob/store.db"), fs::read(host.path("bob/data.db")).unwrap());
    let mut front = fs::read(&path).unwrap();
    let last_byte_of_the_version = 63;
    front[last_byte_of_the_version] = 0;
    fs::write(path, front).unwrap();

    let refused = host.device("bob").open().await.unwrap_err();
    assert!(matches!(refused, Error::Store(StoreError::Damaged(_))), "{refused:?}");
    host.device("bob").register("bob").await.unwrap_err();
    assert!(fs::read(host.path("bob/data.db")).unwrap() == data);
}

/// The files below `folder` that hold a statement of SQL.
fn files_with_sql(folder: &Path) -> Vec<std::path::PathBuf> {
    let words =
        ["SELECT ", "INSERT ", "UPDATE ", "DELETE FROM", "REPLACE INTO", "PRAGMA ", "WHERE "];
    let search = |path: std::path::PathBuf| match fs::read_to_string(&path) {
        Ok(text) => Vec::from_iter(words.iter().any(|word| text.contains(word)).then_some(path)),
        Err(_) => files_with_sql(&path),
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| search(entry.unwrap().path())).collect()
}

#[test]
fn all_of_the_clients_sql_is_in_its_store() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../kwaay-client/src");
    let (inside, outside): (Vec<_>, Vec<_>) = files_with_sql(&source)
        .into_iter()
        .partition(|path| path.starts_with(source.join("store")));
    assert!(!inside.is_empty() && outside.is_empty(), "{outside:?}");
}

async fn assert_queued_messages_take_little_room(count: usize) {
    let host = host().await;
    pair(&host).await;
    let (before, alice) = (folder_bytes(&host.path("alice")), unplugged(&host, "alice").await);
    for _ in 0..count / 500 {
        let queued = send_at_once(&alice, "bob", "see you at noon", 500).await;
        assert!(queued.iter().all(|it| it.state == State::Queued));
    }
    drop(alice);
    let grown = folder_bytes(&host.path("alice")) - before;
    println!("{count} queued messages take {grown} bytes");
    assert!(grown < count * 1200);
}

#[tokio::test]
async fn queued_short_messages_take_little_room() {
    assert_queued_messages_take_little_room(500).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn ten_thousand_queued_short_messages_take_little_room() {
    assert_queued_messages_take_little_room(10_000).await;
}
