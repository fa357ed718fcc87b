//! Steps that many scenarios share. Like `promises`, they need only the API of release 0.1.0.

use std::sync::Arc;

use bytes::Bytes;
use kwaay_client::{Answer, Answering, Client, Token, Transport, TransportError};
use kwaay_proto::{Acknowledge, Call, Delivery, Fetch, Page, Request};
use kwaay_tests::{DAY, Host};
use parking_lot::Mutex;
use prost::Message;

pub use crate::support::{
    Fault, NOTHING, Tap, host, pair, puppet, read, rewrite, state, tapped, user,
};

/// Adds a device in `folder` to the account of `existing`.
pub async fn link(host: &Arc<Host>, folder: &str, existing: &Client) -> Client {
    let new = host.device(folder).prekeys(1).join(existing.name().as_str()).await.unwrap();
    existing.link(&new.link_code().to_string()).await.unwrap();
    settle(&[&new, existing]).await;
    new
}

/// Deletes an account, and has someone else take its name.
pub async fn take_name(host: &Arc<Host>, folder: &str, old: &Client) -> Client {
    old.delete_account().await.unwrap();
    host.device(folder).prekeys(1).register(old.name().as_str()).await.unwrap()
}

/// The present safety number with `name`.
pub async fn number(client: &Client, name: &str) -> String {
    client.verify(name).await.unwrap().safety_number.unwrap().to_string()
}

pub async fn accept(client: &Client, name: &str) {
    client.accept(name, &number(client, name).await).await.unwrap();
}

/// Syncs them in turn, often enough for a reset and its answer.
pub async fn settle(clients: &[&Client]) {
    for client in clients.repeat(3) {
        client.sync().await.unwrap();
    }
}

/// The same once the daily check is due.
pub async fn next_day(host: &Host, clients: &[&Client]) {
    host.pass(DAY).await.unwrap();
    settle(clients).await;
}

/// A call by hand, under a device's token.
pub async fn call<C: Call>(host: &Host, token: &Token, call: C) -> C::Result {
    let request = Request { call: call.encode_to_vec().into(), ..Request::default() };
    let answer = host.call(C::NAME, token, request.encode_to_vec().into()).await.unwrap();
    assert_eq!(answer.refusal, None);
    C::Result::decode(answer.result).unwrap()
}

/// Takes a device's mail out of its mailbox, as a server that holds it back would.
pub async fn withhold(host: &Host, tap: &Tap) -> Vec<Delivery> {
    let mail = call(host, &tap.token(), Fetch::default()).await.deliveries;
    let ids = mail.iter().filter_map(|delivery| delivery.id.clone()).collect();
    call(host, &tap.token(), Acknowledge { ids }).await;
    mail
}

/// Adds mail to the next page that a device fetches.
pub fn slip_in(tap: &Tap, mail: Vec<Delivery>) {
    let mail = Mutex::new(mail);
    tap.set("fetch", rewrite(move |page: &mut Page| page.deliveries.append(&mut mail.lock())));
}

/// A request that has reached a [`front`].
pub struct Passing {
    pub name: &'static str,
    pub request: Bytes,
    pub host: Arc<Host>,
    token: Token,
}

impl Passing {
    pub async fn pass(&self) -> Result<Answer, TransportError> {
        self.host.call(self.name, &self.token, self.request.clone()).await
    }

    pub fn decoded(&self) -> Request {
        Request::decode(self.request.clone()).unwrap()
    }
}

/// A way to the server on which `handle` answers each request.
pub fn front<F>(
    host: &Arc<Host>,
    handle: impl Fn(Passing) -> F + Send + Sync + 'static,
) -> Arc<dyn Transport>
where
    F: Future<Output = Result<Answer, TransportError>> + Send + 'static,
{
    Arc::new(Front(host.clone(), Box::new(move |passing| Box::pin(handle(passing)))))
}

struct Front(Arc<Host>, Box<dyn Fn(Passing) -> Answering<'static> + Send + Sync>);

impl Transport for Front {
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a> {
        self.1(Passing { name, request, host: self.0.clone(), token: *token })
    }
}

pub fn lost() -> Result<Answer, TransportError> {
    Err(TransportError("lost".into()))
}

/// Opens the device in `folder` on another way to the server.
pub async fn open_via(host: &Arc<Host>, folder: &str, way: Arc<dyn Transport>) -> Client {
    host.device(folder).transport(way).open().await.unwrap()
}
