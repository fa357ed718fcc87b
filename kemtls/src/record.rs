//! The record layer of RFC 8446, section 5, with ChaCha20-Poly1305.

use kwaay_primitives::Secret;
use kwaay_primitives::aead::{self, NONCE_LEN, TAG_LEN};

use crate::{Error, TrafficSecret};

pub(crate) const ALERT: u8 = 21;
pub(crate) const HANDSHAKE: u8 = 22;
pub(crate) const APPLICATION_DATA: u8 = 23;

/// The most content in one record.
pub(crate) const MAX_CONTENT_LEN: usize = 1 << 14;

const MAX_SEALED_LEN: usize = MAX_CONTENT_LEN + 256;
const HEADER_LEN: usize = 5;
const LEGACY_VERSION: [u8; 2] = [3, 3];

/// What sealing adds without padding: the content type and the tag.
const OVERHEAD: usize = 1 + TAG_LEN;

/// Turns content into records.
#[derive(Default)]
pub(crate) struct Writer {
    key: Option<Key>,
    pub bytes: Vec<u8>,
}

impl Writer {
    pub fn set_key(&mut self, secret: TrafficSecret) {
        self.key = Some(Key::new(secret));
    }

    pub fn update_key(&mut self) {
        self.key = self.key.as_ref().map(Key::updated);
    }

    pub fn write(&mut self, kind: u8, content: &[u8]) {
        // Room for a short flight, so that it is not copied as it grows.
        self.bytes.reserve(content.len() + 256);
        for fragment in content.chunks(MAX_CONTENT_LEN) {
            let Some(key) = &mut self.key else {
                self.bytes.extend_from_slice(&header(kind, fragment.len()));
                self.bytes.extend_from_slice(fragment);
                continue;
            };
            let header = header(APPLICATION_DATA, fragment.len() + OVERHEAD);
            self.bytes.extend_from_slice(&header);
            let nonce = key.next_nonce();
            aead::seal(&key.key, &nonce, &header, &[fragment, &[kind]].concat(), &mut self.bytes);
        }
    }
}

fn header(kind: u8, len: usize) -> [u8; HEADER_LEN] {
    let [high, low] = (len as u16).to_be_bytes();
    [kind, LEGACY_VERSION[0], LEGACY_VERSION[1], high, low]
}

pub(crate) struct Record {
    pub kind: u8,
    pub content: Vec<u8>,
    /// Whether it was encrypted. Once there is a key, only alerts get through without.
    pub protected: bool,
}

/// Turns bytes, cut anywhere, into records. It never holds more than one.
#[derive(Default)]
pub(crate) struct Reader {
    key: Option<Key>,
    partial: Vec<u8>,
    /// How much content is still to be discarded unread.
    pub skip: usize,
}

impl Reader {
    pub fn set_key(&mut self, secret: TrafficSecret) {
        self.key = Some(Key::new(secret));
    }

    pub fn update_key(&mut self) {
        self.key = self.key.as_ref().map(Key::updated);
    }

    /// Takes bytes off `input` until a record is whole, or `input` is empty.
    pub fn read(&mut self, input: &mut &[u8]) -> Result<Option<Record>, Error> {
        loop {
            if !self.fill(HEADER_LEN, input) || !self.fill(HEADER_LEN + self.body_len()?, input) {
                return Ok(None);
            }
            let record = self.open();
            self.partial.clear();
            if let Some(record) = record? {
                return Ok(Some(record));
            }
        }
    }

    fn fill(&mut self, len: usize, input: &mut &[u8]) -> bool {
        let (taken, rest) = input.split_at(len.saturating_sub(self.partial.len()).min(input.len()));
        self.partial.extend_from_slice(taken);
        *input = rest;
        self.partial.len() >= len
    }

    /// Checks the header, so that a bad one is refused before its body is awaited.
    fn body_len(&self) -> Result<usize, Error> {
        let (kind, version) = (self.partial[0], &self.partial[1..3]);
        let len = usize::from(u16::from_be_bytes([self.partial[3], self.partial[4]]));
        let known = version == LEGACY_VERSION && (ALERT..=APPLICATION_DATA).contains(&kind);
        let limit = match (kind, self.key.is_some()) {
            (_, false) if !known => return Err(Error::NotKemtls),
            (_, true) if !known => return Err(Error::Malformed("record")),
            (APPLICATION_DATA, true) => MAX_SEALED_LEN,
            (APPLICATION_DATA, false) => return Err(Error::Unexpected("encrypted record")),
            (HANDSHAKE, true) => return Err(Error::Unexpected("unencrypted record")),
            _ => MAX_CONTENT_LEN,
        };
        if len <= limit { Ok(len) } else { Err(Error::RecordTooLong) }
    }

    /// The record in `partial`, unless it is to be skipped.
    fn open(&mut self) -> Result<Option<Record>, Error> {
        let (header, body) = self.partial.split_at(HEADER_LEN);
        let key = match (&mut self.key, header[0]) {
            (Some(key), APPLICATION_DATA) => key,
            (_, kind) => return Ok(Some(Record { kind, content: body.into(), protected: false })),
        };
        if self.skip > 0 {
            let len = body.len().checked_sub(OVERHEAD).filter(|len| (1..=self.skip).contains(len));
            self.skip -= len.ok_or(Error::Malformed("early certificate"))?;
            return Ok(None);
        }
        let nonce = key.next_nonce();
        let mut content =
            aead::open(&key.key, &nonce, header, body).map_err(|_| Error::BadRecord)?;
        if content.len() > MAX_CONTENT_LEN + 1 {
            return Err(Error::RecordTooLong);
        }
        let end = content.iter().rposition(|&byte| byte != 0);
        let end = end.ok_or(Error::Unexpected("record without a type"))?;
        let kind = content[end];
        content.truncate(end);
        Ok(Some(Record { kind, content, protected: true }))
    }
}

struct Key {
    secret: TrafficSecret,
    key: Secret<32>,
    iv: Secret<NONCE_LEN>,
    sequence: u64,
}

impl Key {
    fn new(secret: TrafficSecret) -> Self {
        let (key, iv) = secret.key_and_iv();
        Self { secret, key, iv, sequence: 0 }
    }

    fn updated(&self) -> Self {
        Self::new(self.secret.updated())
    }

    /// RFC 8446, section 5.3. This cipher has no limit short of the counter's (section 5.5).
    fn next_nonce(&mut self) -> [u8; NONCE_LEN] {
        let mut nonce = *self.iv.expose();
        for (byte, count) in nonce.iter_mut().rev().zip(self.sequence.to_le_bytes()) {
            *byte ^= count;
        }
        self.sequence = self.sequence.checked_add(1).expect("2⁶⁴ records take centuries");
        nonce
    }
}
