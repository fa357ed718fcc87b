//! A folder that is copied, or put back from a backup.

use std::fs;

use kwaay_client::{Event, State};
use kwaay_proto::Request;
use kwaay_tests::{Host, copy_folder};
use prost::Message;

use crate::stage::*;

#[tokio::test]
async fn a_copy_starts_afresh_unasked_and_keeps_what_is_unread_and_queued() {
    let host = host().await;
    let (alice, _) = pair(&host).await;
    let carol = user(&host, "carol", 1).await;
    let (bob, tap) = tapped(&host, "bob").await;
    alice.send("bob", "unread").await.unwrap();
    bob.sync().await.unwrap();
    tap.set("", Fault::LoseRequest);
    assert_eq!(bob.send("alice", "queued").await.unwrap().state, State::Queued);
    carol.send("bob", "to an old prekey").await.unwrap();
    drop(bob);
    copy_folder(&host.path("bob"), &host.path("copy")).unwrap();

    let copy = host.device("copy").open().await.unwrap();
    assert_eq!(copy.events().await.unwrap(), [Event::Restored]);
    assert_eq!(copy.sync().await.unwrap().batches, []);
    settle(&[&carol, &alice, &copy]).await;
    assert_eq!(read(&copy).await, ["alice: unread", "carol: to an old prekey"]);
    assert_eq!(read(&alice).await, ["bob: queued"]);
}

#[tokio::test]
async fn a_backup_that_is_put_back_is_noticed_once_and_a_move_never() {
    let host = host().await;
    pair(&host).await;
    copy_folder(&host.path("bob"), &host.path("backup")).unwrap();
    fs::rename(host.path("bob"), host.path("moved")).unwrap();
    let bob = host.device("moved").open().await.unwrap();
    bob.send("alice", "after the backup").await.unwrap();
    assert_eq!(bob.events().await.unwrap(), []);
    drop(bob);

    copy_folder(&host.path("backup"), &host.path("moved")).unwrap();
    for expected in [vec![Event::Restored], vec![], vec![]] {
        let bob = host.device("moved").open().await.unwrap();
        assert_eq!(bob.events().await.unwrap(), expected);
        bob.dismiss_all().await.unwrap();
    }
}

/// A copy that the file system cannot tell from its original, as in the image of a whole disk.
fn image(host: &Host, from: &str, to: &str) {
    copy_folder(&host.path(from), &host.path(to)).unwrap();
    for entry in fs::read_dir(host.path(from)).unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().starts_with("stamp-") {
            let copy = host.path(to).join(entry.file_name());
            fs::remove_file(&copy).unwrap();
            fs::hard_link(entry.path(), copy).unwrap();
        }
    }
}

#[tokio::test]
async fn of_two_images_that_spend_the_same_count_the_second_finds_out() {
    let host = host().await;
    let (carol, dave) = (user(&host, "carol", 1).await, user(&host, "dave", 1).await);
    user(&host, "bob", 1).await;
    let (bob, tap) = tapped(&host, "bob").await;
    bob.sync().await.unwrap();
    let before = Request::decode(tap.calls().pop().unwrap().request).unwrap().spent;
    drop(bob);
    image(&host, "bob", "image");

    // The image spends a prekey, and its line breaks before the server has heard of that.
    let breaks = front(&host, move |call| async move {
        if call.decoded().spent > before { lost() } else { call.pass().await }
    });
    let second = open_via(&host, "image", breaks).await;
    assert_eq!(second.send("dave", "second").await.unwrap().state, State::Queued);
    assert_eq!(second.events().await.unwrap(), []);
    host.device("bob").open().await.unwrap().send("carol", "first").await.unwrap();
    assert_eq!(read(&carol).await, ["bob: first"]);

    let second = host.device("image").open().await.unwrap();
    second.sync().await.unwrap();
    assert_eq!(second.events().await.unwrap(), [Event::Restored]);
    settle(&[&second, &dave]).await;
    assert_eq!(read(&dave).await, ["bob: second"]);
}
