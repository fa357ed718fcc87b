//! A server and its clients in a temporary folder, with a record of what is posted.

use std::fs;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use kwaay_client::{Answering, Builder, Client, StoreKey, Token, Transport, TransportError};
use kwaay_proto::{self as proto, Call, Envelope, Request, envelope::Content};
use kwaay_server::{Options, Service};
use prost::Message;
use prost::bytes::Bytes;
use tempfile::TempDir;
use tokio::runtime::Runtime;

const DATABASE: &str = "server.db";

pub struct Network {
    service: Service,
    spoilers: Vec<String>,
    record: mpsc::Sender<Post>,
    posts: mpsc::Receiver<Post>,
    runtime: Runtime,
    folder: TempDir,
}

/// An envelope that the server took.
pub struct Post {
    pub from: String,
    pub to: String,
    pub kind: Kind,
    pub bytes: usize,
}

#[derive(PartialEq)]
pub enum Kind {
    Handshake,
    Message,
    Reset,
}

impl Network {
    /// Every handshake of the accounts `spoilers` will be damaged.
    pub fn new(spoilers: &[String]) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        Self::in_folder(folder, spoilers)
    }

    fn in_folder(folder: TempDir, spoilers: &[String]) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut options = Options::default();
        options.sync = false;
        let service = runtime.block_on(Service::open(folder.path().join(DATABASE), options))?;
        let (record, posts) = mpsc::channel();
        Ok(Self { service, spoilers: spoilers.to_vec(), record, posts, runtime, folder })
    }

    /// How much a new server's file grows by one account with `pool` one-time prekeys.
    pub fn storage_of_account(pool: usize) -> Result<usize> {
        let (empty, folder) = Self::new(&[])?.close()?;
        let network = Self::in_folder(folder, &[])?;
        network.register("bob", pool)?;
        Ok(network.close()?.0.saturating_sub(empty))
    }

    /// The database is one file only once it is closed.
    fn close(self) -> Result<(usize, TempDir)> {
        self.runtime.block_on(self.service.close());
        Ok((fs::metadata(self.folder.path().join(DATABASE))?.len() as usize, self.folder))
    }

    pub fn register(&self, name: &str, pool: usize) -> Result<()> {
        self.runtime
            .block_on(async { self.device(name).prekeys(pool).register(name).await.map(drop) })?;
        Ok(())
    }

    /// Brings an account online for `work`. Its files are open no longer, as there may be thousands.
    pub fn with<T>(
        &self,
        name: &str,
        work: impl AsyncFnOnce(&Client) -> Result<T, kwaay_client::Error>,
    ) -> Result<T> {
        Ok(self.runtime.block_on(async { work(&self.device(name).open().await?).await })?)
    }

    /// Brings an account online, and gives the sender of each message that it gets.
    pub fn read_all(&self, name: &str) -> Result<Vec<String>> {
        self.with(name, async |client| {
            let mut senders = Vec::new();
            let mut unread = client.receive().await?;
            while !unread.is_empty() {
                senders.extend(unread.iter().map(|message| message.from.as_str().to_owned()));
                unread.mark_read().await?;
                unread = client.unread().await?;
            }
            Ok(senders)
        })
    }

    /// What was posted to or by `name` since the last call.
    pub fn take_posts(&self, name: &str) -> Vec<Post> {
        self.posts.try_iter().filter(|post| post.from == name || post.to == name).collect()
    }

    fn device(&self, name: &str) -> Builder {
        let line = Line {
            service: self.service.clone(),
            account: name.to_owned(),
            spoils: self.spoilers.iter().any(|spoiler| spoiler == name),
            record: self.record.clone(),
        };
        Client::builder(self.folder.path().join(name), StoreKey::KeyFile).transport(Arc::new(line))
    }
}

/// One account's way to the server.
struct Line {
    service: Service,
    account: String,
    spoils: bool,
    record: mpsc::Sender<Post>,
}

impl Transport for Line {
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a> {
        Box::pin(async move {
            if ![proto::Post::NAME, proto::Wait::NAME].contains(&name) {
                return Ok(self.service.call(name, token, request).await);
            }
            self.post(name, token, request).await.map_err(|error| TransportError(error.to_string()))
        })
    }
}

impl Line {
    /// A `post`, or a `wait` that may carry one.
    async fn post(&self, name: &str, token: &Token, request: Bytes) -> Result<proto::Answer> {
        let mut request = Request::decode(request)?;
        let (sent, waits) = (request.call.clone(), name == proto::Wait::NAME);
        let posts = if waits {
            let mut wait = proto::Wait::decode(sent)?;
            let posts = self.inspect(wait.post.get_or_insert_default())?;
            request.call = wait.encode_to_vec().into();
            posts
        } else {
            let mut post = proto::Post::decode(sent)?;
            let posts = self.inspect(&mut post)?;
            request.call = post.encode_to_vec().into();
            posts
        };
        let answer = self.service.call(name, token, request.encode_to_vec().into()).await;

        let verdicts = match waits {
            true => proto::Waited::decode(answer.result.clone())?.verdicts,
            false => proto::Posted::decode(answer.result.clone())?.verdicts,
        };
        for (posts, verdict) in posts.into_iter().zip(verdicts) {
            let mut taken = posts.into_iter().take(verdict.accepted as usize);
            taken.try_for_each(|post| self.record.send(post))?;
        }
        Ok(answer)
    }

    /// Describes the letters of each parcel, and spoils their handshakes if this account does so.
    fn inspect(&self, post: &mut proto::Post) -> Result<Vec<Vec<Post>>> {
        let parcels = post.parcels.iter_mut().map(|proto::Parcel { recipient, letters }| {
            let to: kwaay_core::Address = recipient.clone().unwrap_or_default().address.parse()?;
            letters.iter_mut().map(|letter| self.inspect_letter(letter, &to)).collect()
        });
        parcels.collect()
    }

    fn inspect_letter(&self, letter: &mut proto::Letter, to: &kwaay_core::Address) -> Result<Post> {
        let mut envelope = Envelope::decode(letter.envelope.clone())?;
        let kind = match &mut envelope.content {
            Some(Content::Ciphertext(first)) if !first.handshake.is_empty() => {
                if self.spoils {
                    first.handshake = spoiled(&first.handshake)?;
                }
                Kind::Handshake
            }
            Some(Content::Reset(_)) => Kind::Reset,
            _ => Kind::Message,
        };
        letter.envelope = envelope.encode_to_vec().into();
        let (from, to) = (self.account.clone(), to.account.to_string());
        Ok(Post { from, to, kind, bytes: letter.envelope.len() })
    }
}

/// Changes the last byte of the split-KEM tag, which no public check can notice.
fn spoiled(handshake: &[u8]) -> Result<Bytes> {
    let mut handshake = proto::Handshake::decode(handshake)?;
    let mut ciphertexts = handshake.ciphertexts.to_vec();
    *ciphertexts.last_mut().context("the handshake has no ciphertext")? ^= 1;
    handshake.ciphertexts = ciphertexts.into();
    Ok(handshake.encode_to_vec().into())
}
