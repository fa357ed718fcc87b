//! The work that we and the peers are given alike.

use anyhow::Result;

/// Prekeys are made this many at once, and then all used.
pub const PREKEYS: usize = 100;

/// The length of a first message's plaintext.
pub const GREETING: usize = 100;

/// A sample is the mean of this many messages. That is the period of K-Waay's ML-KEM step, which
/// the median of single messages would hide.
pub const MESSAGES: usize = 50;

/// One end of a conversation.
pub trait Ratchet: Sized {
    /// Both ends, after the first has sent one message to the second.
    fn pair() -> Result<[Self; 2]>;

    /// Encrypts, encodes, decodes and decrypts. Gives the plaintext and the message's length.
    fn pass(&mut self, to: &mut Self, plaintext: &[u8]) -> Result<(Vec<u8>, usize)>;
}
