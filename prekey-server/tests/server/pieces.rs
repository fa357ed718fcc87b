//! Calls that arrive in pieces.

use bytes::Bytes;
use kwaay_proto::*;
use kwaay_server::{Options, Service};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::support::{Backend, Device, Link, MINUTE, World, code, letter, to_each};

on_both!(any_process_finishes_a_call_in_pieces, pieces_are_checked_bounded_and_expire);

fn id(whole: &[u8]) -> Bytes {
    Sha256::digest(whole).to_vec().into()
}

async fn piece(from: &Device, whole: &Bytes, offset: usize, end: usize) -> Result<usize, Refusal> {
    let piece = Piece { id: id(whole), offset: offset as u32, bytes: whole.slice(offset..end) };
    Ok(from.call(piece).await?.bytes as usize)
}

async fn finish(from: &Device, name: &str, whole: &Bytes, offset: usize) -> Option<Code> {
    let request = Request { pieces: id(whole), call: whole.slice(offset..), ..Request::default() };
    from.send(name, request).await.refusal.map(|why| why.code())
}

async fn any_process_finishes_a_call_in_pieces(backend: Backend) {
    let world = World::new(backend).await;
    let (alice, bob) = (world.account("alice").await, world.account("bob").await);
    let large = letter(MAX_BODY);
    let whole = Bytes::from(to_each(&[&bob], &large).encode_to_vec());
    for (offset, end, held) in [(9, 99, 0), (0, 99, 99), (0, 50, 99), (99, 900_000, 900_000)] {
        assert_eq!(piece(&alice, &whole, offset, end).await, Ok(held));
    }
    assert_eq!(finish(&bob, "post", &whole, 900_000).await, Some(Code::UnknownPieces));

    let other = Service::open(&world.database.location, Options::default()).await.unwrap();
    assert_eq!(finish(&alice.via(Link::Direct(other)), "post", &whole, 900_000).await, None);
    assert_eq!(bob.drain().await[0].envelope, large.envelope);
    assert_eq!(finish(&alice, "post", &whole, 900_000).await, Some(Code::UnknownPieces));
}

async fn pieces_are_checked_bounded_and_expire(backend: Backend) {
    let world = World::new(backend).await;
    let bob = world.account("bob").await;
    let wholes = [1, 2, 3, 4, 5].map(|byte| Bytes::from(vec![byte; MAX_PAGE_BYTES]));
    for whole in &wholes {
        assert_eq!(piece(&bob, whole, 0, MAX_PAGE_BYTES).await, Ok(MAX_PAGE_BYTES));
    }
    assert_eq!(piece(&bob, &wholes[0], 0, 0).await, Ok(0), "the oldest went");
    assert_eq!(piece(&bob, &wholes[1], 0, 0).await, Ok(MAX_PAGE_BYTES));
    assert_eq!(finish(&bob, "status", &wholes[1], MAX_PAGE_BYTES).await, Some(Code::TooLarge));
    assert_eq!(finish(&bob, "post", &wholes[2], 7).await, Some(Code::UnknownPieces));

    let endless = |n: u32| Piece { id: id(b""), offset: n << 21, bytes: wholes[0].clone() };
    for n in 0..4 {
        bob.call(endless(n)).await.unwrap();
    }
    assert_eq!(code(bob.call(endless(4)).await), Code::TooLarge);
    world.pass(60 * MINUTE);
    world.service.sweep().await.unwrap();
    assert_eq!(world.database.numbers("SELECT seq FROM pieces").await, [0; 0]);
}
