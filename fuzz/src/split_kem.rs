//! Keys, ciphertexts and secrets of both split-KEMs. A key decodes exactly if it is reduced, every
//! kernel treats it alike, and only the untouched exchange is accepted.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use frodokex_plus::FrodoKexPlus;
use kwaay_sparrow::Sparrow;
use kwaay_split_kem::{
    Ciphertext, ReceiverPublic, ReceiverSecret, Scheme, SenderPublic, SenderSecret,
};

use crate::edit::Edits;

/// Whether it is the compact split-KEM, the part of an exchange to edit, and how.
#[derive(Arbitrary, Debug)]
pub struct Input(bool, Part, Edits);

#[derive(Arbitrary, Debug)]
enum Part {
    SenderKey,
    ReceiverKey,
    Ciphertext,
    SenderSecret,
    ReceiverSecret,
}

/// Runs one input.
pub fn run(Input(compact, part, edits): Input) {
    static FRODOKEX: LazyLock<Exchange<FrodoKexPlus>> = LazyLock::new(|| Exchange::new(31_751, 15));
    static SPARROW: LazyLock<Exchange<Sparrow>> = LazyLock::new(|| Exchange::new(261_761, 18));
    if compact { SPARROW.edit(part, &edits) } else { FRODOKEX.edit(part, &edits) }
}

struct Exchange<S: Scheme> {
    q: u32,
    bits: usize,
    receiver: (ReceiverSecret<S>, ReceiverPublic<S>),
    sender: (SenderSecret<S>, SenderPublic<S>),
    ciphertext: Ciphertext,
}

impl<S: Scheme> Exchange<S> {
    fn new(q: u32, bits: usize) -> Self {
        let receiver = ReceiverSecret::from_seeds(&[[1; 32]]).remove(0);
        let sender = || SenderSecret::from_seeds(&[[2; 32]]).remove(0);
        let (_, ciphertext) = sender().0.encapsulate(&receiver.1);
        Self { q, bits, receiver, sender: sender(), ciphertext }
    }

    fn edit(&self, part: Part, edits: &Edits) {
        match part {
            Part::SenderKey => {
                let bytes = edits.apply(self.sender.1.as_bytes());
                let key = SenderPublic::from_bytes(&bytes).ok();
                assert!(key.as_ref().map(SenderPublic::as_bytes) == self.reduced(&bytes));
                key.inspect(|key| self.open(key, &self.ciphertext));
            }
            Part::ReceiverKey => {
                let bytes = edits.apply(self.receiver.1.as_bytes());
                let key = ReceiverPublic::from_bytes(&bytes).ok();
                assert!(key.as_ref().map(ReceiverPublic::as_bytes) == self.reduced(&bytes));
                if let Some(key) = key {
                    let on_each = S::kernels().into_iter().map(|on| self.encapsulate(on, &key));
                    assert!(on_each.collect::<Vec<_>>().is_sorted_by(|one, next| one == next));
                }
            }
            Part::Ciphertext => {
                let bytes = edits.apply(self.ciphertext.as_bytes());
                if let Ok(ciphertext) = Ciphertext::from_bytes(&bytes) {
                    assert_eq!(ciphertext.as_bytes()[..], bytes);
                    self.open(&self.sender.1, &ciphertext);
                }
            }
            Part::SenderSecret => {
                let bytes = edits.apply(&*self.sender.0.export());
                let key = SenderSecret::<S>::import(&bytes);
                assert!(key.map_or(true, |key| key.export()[..] == bytes));
            }
            Part::ReceiverSecret => {
                let bytes = edits.apply(&*self.receiver.0.export());
                let key = ReceiverSecret::<S>::import(&bytes);
                assert!(key.map_or(true, |key| key.export()[..] == bytes));
            }
        }
    }

    fn encapsulate(&self, kernel: S::Kernel, receiver: &ReceiverPublic<S>) -> Ciphertext {
        let secret = SenderSecret::import(&*self.sender.0.export()).unwrap();
        secret.with_kernel(kernel).encapsulate(receiver).1
    }

    /// Opens the entry in one batch with the honest one.
    fn open(&self, sender: &SenderPublic<S>, ciphertext: &Ciphertext) {
        let entries = [(sender, ciphertext), (&self.sender.1, &self.ciphertext)];
        let secret = ReceiverSecret::import(&*self.receiver.0.export()).unwrap();
        assert_eq!(secret.decapsulate_batch(&entries).is_ok(), entries[0] == entries[1]);
    }

    /// `bytes`, if the specification takes them for a public key.
    fn reduced<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let is_reduced = |bit: usize| {
            let word = bytes[bit / 8..].iter().take(4).rev();
            let word = word.fold(0, |word, &byte| word << 8 | u32::from(byte));
            word >> (bit % 8) & ((1 << self.bits) - 1) < self.q
        };
        let mut starts = (0..8 * bytes.len()).step_by(self.bits);
        (bytes.len() == S::PUBLIC_KEY_LEN && starts.all(is_reduced)).then_some(bytes)
    }
}
