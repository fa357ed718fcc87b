//! The way between a device and the server: it drops, repeats, delays and reorders, and it
//! watches what passes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kwaay_client::{Answering, Token, Transport, TransportError};
use kwaay_core::{PrekeyKind, SignedPrekey};
use kwaay_proto::envelope::Content;
use kwaay_proto::{
    Answer, Call, Envelope, Fetch, Handshake, Holds, Introduce, Introduced, Letter, Post, Posted,
    Request, Seal, Wait,
};
use prost::Message;

use super::World;
use super::device::Device;
use crate::logs::logs;

#[derive(Default)]
pub(super) struct Network {
    delayed: Vec<Packet>,
    /// Whether another device is acting in the middle of a call.
    interrupted: bool,
    /// What each sender prekey was used for.
    sender_secrets: HashMap<Bytes, (Bytes, Bytes)>,
    /// The receiver prekeys that handshakes named, and the shared ones that were claimed.
    pub named: HashSet<String>,
    shared: HashSet<String>,
    /// Whose each half of a safety number is.
    pub codes: BTreeMap<String, usize>,
    /// How many claims, posts, checks and seals were sent.
    pub traffic: u64,
    /// How many requests there were but the one of an idle sync.
    pub work: u64,
    pub saw_reset: bool,
    /// What went wrong where no error could be returned.
    pub fault: Option<anyhow::Error>,
}

#[derive(Clone)]
struct Packet {
    name: &'static str,
    token: Token,
    request: Bytes,
}

pub(super) struct Wire {
    world: Arc<World>,
    device: Arc<Device>,
    /// A device's calls take turns in the order that it made them, so that a run can be repeated.
    turn: tokio::sync::Mutex<()>,
}

impl Wire {
    pub fn new(world: &Arc<World>, device: &Arc<Device>) -> Arc<Self> {
        Arc::new(Self {
            world: Arc::clone(world),
            device: Arc::clone(device),
            turn: Default::default(),
        })
    }

    async fn carry(&self, packet: Packet) -> Result<Option<Answer>> {
        let (world, packet) = (&self.world, impatient(packet)?);
        world.watch_request(&packet)?;
        if !world.state().stormy {
            return world.deliver(&packet).await.map(Some);
        }
        self.interrupt().await?;
        let fate = if world.faults.network { world.draw(60) } else { usize::MAX };
        if fate < 4 {
            world.tell(format!("{} gets no answer to {} ({fate})", self.device, packet.name));
        }
        match fate {
            0 => world.count("requests dropped"),
            1 => {
                world.count("requests delayed");
                world.state().network.delayed.push(packet);
            }
            2 | 3 => {
                world.count("answers dropped");
                world.deliver(&packet).await?;
            }
            _ => {
                if fate < 7 {
                    world.count("requests repeated");
                    world.state().network.delayed.push(packet.clone());
                } else if fate < 12 {
                    world.deliver_delayed().await?;
                }
                let answer = world.deliver(&packet).await?;
                self.interrupt().await?;
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    /// Now and then somebody else acts while a request or its answer is on its way.
    async fn interrupt(&self) -> Result<()> {
        let world = &self.world;
        if world.state().network.interrupted || world.draw(16) != 0 {
            return Ok(());
        }
        world.state().network.interrupted = true;
        let outcome = world.act_beside(&self.device).await;
        world.state().network.interrupted = false;
        outcome
    }
}

impl Transport for Wire {
    fn call<'a>(&'a self, name: &'static str, token: &'a Token, request: Bytes) -> Answering<'a> {
        Box::pin(async move {
            let _turn = self.turn.lock().await;
            let answer = self.carry(Packet { name, token: *token, request }).await;
            let answer = answer.unwrap_or_else(|fault| {
                self.world.state().network.fault.get_or_insert(fault);
                None
            });
            if name == Wait::NAME {
                self.device.polled.notify_waiters();
            }
            answer.ok_or(TransportError("lost".into()))
        })
    }
}

impl World {
    /// Lets one of the delayed requests arrive, if there is any. Nobody hears its answer.
    pub(super) async fn deliver_delayed(&self) -> Result<bool> {
        let waiting = self.state().network.delayed.len();
        if waiting > 0 {
            let index = self.draw(waiting);
            let packet = self.state().network.delayed.swap_remove(index);
            self.deliver(&packet).await?;
        }
        Ok(waiting > 0)
    }

