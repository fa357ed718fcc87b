//! Matrix's Olm, from vodozemac. Matrix signs one-time keys outside the library, so that is not
//! counted.

use anyhow::{Context, Result, ensure};
use vodozemac::Curve25519PublicKey;
use vodozemac::olm::{Account, OlmMessage, PreKeyMessage, Session, SessionConfig};

use crate::measure::Samples;
use crate::workload::{GREETING, PREKEYS, Ratchet};

pub const SUBJECT: &str = "vodozemac";

/// One round of `compare`.
pub fn handshakes(samples: &mut Samples) -> Result<()> {
    let alice = samples.time("identity", Account::new);
    let mut bob = samples.time("identity", Account::new);
    let (prekeys, prekey_micros) =
        samples.time_each("receiver_prekey", PREKEYS, || bob.generate_one_time_keys(PREKEYS));
    samples.micros("sender_prekey", 0.0);
    bob.mark_keys_as_published();
    let identity = bob.curve25519_key().to_bytes();
    for prekey in prekeys.created.iter().map(Curve25519PublicKey::to_bytes) {
        let greeting: [u8; GREETING] = rand::random();
        let (sent, send) =
            samples.time_each("send", 1, || send(&alice, identity, prekey, &greeting));
        let (_, message) = sent?;
        let (received, receive) =
            samples.time_each("receive", 1, || receive(&mut bob, &alice, &message));
        ensure!(received?.1 == greeting, "the first message changed on its way");
        samples.micros("total", prekey_micros + send + receive);
        samples.micros("first_message", send + receive);
        samples.micros("prekeys_and_first_message", prekey_micros + send + receive);
        samples.bytes("identity_bytes", identity.len() + bob.ed25519_key().as_bytes().len());
        samples.bytes("prekey_bytes", prekey.len());
        samples.bytes("first_message_bytes", message.len());
        samples.bytes("wire_bytes", identity.len() + prekey.len() + message.len());
    }
    Ok(())
}

fn send(from: &Account, to: [u8; 32], prekey: [u8; 32], text: &[u8]) -> Result<(Session, Vec<u8>)> {
    let config = SessionConfig::version_1();
    let mut session = from.create_outbound_session(config, to.into(), prekey.into())?;
    let (_, message) = session.encrypt(text)?.to_parts();
    Ok((session, message))
}

fn receive(to: &mut Account, from: &Account, message: &[u8]) -> Result<(Session, Vec<u8>)> {
    let (config, message) = (SessionConfig::version_1(), PreKeyMessage::from_bytes(message)?);
    let inbound = to.create_inbound_session(config, from.curve25519_key(), &message)?;
    Ok((inbound.session, inbound.plaintext))
}

impl Ratchet for Session {
    fn pair() -> Result<[Self; 2]> {
        let (alice, mut bob) = (Account::new(), Account::new());
        let prekey = bob.generate_one_time_keys(1).created.pop().context("no one-time key")?;
        let (outbound, message) =
            send(&alice, bob.curve25519_key().to_bytes(), prekey.to_bytes(), b"")?;
        Ok([outbound, receive(&mut bob, &alice, &message)?.0])
    }

    fn pass(&mut self, to: &mut Self, plaintext: &[u8]) -> Result<(Vec<u8>, usize)> {
        let (kind, message) = self.encrypt(plaintext)?.to_parts();
        Ok((to.decrypt(&OlmMessage::from_parts(kind, &message)?)?, message.len()))
    }
}
