//! The way between a device and the server: it drops, repeats, delays and reorders, and it
//! watches what passes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use kwaay_client::{Answering, Token, Transport, TransportError};
use kwaay_core::{PrekeyKind, SignedPrekey};
use kwaay_proto::envelope::Content;
use kwaay_proto::{
    Answer, Call, Claim, Envelope, Fetch, Handshake, Post, Posted, Request, Seal, Status,
};
use prost::Message;

use super::World;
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
    /// How many claims, posts and seals were sent.
    pub traffic: u64,
    /// How many requests there were but the two of an idle sync.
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
    device: usize,
    /// A device's calls take turns in the order that it made them, so that a run can be repeated.
    turn: tokio::sync::Mutex<()>,
}

impl Wire {
    pub fn new(world: &Arc<World>, device: usize) -> Arc<Self> {
        Arc::new(Self { world: Arc::clone(world), device, turn: Default::default() })
    }

    async fn carry(&self, packet: Packet) -> Result<Option<Answer>> {
        let world = &self.world;
        world.watch_request(&packet)?;
        if !world.state().stormy {
            return world.deliver(&packet).await.map(Some);
        }
        self.interrupt().await?;
        let fate = if world.faults.network { world.draw(60) } else { usize::MAX };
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
        if world.state().network.interrupted || world.draw(25) != 0 {
            return Ok(());
        }
        world.count("calls overtaken");
        world.state().network.interrupted = true;
        let outcome = world.act_beside(self.device).await;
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
        network.traffic += u64::from([Claim::NAME, Post::NAME, Seal::NAME].contains(&packet.name));
        network.work += u64::from(![Status::NAME, Fetch::NAME].contains(&packet.name));
        for content in posted(packet)? {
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
        if packet.name == Claim::NAME {
            let prekey = SignedPrekey::from_bytes(&result)?;
            network
                .shared
                .extend((prekey.kind() == PrekeyKind::Shared).then(|| hex::encode(prekey.id())));
        } else if packet.name == Post::NAME
            && !self.faults.server_restores
            && !self.faults.long_absences
        {
            for content in
                posted(packet)?.into_iter().take(Posted::decode(result)?.accepted as usize)
            {
                let id =
                    handshake(content)?.map(|handshake| hex::encode(handshake.receiver_prekey_id));
                let late = id.is_some_and(|id| {
                    network.shared.contains(&id) && logs().openings.contains_key(&id)
                });
                ensure!(
                    !late,
                    "the server took a handshake for a shared prekey that had been opened"
                );
            }
        }
        Ok(())
    }
}

fn posted(packet: &Packet) -> Result<Vec<Content>> {
    if packet.name != Post::NAME {
        return Ok(Vec::new());
    }
    let letters = Post::decode(Request::decode(packet.request.clone())?.call)?.letters.into_iter();
    letters
        .filter_map(|letter| Envelope::decode(letter.envelope).map(|e| e.content).transpose())
        .map(|c| Ok(c?))
        .collect()
}

fn handshake(content: Content) -> Result<Option<Handshake>> {
    Ok(match content {
        Content::Ciphertext(first) if !first.handshake.is_empty() => {
            Some(Handshake::decode(first.handshake)?)
        }
        _ => None,
    })
}
