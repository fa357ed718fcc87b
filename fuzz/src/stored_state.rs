//! Exported secrets and KEMTLS's files. What is read is written back the same, and can be used.
//!
//! An edited session also stands for a peer who has the keys and breaks the ratchet's rules.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use kwaay_core::{
    Handshake, Party, ReceiverPrekeySecret, Roster, SenderPrekeySecret, Session, SignedPrekey,
};
use kwaay_kemtls::{Authority, Certificate, Credentials, Roots};
use kwaay_tests::START;
use prost::Message;

use crate::edit::Edits;
use crate::kemtls::FILES;
use crate::samples::{MESSAGES, SESSIONS, Transcript, fixtures, history, pick, rng};

/// A suite, a kind of sample and its edits.
#[derive(Arbitrary, Debug)]
pub struct Input(u8, Kind, Edits);

#[derive(Arbitrary, Debug)]
enum Kind {
    Session(u8),
    Party,
    ReceiverSecret,
    SenderSecret,
    Roster,
    Certificate,
    Credentials,
    Authority,
}

/// Runs one input.
pub fn run(Input(suite, kind, edits): Input) {
    let transcript = Transcript::pick(suite);
    let edited = |name| edits.apply(transcript.file(name));
    let edited_text =
        |text: &str| String::from_utf8_lossy(&edits.apply(text.as_bytes())).into_owned();
    // Each gives up where its input is refused.
    let _: Option<()> = match kind {
        Kind::Session(which) => session(transcript, &edited(*pick(&SESSIONS, which))),
        Kind::Party => party(&edited("bob.party")),
        Kind::ReceiverSecret => receiver_secret(transcript, &edited("receiver.secret")),
        Kind::SenderSecret => sender_secret(transcript, &edited("sender.secret")),
        Kind::Roster => roster(&edited("bob.roster")),
        Kind::Certificate => certificate(&edits.apply(FILES.server.certificate().as_bytes())),
        Kind::Credentials => credentials(&edited_text(&FILES.client.to_pem())),
        Kind::Authority => {
            static BOTH: LazyLock<String> = LazyLock::new(|| {
                ["authority.pem", "authority.key"]
                    .map(|name| fixtures("kemtls").text(name))
                    .concat()
            });
            authority(&edited_text(&BOTH))
        }
    };
}

fn session(transcript: &Transcript, bytes: &[u8]) -> Option<()> {
    let mut session = Session::import(bytes).ok()?;
    // An older version is written as the newest.
    let written = session.export();
    assert!(*written == bytes || written[0] > bytes[0]);
    let mut peers = SESSIONS.map(|name| transcript.session(name));
    for heard in MESSAGES {
        if let Ok(message) = session.encrypt(b"text", START, &mut rng()) {
            let mut read = peers.iter_mut().filter_map(|peer| peer.decrypt(&message).ok());
            assert!(read.all(|plaintext| plaintext == b"text"));
        }
        assert!(session.decrypt(transcript.file(heard)).map_or(true, |p| p == heard.as_bytes()));
    }
    for session in peers.iter().chain([&session]) {
        Session::import(&session.export()).unwrap();
    }
    Some(())
}

fn party(bytes: &[u8]) -> Option<()> {
    let party = Party::import(bytes).ok()?;
    assert!(*party.export() == bytes);
    let identity = party.peer().identity();
    let mut roster = Roster::new("bob/1".parse().unwrap(), identity.clone());
    let link = roster.sign(&party, 2, Some(identity)).ok()?;
    assert_eq!(roster.append(&link), Ok(()), "it signs what nobody accepts");
    Some(())
}

fn receiver_secret(transcript: &Transcript, bytes: &[u8]) -> Option<()> {
    let secret = ReceiverPrekeySecret::import(bytes).ok()?;
    assert!(*secret.export() == bytes);
    let handshake = Handshake::from_bytes(transcript.file("handshake")).unwrap();
    transcript.bob.receive(secret, handshake.verify(b"alice/1", START).unwrap()).map(drop).ok()
}

fn sender_secret(transcript: &Transcript, bytes: &[u8]) -> Option<()> {
    let secret = SenderPrekeySecret::import(bytes).ok()?;
    // Its prekey is framed, so the bytes may differ once.
    let written = secret.export();
    assert!(SenderPrekeySecret::import(&written).unwrap().export() == written);
    let prekey = SignedPrekey::from_bytes(transcript.file("receiver.prekey")).unwrap();
    let prekey = prekey.verify(transcript.bob.peer(), START).unwrap();
    transcript.alice.send(secret, &prekey).map(drop).ok()
}

fn roster(bytes: &[u8]) -> Option<()> {
    let roster = Roster::import(&"bob".parse().unwrap(), bytes).ok()?;
    assert!(roster.export() == history(&Message::decode(bytes).unwrap()).encode_to_vec());
    assert!(roster.devices().count() > 0);
    Some(())
}

fn certificate(bytes: &[u8]) -> Option<()> {
    let certificate = Certificate::from_bytes(bytes).ok()?;
    assert!(Certificate::from_pem(&certificate.to_pem()).unwrap().as_bytes() == bytes);
    Some(())
}

fn credentials(text: &str) -> Option<()> {
    let written = Credentials::from_one_pem(text).ok()?.to_pem();
    assert!(Credentials::from_one_pem(&written).unwrap().to_pem() == written);
    Some(())
}

fn authority(text: &str) -> Option<()> {
    Roots::from_pem(text).ok()?;
    let written = Authority::from_pem(text, text).ok()?.certificate_pem();
    Roots::from_pem(&written).unwrap();
    Some(())
}
