//! An attachment's chunks, under the STREAM construction of *Online Authenticated-Encryption and
//! its Nonce-Reuse Misuse-Resistance*. A chunk opens only at its own place, and the last only as such.

use aead_stream::{NewStream, StreamBE32, StreamPrimitive};
use chacha20poly1305::ChaCha20Poly1305;
use kwaay_primitives::Digest;
use kwaay_proto::chunk_count;
use sha2::{Digest as _, Sha256};

pub(crate) struct FileCipher {
    stream: StreamBE32<ChaCha20Poly1305>,
    pub chunks: u32,
}

impl FileCipher {
    /// For a file of at most `MAX_FILE` bytes, under a key that is used for no other.
    pub fn new(key: &[u8; 32], length: u64) -> Self {
        Self {
            stream: StreamBE32::new(key.into(), &Default::default()),
            chunks: chunk_count(length) as u32,
        }
    }

    /// Encrypts a chunk in place, and gives the ciphertext's digest.
    pub fn seal(&self, index: u32, chunk: &mut Vec<u8>) -> Digest {
        let sealed = self.stream.encrypt_in_place(index, index + 1 == self.chunks, &[], chunk);
        sealed.expect("a vector has room for a tag");
        Sha256::digest(chunk).into()
    }

    /// Decrypts a chunk in place, and gives the ciphertext's digest.
    pub fn open(&self, index: u32, chunk: &mut Vec<u8>) -> Option<Digest> {
        let digest = Sha256::digest(&chunk).into();
        self.stream
            .decrypt_in_place(index, index + 1 == self.chunks, &[], chunk)
            .ok()
            .map(|()| digest)
    }
}

/// What a message says of a file's chunks. Everyone who got it has the key, so tags prove nothing.
pub(crate) fn file_digest(chunks: &[Digest]) -> Digest {
    Sha256::digest(chunks.as_flattened()).into()
}
