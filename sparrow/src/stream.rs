use aes::Aes256Enc;
use ctr::cipher::{KeyIvInit, StreamCipher, StreamCipherSeek};
use kwaay_split_kem::Xof;
use kwaay_split_kem::wipe::Wiped;

use crate::params::DOMAIN;

/// AES-256 in counter mode, under a hash of a label and the input.
///
/// The key is secret, and moving the cipher would leave copies of its schedule. So a stream must
/// stay on the stack within one call of the scheme, after which the stack is wiped.
pub(crate) struct Stream(ctr::Ctr128BE<Aes256Enc>);

impl Stream {
    pub(crate) fn new(label: &str, input: &[&[u8]]) -> Self {
        let key = Xof::new(DOMAIN, label, input).take::<32>();
        Self(ctr::Ctr128BE::new((&*key).into(), &[0; 16].into()))
    }

    /// The next `LEN` bytes.
    pub(crate) fn take<const LEN: usize>(&mut self) -> Wiped<[u8; LEN]> {
        let mut bytes = Wiped::<[u8; LEN]>::blank();
        self.0.write_keystream(&mut *bytes);
        bytes
    }

    /// Goes on from this byte of the stream.
    pub(crate) fn seek(&mut self, position: usize) {
        self.0.seek(position);
    }
}
