//! Real keys, and the calls that a device makes with them.

use std::collections::HashSet;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use bytes::Bytes;
use kwaay_core::{Party, PrekeyId, PrekeyUse, SignedPrekey, Suite, Time, VerifiedPrekey};
use kwaay_proto::envelope::Content;
use kwaay_proto::{
    self as proto, Call, Ciphertext, ENVELOPE_VERSION, Envelope, Letter, Post, Recipient, Register,
};
use prost::Message;

use super::http::Prepared;

/// The one device of an account. It keeps no prekey's secret, since it reads no message.
pub struct Device {
    account: String,
    party: Party,
    token: [u8; 32],
    /// Its one-time prekeys that the server has yet to hand out.
    unclaimed: HashSet<PrekeyId>,
}

impl Device {
    pub fn new(number: usize) -> Result<Self> {
        // Scattered, as real names are: neighbours in time are not neighbours in an index.
        let account = format!("{:08x}.{number}", rand::random::<u32>());
        let party = Party::generate(Suite::Hybrid, format!("{account}/1"), &mut rand::rng())?;
        Ok(Self { account, party, token: rand::random(), unclaimed: HashSet::new() })
    }

    pub fn call<C: Call>(&self, call: C) -> Prepared<C> {
        Prepared::new(&self.token, &call)
    }

    pub fn register(&self, batches: Vec<Bytes>) -> Prepared<Register> {
        let identity = self.party.peer().identity().as_bytes().to_vec().into();
        let device = Some(proto::Device { number: 1, identity });
        let proof = self.party.sign_registration(&proto::token_hash(&self.token)).into();
        let account = self.account.clone();
        self.call(Register { account, device, batches, proof, ..Default::default() })
    }

    pub fn receiver_prekeys(&mut self, usage: PrekeyUse, count: usize) -> Bytes {
        let (_, batch) = self.party.receiver_prekeys(usage, count, now(), &mut rand::rng());
        if usage == PrekeyUse::OneTime {
            self.unclaimed.extend(batch.prekeys().map(|(id, _)| id));
        }
        batch.to_bytes().into()
    }

    pub fn sender_prekeys(&self, count: usize) -> Bytes {
        self.party.sender_prekeys(count, now(), &mut rand::rng()).1.to_bytes().into()
    }

    pub fn recipient(&self) -> Option<Recipient> {
        let fingerprint = self.party.peer().identity().fingerprint().to_vec().into();
        Some(Recipient { address: format!("{}/1", self.account), fingerprint, statements: 0 })
    }

    /// Checks that a claim gave one of this device's one-time prekeys, and one that no other got.
    pub fn check_claimed(&mut self, prekey: &proto::Prekey) -> Result<VerifiedPrekey> {
        let prekey = SignedPrekey::from_proto(prekey)?;
        ensure!(self.unclaimed.remove(prekey.id()), "a claim got no fresh one-time prekey");
        Ok(prekey.verify(self.party.peer(), now())?)
    }

    /// A first message on `prekey`.
    pub fn greeting(&self, prekey: &VerifiedPrekey) -> Result<Letter> {
        let secret = self.party.sender_prekey(now(), &mut rand::rng());
        Ok(letter(self.party.send(secret, prekey)?.1.to_bytes().into()))
    }

    pub fn post(&self, to: &Self, letter: &Letter) -> Prepared<Post> {
        self.call(Post {
            recipient: to.recipient(),
            letters: vec![letter.clone()],
            ..Default::default()
        })
    }
}

/// An envelope with a handshake or none. To the server, a short message is 200 random bytes.
pub fn letter(handshake: Bytes) -> Letter {
    let message = rand::random::<[u8; 200]>().to_vec().into();
    let content = Some(Content::Ciphertext(Ciphertext { handshake, message }));
    let envelope = Envelope { version: ENVELOPE_VERSION, content }.encode_to_vec().into();
    Letter { id: rand::random::<[u8; 16]>().to_vec().into(), envelope, ..Default::default() }
}

fn now() -> Time {
    SystemTime::now().into()
}

#[cfg(test)]
mod tests {
    use kwaay_core::PrekeyBatch;

    use super::*;

    #[test]
    fn only_a_fresh_one_time_prekey_counts_as_a_claim() {
        let mut device = Device::new(0).unwrap();
        let [one_time, shared] = [PrekeyUse::OneTime, PrekeyUse::Shared].map(|usage| {
            let batch = PrekeyBatch::from_bytes(&device.receiver_prekeys(usage, 1)).unwrap();
            batch.prekeys().next().unwrap().1
        });
        let passed = [&shared, &one_time, &one_time].map(|key| device.check_claimed(key).is_ok());
        assert_eq!(passed, [false, true, false]);
    }
}
