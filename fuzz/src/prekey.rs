//! What a device publishes: identities, prekeys, batches, rosters and names. What decodes encodes
//! back, and nothing verifies but what was signed.

use arbitrary::Arbitrary;
use kwaay_core::{
    Address, Identity, LinkCode, PrekeyBatch, Roster, SignedPrekey, SignedSenderPrekey, Verdict,
};
use kwaay_proto as proto;
use kwaay_tests::START;
use prost::Message;

use crate::edit::Edits;
use crate::samples::{Transcript, history, reframed};

/// A suite, a kind of sample and its edits.
#[derive(Arbitrary, Debug)]
pub struct Input(u8, Kind, Edits);

#[derive(Arbitrary, Debug)]
enum Kind {
    ReceiverPrekey,
    SenderPrekey,
    ReceiverBatch,
    SenderBatch,
    Identity,
    Roster,
    Address,
    LinkCode,
}

/// Runs one input.
pub fn run(Input(suite, kind, edits): Input) {
    let transcript = Transcript::pick(suite);
    let (alice, bob) = (transcript.alice.peer(), transcript.bob.peer());
    let batch = |name, owner| {
        signed::<proto::PrekeyBatch>(transcript.file(name), &edits, |bytes| {
            let batch = PrekeyBatch::from_bytes(bytes).ok()?;
            Some((batch.to_bytes(), batch.verify(owner, START).is_ok()))
        });
    };
    match kind {
        Kind::ReceiverPrekey => {
            signed::<proto::Prekey>(transcript.file("receiver.prekey"), &edits, |bytes| {
                let prekey = SignedPrekey::from_bytes(bytes).ok()?;
                Some((prekey.to_bytes(), prekey.verify(bob, START).is_ok()))
            });
        }
        Kind::SenderPrekey => {
            let handshake = proto::Handshake::decode(transcript.file("handshake")).unwrap();
            let sample = handshake.sender_prekey.unwrap().encode_to_vec();
            signed::<proto::Prekey>(&sample, &edits, |bytes| {
                let prekey = SignedSenderPrekey::from_bytes(bytes).ok()?;
                Some((prekey.to_bytes(), prekey.verify(alice, START).is_ok()))
            });
        }
        Kind::ReceiverBatch => batch("receiver.batch", bob),
        Kind::SenderBatch => batch("sender.batch", alice),
        Kind::Identity => {
            let bytes = edits.apply(bob.identity().as_bytes());
            assert!(Identity::from_bytes(&bytes).map_or(true, |read| read.as_bytes() == bytes));
        }
        Kind::Roster => roster(transcript.file("bob.roster"), &edits),
        Kind::Address => typed::<Address>(bob.address(), &edits),
        Kind::LinkCode => {
            typed::<LinkCode>(LinkCode::of(bob.identity()).to_string().as_bytes(), &edits);
        }
    }
}

/// `read` decodes, and gives the encoding and whether it verifies.
fn signed<M: Message + Default>(
    sample: &[u8],
    edits: &Edits,
    read: impl Fn(&[u8]) -> Option<(Vec<u8>, bool)>,
) {
    let bytes = edits.apply(sample);
    match read(&bytes) {
        Some((encoded, verifies)) => {
            assert!(encoded == reframed::<M>(&bytes));
            assert_eq!(verifies, encoded == sample);
        }
        None => assert!(bytes != sample),
    }
}

fn roster(sample: &[u8], edits: &Edits) {
    let Ok(offered) = proto::Roster::decode(&edits.apply(sample)[..]) else { return };
    let pinned = Roster::import(&"bob".parse().unwrap(), sample).unwrap();
    if let Ok(roster) = Roster::verify(pinned.account(), &offered) {
        assert!(*roster.as_proto() == history(&offered));
        assert!(pinned.as_proto().statements.starts_with(&offered.statements));
        assert!(offered.statements.is_empty() || offered.first == pinned.as_proto().first);
    }
    match pinned.reconcile(&offered) {
        Ok(Verdict::Trusted(roster)) => assert!(roster.export() == sample),
        Ok(Verdict::Changed(roster)) => assert_ne!(roster.code(), pinned.code()),
        Err(_) => assert!(history(&offered) != *pinned.as_proto()),
    }
}

/// Text that parses is shown in a form that parses to the same.
fn typed<T: std::str::FromStr + ToString + PartialEq>(sample: &[u8], edits: &Edits) {
    if let Ok(value) = String::from_utf8_lossy(&edits.apply(sample)).parse::<T>() {
        assert!(value.to_string().parse().ok() == Some(value));
    }
}
