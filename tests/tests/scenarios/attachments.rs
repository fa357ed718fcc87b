//! Files that go with a message.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kwaay_client::{Attachment, Cause, Client, Draft, Error, FileError, MAX_FILE, State};
use kwaay_proto::{CHUNK, Chunk, GetChunk, PutChunk, Request};
use kwaay_tests::{DAY, Host};
use parking_lot::Mutex;
use prost::Message;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::tools::*;

/// Three whole chunks and a part of one.
const LENGTH: usize = 3 * CHUNK + 1000;

fn file(host: &Host, length: usize) -> (PathBuf, Vec<u8>) {
    let (path, mut content) = (host.path("plan.pdf"), vec![0; length]);
    StdRng::seed_from_u64(0).fill_bytes(&mut content[..length.min(4096)]);
    content.chunks_mut(CHUNK).zip(0..).for_each(|(chunk, index)| chunk[0] = index);
    fs::write(&path, &content).unwrap();
    (path, content)
}

/// Reads the only message, and keeps nothing of it but the handle of its attachment.
async fn attachment(client: &Client) -> Attachment {
    let unread = client.receive().await.unwrap();
    let [message] = &unread[..] else { panic!("{unread:?}") };
    let handle = message.attachments[0].handle();
    unread.mark_read().await.unwrap();
    handle.parse().unwrap()
}

/// Alice sends Bob a file. Gives him, what he has got, and the file's content.
async fn sent(host: &Arc<Host>, length: usize) -> (Client, Attachment, Vec<u8>) {
    let ((alice, bob), (path, content)) = (pair(host).await, file(host, length));
    assert_eq!(alice.send_draft(Draft::to("bob").attach(path)).await.unwrap().state, State::Sent);
    let attachment = attachment(&bob).await;
    (bob, attachment, content)
}

async fn download(host: &Host, client: &Client, attachment: &Attachment) -> Result<Vec<u8>, Error> {
    Ok(fs::read(client.download(attachment, host.path("saved"), |_| {}).await?).unwrap())
}

/// Stops the requests for chunks from the third on.
fn is_second_half(call: &Passing) -> bool {
    match call.name {
        "put-chunk" => PutChunk::decode(call.decoded().call).unwrap().index >= 2,
        "get-chunk" => GetChunk::decode(call.decoded().call).unwrap().index >= 2,
        _ => false,
    }
}

/// Opens a device whose line breaks half way through a file.
async fn breaking(host: &Arc<Host>, folder: &str) -> Client {
    let line = front(host, |call| async move {
        if is_second_half(&call) { lost() } else { call.pass().await }
    });
    open_via(host, folder, line).await
}

fn has_upload(host: &Host) -> bool {
    files(&host.path("alice")).iter().any(|(name, _)| name.starts_with("upload-"))
}

#[tokio::test]
async fn a_file_of_any_length_arrives_whole_with_its_name_and_type() {
    for length in [0, CHUNK, CHUNK + 1] {
        let host = host().await;
        let (bob, attachment, content) = sent(&host, length).await;
        assert_eq!((&attachment.name[..], attachment.length), ("plan.pdf", length as u64));
        assert_eq!(attachment.media_type.as_deref(), Some("application/pdf"));
        assert!(download(&host, &bob, &attachment).await.unwrap() == content);
        assert!(files(&host.path("saved")).len() == 1 && !has_upload(&host));
    }
}

#[tokio::test]
async fn a_file_to_many_is_uploaded_once_and_its_progress_reaches_the_end() {
    let host = host().await;
    let ((_, bob), carol) = (pair(&host).await, user(&host, "carol", 1).await);
    let ((alice, tap), (path, content)) = (tapped(&host, "alice").await, file(&host, CHUNK + 1));
    let steps = Arc::new(Mutex::new(Vec::new()));
    let (log, draft) = (steps.clone(), Draft::to_many(["bob", "carol"], "team").attach(path));
    alice.send_draft(draft.on_progress(move |it| log.lock().push(it.done))).await.unwrap();
    assert_eq!(*steps.lock(), [0, CHUNK as u64, CHUNK as u64 + 1]);
    assert_eq!(tap.count("put-chunk"), 2);
    for member in [&bob, &carol] {
        assert!(download(&host, member, &attachment(member).await).await.unwrap() == content);
    }
}