    async fn deliver(&self, packet: &Packet) -> Result<Answer> {
        let answer = self.host.call(packet.name, &packet.token, packet.request.clone()).await?;
        if answer.refusal.is_none() {
            self.watch_answer(packet, answer.result.clone())?;
        }
        Ok(answer)
    }

    /// Whatever leaves a device may be seen, even if it never arrives.
    fn watch_request(&self, packet: &Packet) -> Result<()> {
        let network = &mut self.state().network;
        network.traffic += u64::from(
            [Introduce::NAME, Post::NAME, Holds::NAME, Seal::NAME].contains(&packet.name),
        );
        network.work += u64::from(packet.name != Fetch::NAME);
        for content in posted(packet)?.into_iter().flatten() {
            network.saw_reset |= matches!(content, Content::Reset(_));
            if let Some(handshake) = handshake(content)? {
                network.named.insert(hex::encode(&handshake.receiver_prekey_id));
                let secret = handshake.sender_prekey.unwrap_or_default().keys.slice(..64);
                let input = (handshake.receiver_prekey_id, handshake.ciphertexts);
                let first = network.sender_secrets.entry(secret).or_insert(input.clone());
                ensure!(*first == input, "a sender prekey made two handshakes");
            }
        }
        Ok(())
    }

    fn watch_answer(&self, packet: &Packet, result: Bytes) -> Result<()> {
        let network = &mut self.state().network;
        if packet.name == Introduce::NAME {
            let claims = Introduced::decode(result)?.accounts.into_iter().flat_map(|it| it.claims);
            for prekey in claims.filter_map(|claimed| claimed.prekey) {
                let prekey = SignedPrekey::from_proto(&prekey)?;
                network.shared.extend(
                    (prekey.kind() == PrekeyKind::Shared).then(|| hex::encode(prekey.id())),
                );
            }
        } else if packet.name == Post::NAME
            && !self.faults.server_restores
            && !self.faults.long_absences
        {
            for (parcel, verdict) in
                posted(packet)?.into_iter().zip(Posted::decode(result)?.verdicts)
            {
                for content in parcel.into_iter().take(verdict.accepted as usize) {
                    let id = handshake(content)?
                        .map(|handshake| hex::encode(handshake.receiver_prekey_id));
                    // One that is still in the mailbox is accepted again.
                    let late = id.is_some_and(|id| {
                        network.shared.contains(&id)
                            && logs().openings.contains_key(&id)
                            && !self.faults.overlaps
                    });
                    ensure!(
                        !late,
                        "the server took a handshake for a shared prekey that had been opened"
                    );
                }
            }
        }
        Ok(())
    }
}

/// The envelopes of each parcel. Nothing that a run posts is so large that it goes in pieces.
fn posted(packet: &Packet) -> Result<Vec<Vec<Content>>> {
    if packet.name != Post::NAME {
        return Ok(Vec::new());
    }
    let request = Request::decode(packet.request.clone())?;
    ensure!(request.pieces.is_empty(), "a post went in pieces");
    let content =
        |letter: Letter| Envelope::decode(letter.envelope)?.content.context("an empty envelope");
    let parcels = Post::decode(request.call)?.parcels.into_iter();
    parcels.map(|parcel| parcel.letters.into_iter().map(content).collect()).collect()
}

/// A long poll that the server answers at once, since no time passes in a call.
fn impatient(packet: Packet) -> Result<Packet> {
    if packet.name != Wait::NAME {
        return Ok(packet);
    }
    let request = Request::decode(packet.request)?;
    let call = Wait { seconds: 0, ..Wait::decode(request.call.clone())? }.encode_to_vec().into();
    Ok(Packet { request: Request { call, ..request }.encode_to_vec().into(), ..packet })
}

fn handshake(content: Content) -> Result<Option<Handshake>> {
    Ok(match content {
        Content::Ciphertext(first) if !first.handshake.is_empty() => {
            Some(Handshake::decode(first.handshake)?)
        }
        _ => None,
    })
}
