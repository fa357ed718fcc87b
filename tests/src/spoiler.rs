use std::sync::Arc;

use anyhow::{Context, Result, bail};
use kwaay_client::{Token, Transport};
use kwaay_core::{
    Address, Party, PrekeyUse, Roster, SignedPrekey, SignedSenderPrekey, Suite, Time,
};
use kwaay_proto::envelope::Content;
use kwaay_proto::{
    self as proto, Call, Ciphertext, Claim, Envelope, Letter, Lookup, Post, Recipient,
};
use prost::Message;
use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};

/// An account whose handshakes pass every public check, with a split-KEM ciphertext that is noise.
/// Each one uses up a one-time prekey or spoils a batch.
pub struct Spoiler {
    transport: Arc<dyn Transport>,
    token: Token,
    party: Party,
    rng: StdRng,
    sender_prekey: SignedSenderPrekey,
}

impl Spoiler {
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
        let register = proto::Register {
            account: name.into(),
            device: Some(proto::Device { number: 1, identity }),
            batches: vec![batch.to_bytes().into()],
            ..Default::default()
        };
        let sender_prekey = party.sender_prekey(now, &mut rng).prekey().clone();
        let spoiler = Self { transport, token: rng.random(), party, rng, sender_prekey };
        spoiler.call(register).await?;
        Ok(spoiler)
    }

    /// Claims a prekey of `victim` and posts a bad handshake to it. The server may refuse either.
    pub async fn spoil(&mut self, victim: &Address, now: Time) -> Result<()> {
        let recipient = Some(self.recipient(victim).await?);
        let prekey =
            SignedPrekey::from_proto(&self.call(Claim { recipient: recipient.clone() }).await?)?;
        if self.sender_prekey.expires() <= now {
            self.sender_prekey = self.party.sender_prekey(now, &mut self.rng).prekey().clone();
        }
        let kem_ciphertext = if self.party.suite() == Suite::Hybrid { 1088 } else { 768 };
        let handshake = proto::Handshake {
            identity: self.party.peer().identity().as_bytes().to_vec().into(),
            sender_prekey: Some(self.sender_prekey.to_proto()),
            receiver_prekey_id: prekey.id().to_vec().into(),
            ciphertexts: self.noise(2 * kem_ciphertext + 72).into(),
        };
        let message = [&[1][..], &self.noise(100)].concat().into();
        let content = Content::Ciphertext(Ciphertext {
            handshake: handshake.encode_to_vec().into(),
            message,
        });
        let envelope = Envelope { version: proto::ENVELOPE_VERSION, content: Some(content) };
        let letter =
            Letter { id: self.noise(16).into(), envelope: envelope.encode_to_vec().into() };
        self.call(Post { recipient, letters: vec![letter] }).await.map(drop)
    }

    /// What a claim or a post calls `device`.
    pub async fn recipient(&self, device: &Address) -> Result<Recipient> {
        let roster = self.call(Lookup { account: device.account.to_string() }).await?;
        let roster = Roster::verify(&device.account, &roster)?;
        let identity = roster.identity(device.device).context("no such device")?;
        let fingerprint = identity.fingerprint().to_vec().into();
        Ok(Recipient { address: device.to_string(), fingerprint, statements: roster.statements() })
    }

    /// Any call, under this account's token.
    pub async fn call<C: Call>(&self, call: C) -> Result<C::Result> {
        let request = proto::Request { spent: 0, call: call.encode_to_vec().into() };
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
