//! Reading and writing the fixed layouts. Integers are big-endian.

use bytes::Bytes;
use kwaay_primitives::{Secret, x25519};
use zeroize::Zeroizing;

use crate::layout::Layout;
use crate::{DecodeError, Suite, Time};

/// A cursor whose errors name what is being read.
pub(crate) struct Reader<'a> {
    what: &'static str,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(what: &'static str, bytes: &'a [u8]) -> Self {
        Self { what, rest: bytes }
    }

    /// A reader past the version byte.
    pub fn versioned(layout: Layout, bytes: &'a [u8]) -> Result<Self, DecodeError> {
        Self::with_version(layout, bytes).map(|(reader, _)| reader)
    }

    /// The same, and the version that it found.
    pub fn with_version(layout: Layout, bytes: &'a [u8]) -> Result<(Self, u8), DecodeError> {
        let mut reader = Self::new(layout.what, bytes);
        match reader.u8()? {
            found if (1..=layout.version).contains(&found) => Ok((reader, found)),
            found => Err(DecodeError::Version { what: layout.what, found }),
        }
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..len).ok_or(DecodeError::Truncated(self.what))
    }

    pub fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], DecodeError> {
        let (array, rest) =
            self.rest.split_first_chunk().ok_or(DecodeError::Truncated(self.what))?;
        self.rest = rest;
        Ok(array)
    }

    pub fn secret<const N: usize>(&mut self) -> Result<Secret<N>, DecodeError> {
        self.array().map(Secret::copy_of)
    }

    pub fn u8(&mut self) -> Result<u8, DecodeError> {
        self.array().map(|&[byte]| byte)
    }

    pub fn u32(&mut self) -> Result<u32, DecodeError> {
        self.array().copied().map(u32::from_be_bytes)
    }

    pub fn time(&mut self) -> Result<Time, DecodeError> {
        self.array().copied().map(i64::from_be_bytes).map(Time::from_unix)
    }

    pub fn flag(&mut self) -> Result<bool, DecodeError> {
        match self.u8()? {
            byte @ (0 | 1) => Ok(byte == 1),
            _ => Err(DecodeError::Invalid(self.what)),
        }
    }

    /// A field behind its length.
    pub fn field(&mut self) -> Result<&'a [u8], DecodeError> {
        let len = self.u32()?;
        self.take(len as usize)
    }

    /// A value behind a flag that says whether it is there.
    pub fn optional<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Option<T>, DecodeError> {
        self.flag()?.then(|| read(self)).transpose()
    }

    pub fn suite(&mut self) -> Result<Suite, DecodeError> {
        let code = self.u8()?;
        Suite::ALL.into_iter().find(|&s| s as u8 == code).ok_or(DecodeError::UnknownSuite(code))
    }

    pub fn x25519_public(&mut self) -> Result<x25519::PublicKey, DecodeError> {
        Ok(x25519::PublicKey::from_bytes(self.take(x25519::KEY_LEN)?)?)
    }

    pub fn x25519_secret(&mut self) -> Result<x25519::SecretKey, DecodeError> {
        self.array().map(x25519::SecretKey::import)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Refuses trailing bytes.
    pub fn finish<T>(self, value: T) -> Result<T, DecodeError> {
        if self.rest.is_empty() { Ok(value) } else { Err(DecodeError::TooLong(self.what)) }
    }
}

/// The exported form of a secret. It leaves no copy behind when it grows.
pub(crate) struct Export(Zeroizing<Vec<u8>>);

impl Export {
    pub fn new(layout: Layout, suite: Suite) -> Self {
        let mut export = Self(Zeroizing::new(Vec::with_capacity(512)));
        export.put(&[layout.version, suite as u8]);
        export
    }

    pub fn put(&mut self, bytes: &[u8]) -> &mut Self {
        let needed = self.0.len() + bytes.len();
        if needed > self.0.capacity() {
            let mut larger = Zeroizing::new(Vec::with_capacity(2 * needed));
            larger.extend_from_slice(&self.0);
            self.0 = larger;
        }
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.put(&value.to_be_bytes())
    }

    pub fn time(&mut self, time: Time) -> &mut Self {
        self.put(&time.unix().to_be_bytes())
    }

    /// The counterpart of [`Reader::field`].
    pub fn field(&mut self, bytes: &[u8]) -> &mut Self {
        self.u32(bytes.len() as u32).put(bytes)
    }

    /// The counterpart of [`Reader::optional`].
    pub fn optional<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        self.put(&[value.is_some().into()]);
        match value {
            Some(value) => write(self, value),
            None => self,
        }
    }

    pub fn finish(&mut self) -> Zeroizing<Vec<u8>> {
        std::mem::take(&mut self.0)
    }
}

/// The bytes of a key that only the suites with classical keys have.
pub(crate) fn or_empty<const N: usize>(key: Option<&[u8; N]>) -> &[u8] {
    key.map_or(&[], |key| key)
}

/// Decodes protobuf framing of at most `limit` bytes.
pub(crate) fn unframe<M: prost::Message + Default>(
    what: &'static str,
    bytes: &[u8],
    limit: usize,
) -> Result<M, DecodeError> {
    // The fields share this one copy. From a slice, prost would copy each of them.
    unframe_shared(what, Bytes::copy_from_slice(&bytes[..bytes.len().min(limit + 1)]), limit)
}

/// The same without a copy: the fields are parts of `bytes`.
pub(crate) fn unframe_shared<M: prost::Message + Default>(
    what: &'static str,
    bytes: Bytes,
    limit: usize,
) -> Result<M, DecodeError> {
    if bytes.len() > limit {
        return Err(DecodeError::TooLong(what));
    }
    M::decode(bytes).map_err(|_| DecodeError::Invalid(what))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If the vector grew by itself, it would free its old buffer unwiped.
    #[test]
    fn an_export_makes_its_own_room_and_only_when_it_is_full() {
        let mut export = Export::new(crate::layout::PARTY, Suite::Hybrid);
        assert_eq!(export.put(&[7; 510]).0.capacity(), 512);
        assert_eq!(export.put(&[7; 3]).0.capacity(), 1030);
        assert_eq!(export.finish()[2..], [7; 513]);
    }
}
