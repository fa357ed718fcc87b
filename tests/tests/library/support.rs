use std::sync::{Arc, Mutex};

use bytes::Bytes;
use kwaay_client::{Answering, Client, State, Suite, Token, Transport, TransportError};
use kwaay_proto::{Answer, Code, Refusal};
use kwaay_tests::{Host, Puppet};

pub async fn host() -> Arc<Host> {
    Host::new(0).await.unwrap()
}

pub async fn user(host: &Arc<Host>, name: &str, prekeys: usize) -> Client {
    host.device(name).prekeys(prekeys).register(name).await.unwrap()
}

pub async fn puppet(host: &Arc<Host>, name: &str) -> Puppet {
    let seed = name.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(257) + u64::from(byte));
    Puppet::register(host.clone(), name, Suite::Hybrid, host.now(), seed).await.unwrap()
}

/// Syncs, and reads everything as "sender: text".
pub async fn read(client: &Client) -> Vec<String> {
    let unread = client.receive().await.unwrap();
    let lines = unread.iter().map(|m| format!("{}: {}", m.from, m.text().unwrap())).collect();
    unread.mark_read().await.unwrap();
    lines
}

pub const NOTHING: [&str; 0] = [];

pub async fn state(client: &Client, id: &str) -> State {
    client.outgoing(id).await.unwrap().unwrap().state
}

/// Two users with a session that both have used.
pub async fn pair(host: &Arc<Host>) -> (Client, Client) {
    let (alice, bob) = (user(host, "alice", 2).await, user(host, "bob", 2).await);
    alice.send("bob", "hello").await.unwrap();
    assert_eq!(read(&bob).await, ["alice: hello"]);
    alice.sync().await.unwrap();
    (alice, bob)
}

/// What a [`Tap`] does with a call.
#[derive(Clone)]
pub enum Fault {
    LoseRequest,
    LoseAnswer,
    Refuse(Code, u32),
    Rewrite(Arc<dyn Fn(Bytes) -> Bytes + Send + Sync>),
}

/// A way to the server that notes every call and can fail one kind.
pub struct Tap {
    host: Arc<Host>,
    fault: Mutex<Option<(&'static str, Fault)>>,
    calls: Mutex<Vec<(&'static str, Token)>>,
}

impl Tap {
    pub fn new(host: &Arc<Host>) -> Arc<Self> {
        Arc::new(Self { host: host.clone(), fault: Mutex::default(), calls: Mutex::default() })
    }

    /// Opens the device `name` behind a new tap.
    pub async fn open(host: &Arc<Host>, name: &str) -> (Client, Arc<Self>) {
        let tap = Self::new(host);
        (host.device(name).transport(tap.clone()).open().await.unwrap(), tap)
    }

    /// Applies to the calls whose names start with `call`.
    pub fn set(&self, call: &'static str, fault: Fault) {
        *self.fault.lock().unwrap() = Some((call, fault));
    }

    pub fn clear(&self) {
        self.fault.lock().unwrap().take();
    }

    pub fn count(&self, call: &str) -> usize {
        self.calls.lock().unwrap().iter().filter(|(name, _)| name.starts_with(call)).count()
    }

    pub fn token(&self) -> Token {
        self.calls.lock().unwrap()[0].1
    }
}

impl Transport for Tap {
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a> {
        self.calls.lock().unwrap().push((name, *token));
        let fault = self.fault.lock().unwrap().clone().filter(|(call, _)| name.starts_with(call));
        Box::pin(async move {
            let (answer, lost) =
                (self.host.call(name, token, request), TransportError("lost".into()));
            match fault.map(|(_, fault)| fault) {
                None => answer.await,
                Some(Fault::LoseRequest) => Err(lost),
                Some(Fault::LoseAnswer) => answer.await.and(Err(lost)),
                Some(Fault::Refuse(code, retry_after)) => {
                    let refusal =
                        Refusal { code: code.into(), message: "no\x1b way".into(), retry_after };
                    Ok(Answer { refusal: Some(refusal), ..Answer::default() })
                }
                Some(Fault::Rewrite(rewrite)) => {
                    answer.await.map(|answer| Answer { result: rewrite(answer.result), ..answer })
                }
            }
        })
    }
}

/// Changes each decoded answer.
pub fn rewrite<M: prost::Message + Default>(
    change: impl Fn(&mut M) + Send + Sync + 'static,
) -> Fault {
    Fault::Rewrite(Arc::new(move |bytes| {
        let mut message = M::decode(bytes).unwrap();
        change(&mut message);
        message.encode_to_vec().into()
    }))
}
