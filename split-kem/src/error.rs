use crate::MAX_BATCH;

/// Why some bytes are not a key or a ciphertext.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The input is cut short or has trailing bytes.
    #[error("expected {expected} bytes, found {found}")]
    Length {
        /// The only valid length.
        expected: usize,
        /// The length of the input.
        found: usize,
    },
    /// A public key holds a coefficient that is not reduced.
    #[error("the public key has a coefficient that is not below the modulus")]
    Coefficient,
    /// An exported secret is of the other side or another scheme, or of an unknown version.
    #[error(
        "the secret key has format {found:#04x}, not {expected:#04x}: \
         it is of the other side, or of another scheme or version"
    )]
    Format {
        /// The format byte of this side and version.
        expected: u8,
        /// The first byte of the input.
        found: u8,
    },
}

/// A batch gave no key, and its receiver secret is spent.
///
/// It does not say which entry failed, as that would tell about the secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the batch has an invalid ciphertext or over {MAX_BATCH} entries; \
     its senders must start again with new keys"
)]
pub struct BatchAborted;

pub(crate) fn exactly<const LEN: usize>(bytes: &[u8]) -> Result<&[u8; LEN], DecodeError> {
    bytes.try_into().map_err(|_| DecodeError::Length { expected: LEN, found: bytes.len() })
}

pub(crate) fn check_len(bytes: &[u8], expected: usize) -> Result<(), DecodeError> {
    match bytes.len() {
        found if found == expected => Ok(()),
        found => Err(DecodeError::Length { expected, found }),
    }
}
