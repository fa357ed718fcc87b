//! Requests to the server, which starts from the frozen database each time. None makes it fail or
//! damages what it holds.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arbitrary::Arbitrary;
use kwaay_client::{Client, Transport};
use kwaay_core::Roster;
use kwaay_proto::{self as proto, CALLS, Call, Code, Request};
use kwaay_tests::fixtures::store_key;
use kwaay_tests::{Host, Seen, Tap};
use prost::Message;
use prost::bytes::Bytes;

use crate::edit::Edits;
use crate::samples::{block_on, fixtures, pick};

const MAX_STEPS: usize = 12;

/// Requests, in order.
#[derive(Arbitrary, Debug)]
pub struct Input(Vec<Step>);

#[derive(Arbitrary, Debug)]
struct Step {
    sample: u8,
    /// Another sample to take the call's name from, or the token.
    name_of: Option<u8>,
    token_of: Option<u8>,
    edits: Edits,
}

/// Runs one input.
pub fn run(Input(steps): Input) {
    static SAMPLES: LazyLock<Vec<Seen>> = LazyLock::new(|| block_on(record()));
    let samples = &*SAMPLES;
    block_on(async {
        let host = host().await;
        for Step { sample, name_of, token_of, edits } in steps.into_iter().take(MAX_STEPS) {
            let name = pick(samples, name_of.unwrap_or(sample)).name;
            let token = pick(samples, token_of.unwrap_or(sample)).token;
            let request = edits.apply(&pick(samples, sample).request);
            let answer = host.call(name, &token, request.clone().into()).await.unwrap();
            match answer.refusal {
                Some(refusal) => assert_ne!(refusal.code(), Code::Internal),
                None if name == proto::Lookup::NAME => check_roster(&request, &answer.result),
                None => {}
            }
        }
        // Whatever was stored can be listed, and swept once it is old.
        host.service().await.accounts("", 100).await.unwrap();
        host.pass(200 * kwaay_core::DAY).await.unwrap();
        host.close().await;
    });
}

fn check_roster(request: &[u8], result: &[u8]) {
    let request = Request::decode(request).unwrap();
    if !request.pieces.is_empty() {
        return;
    }
    let account = proto::Lookup::decode(request.call).unwrap().account;
    let roster = proto::Roster::decode(result).unwrap();
    if !roster.continues {
        Roster::verify(&account.parse().unwrap(), &roster).unwrap();
    }
}

async fn host() -> Arc<Host> {
    let brief = |limits: &mut kwaay_server::Limits| limits.long_poll = Duration::from_nanos(1);
    Host::copy_of(fixtures("deployment").folder(), brief).await.unwrap()
}

/// A sample of each call that the client's story may not make.
fn by_hand(token: &proto::Token) -> Vec<(&'static str, Vec<u8>)> {
    fn sample<C: Call>(call: C) -> (&'static str, Vec<u8>) {
        (C::NAME, call.encode_to_vec())
    }
    let (hash, id) = (proto::token_hash(token), Bytes::from_static(&[7; 32]));
    let recipient = Some(proto::Recipient { address: "bob/1".into(), ..Default::default() });
    let letters = vec![proto::Letter { id: id.slice(..16), ..Default::default() }];
    let parcels = vec![proto::Parcel { recipient: recipient.clone(), letters }];
    let lookup = proto::Lookup { account: "bob".into(), ..Default::default() };
    let wanted = proto::Wanted { lookup: Some(lookup.clone()), except: vec![2] };
    let ids = vec![proto::LetterId { sender: "bob/1".into(), id: id.slice(..16) }];
    let room = Some(proto::Room { page: 1000, single: 100_000 });
    let proof = proto::recognition("asks", &hash, &id).to_vec().into();
    vec![
        sample(lookup),
        sample(proto::Introduce { accounts: vec![wanted] }),
        sample(proto::Claim { recipient }),
        sample(proto::SenderPrekeys { address: "alice/1".into(), skip: 0 }),
        sample(proto::Status {}),
        sample(proto::Holds { parcels }),
        sample(proto::Fetch { room }),
        sample(proto::Wait { seconds: 1, room, post: None }),
        sample(proto::Acknowledge { ids }),
        sample(proto::Piece { id: id.clone(), offset: 0, bytes: id.clone() }),
        sample(proto::Recognise { device: hash[..8].to_vec().into(), nonce: id.clone(), proof }),
        sample(proto::PutChunk { file: id.clone(), length: 16, index: 0, bytes: id.clone() }),
        sample(proto::Chunks { file: id.clone() }),
        sample(proto::GetChunk { file: id.clone(), index: 0 }),
        sample(proto::DropFile { file: id }),
    ]
}

/// Has the frozen devices make every kind of call, and gives each distinct one.
async fn record() -> Vec<Seen> {
    let host = host().await;
    let tap = Tap::new(&host);
    let device = |name| {
        Client::builder(host.path(name), store_key(name))
            .transport(tap.clone())
            .clock(host.clock(0))
    };
    let (alice, bob) = (device("alice").open().await.unwrap(), device("bob").open().await.unwrap());
    let joining = device("bob-joining").open().await.unwrap();
    bob.link(&joining.link_code().to_string()).await.unwrap();
    bob.unlink(joining.address().device).await.unwrap();
    let frank = device("frank").prekeys(1).register("frank").await.unwrap();
    frank.send("alice", "on a one-time prekey").await.unwrap();
    frank.send("bob", "on a shared prekey").await.unwrap();
    device("second").prekeys(0).join("alice").await.unwrap();
    alice.reset().await.unwrap();
    alice.delete_account().await.unwrap();

    for (name, call) in by_hand(&tap.token()) {
        let request = Request { spent: 0, call: call.into(), ..Default::default() }.encode_to_vec();
        tap.call(name, &tap.token(), request.into()).await.unwrap();
    }
    host.close().await;

    let (mut samples, mut distinct) = (tap.calls(), HashSet::new());
    let call = |seen: &Seen| Request::decode(seen.request.clone()).unwrap().call;
    samples.retain(|seen| distinct.insert((seen.name, seen.token, call(seen))));
    assert!(CALLS.iter().all(|&name| samples.iter().any(|seen| seen.name == name)));
    samples
}
