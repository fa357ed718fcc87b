//! A hostile server's answers and a hostile contact's payloads, to the frozen device with a pending
//! batch. Its store stays sound, its sync ends, and it shows no message that was not written.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arbitrary::Arbitrary;
use bytes::Bytes;
use kwaay_client::{Answering, Client, Error, Token, Transport, TransportError};
use kwaay_core::{Roster, Session};
use kwaay_proto::{
    Answer, CALLS, Call, Ciphertext, Claim, Delivery, ENVELOPE_VERSION, Envelope, Fetch, LetterId,
    Lookup, Page, Payload, Receipt, Recipient, Request, Reset, Stored, Text, envelope, payload,
};
use kwaay_tests::fixtures::store_key;
use kwaay_tests::{Host, START};
use prost::Message;

use crate::edit::Edits;
use crate::samples::{block_on, fixtures, pick, rng};

/// Above what the client's own bounds allow. An honest sync of this device makes about 15.
const MAX_CALLS: usize = 20_000;

/// What the contact and the server do.
#[derive(Arbitrary, Debug)]
pub struct Input {
    /// Carol's next plaintexts: whether each starts as a receipt or as a text, and its edits.
    payloads: Vec<(bool, Edits)>,
    /// Edits to a reset that the server forges in Alice's name.
    reset: Option<Edits>,
    answers: Vec<(Which, Edits)>,
}

#[derive(Arbitrary, Debug)]
enum Which {
    /// The answer with this number.
    One(u8),
    /// Every answer to this kind of call.
    Every(u8),
}

/// The real server, behind edits.
struct Meddler {
    host: Arc<Host>,
    answers: Vec<(Which, Edits)>,
    /// These two come on top of the first page.
    from_carol: Vec<Delivery>,
    reset: Option<Edits>,
    calls: AtomicUsize,
    fetches: AtomicUsize,
}

/// Runs one input.
pub fn run(Input { payloads, reset, answers }: Input) {
    block_on(async {
        let host = Host::copy_of(fixtures("deployment").folder(), |_| {}).await.unwrap();
        let (from_carol, honest) = (from_carol(&payloads), answers.is_empty());
        let (calls, fetches) = Default::default();
        let meddler = Meddler { host: host.clone(), answers, from_carol, reset, calls, fetches };
        let bob = Client::builder(host.path("bob"), store_key("bob")).rng(rng());
        let bob = bob.transport(Arc::new(meddler)).clock(host.clock(0)).open().await.unwrap();
        for _ in 0..2 {
            match bob.sync().await {
                Ok(_) => {}
                Err(error) => assert!(!honest && !matches!(error, Error::Store(_)), "{error}"),
            }
        }
        bob.events().await.unwrap();
        bob.contacts().await.unwrap();
        bob.status().await.unwrap();
        let messages = bob.peek().await.unwrap();
        let others = messages.iter().filter(|message| message.from.as_str() != "carol");
        let shown: Vec<_> = others.map(|m| (m.from.as_str(), m.text().unwrap())).collect();
        let written = [
            ("alice", "unread"),
            ("alice", "waiting"),
            ("dora", "greetings"),
            ("erin", "greetings"),
        ];
        let found = written.iter().filter(|message| shown.contains(message)).count();
        assert!(found == shown.len() && (found == written.len() || !honest), "{shown:?}");
        host.close().await;
    });
}

impl Transport for Meddler {
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a> {
        Box::pin(async move {
            let number = self.calls.fetch_add(1, Relaxed);
            assert!(number < MAX_CALLS, "the sync does not end");
            let mut answer = self.host.call(name, token, request).await?;
            if name == Fetch::NAME && self.fetches.fetch_add(1, Relaxed) == 0 {
                answer.result = self.add_to(Page::decode(answer.result).unwrap(), token).await;
            }
            let edits = self.answers.iter().filter(|(which, _)| match *which {
                Which::One(which) => usize::from(which % 32) == number,
                Which::Every(call) => *pick(CALLS, call) == name,
            });
            let bytes = edits.fold(answer.encode_to_vec(), |bytes, (_, edits)| edits.apply(&bytes));
            Answer::decode(&bytes[..]).map_err(|error| TransportError(error.to_string()))
        })
    }
}

impl Meddler {
    async fn add_to(&self, mut page: Page, token: &Token) -> Bytes {
        page.deliveries.extend(self.from_carol.clone());
        if let Some(edits) = &self.reset {
            let reset = edits.apply(&self.forge_reset(&page, token).await.encode_to_vec());
            let reset = Reset::decode(&reset[..]).map(envelope::Content::Reset);
            page.deliveries.extend(reset.map(|reset| delivery("alice/1", reset)));
        }
        page.encode_to_vec().into()
    }

    /// For the session of her waiting message, with her published one-time prekey.
    async fn forge_reset(&self, page: &Page, token: &Token) -> Reset {
        let ask = async |name, call: Vec<u8>| {
            let request =
                Request { spent: 0, call: call.into(), ..Default::default() }.encode_to_vec();
            self.host.call(name, token, request.into()).await.unwrap().result
        };
        let roster = ask(
            Lookup::NAME,
            Lookup { account: "alice".into(), ..Default::default() }.encode_to_vec(),
        )
        .await;
        let roster = Roster::import(&"alice".parse().unwrap(), &roster).unwrap();
        let fingerprint = roster.identity(1).unwrap().fingerprint().to_vec().into();
        let recipient = Some(Recipient { address: "alice/1".into(), fingerprint, statements: 0 });
        let waiting = Envelope::decode(page.deliveries[1].envelope.clone()).unwrap();
        let Some(envelope::Content::Ciphertext(waiting)) = waiting.content else { panic!() };
        Reset {
            session_id: Session::id_of(&waiting.message).unwrap().to_vec().into(),
            prekey: ask(Claim::NAME, Claim { recipient }.encode_to_vec()).await,
        }
    }
}

fn delivery(sender: &str, content: envelope::Content) -> Delivery {
    let envelope = Envelope { version: ENVELOPE_VERSION, content: Some(content) };
    let id = LetterId { sender: sender.into(), id: vec![0; 16].into() };
    Delivery { id: Some(id), envelope: envelope.encode_to_vec().into(), ..Default::default() }
}

/// Messages on the session whose handshake is in the pending batch.
fn from_carol(payloads: &[(bool, Edits)]) -> Vec<Delivery> {
    let mut session = Session::import(&fixtures("deployment").read("carol.session")).unwrap();
    let deliver = |(is_receipt, edits): &(bool, Edits)| {
        let (id, sent_at) = ("reply".to_owned(), START.unix());
        let content = Some(match is_receipt {
            true => payload::Content::Receipt(Receipt { texts: vec![Stored { id, sent_at }] }),
            false => payload::Content::Text(Text {
                id,
                sent_at,
                to: "bob".into(),
                body: "text".into(),
                ..Default::default()
            }),
        });
        let plaintext = edits.apply(&Payload { content, ..Default::default() }.encode_to_vec());
        let message = session.encrypt(&plaintext, START, &mut rng()).ok()?.into();
        let ciphertext = Ciphertext { handshake: Bytes::new(), message };
        Some(delivery("carol/1", envelope::Content::Ciphertext(ciphertext)))
    };
    payloads.iter().filter_map(deliver).collect()
}
