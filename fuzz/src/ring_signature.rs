//! The baselines' ring signature. Only the untouched signature, key and message verify.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use kwaay_baselines::ring::{PublicKey, Trapdoor, verify};

use crate::edit::Edits;

/// Edits to the signature, to one member's key and to the message.
#[derive(Arbitrary, Debug)]
pub struct Input([Edits; 3]);

/// The signer's key, and the three samples.
static SIGNED: LazyLock<(PublicKey, [Vec<u8>; 3])> = LazyLock::new(|| {
    let (signer, other) = (Trapdoor::generate(), Trapdoor::generate());
    let signature = signer.expand().sign(other.public_key(), b"message");
    let samples = [signature, other.public_key().as_bytes().into(), b"message".into()];
    (signer.public_key().clone(), samples)
});

/// Runs one input.
pub fn run(Input(edits): Input) {
    let (signer, samples) = &*SIGNED;
    let edited: [_; 3] = std::array::from_fn(|part| edits[part].apply(&samples[part]));
    let [signature, key, message] = &edited;
    let verified = PublicKey::from_bytes(key).and_then(|other| {
        assert!(other.as_bytes() == key);
        verify([signer, &other], message, signature)
    });
    assert_eq!(verified.is_ok(), edited == *samples);
}
