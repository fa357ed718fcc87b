//! Ways to the server, and ways to watch a device, for the scenarios of the present API.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kwaay_client::{
    Answering, Client, Follower, NetworkError, NetworkFault, Outgoing, Token, Transport, Update,
};
use kwaay_proto::{Call, Request};
use kwaay_tests::{Host, Seen};
use prost::Message;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use crate::stage::*;

/// Opens the device in `folder` where no connection can be made, so that no request ever leaves.
pub async fn unplugged(host: &Arc<Host>, folder: &str) -> Client {
    open_via(host, folder, Arc::new(Unplugged)).await
}

struct Unplugged;

impl Transport for Unplugged {
    fn call<'a>(&'a self, _: &'static str, _: &'a Token, _: Bytes) -> Answering<'a> {
        Box::pin(async { lost() })
    }

    fn attempt<'a>(
        &'a self,
        _: &'static str,
        _: &'a Token,
        _: Bytes,
    ) -> Answering<'a, NetworkError> {
        Box::pin(async { Err(NetworkError::new(NetworkFault::Connect, "no network")) })
    }
}

/// Keeps some requests waiting until it is opened.
#[derive(Clone, Default)]
pub struct Gate {
    waiting: watch::Sender<bool>,
    open: watch::Sender<bool>,
}

impl Gate {
    pub fn before(
        &self,
        host: &Arc<Host>,
        stops: impl Fn(&Passing) -> bool + Send + Sync + 'static,
    ) -> Arc<dyn Transport> {
        let gate = self.clone();
        front(host, move |call| {
            let (gate, stops) = (gate.clone(), stops(&call));
            async move {
                if stops {
                    gate.waiting.send_replace(true);
                    gate.open.subscribe().wait_for(|&open| open).await.unwrap();
                }
                call.pass().await
            }
        })
    }

    /// Returns once a request has come to it.
    pub async fn reached(&self) {
        soon(self.waiting.subscribe().wait_for(|&waiting| waiting)).await.unwrap();
    }

    pub fn open(&self) {
        self.open.send_replace(true);
    }
}

/// Fails a test that would otherwise hang. It is no measure of speed.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), work).await.unwrap()
}

/// Follows until what is new satisfies `is_done`, and gives all of it. Messages are marked read.
pub async fn follow_until(
    client: &Client,
    follower: &mut Follower,
    is_done: impl Fn(&Update) -> bool,
) -> Update {
    let mut all = Update::default();
    while !is_done(&all) {
        let update = soon(follower.next()).await.unwrap();
        client.mark_read(update.messages.iter().map(|it| it.key()).collect()).await.unwrap();
        all.messages.extend(update.messages);
        all.events.extend(update.events);
        all.ticks.extend(update.ticks);
        all.signals.extend(update.signals);
        all.connection = update.connection.or(all.connection);
    }
    all
}

/// Makes `count` calls of `send` at once.
pub async fn send_at_once(client: &Client, to: &str, body: &str, count: usize) -> Vec<Outgoing> {
    let send = |_| {
        let (client, to, body) = (client.clone(), to.to_owned(), body.to_owned());
        async move { client.send(&to, body).await.unwrap() }
    };
    (0..count).map(send).collect::<JoinSet<_>>().join_all().await
}

/// What went through `tap` during `work`.
pub async fn during<T>(tap: &Tap, work: impl Future<Output = T>) -> Vec<Seen> {
    let before = tap.calls().len();
    work.await;
    tap.calls().split_off(before)
}

pub fn names(calls: &[Seen]) -> Vec<&'static str> {
    calls.iter().map(|seen| seen.name).collect()
}

pub fn bytes(calls: &[Seen]) -> usize {
    calls.iter().map(|seen| seen.request.len()).sum()
}

/// The calls of one kind.
pub fn decoded<C: Call + Default>(calls: &[Seen]) -> Vec<C> {
    let decode = |seen: &Seen| C::decode(Request::decode(seen.request.clone()).unwrap().call);
    calls.iter().filter(|seen| seen.name == C::NAME).map(|seen| decode(seen).unwrap()).collect()
}

/// The name and content of each file in a folder.
pub fn files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let load = |entry: std::fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap())
    };
    entries.map(load).collect()
}

pub fn folder_bytes(folder: &Path) -> usize {
    files(folder).iter().map(|(_, content)| content.len()).sum()
}
