/// Why a primitive refused its input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key, ciphertext or signature has the wrong size.
    #[error("{what} has {actual} bytes instead of {expected}")]
    Length {
        /// What was being read.
        what: &'static str,
        /// The only valid length.
        expected: usize,
        /// The length that was given.
        actual: usize,
    },
    /// A key has the right size but is out of range or of low order.
    #[error("{0} is not a valid key")]
    InvalidKey(&'static str),
    /// A signature does not match its message and key.
    #[error("the signature does not verify")]
    BadSignature,
    /// A ciphertext was changed, or made under another key.
    #[error("the ciphertext does not authenticate")]
    BadCiphertext,
    /// Passphrase hashing could not allocate its working memory.
    #[error("not enough memory to hash the passphrase")]
    OutOfMemory,
}

/// Refuses `bytes` unless it has exactly the `expected` length.
pub(crate) fn check_len(what: &'static str, bytes: &[u8], expected: usize) -> Result<(), Error> {
    if bytes.len() == expected {
        Ok(())
    } else {
        Err(Error::Length { what, expected, actual: bytes.len() })
    }
}

/// `bytes` as an array, if the length fits.
pub(crate) fn array<'a, const N: usize>(
    what: &'static str,
    bytes: &'a [u8],
) -> Result<&'a [u8; N], Error> {
    bytes.try_into().map_err(|_| Error::Length { what, expected: N, actual: bytes.len() })
}
