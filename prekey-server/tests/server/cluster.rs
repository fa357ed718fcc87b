//! Real processes that are killed, and a real PostgreSQL that is restarted.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;
use kwaay_core::PrekeyUse::{OneTime, Shared};
use kwaay_proto::*;
use tokio::time::sleep;

use crate::support::{
    Backend, Cluster, Database, Device, Http, Link, Process, command, letter, prekey_id, psql,
    until,
};

const FLAGS: [&str; 6] =
    ["--claim-rate", "off", "--long-poll", "1h", "--database-connections", "8"];

/// Senders who claim and post, and a recipient who refills and seals.
struct Traffic {
    servers: Vec<Http>,
    over: Cell<bool>,
    /// Who was given each prekey.
    given: RefCell<BTreeMap<Bytes, BTreeSet<String>>>,
    /// Each accepted envelope, with the prekey of its handshake.
    accepted: RefCell<Vec<(LetterId, Option<Bytes>)>>,
    /// For each sealed prekey, the envelopes that the seal listed.
    sealed: RefCell<BTreeMap<Bytes, Vec<LetterId>>>,
    one_time: RefCell<BTreeSet<Bytes>>,
    retries: Cell<usize>,
}

impl Traffic {
    fn new(servers: &[&Process]) -> Self {
        Self {
            servers: servers.iter().map(|server| server.http.clone()).collect(),
            over: false.into(),
            given: RefCell::default(),
            accepted: RefCell::default(),
            sealed: RefCell::default(),
            one_time: RefCell::default(),
            retries: 0.into(),
        }
    }

    /// Repeats a call on any of the servers until one answers it.
    async fn call<C: Call + Clone>(&self, device: &Device, call: C) -> Result<C::Result, Code> {
        loop {
            let server = self.servers[rand::random_range(..self.servers.len())].clone();
            match device.via(Link::Http(server)).call(call.clone()).await {
                Err(refusal) if refusal.code() == Code::Internal => {
                    self.retries.update(|retries| retries + 1);
                    sleep(Duration::from_millis(20)).await;
                }
                result => return result.map_err(|refusal| refusal.code()),
            }
        }
    }

    async fn send(&self, sender: &Device, bob: &Device) {
        let recipient = Some(bob.recipient());
        let mut used = BTreeSet::new();
        while !self.over.get() {
            let mut letters = vec![(letter(100), None)];
            match self.call(sender, Claim { recipient: recipient.clone() }).await {
                Ok(prekey) => {
                    let (id, address) = (prekey_id(&prekey), sender.address.to_string());
                    self.given.borrow_mut().entry(id.clone()).or_default().insert(address);
                    // A second handshake on a shared prekey would replace the first.
                    if used.insert(id.clone()) {
                        letters.insert(0, (sender.handshake(bob, &prekey), Some(id)));
                    }
                }
                Err(code) => assert_eq!(code, Code::NoPrekeys),
            }
            let post = letters.iter().map(|(letter, _)| letter.clone()).collect();
            match self
                .call(
                    sender,
                    Post { recipient: recipient.clone(), letters: post, ..Default::default() },
                )
                .await
            {
                Ok(posted) => {
                    assert_eq!(posted.accepted as usize, letters.len());
                    let ids = letters.into_iter().map(|(letter, on)| (sender.id_of(&letter), on));
                    self.accepted.borrow_mut().extend(ids);
                }
                Err(code) => assert_eq!(code, Code::PrekeyClosed),
            }
        }
    }

    async fn receive(&self, bob: &Device) {
        while !self.over.get() {
            let [(shared, ids), (one_time, once)] = [bob.batch(Shared, 1), bob.batch(OneTime, 3)];
            self.one_time.borrow_mut().extend(once);
            self.call(bob, one_time).await.unwrap();
            self.call(bob, shared).await.unwrap();
            until(async || self.over.get() || self.given.borrow().contains_key(&ids[0])).await;
            let sealed = self.call(bob, Seal { prekey_id: ids[0].clone() }).await.unwrap();
            self.sealed.borrow_mut().insert(ids[0].clone(), sealed.waiting);
        }
    }

    /// Waits until a further prekey has been sealed.
    async fn progress(&self) {
        let before = self.sealed.borrow().len();
        until(async || self.sealed.borrow().len() > before).await;
    }

    /// Runs until `faults` is done, and checks the server's promises.
    async fn run(&self, bob: &Device, senders: &[Device], faults: impl Future<Output = ()>) {
        let sending = join_all(senders.iter().map(|sender| self.send(sender, bob)));
        tokio::join!(sending, self.receive(bob), async {
            faults.await;
            self.progress().await;
            self.over.set(true);
        });

        let mut delivered = Vec::new();
        while let Page { deliveries, .. } =
            self.call(bob, Fetch { ..Default::default() }).await.unwrap()
            && !deliveries.is_empty()
        {
            let ids: Vec<_> = deliveries.into_iter().filter_map(|delivery| delivery.id).collect();
            self.call(bob, Acknowledge { ids: ids.clone() }).await.unwrap();
            delivered.extend(ids.into_iter().map(|id| (id.sender, id.id)));
        }
        let (accepted, given) = (self.accepted.take(), self.given.take());
        let mut promised: Vec<_> =
            accepted.iter().map(|(id, _)| (id.sender.clone(), id.id.clone())).collect();
        delivered.sort();
        promised.sort();
        assert_eq!(delivered, promised, "each accepted envelope arrives once, and no other");

        let once: Vec<_> = self.one_time.take().iter().filter_map(|id| given.get(id)).collect();
        assert!(once.iter().all(|senders| senders.len() == 1), "a one-time prekey went to two");
        let sealed = self.sealed.take();
        let on_shared: Vec<_> =
            accepted.iter().filter_map(|(id, on)| Some((id, sealed.get(on.as_ref()?)?))).collect();
        assert!(on_shared.iter().all(|(id, listed)| listed.contains(id)), "one got past a seal");
        assert!(once.len() > 10 && self.retries.get() > 0 && !on_shared.is_empty(), "too quiet");
    }
}

