use std::sync::Arc;

use anyhow::{Context, Result, bail};
use kwaay_client::{Token, Transport};
use kwaay_core::{
    Address, Party, Peer, PrekeyId, PrekeyUse, Roster, Session, SignedPrekey, SignedSenderPrekey,
    Suite, Time,
};
use kwaay_proto::envelope::Content;
use kwaay_proto::{
    self as proto, Call, Ciphertext, Claim, Envelope, Letter, Lookup, Post, Recipient,
};
use prost::Message;
use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};

/// An account that speaks the protocol by hand, with no store, and need not follow its rules.
pub struct Puppet {
    transport: Arc<dyn Transport>,
    token: Token,
    party: Party,
    rng: StdRng,
    sender_prekey: SignedSenderPrekey,
}

impl Puppet {
    /// Registers `name`.
    pub async fn register(
        transport: Arc<dyn Transport>,
        name: &str,
        suite: Suite,
        now: Time,
        seed: u64,
    ) -> Result<Self> {
        let mut rng = StdRng::seed_from_u64(seed);
        let party = Party::generate(suite, format!("{name}/1"), &mut rng)?;
        let (_, batch) = party.receiver_prekeys(PrekeyUse::Shared, 1, now, &mut rng);
        let identity = party.peer().identity().as_bytes().to_vec().into();
        let token = rng.random();
        let register = proto::Register {
            account: name.into(),
            device: Some(proto::Device { number: 1, identity }),
            batches: vec![batch.to_bytes().into()],
            proof: party.sign_registration(&proto::token_hash(&token)).into(),
            ..Default::default()
        };
        let sender_prekey = party.sender_prekey(now, &mut rng).prekey().clone();
        let spoiler = Self { transport, token, party, rng, sender_prekey };
        spoiler.call(register).await?;
        Ok(spoiler)
    }

    /// Uses up a one-time prekey of `victim` or spoils a batch, with a handshake that passes every
    /// public check and whose ciphertexts are noise. Gives the prekey's id, unless the server refuses.
    pub async fn spoil(&mut self, victim: &Address, now: Time) -> Result<PrekeyId> {
        let (_, recipient) = self.look_up(victim).await?;
        let prekey = self.claim(&recipient).await?;
        self.spoil_prekey(recipient, prekey.id(), now).await.map(|()| *prekey.id())
    }

    /// The same for a prekey that it has not claimed.
    pub async fn spoil_prekey(
        &mut self,
        recipient: Recipient,
        prekey: &PrekeyId,
        now: Time,
    ) -> Result<()> {
        if self.sender_prekey.expires() <= now {
            self.sender_prekey = self.party.sender_prekey(now, &mut self.rng).prekey().clone();
        }
        let kem_ciphertext = match self.party.suite() {
            Suite::Pq512 | Suite::Pq512Falcon => 768,
            _ => 1088,
        };
        let handshake = proto::Handshake {
            identity: self.party.peer().identity().as_bytes().to_vec().into(),
            sender_prekey: Some(self.sender_prekey.to_proto()),
            receiver_prekey_id: prekey.to_vec().into(),
            ciphertexts: self.noise(2 * kem_ciphertext + 72).into(),
        };
        let message = [&[1][..], &self.noise(100)].concat();
        self.post(recipient, handshake.encode_to_vec(), message).await
    }

    /// Starts an honest session with `device`, and posts `text` as its first message.
    pub async fn greet(&mut self, device: &Address, text: &str, now: Time) -> Result<Session> {
        let (peer, recipient) = self.look_up(device).await?;
        let prekey = self.claim(&recipient).await?.verify(&peer, now)?;
        let (key, handshake) =
            self.party.send(self.party.sender_prekey(now, &mut self.rng), &prekey)?;
        let mut session = Session::new(key);
        let message = self.encrypt(&mut session, device, text, now)?;
        self.post(recipient, handshake.to_bytes(), message).await?;
        Ok(session)
    }

    /// The next message of `session`. Its id is its text.
    pub fn encrypt(
        &mut self,
        session: &mut Session,
        to: &Address,
        text: &str,
        now: Time,
    ) -> Result<Vec<u8>> {
        let (id, to, body) = (text.into(), to.account.to_string(), text.to_owned().into());
        let content = Some(proto::payload::Content::Text(proto::Text {
            id,
            sent_at: now.unix(),
            to,
            body,
            ..Default::default()
        }));
        Ok(session.encrypt(
            &proto::Payload { content, ..Default::default() }.encode_to_vec(),
            now,
            &mut self.rng,
        )?)
    }

    /// Posts a ratchet message, behind a handshake unless that is empty.
    pub async fn post(
        &mut self,
        to: Recipient,
        handshake: Vec<u8>,
        message: Vec<u8>,
    ) -> Result<()> {
        self.post_all(to, vec![(handshake, message)]).await
    }

    /// Posts many such pairs in one call.
    pub async fn post_all(&mut self, to: Recipient, pairs: Vec<(Vec<u8>, Vec<u8>)>) -> Result<()> {
        let letter = |(handshake, message): (Vec<u8>, Vec<u8>)| {
            let content = Content::Ciphertext(Ciphertext {
                handshake: handshake.into(),
                message: message.into(),
            });
            let envelope = Envelope { version: proto::ENVELOPE_VERSION, content: Some(content) };
            Letter {
                id: self.noise(16).into(),
                envelope: envelope.encode_to_vec().into(),
                ..Default::default()
            }
        };
        let letters = pairs.into_iter().map(letter).collect();
        self.call(Post { recipient: Some(to), letters, ..Default::default() }).await.map(drop)
    }

    /// Claims a prekey.
    pub async fn claim(&self, of: &Recipient) -> Result<SignedPrekey> {
        Ok(SignedPrekey::from_proto(&self.call(Claim { recipient: Some(of.clone()) }).await?)?)
    }

    /// What the handshake calls `device`, and what a claim or a post does.
    pub async fn look_up(&self, device: &Address) -> Result<(Peer, Recipient)> {
        let roster =
            self.call(Lookup { account: device.account.to_string(), ..Default::default() }).await?;
        let roster = Roster::verify(&device.account, &roster)?;
        let peer = roster.peer(device.device).context("no such device")?;
        let fingerprint = peer.identity().fingerprint().to_vec().into();
        Ok((
            peer,
            Recipient { address: device.to_string(), fingerprint, statements: roster.statements() },
        ))
    }

    /// Any call, under this account's token.
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Result> {
        let request =
            proto::Request { spent: 0, call: call.encode_to_vec().into(), ..Default::default() };
        let answer =
            self.transport.call(C::NAME, &self.token, request.encode_to_vec().into()).await?;
        if let Some(refusal) = answer.refusal {
            bail!("{}: {}", refusal.code().as_str_name(), refusal.message);
        }
        Ok(C::Result::decode(answer.result)?)
    }

    fn noise(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.rng.fill_bytes(&mut bytes);
        bytes
    }
}
