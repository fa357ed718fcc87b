//! Every call against no token, a wrong token and another device's token.

use std::collections::BTreeSet;

use bytes::Bytes;
use kwaay_core::LinkCode;
use kwaay_core::PrekeyUse::{OneTime, Shared};
use kwaay_proto::*;
use prost::Message;

use crate::support::{Backend, Database, Process, letter, post, request};

on_both!(nobody_touches_what_is_not_theirs);

/// A call, and what it must get with the token of a device that it is not meant for.
struct Row {
    name: &'static str,
    call: Vec<u8>,
    expected: Result<Bytes, Code>,
}

fn row<C: Call>(call: C, expected: Result<C::Result, Code>) -> Row {
    let expected = expected.map(|result| result.encode_to_vec().into());
    Row { name: C::NAME, call: call.encode_to_vec(), expected }
}

#[tokio::test]
async fn recognising_needs_no_token_and_is_limited_by_address() {
    let database = Database::new(Backend::Sqlite).await;
    let flags = ["--behind-proxy", "--open-registration", "--registration-rate", "2,1/h"];
    let server = Process::start(&database.location, &flags).await;
    let hash = token_hash(&server.account("bob").await.token);
    let proof = recognition("asks", &hash, &[5; 32]).to_vec().into();
    let call = Recognise { device: hash[..8].to_vec().into(), nonce: vec![5; 32].into(), proof };
    for expected in [200, 200, 429] {
        let asked = http::Request::post("/v1/recognise").header("x-forwarded-for", "192.0.2.1");
        let asked = asked.body(request(call.clone()).encode_to_vec().into()).unwrap();
        assert_eq!(server.http.send(asked).await.unwrap().status(), expected);
    }
}

async fn nobody_touches_what_is_not_theirs(backend: Backend) {
    let database = Database::new(backend).await;
    let server = Process::start(&database.location, &[]).await;
    let (alice, bob) = (server.account("alice").await, server.account("bob").await);
    let eve = server.account("eve").await;
    let shared = bob.stock(Shared, 1).await;
    let prekey = alice.claim(&bob).await.unwrap();
    let greeting = alice.handshake(&bob, &prekey);
    alice.post(&bob, &[&greeting]).await.unwrap();
    let (phone, published) = (server.stranger("bob/2"), bob.sender_batch(1));
    phone.call(phone.join()).await.unwrap();
    bob.call(published.clone()).await.unwrap();
    let view = async || {
        let (mail, roster) =
            (bob.call(Fetch { ..Default::default() }).await, bob.roster().await.export());
        (mail, roster, bob.status().await, bob.ask("status", 0, vec![]).await.spent)
    };
    let before = view().await;

    let code = LinkCode::of(phone.party.peer().identity()).as_bytes().to_vec().into();
    let recipient = Some(bob.recipient());
    let lookup = Lookup { account: "bob".into(), ..Default::default() };
    let roster = bob.call(lookup.clone()).await.unwrap();
    let piece = Piece { id: vec![1; 32].into(), offset: 0, bytes: "begun".into() };
    bob.call(piece.clone()).await.unwrap();
    let chunk = crate::files::File(1, 1).chunk(0);
    bob.call(chunk.clone()).await.unwrap();
    let unheld = Verdict { accepted: 1, refusal: None, outdated: true, missing: vec![0] };
    let table = [
        // What is public.
        row(lookup.clone(), Ok(roster.clone())),
        row(
            Introduce { accounts: vec![Wanted { lookup: Some(lookup), except: vec![1] }] },
            Ok(Introduced {
                accounts: vec![Introduction { roster: Some(roster), ..Default::default() }],
            }),
        ),
        row(
            SenderPrekeys { address: "bob/1".into(), skip: 0 },
            Ok(Published { batch: published.batch }),
        ),
        row(Claim { recipient: recipient.clone() }, Ok(prekey)),
        // What only Bob or Alice may do.
        row(bob.registration(), Err(Code::Invalid)),
        row(Joining { code }, Err(Code::UnknownLinkCode)),
        row(bob.statement(&phone, true).await, Err(Code::Invalid)),
        row(bob.batch(OneTime, 1).0, Err(Code::Invalid)),
        row(
            Post { recipient, letters: vec![greeting.clone()], ..Default::default() },
            Err(Code::Invalid),
        ),
        // What reaches only the caller's own things.
        row(Fetch { ..Default::default() }, Ok(Page::default())),
        row(
            Wait { seconds: 0, ..Default::default() },
            Ok(Waited { mail: false, ..Default::default() }),
        ),
        row(Acknowledge { ids: vec![alice.id_of(&greeting)] }, Ok(Done {})),
        row(Seal { prekey_id: shared[0].clone() }, Ok(Sealed::default())),
        row(Status {}, Ok(eve.status().await)),
        row(Retire { prekey_ids: shared.clone(), all: true }, Ok(eve.status().await)),
        row(
            Holds { parcels: vec![bob.parcel(&[&greeting])] },
            Ok(Posted { verdicts: vec![unheld], ..Default::default() }),
        ),
        row(Piece { offset: 5, ..piece }, Ok(Held { bytes: 0 })),
        row(chunk.clone(), Err(Code::Invalid)),
        row(Chunks { file: chunk.file.clone() }, Ok(ChunkList::default())),
        row(DropFile { file: chunk.file.clone() }, Ok(Done {})),
        row(GetChunk { file: chunk.file, index: 0 }, Ok(Chunk { bytes: chunk.bytes })),
        row(DeleteAccount {}, Ok(Done {})),
    ];
    let with_token = CALLS.iter().filter(|&&name| name != Recognise::NAME);
    assert_eq!(BTreeSet::from_iter(table.iter().map(|row| &row.name)), with_token.collect());

    for Row { name, call, expected } in table {
        let body =
            Request { spent: 9, call: call.clone().into(), ..Default::default() }.encode_to_vec();
        let own = hex::encode(bob.token);
        for header in [None, Some(format!("Bearer {}", &own[2..])), Some(format!("Basic {own}"))] {
            let mut request = post(name, &bob.token, body.clone().into());
            request.headers_mut().clear();
            let name = http::header::AUTHORIZATION;
            request.headers_mut().extend(header.map(|value| (name, value.parse().unwrap())));
            assert_eq!(server.http.send(request).await.unwrap().status(), 401);
        }
        let refusal = if name == "register" { Code::Invalid } else { Code::UnknownToken };
        let pending = if name == "register" { Code::Invalid } else { Code::NotLinked };
        for (device, expected) in
            [(&bob.with_token([7; 32]), Err(refusal)), (&phone, Err(pending)), (&eve, expected)]
        {
            let answer = device.ask(name, 9, call.clone()).await;
            let found = answer.refusal.map_or(Ok(answer.result), |refusal| Err(refusal.code()));
            assert_eq!(found, expected, "{name} by {}", device.address);
        }
        assert_eq!(view().await, before, "{name}");
    }

    // Neither another's handshake nor the same id replaces Alice's, and the prekey is still open.
    let sibling = alice.sibling(2).await;
    let rival = Letter { id: greeting.id.clone(), ..sibling.greeting(&bob).await };
    sibling.post(&bob, &[&rival, &letter(1)]).await.unwrap();
    assert_eq!(bob.seal(&shared[0]).await, [alice.id_of(&greeting), sibling.id_of(&rival)]);
}