async fn senders(server: &Process) -> Vec<Device> {
    join_all((0..8).map(async |n| server.account(&format!("sender{n}")).await)).await
}

/// Kills a server at a random moment of the traffic, and starts it again on the same port.
async fn kill(server: &mut Process, database: &str, traffic: &Traffic) {
    traffic.progress().await;
    sleep(Duration::from_millis(rand::random_range(0..60))).await;
    server.child.kill().await.unwrap();
    let address = server.address.to_string();
    *server = Process::start(database, &[&FLAGS[..], &["--listen", &address]].concat()).await;
}

async fn a_post_wakes_a_poll_elsewhere(from: &Device, to: &Device, metrics: &Http) {
    let post = async {
        until(async || metrics.get("/metrics").await.1.contains("kwaay_long_polls 1\n")).await;
        sleep(Duration::from_millis(200)).await;
        let letter = letter(1);
        until(async || from.post(to, &[&letter]).await.is_ok()).await;
    };
    // A connection from before a restart may fail one call.
    let wait = until(async || {
        to.call(Wait { seconds: 3600, ..Default::default() }).await
            == Ok(Waited { mail: true, ..Default::default() })
    });
    tokio::join!(post, wait);
}

#[tokio::test]
async fn two_servers_keep_their_promises_through_kills_and_restarts() {
    let cluster = tokio::task::spawn_blocking(Cluster::start).await.unwrap();
    let with_metrics = [&FLAGS[..], &["--metrics-listen", "127.0.0.1:0"]].concat();
    let (mut steady, mut victim) = tokio::join!(
        Process::start(&cluster.url, &with_metrics),
        Process::start(&cluster.url, &FLAGS)
    );
    let (bob, senders) = (steady.account("bob").await, senders(&victim).await);

    let traffic = Traffic::new(&[&steady, &victim]);
    let faults = async {
        for mode in ["immediate", "fast"] {
            for _ in 0..6 {
                kill(&mut victim, &cluster.url, &traffic).await;
            }
            cluster.control(&["restart", "-m", mode]).await;
        }
    };
    traffic.run(&bob, &senders, faults).await;
    a_post_wakes_a_poll_elsewhere(&senders[0], &bob, &steady.metrics().await).await;

    assert_eq!(steady.http.get("/readyz").await.0, 200);
    cluster.control(&["stop", "-m", "fast"]).await;
    let (health, ready) = (steady.http.get("/healthz").await.0, steady.http.get("/readyz").await.0);
    assert_eq!((health, ready), (200, 503));
    let refused = command(&["list", "--database", &cluster.url]).output().await.unwrap();
    let said = String::from_utf8(refused.stderr).unwrap() + &steady.log();
    assert!(said.starts_with("error: cannot open the database postgres://127.0.0.1:"), "{said}");
    let password = cluster.url.split([':', '@']).nth(2).unwrap();
    assert!(!said.contains(password));
    assert!(steady.terminate().await);
}

#[tokio::test]
async fn two_servers_follow_a_promotion_and_a_synchronous_standby_loses_nothing() {
    let primary = Cluster::with(&[]).await;
    let standby = Cluster::with(&["--standby-of", &primary.url]).await;
    psql(&primary.url, "ALTER SYSTEM SET synchronous_standby_names = '*'").await;
    primary.control(&["reload"]).await;
    let state = "SELECT sync_state FROM pg_stat_replication";
    until(async || psql(&primary.url, state).await == ["sync"]).await;
    let (url, flags) =
        (primary.url_with(&standby), [&FLAGS[..], &["--metrics-listen", "127.0.0.1:0"]].concat());
    let (mut one, other) = tokio::join!(Process::start(&url, &flags), Process::start(&url, &FLAGS));
    let (bob, senders) = (one.account("bob").await, senders(&other).await);

    let traffic = Traffic::new(&[&one, &other]);
    let accepted = || traffic.accepted.borrow().len();
    let failover = async {
        until(async || accepted() > 100).await;
        let killed = Instant::now();
        primary.control(&["stop", "-m", "immediate"]).await;
        standby.control(&["promote"]).await;
        let (promoted, before) = (killed.elapsed(), accepted());
        until(async || accepted() > before).await;
        let pause = killed.elapsed();
        until(async || accepted() > before + 100).await;
        println!("a pause of {pause:?}, {promoted:?} of it to promote; {} envelopes", accepted());
    };
    traffic.run(&bob, &senders, failover).await;
    a_post_wakes_a_poll_elsewhere(&senders[0], &bob, &one.metrics().await).await;
    for server in [one, other] {
        assert_eq!(server.http.get("/readyz").await.0, 200);
    }
}

#[tokio::test]
async fn a_sqlite_server_keeps_its_promises_through_kills() {
    let database = Database::new(Backend::Sqlite).await;
    let mut server = Process::start(&database.location, &FLAGS).await;
    let (bob, senders) = (server.account("bob").await, senders(&server).await);
    let traffic = Traffic::new(&[&server]);
    let faults = async {
        for _ in 0..12 {
            kill(&mut server, &database.location, &traffic).await;
        }
    };
    traffic.run(&bob, &senders, faults).await;
}
