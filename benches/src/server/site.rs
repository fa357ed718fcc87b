//! A server, its devices, and the calls of one round.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kwaay_core::PrekeyUse;
use kwaay_proto::{
    Acknowledge, CHUNK, Call, Claim, DropFile, Fetch, GetChunk, Letter, Page, Parcel, Post,
    PutChunk, Retire, Upload, chunk_len,
};
use kwaay_server::{Api, Options, Server, Service};
use prost::Message;
use rayon::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::device::{Device, letter};
use super::http::{Answered, CONNECTIONS, Prepared, send_all};
use super::store::{Backend, Store};

/// The one-time prekeys of each device. A round claims them all, and uploads as many.
pub const PREKEYS: usize = 4;

/// How many short messages a round posts to each device, and how often it fetches them.
const REPEATS: usize = 3;

/// How many devices a post to many goes to, if a round has as many.
pub const MANY: usize = 200;

/// How many such posts a round makes, one after another.
const POSTS_TO_MANY: usize = 8;

/// How many chunks of a file are on their way at once.
pub const CHUNKS_IN_FLIGHT: usize = 8;

/// How many registrations are held in memory at once.
const AT_ONCE: usize = 1024;

/// The servers' threads, and the load generator's one.
pub struct Runtimes {
    servers: Runtime,
    generator: Runtime,
    interrupted: CancellationToken,
}

impl Runtimes {
    /// From here on, Ctrl-C is an error like any other, so that the databases are deleted.
    pub fn new() -> Result<Self> {
        let (servers, interrupted) = (Runtime::new()?, CancellationToken::new());
        let interrupt = interrupted.clone();
        servers.spawn(async move { tokio::signal::ctrl_c().await.map(|()| interrupt.cancel()) });
        let generator = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { servers, generator, interrupted })
    }
}

/// A server with the default options, on loopback and on a database of its own.
pub struct Site<'a> {
    runtimes: &'a Runtimes,
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    store: Store<'a>,
    devices: Vec<Device>,
    rounds: usize,
}

/// What a round measured.
pub struct Round {
    /// Calls a second, in the order of [`RATES`](super::RATES).
    pub rates: [f64; 6],
    /// The median and the 99th percentile, in seconds.
    pub claim_latency: [f64; 2],
    pub claim_bytes: usize,
    /// The median seconds of a post to many.
    pub post_to_many: f64,
}

impl<'a> Site<'a> {
    pub fn start(backend: &Backend, runtimes: &'a Runtimes) -> Result<Self> {
        let store = Store::create(backend, &runtimes.servers)?;
        let (address, running) = runtimes.servers.block_on(async {
            let service = Service::open(store.location(), Options::default()).await?;
            let mut server = Server::new(Api::new(service));
            let address = server.listen((Ipv4Addr::LOCALHOST, 0).into(), None)?;
            let (stop, stopped) = oneshot::channel();
            anyhow::Ok((address, (stop, tokio::spawn(server.run(async { _ = stopped.await })))))
        })?;
        Ok(Self { runtimes, address, running: Some(running), store, devices: vec![], rounds: 0 })
    }

    /// Adds devices, each with the batches of prekeys that `stock` makes.
    pub fn register(
        &mut self,
        count: usize,
        stock: impl Fn(&mut Device) -> Vec<Bytes> + Sync,
    ) -> Result<()> {
        let numbers = Vec::from_iter(self.devices.len()..self.devices.len() + count);
        for numbers in numbers.chunks(AT_ONCE) {
            let new = numbers.par_iter().map(|&number| {
                let mut device = Device::new(number)?;
                let batches = stock(&mut device);
                Ok((device.register(batches), device))
            });
            let (calls, devices): (Vec<_>, Vec<_>) = new.collect::<Result<_>>()?;
            self.send(calls)?;
            self.devices.extend(devices);
        }
        Ok(())
    }

    /// Takes the next `count` devices through the life of their prekeys and of some messages, one
    /// kind of call at a time. Calls are made before the clock starts, and checked after it stops.
    pub fn round(&mut self, count: usize) -> Result<Round> {
        // Calls that are in flight together are for different devices.
        self.devices.rotate_left(count);
        self.rounds += 1;
        let pairs = |times| (0..times).flat_map(|nth| (0..count).map(move |to| (to, nth)));

        let claim = |(to, nth): (usize, _)| {
            self.sender(to, nth).call(Claim { recipient: self.devices[to].recipient() })
        };
        let claims = self.send(pairs(PREKEYS).map(claim).collect())?;
        let check = |(to, device): (usize, &mut Device)| {
            let claimed = claims.results[to..].iter().step_by(count);
            claimed.map(|prekey| device.check_claimed(prekey)).collect::<Result<Vec<_>>>()
        };
        let prekeys = self.devices[..count].par_iter_mut().enumerate().map(check);
        let prekeys = prekeys.collect::<Result<Vec<_>>>()?;

        let greet = |to| self.sender(to, 0).greeting(&prekeys[to][0]);
        let mut letters = (0..count).into_par_iter().map(greet).collect::<Result<Vec<_>>>()?;
        letters.extend(pairs(REPEATS).map(|_| letter(Bytes::new())));
        let post = |((to, nth), letter)| self.sender(to, nth).post(&self.devices[to], letter);
        let mut posts: Vec<_> = pairs(1 + REPEATS).zip(&letters).map(post).collect();
        let handshakes = self.send(posts.drain(..count).collect())?;
        let posts = self.send(posts)?;

        let fetch = |(to, _): (usize, _)| self.devices[to].call(Fetch { ..Default::default() });
        let fetches = self.send(pairs(REPEATS).map(fetch).collect())?;
        for ((to, _), page) in pairs(REPEATS).zip(&fetches.results) {
            check_page(page, letters[to..].iter().step_by(count))?;
        }
        let acknowledgements = self.acknowledge(&fetches.results[..count])?;

        // Without the prekeys that were claimed and not used, the database keeps its size.
        let retire = |device: &Device| device.call(Retire { all: true, ..Retire::default() });
        self.send(self.devices[..count].iter().map(retire).collect())?;
        let uploads = self.devices[..count].par_iter_mut().map(|device| {
            let batch = device.receiver_prekeys(PrekeyUse::OneTime, PREKEYS);
            device.call(Upload { batch })
        });
        let uploads = uploads.collect();
        let uploads = self.send(uploads)?;

        Ok(Round {
            post_to_many: self.post_to_many(&self.devices[..count.min(MANY)])?,
            rates: [
                claims.per_second,
                uploads.per_second,
                posts.per_second,
                fetches.per_second,
                handshakes.per_second,
                acknowledgements.per_second,
            ],
            claim_latency: [50, 99].map(|percent| claims.latency(percent)),
            claim_bytes: claims.results[0].encoded_len(),
        })
    }

