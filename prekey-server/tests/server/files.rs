//! Files, with their chunks in the database and in a bucket.

use bytes::Bytes;
use futures_util::future::join_all;
use kwaay_proto::*;
use kwaay_server::{Options, Service};

use crate::support::{Backend, DAY, Database, Device, Link, MINUTE, World, code};

on_both!(
    chunks_go_in_any_order_and_never_change,
    only_the_owner_changes_a_file,
    an_account_has_a_quota,
    a_file_expires_after_its_last_chunk,
    files_go_with_a_copy_and_with_their_account,
);

/// A file whose id is one byte 32 times.
#[derive(Clone, Copy)]
pub struct File(pub u8, pub u64);

impl File {
    fn id(self) -> Bytes {
        vec![self.0; 32].into()
    }

    pub fn chunk(self, index: u32) -> PutChunk {
        let bytes = vec![self.0 ^ index as u8; chunk_len(self.1, index).unwrap()].into();
        PutChunk { file: self.id(), length: self.1, index, bytes }
    }

    pub async fn upload(self, from: &Device) {
        let chunks = (0..chunk_count(self.1) as u32).map(|index| from.call(self.chunk(index)));
        assert!(join_all(chunks).await.iter().all(Result::is_ok));
    }

    async fn stored(self, device: &Device) -> Vec<u32> {
        device.call(Chunks { file: self.id() }).await.unwrap().indexes
    }

    /// Downloads it, and checks every byte.
    pub async fn download(self, device: &Device) -> Result<(), Code> {
        for index in 0..chunk_count(self.1) as u32 {
            let chunk = device.call(GetChunk { file: self.id(), index }).await;
            assert!(chunk.map_err(|why| why.code())?.bytes == self.chunk(index).bytes);
        }
        Ok(())
    }

    pub async fn drop(self, device: &Device) {
        device.call(DropFile { file: self.id() }).await.unwrap();
    }
}

pub const THREE_CHUNKS: u64 = 2 * CHUNK as u64 + 1;

async fn rows(world: &World) -> Vec<i64> {
    world.service.sweep().await.unwrap();
    let count =
        async |table| world.database.numbers(&format!("SELECT count(*) FROM {table}")).await;
    [count("files").await, count("chunks").await].concat()
}

async fn chunks_go_in_any_order_and_never_change(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let (file, empty) = (File(1, THREE_CHUNKS), File(2, 0));
    for index in [2, 0, 2] {
        alice.call(file.chunk(index)).await.unwrap();
    }
    alice.call(PutChunk { bytes: file.chunk(1).bytes, ..file.chunk(0) }).await.unwrap();
    assert_eq!(file.stored(&alice.sibling(2).await).await, [0, 2]);
    assert_eq!(file.download(&bob).await, Err(Code::UnknownFile));
    for (bad, expected) in [
        (PutChunk { index: 1, ..file.chunk(2) }, Code::Invalid),
        (PutChunk { index: u32::MAX, ..file.chunk(0) }, Code::Invalid),
        (PutChunk { length: MAX_FILE, ..file.chunk(1) }, Code::Invalid),
        (PutChunk { length: MAX_FILE + 1, ..file.chunk(1) }, Code::TooLarge),
        (PutChunk { file: "short".into(), ..file.chunk(1) }, Code::Invalid),
    ] {
        assert_eq!(code(alice.call(bad).await), expected);
    }
    alice.call(file.chunk(1)).await.unwrap();
    empty.upload(&alice).await;
    assert_eq!((file.download(&bob).await, empty.download(&bob).await), (Ok(()), Ok(())));
    let begun = format!("kwaay_file_bytes_total{{event=\"begun\"}} {THREE_CHUNKS}\n");
    assert!(world.service.metrics().contains(&begun));
}

async fn only_the_owner_changes_a_file(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let file = File(1, 20 * CHUNK as u64);
    alice.call(file.chunk(0)).await.unwrap();
    assert_eq!(code(bob.call(file.chunk(1)).await), Code::Invalid);
    file.upload(&alice).await;
    file.drop(&bob).await;
    assert_eq!((file.stored(&bob).await, file.download(&bob).await), (vec![], Ok(())));

    for _ in 0..2 {
        file.drop(&alice).await;
        assert_eq!(world.database.numbers("SELECT seq FROM chunks").await, [0; 0]);
    }
    assert_eq!(file.download(&bob).await, Err(Code::UnknownFile));
    // As a chunk would that was on its way.
    world.database.numbers("INSERT INTO chunks SELECT id, 0, hash FROM files RETURNING seq").await;
    file.upload(&alice).await;
    world.pass(60 * MINUTE);
    assert_eq!((rows(&world).await, file.download(&bob).await), (vec![1, 20], Ok(())));
}

async fn an_account_has_a_quota(backend: Backend) {
    let quota = 2 * THREE_CHUNKS;
    let world = World::with_limits(backend, |limits| limits.file_quota = quota).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    assert_eq!(code(alice.call(File(9, quota + 1).chunk(0)).await), Code::TooLarge);
    let files = [1, 2, 3, 4, 5].map(|id| File(id, THREE_CHUNKS));
    let begun = join_all(files.map(|file| alice.call(file.chunk(2)))).await;
    let (taken, refused): (Vec<_>, Vec<_>) =
        files.into_iter().zip(begun).partition(|(_, begun)| begun.is_ok());
    assert_eq!(taken.len(), 2);
    assert!(refused.iter().all(|(_, begun)| code(begun.clone()) == Code::OverQuota));
    taken[0].0.upload(&alice).await;
    taken[1].0.drop(&alice).await;
    refused[0].0.upload(&alice).await;

    let tiny = join_all((10..60).map(|id| bob.call(File(id, 1).chunk(0)))).await;
    assert_eq!(tiny.into_iter().flatten().count(), 33, "each counts as 64 KiB");
}

async fn a_file_expires_after_its_last_chunk(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, file) = (world.account("alice").await, File(1, THREE_CHUNKS));
    alice.call(file.chunk(0)).await.unwrap();
    world.pass(29 * DAY);
    file.upload(&alice).await;
    world.pass(29 * DAY);
    assert_eq!((rows(&world).await, file.download(&alice).await), (vec![1, 3], Ok(())));
    world.pass(DAY);
    assert_eq!(file.download(&alice).await, Err(Code::UnknownFile));

    // Before any sweep, its id begins a file with no chunks of the old one.
    alice.call(file.chunk(1)).await.unwrap();
    assert_eq!(file.stored(&alice).await, [1]);
    world.pass(30 * DAY);
    assert_eq!(rows(&world).await, [1, 0]);
    world.pass(60 * MINUTE);
    assert_eq!(rows(&world).await, [0, 0]);
}

async fn files_go_with_a_copy_and_with_their_account(backend: Backend) {
    let other = if backend == Backend::Sqlite { Backend::Postgres } else { Backend::Sqlite };
    let (world, copy) = (World::new(backend).await, Database::new(other).await);
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let file = File(1, THREE_CHUNKS);
    file.upload(&alice).await;
    world.service.copy_to(&copy.location).await.unwrap();
    world.service.delete(&alice.address.account).await.unwrap();
    assert_eq!(file.download(&bob).await, Err(Code::UnknownFile));
    assert_eq!(rows(&world).await, [1, 0]);

    let copy = Service::open(&copy.location, Options::default()).await.unwrap();
    assert_eq!(file.download(&bob.via(Link::Direct(copy))).await, Ok(()));
}
