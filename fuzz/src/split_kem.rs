//! Split-KEM keys, ciphertexts and secrets. A key decodes exactly if it is reduced, every kernel
//! treats it alike, and only the untouched exchange is accepted.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use frodokex_plus::{
    Ciphertext, Kernel, PUBLIC_KEY_LEN, ReceiverPublic, ReceiverSecret, SenderPublic, SenderSecret,
};

use crate::edit::Edits;

/// The part of an exchange to edit, and how.
#[derive(Arbitrary, Debug)]
pub struct Input(Part, Edits);

#[derive(Arbitrary, Debug)]
enum Part {
    SenderKey,
    ReceiverKey,
    Ciphertext,
    SenderSecret,
    ReceiverSecret,
}

struct Exchange {
    receiver: (ReceiverSecret, ReceiverPublic),
    sender: (SenderSecret, SenderPublic),
}

static EXCHANGE: LazyLock<Exchange> = LazyLock::new(|| Exchange {
    receiver: ReceiverSecret::from_seeds(&[[1; 32]]).remove(0),
    sender: SenderSecret::from_seeds(&[[2; 32]]).remove(0),
});

static CIPHERTEXT: LazyLock<Ciphertext> =
    LazyLock::new(|| encapsulate(Kernel::best(), &EXCHANGE.receiver.1));

/// Runs one input.
pub fn run(Input(part, edits): Input) {
    let Exchange { receiver, sender } = &*EXCHANGE;
    match part {
        Part::SenderKey => {
            let bytes = edits.apply(sender.1.as_bytes());
            let key = SenderPublic::from_bytes(&bytes).ok();
            assert!(key.as_ref().map(SenderPublic::as_bytes) == reduced(&bytes));
            key.inspect(|key| open(key, &CIPHERTEXT));
        }
        Part::ReceiverKey => {
            let bytes = edits.apply(receiver.1.as_bytes());
            let key = ReceiverPublic::from_bytes(&bytes).ok();
            assert!(key.as_ref().map(ReceiverPublic::as_bytes) == reduced(&bytes));
            if let Some(key) = key {
                let on_each = Kernel::available().into_iter().map(|k| encapsulate(k, &key));
                assert!(on_each.collect::<Vec<_>>().is_sorted_by(|one, next| one == next));
            }
        }
        Part::Ciphertext => {
            let bytes = edits.apply(CIPHERTEXT.as_bytes());
            if let Ok(ciphertext) = Ciphertext::from_bytes(&bytes) {
                assert_eq!(ciphertext.as_bytes()[..], bytes);
                open(&sender.1, &ciphertext);
            }
        }
        Part::SenderSecret => {
            let bytes = edits.apply(&*sender.0.export());
            assert!(SenderSecret::import(&bytes).map_or(true, |key| key.export()[..] == bytes));
        }
        Part::ReceiverSecret => {
            let bytes = edits.apply(&*receiver.0.export());
            assert!(ReceiverSecret::import(&bytes).map_or(true, |key| key.export()[..] == bytes));
        }
    }
}

fn encapsulate(kernel: Kernel, receiver: &ReceiverPublic) -> Ciphertext {
    let secret = SenderSecret::import(&*EXCHANGE.sender.0.export()).unwrap();
    secret.with_kernel(kernel).encapsulate(receiver).1
}

/// Opens the entry in one batch with the honest one.
fn open(sender: &SenderPublic, ciphertext: &Ciphertext) {
    let entries = [(sender, ciphertext), (&EXCHANGE.sender.1, &*CIPHERTEXT)];
    let secret = ReceiverSecret::import(&*EXCHANGE.receiver.0.export()).unwrap();
    assert_eq!(secret.decapsulate_batch(&entries).is_ok(), entries[0] == entries[1]);
}

/// `bytes`, if the specification takes them for a public key.
fn reduced(bytes: &[u8]) -> Option<&[u8]> {
    let is_reduced = |row: &[u8]| {
        let row = row.iter().rev().fold(0, |row, &byte| row << 8 | u128::from(byte));
        (0..8).all(|column| row >> (15 * column) & 0x7fff < 31751)
    };
    (bytes.len() == PUBLIC_KEY_LEN && bytes.chunks(15).all(is_reduced)).then_some(bytes)
}