    /// Times posts of one body and an envelope for each device, and empties the mailboxes again.
    fn post_to_many(&self, to: &[Device]) -> Result<f64> {
        let letters = [(); POSTS_TO_MANY].map(|()| Letter { body: 1, ..letter(Bytes::new()) });
        let posts = letters.iter().enumerate().map(|(nth, letter)| {
            let parcel =
                |to: &Device| Parcel { recipient: to.recipient(), letters: vec![letter.clone()] };
            let (parcels, bodies) =
                (to.iter().map(parcel).collect(), vec![letter.envelope.clone()]);
            self.sender(0, nth).call(Post { parcels, bodies, ..Post::default() })
        });
        let posted = self.send_on(1, posts.collect())?;
        let pages = self.send(to.iter().map(|to| to.call(Fetch::default())).collect())?.results;
        pages.iter().try_for_each(|page| check_page(page, letters.iter()))?;
        self.acknowledge(&pages)?;
        Ok(posted.latency(50))
    }

    /// Uploads a file and downloads it, and gives the bytes a second of each.
    pub fn move_file(&self, chunks: u32) -> Result<[f64; 2]> {
        let file = Bytes::from(rand::random::<[u8; 32]>().to_vec());
        let (owner, length) = (&self.devices[0], u64::from(chunks) * CHUNK as u64);
        let size = chunk_len(length, 0).context("a file has a first chunk")?;
        let noise: Bytes = rand::random_iter::<u8>().take(size + chunks as usize).collect();
        let bytes = |index: u32| noise.slice(index as usize..index as usize + size);
        let put =
            |index| owner.call(PutChunk { file: file.clone(), length, index, bytes: bytes(index) });
        let up = self.send_on(CHUNKS_IN_FLIGHT, (0..chunks).map(put).collect())?;
        let get = |index| owner.call(GetChunk { file: file.clone(), index });
        let down = self.send_on(CHUNKS_IN_FLIGHT, (0..chunks).map(get).collect())?;
        let whole = (0..).zip(&down.results).all(|(index, chunk)| chunk.bytes == bytes(index));
        ensure!(whole, "a file came back changed");
        self.send(vec![owner.call(DropFile { file })])?;
        Ok([up.per_second, down.per_second].map(|chunks| chunks * CHUNK as f64))
    }

    /// Has the first devices acknowledge a page each.
    fn acknowledge(&self, pages: &[Page]) -> Result<Answered<kwaay_proto::Done>> {
        let acknowledge = |(device, page): (&Device, &Page)| {
            let ids = page.deliveries.iter().filter_map(|delivery| delivery.id.clone()).collect();
            device.call(Acknowledge { ids })
        };
        self.send(self.devices.iter().zip(pages).map(acknowledge).collect())
    }

    /// Stops the server, and gives the size of its database.
    pub fn stored_bytes(mut self) -> Result<u64> {
        self.stop();
        self.store.bytes()
    }

    /// Other devices in each round, so that none runs into the limit on claims.
    fn sender(&self, to: usize, nth: usize) -> &Device {
        let distance = 1 + (self.rounds * PREKEYS + nth) % (self.devices.len() - 1);
        &self.devices[(to + distance) % self.devices.len()]
    }

    fn send<C: Call>(&self, calls: Vec<Prepared<C>>) -> Result<Answered<C::Result>> {
        self.send_on(CONNECTIONS, calls)
    }

    fn send_on<C: Call>(
        &self,
        connections: usize,
        calls: Vec<Prepared<C>>,
    ) -> Result<Answered<C::Result>> {
        let Runtimes { generator, interrupted, .. } = self.runtimes;
        let sent = interrupted.run_until_cancelled(send_all(self.address, connections, calls));
        generator.block_on(sent).context("interrupted")?
    }

    fn stop(&mut self) {
        if let Some((stop, server)) = self.running.take() {
            drop(stop);
            _ = self.runtimes.servers.block_on(server);
        }
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Posts on several connections may arrive in any order.
fn check_page<'a>(page: &Page, posted: impl Iterator<Item = &'a Letter>) -> Result<()> {
    let mut fetched = Vec::from_iter(page.deliveries.iter().map(|delivery| &delivery.envelope));
    let mut posted = Vec::from_iter(posted.map(|letter| &letter.envelope));
    fetched.sort();
    posted.sort();
    ensure!(fetched == posted, "a mailbox does not hold what was posted to it");
    Ok(())
}