#[tokio::test]
async fn an_upload_resumes_where_it_broke_and_its_message_waits_for_it() {
    let host = host().await;
    let ((_, bob), (path, content)) = (pair(&host).await, file(&host, LENGTH));
    let queued = breaking(&host, "alice").await.send_draft(Draft::to("bob").attach(&path)).await;
    assert_eq!(queued.unwrap().state, State::Queued);
    assert_eq!(read(&bob).await, NOTHING);
    fs::remove_file(path).unwrap();

    let (alice, tap) = tapped(&host, "alice").await;
    alice.sync().await.unwrap();
    assert!(decoded::<PutChunk>(&tap.calls()).iter().map(|it| it.index).eq([2, 3]));
    assert!(download(&host, &bob, &attachment(&bob).await).await.unwrap() == content);
}

#[tokio::test]
async fn an_upload_holds_up_no_text_and_can_be_cancelled() {
    let host = host().await;
    let ((_, bob), (path, _), gate) = (pair(&host).await, file(&host, LENGTH), Gate::default());
    let alice = open_via(&host, "alice", gate.before(&host, is_second_half)).await;
    let meanwhile = async {
        gate.reached().await;
        soon(alice.send("bob", "text")).await.unwrap();
        assert_eq!(read(&bob).await, ["alice: text"]);
        soon(alice.cancel("m")).await.unwrap();
        gate.open();
    };
    let sending = alice.send_draft(Draft::to("bob").id("m").attach(path));
    let ended = tokio::join!(sending, meanwhile).0.unwrap();
    assert_eq!((ended.state, ended.reason), (State::Failed, Some(Cause::Cancelled)));
    next_day(&host, &[&alice]).await;
    assert!(read(&bob).await.is_empty() && !has_upload(&host));
}

#[tokio::test]
async fn an_upload_that_keeps_breaking_keeps_no_message_from_the_app() {
    let host = host().await;
    let ((_, bob), (path, _)) = (pair(&host).await, file(&host, LENGTH));
    let alice = breaking(&host, "alice").await;
    alice.send_draft(Draft::to("bob").attach(path)).await.unwrap();
    bob.send("alice", "text").await.unwrap();
    assert_eq!(read(&alice).await, ["bob: text"]);
}

#[tokio::test]
async fn a_download_that_broke_or_was_dropped_shows_no_file_and_resumes() {
    let host = host().await;
    let ((_, attachment, content), gate) = (sent(&host, LENGTH).await, Gate::default());
    let stuck = open_via(&host, "bob", gate.before(&host, is_second_half)).await;
    let progress = tokio::sync::watch::Sender::new(0);
    let mut done = progress.subscribe();
    let tell = |it: kwaay_client::Progress| _ = progress.send_replace(it.done);
    tokio::select! {
        saved = stuck.download(&attachment, host.path("saved"), tell) => panic!("{saved:?}"),
        _ = soon(done.wait_for(|&done| done == 2 * CHUNK as u64)) => {}
    }
    let broken = download(&host, &breaking(&host, "bob").await, &attachment).await;
    assert!(broken.unwrap_err().is_temporary());
    assert!(files(&host.path("saved")).iter().all(|(name, _)| name.starts_with('.')));

    let (bob, tap) = tapped(&host, "bob").await;
    assert!(download(&host, &bob, &attachment).await.unwrap() == content);
    assert!(decoded::<GetChunk>(&tap.calls()).iter().map(|it| it.index).eq([2, 3]));
}

#[tokio::test]
async fn an_expired_file_is_a_clear_error() {
    let host = host().await;
    let (bob, attachment, _) = sent(&host, 10).await;
    host.pass(31 * DAY).await.unwrap();
    let expired = download(&host, &bob, &attachment).await;
    assert!(matches!(expired, Err(Error::File(FileError::Expired))), "{expired:?}");
    assert_eq!(files(&host.path("saved")), []);
}

#[tokio::test]
async fn a_damaged_cut_or_swapped_chunk_is_never_saved() {
    let host = host().await;
    let (bob, attachment, content) = sent(&host, 2 * CHUNK + 1).await;
    let swaps = front(&host, |mut call| async move {
        let mut get = GetChunk::decode(call.decoded().call).unwrap();
        get.index = [1, 0, 2][get.index as usize];
        let request = Request { call: get.encode_to_vec().into(), ..call.decoded() };
        call.request = request.encode_to_vec().into();
        call.pass().await
    });
    let (damages, cuts) = (Tap::new(&host), Tap::new(&host));
    let flip = |it: &mut Chunk| it.bytes = [&[!it.bytes[0]], &it.bytes[1..]].concat().into();
    damages.set("get-chunk", rewrite(flip));
    cuts.set("get-chunk", rewrite(|it: &mut Chunk| it.bytes.truncate(100)));
    for way in [swaps, damages, cuts] {
        let refused = download(&host, &open_via(&host, "bob", way).await, &attachment).await;
        assert!(matches!(refused, Err(Error::File(FileError::Damaged))));
        assert_eq!(files(&host.path("saved")), []);
    }
    assert!(download(&host, &bob, &attachment).await.unwrap() == content);
}

