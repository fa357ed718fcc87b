use std::sync::Arc;

use bytes::Bytes;
use kwaay_core::{Address, Party, PrekeyUse, Roster, SignedPrekey, Suite, Time};
use kwaay_proto::envelope::Content;
use kwaay_proto::*;
use kwaay_server::{Clock, Service};
use prost::Message;

use super::Http;

/// How a device reaches the server.
#[derive(Clone)]
pub enum Link {
    Direct(Service),
    Http(Http),
}

/// Real keys, and the calls with none of a client's judgement.
#[derive(Clone)]
pub struct Device {
    pub address: Address,
    pub party: Arc<Party>,
    pub token: [u8; 32],
    pub link: Link,
    clock: Clock,
}

impl Device {
    pub fn new(address: &str, link: Link, clock: Clock) -> Self {
        let party = Party::generate(Suite::Hybrid, address, &mut rand::rng()).unwrap().into();
        Self { address: address.parse().unwrap(), party, token: rand::random(), link, clock }
    }

    pub fn with_suite(self, suite: Suite) -> Self {
        let party = Party::generate(suite, self.address.to_string(), &mut rand::rng());
        Self { party: party.unwrap().into(), ..self }
    }

    pub fn with_token(&self, token: [u8; 32]) -> Self {
        let mut device = self.clone();
        device.token = token;
        device
    }

    pub fn via(&self, link: Link) -> Self {
        Self { link, ..self.clone() }
    }

    pub fn now(&self) -> Time {
        (self.clock)().into()
    }

    pub async fn ask(&self, name: &str, spent: i64, call: Vec<u8>) -> Answer {
        self.send(name, Request { spent, call: call.into(), ..Request::default() }).await
    }

    pub async fn send(&self, name: &str, request: Request) -> Answer {
        let request = request.encode_to_vec().into();
        match &self.link {
            Link::Direct(service) => service.call(name, &self.token, request).await,
            Link::Http(http) => http.call(name, &self.token, request).await,
        }
    }

    pub async fn call<C: Call>(&self, call: C) -> Result<C::Result, Refusal> {
        let answer = self.ask(C::NAME, 0, call.encode_to_vec()).await;
        answer.refusal.map_or_else(|| Ok(C::Result::decode(answer.result).unwrap()), Err)
    }

    pub fn registration(&self) -> Register {
        let identity = self.party.peer().identity().as_bytes().to_vec().into();
        Register {
            account: self.address.account.to_string(),
            device: Some(kwaay_proto::Device { number: self.address.device, identity }),
            batches: vec![self.sender_batch(1).batch],
            proof: self.party.sign_registration(&token_hash(&self.token)).into(),
            ..Register::default()
        }
    }

    pub async fn registered(self) -> Self {
        self.call(self.registration()).await.unwrap();
        self
    }

    /// This device, once the server knows that it speaks protocol 2.
    pub async fn upgraded(self) -> Self {
        self.send("status", Request { tags: vec![0; TAG_LEN].into(), ..Request::default() }).await;
        self
    }

    pub fn join(&self) -> Register {
        let batches = vec![self.batch(PrekeyUse::Shared, 1).0.batch];
        Register { join: true, batches, ..self.registration() }
    }

    pub async fn roster(&self) -> Roster {
        let roster = self
            .call(Lookup { account: self.address.account.to_string(), ..Default::default() })
            .await;
        Roster::verify(&self.address.account, &roster.unwrap()).unwrap()
    }

    /// The call that links `other` to this device's account, or else removes it.
    pub async fn statement(&self, other: &Self, link: bool) -> kwaay_proto::Link {
        let identity = link.then(|| other.party.peer().identity());
        let statement = self.roster().await.sign(&self.party, other.address.device, identity);
        kwaay_proto::Link { statement: Some(statement.unwrap()), replay: false }
    }

    /// A further device of this one's account, linked.
    pub async fn sibling(&self, number: u32) -> Self {
        let address = self.address.account.device(number).to_string();
        let sibling = Self::new(&address, self.link.clone(), self.clock.clone());
        sibling.call(sibling.join()).await.unwrap();
        self.call(self.statement(&sibling, true).await).await.unwrap();
        sibling
    }

    pub fn batch(&self, usage: PrekeyUse, count: usize) -> (Upload, Vec<Bytes>) {
        let (_, batch) = self.party.receiver_prekeys(usage, count, self.now(), &mut rand::rng());
        let ids = batch.prekeys().map(|(id, _)| id.to_vec().into()).collect();
        (Upload { batch: batch.to_bytes().into() }, ids)
    }

    pub fn sender_batch(&self, count: usize) -> Upload {
        let (_, batch) = self.party.sender_prekeys(count, self.now(), &mut rand::rng());
        Upload { batch: batch.to_bytes().into() }
    }

