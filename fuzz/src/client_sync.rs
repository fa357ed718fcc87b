//! A hostile server's answers and a hostile contact's payloads, to the frozen device with a pending
//! batch. Its store stays sound, its sync ends, and it shows no message that was not written.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arbitrary::Arbitrary;
use bytes::Bytes;
use kwaay_client::{Answering, Client, Error, Token, Transport, TransportError};
use kwaay_core::Session;
use kwaay_proto::{
    Answer, Call, Ciphertext, Delivery, ENVELOPE_VERSION, Envelope, Fetch, LetterId, Page, Payload,
    Receipt, Stored, Text, envelope, payload,
};
use kwaay_tests::fixtures::store_key;
use kwaay_tests::{Host, START};
use prost::Message;

use crate::edit::Edits;
use crate::samples::{block_on, fixtures, rng};

/// An honest sync of this device makes about 15.
const MAX_CALLS: usize = 500;

/// What the contact and the server do.
#[derive(Arbitrary, Debug)]
pub struct Input {
    /// Carol's next plaintexts: whether each starts as a receipt or as a text, and its edits.
    payloads: Vec<(bool, Edits)>,
    /// Edits to the answer with this number.
    answers: Vec<(u8, Edits)>,
}

/// The real server, behind edits.
struct Meddler {
    host: Arc<Host>,
    answers: Vec<(u8, Edits)>,
    /// An encoded page, which the first fetch gets on top.
    extra: Vec<u8>,
    calls: AtomicUsize,
    fetches: AtomicUsize,
}

/// Runs one input.
pub fn run(Input { payloads, answers }: Input) {
    block_on(async {
        let host = Host::copy_of(fixtures("deployment").folder(), |_| {}).await.unwrap();
        let (extra, honest) = (from_carol(&payloads), answers.is_empty());
        let meddler =
            Meddler { host: host.clone(), answers, extra, calls: 0.into(), fetches: 0.into() };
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
                answer.result = [&answer.result[..], &self.extra].concat().into();
            }
            let edits = self.answers.iter().filter(|(which, _)| usize::from(which % 32) == number);
            let bytes = edits.fold(answer.encode_to_vec(), |bytes, (_, edits)| edits.apply(&bytes));
            Answer::decode(&bytes[..]).map_err(|error| TransportError(error.to_string()))
        })
    }
}

/// A page of messages on the session whose handshake is in the pending batch.
fn from_carol(payloads: &[(bool, Edits)]) -> Vec<u8> {
    let mut session = Session::import(&fixtures("deployment").read("carol.session")).unwrap();
    let deliver = |(is_receipt, edits): &(bool, Edits)| {
        let (id, sent_at) = ("reply".to_owned(), START.unix());
        let content = Some(match is_receipt {
            true => payload::Content::Receipt(Receipt { texts: vec![Stored { id, sent_at }] }),
            false => {
                payload::Content::Text(Text { id, sent_at, to: "bob".into(), body: "text".into() })
            }
        });
        let plaintext = edits.apply(&Payload { content }.encode_to_vec());
        let message = session.encrypt(&plaintext, START, &mut rng()).ok()?.into();
        let content =
            envelope::Content::Ciphertext(Ciphertext { handshake: Bytes::new(), message });
        let envelope = Envelope { version: ENVELOPE_VERSION, content: Some(content) };
        let id = LetterId { sender: "carol/1".into(), id: vec![0; 16].into() };
        Some(Delivery { id: Some(id), envelope: envelope.encode_to_vec().into() })
    };
    Page { deliveries: payloads.iter().filter_map(deliver).collect(), more: false }.encode_to_vec()
}