#[tokio::test]
async fn chunks_that_open_under_the_key_but_are_not_the_senders_are_never_saved() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
    let host = host().await;
    let (bob, attachment, _) = sent(&host, 10).await;
    // To Bob, what another holder of the key has made looks like this: good tags, another digest.
    let handle = attachment.handle();
    let (prefix, encoded) = handle.split_once(':').unwrap();
    let framed = kwaay_proto::Attachment::decode(&BASE64.decode(encoded).unwrap()[..]).unwrap();
    let meant = kwaay_proto::Attachment { digest: vec![0; 32].into(), ..framed };
    let meant = format!("{prefix}:{}", BASE64.encode(meant.encode_to_vec())).parse().unwrap();
    assert!(matches!(download(&host, &bob, &meant).await, Err(Error::File(FileError::Damaged))));
    assert_eq!(files(&host.path("saved")), []);
}

#[tokio::test]
async fn a_hostile_name_stays_in_the_folder_and_replaces_nothing() {
    let host = host().await;
    let ((alice, bob), (path, content)) = (pair(&host).await, file(&host, 10));
    let (folder, outside) = (host.path("saved"), host.path("outside"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("mine.txt"), "mine").unwrap();
    std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
    let hostile = [
        "../outside",
        outside.to_str().unwrap(),
        "mine.txt",
        "link",
        "..",
        "",
        ".profile",
        "a\x1b[2J\0",
    ];
    let draft =
        hostile.iter().fold(Draft::to("bob"), |draft, name| draft.attach_as(&path, *name, ""));
    alice.send_draft(draft).await.unwrap();

    let attachments = bob.receive().await.unwrap()[0].attachments.clone();
    assert!(attachments.iter().map(|it| &it.name).eq(hostile));
    for attachment in attachments {
        let saved = bob.download(&attachment, &folder, |_| {}).await.unwrap();
        let name = saved.file_name().unwrap().to_str().unwrap();
        assert!(!name.starts_with('.') && !name.contains(char::is_control), "{name:?}");
        assert!(saved.parent() == Some(&folder) && fs::read(&saved).unwrap() == content);
    }
    assert!(fs::read(folder.join("mine.txt")).unwrap() == b"mine" && !outside.exists());
}

#[tokio::test]
async fn a_file_that_is_missing_too_large_or_changing_queues_nothing() {
    let host = host().await;
    pair(&host).await;
    let ((alice, tap), (good, _)) = (tapped(&host, "alice").await, file(&host, 10));
    let refusal = async |name| match alice
        .send_draft(Draft::to("bob").attach(&good).attach(host.path(name)))
        .await
    {
        Err(Error::File(fault)) => fault,
        other => panic!("{other:?}"),
    };
    assert!(matches!(refusal("missing").await, FileError::Io { .. }));
    assert!(matches!(refusal("bob").await, FileError::Io { .. }));
    fs::File::create(host.path("huge")).unwrap().set_len(MAX_FILE + 1).unwrap();
    assert!(matches!(refusal("huge").await, FileError::TooLarge(_)));

    fs::write(host.path("log"), vec![0; 8 * CHUNK]).unwrap();
    let mut log = fs::File::options().append(true).open(host.path("log")).unwrap();
    let stop = Arc::new(AtomicBool::new(false));
    let stopped = stop.clone();
    let writer = std::thread::spawn(move || {
        for _ in (0..20_000).take_while(|_| !stopped.load(Relaxed)) {
            log.write_all(b"more").unwrap();
            std::thread::sleep(std::time::Duration::from_micros(500));
        }
    });
    assert!(matches!(refusal("log").await, FileError::Changed(_)));
    stop.store(true, Relaxed);
    writer.join().unwrap();
    assert!(alice.status().await.unwrap().undelivered.is_empty() && tap.calls().is_empty());
    assert!(!has_upload(&host));
}

#[tokio::test]
async fn a_used_id_takes_no_other_file() {
    let host = host().await;
    let ((alice, bob), (path, _)) = (pair(&host).await, file(&host, 10));
    let draft = Draft::to("bob").id("m").attach(&path);
    alice.send_draft(draft.clone()).await.unwrap();
    settle(&[&bob, &alice]).await;
    assert_eq!(alice.send_draft(draft.clone()).await.unwrap().state, State::Delivered);
    fs::write(path, [0; 10]).unwrap();
    assert!(matches!(alice.send_draft(draft).await, Err(Error::IdInUse(_))));
    assert!(!has_upload(&host));
}