    /// Uploads fresh prekeys, and returns their ids.
    pub async fn stock(&self, usage: PrekeyUse, count: usize) -> Vec<Bytes> {
        let (upload, ids) = self.batch(usage, count);
        self.call(upload).await.unwrap();
        ids
    }

    pub async fn status(&self) -> Stock {
        self.call(Status {}).await.unwrap()
    }

    /// This device, named by someone who has seen all of its roster.
    pub fn recipient(&self) -> Recipient {
        let fingerprint = self.party.peer().identity().fingerprint().to_vec().into();
        Recipient { address: self.address.to_string(), fingerprint, statements: u32::MAX }
    }

    /// Letters for this device.
    pub fn parcel(&self, letters: &[&Letter]) -> Parcel {
        Parcel {
            recipient: Some(self.recipient()),
            letters: letters.iter().copied().cloned().collect(),
        }
    }

    pub async fn claim(&self, of: &Self) -> Result<Prekey, Refusal> {
        self.call(Claim { recipient: Some(of.recipient()) }).await
    }

    /// A first message on a prekey of `to`, which must verify.
    pub fn handshake(&self, to: &Self, prekey: &Prekey) -> Letter {
        let prekey = SignedPrekey::from_proto(prekey).unwrap().verify(to.party.peer(), self.now());
        let secret = self.party.sender_prekey(self.now(), &mut rand::rng());
        let (_, handshake) = self.party.send(secret, &prekey.unwrap()).unwrap();
        wrap(Ciphertext { handshake: handshake.to_bytes().into(), message: Bytes::new() })
    }

    /// Claims a prekey of `to`, and makes a first message on it.
    pub async fn greeting(&self, to: &Self) -> Letter {
        self.handshake(to, &self.claim(to).await.unwrap())
    }

    pub async fn post(&self, to: &Self, letters: &[&Letter]) -> Result<u32, Refusal> {
        let letters = letters.iter().copied().cloned().collect();
        Ok(self
            .call(Post { recipient: Some(to.recipient()), letters, ..Default::default() })
            .await?
            .accepted)
    }

    pub fn id_of(&self, letter: &Letter) -> LetterId {
        LetterId { sender: self.address.to_string(), id: letter.id.clone() }
    }

    /// The ids on the first page of the mailbox.
    pub async fn waiting(&self) -> Vec<LetterId> {
        let page = self.call(Fetch { ..Default::default() }).await.unwrap();
        page.deliveries.into_iter().map(|delivery| delivery.id.unwrap()).collect()
    }

    /// Fetches and acknowledges everything.
    pub async fn drain(&self) -> Vec<Delivery> {
        let mut all = Vec::new();
        loop {
            let Page { deliveries, more } =
                self.call(Fetch { ..Default::default() }).await.unwrap();
            let ids = deliveries.iter().map(|delivery| delivery.id.clone().unwrap()).collect();
            self.call(Acknowledge { ids }).await.unwrap();
            all.extend(deliveries);
            if !more {
                return all;
            }
        }
    }

    /// Leaves a row in each table that a conversation of two does not use.
    pub async fn fill_other_tables(&self) {
        self.call(self.statement(&self.sibling(9).await, false).await).await.unwrap();
        let post = to_each(&[self], &Letter { body: 1, ..letter(1) });
        self.call(Post { bodies: vec!["body".into()], ..post }).await.unwrap();
        self.call(crate::files::File(1, 1).chunk(0)).await.unwrap();
        self.call(Piece { id: vec![1; 32].into(), offset: 0, bytes: "begun".into() })
            .await
            .unwrap();
    }

    pub async fn seal(&self, prekey_id: &Bytes) -> Vec<LetterId> {
        self.call(Seal { prekey_id: prekey_id.clone() }).await.unwrap().waiting
    }
}

pub fn request(call: impl Message) -> Request {
    Request { call: call.encode_to_vec().into(), ..Request::default() }
}

/// A post of one letter to each of these devices.
pub fn to_each(devices: &[&Device], letter: &Letter) -> Post {
    Post { parcels: devices.iter().map(|to| to.parcel(&[letter])).collect(), ..Post::default() }
}

/// A later message of a session, with `bytes` of ciphertext.
pub fn letter(bytes: usize) -> Letter {
    wrap(Ciphertext { handshake: Bytes::new(), message: vec![rand::random(); bytes].into() })
}

fn wrap(ciphertext: Ciphertext) -> Letter {
    let envelope = Envelope { version: 1, content: Some(Content::Ciphertext(ciphertext)) };
    Letter {
        id: rand::random::<[u8; 16]>().to_vec().into(),
        envelope: envelope.encode_to_vec().into(),
        ..Default::default()
    }
}

pub fn prekey_id(prekey: &Prekey) -> Bytes {
    SignedPrekey::from_proto(prekey).unwrap().id().to_vec().into()
}
