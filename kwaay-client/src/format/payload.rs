//! Payloads: their padding, their rules, and the bodies that many devices share.

use bytes::Bytes;
use kwaay_core::{MAX_PLAINTEXT, Name};
use kwaay_primitives::Secret;
use kwaay_primitives::aead::{self, NONCE_LEN, TAG_LEN};
use kwaay_proto::payload::Content;
use kwaay_proto::{MAX_BODY, MAX_FILE, MAX_MEMBERS, MAX_SHARED, Payload, Shared, Text};
use prost::Message;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::{MessageId, StoreError};

/// The most files in one message.
pub(crate) const MAX_ATTACHMENTS: usize = 32;

/// Short payloads are padded to a multiple of this.
const STEP: usize = 160;

/// A longer message is encrypted once, and not for each device.
const LONGEST_INLINE: usize = 1024;

/// The key of the field `padding`, and the most zeros that one byte can count.
const PADDING_KEY: u8 = 7 << 3 | 2;
const PADDING_RUN: usize = 127;

/// An outgoing message, with the key that it is shared under.
pub(crate) struct Body {
    key: Secret<32>,
    /// Only its content is set.
    pub payload: Payload,
}

impl Body {
    pub fn new(key: [u8; 32], payload: Payload) -> Self {
        Self { key: Secret::copy_of(&key), payload }
    }

    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(32 + self.payload.encoded_len()));
        bytes.extend(self.key.expose());
        self.payload.encode_raw(&mut *bytes);
        bytes
    }

    pub fn from_bytes(bytes: Zeroizing<Vec<u8>>) -> Result<Self, StoreError> {
        let key =
            Secret::copy_of(bytes.first_chunk().ok_or(StoreError::damaged("a body has no key"))?);
        let payload = Payload::decode(Bytes::from_owner(bytes).slice(32..));
        Ok(Self { key, payload: payload.map_err(StoreError::damaged)? })
    }

    /// Whether a device gets it as a shared body. One of protocol 1 can read only a plain text.
    pub fn is_shared_with(&self, outdated: bool) -> bool {
        match &self.payload.content {
            Some(Content::Text(_)) if outdated => false,
            Some(Content::Rich(text)) if text.members.len() > 1 => true,
            _ => self.payload.encoded_len() > LONGEST_INLINE,
        }
    }

    /// Its ciphertext, which is the same each time, and what a device needs to open that.
    pub fn share(&self) -> (Bytes, Shared) {
        let mut ciphertext = Vec::new();
        let plaintext = pad_within(&self.payload, MAX_SHARED - TAG_LEN);
        aead::seal(&self.key, &[0; NONCE_LEN], &[], &plaintext, &mut ciphertext);
        let digest = Sha256::digest(&ciphertext).to_vec().into();
        (ciphertext.into(), Shared { key: self.key.expose().to_vec().into(), digest })
    }
}

/// The plaintext of a shared body, if it is the very one that the sender meant.
pub(crate) fn open_shared(shared: &Shared, ciphertext: &[u8]) -> Option<Vec<u8>> {
    let key = Secret::copy_of(shared.key.as_array()?);
    (Sha256::digest(ciphertext)[..] == shared.digest)
        .then(|| aead::open(&key, &[0; NONCE_LEN], &[], ciphertext).ok())?
}

/// A payload's encoding, filled to its bucket.
pub(crate) fn pad(payload: &Payload) -> Zeroizing<Vec<u8>> {
    pad_within(payload, MAX_PLAINTEXT)
}

fn pad_within(payload: &Payload, limit: usize) -> Zeroizing<Vec<u8>> {
    // A field of padding has at least two bytes, so no bucket may be one byte away.
    let length = bucket(payload.encoded_len() + 2).min(limit);
    let mut bytes = Zeroizing::new(Vec::with_capacity(length));
    payload.encode_raw(&mut *bytes);
    while let Some(left) = length.checked_sub(bytes.len() + 2) {
        let zeros = if left == PADDING_RUN + 1 { left - 2 } else { left.min(PADDING_RUN) };
        bytes.extend([PADDING_KEY, zeros as u8]);
        bytes.extend(std::iter::repeat_n(0, zeros));
    }
    bytes
}

/// Long payloads follow Padmé, from *Reducing Metadata Leakage from Encrypted Files and
/// Communication with PURBs*: a length keeps only as many bits as its logarithm has.
fn bucket(length: usize) -> usize {
    if length <= 16 * STEP {
        return length.next_multiple_of(STEP);
    }
    let exponent = length.ilog2();
    length.next_multiple_of(1 << (exponent - exponent.ilog2() - 1))
}

/// The app's message in a payload, if it has one.
pub(crate) fn text_of(payload: &Payload) -> Option<&Text> {
    match &payload.content {
        Some(Content::Text(text) | Content::Rich(text) | Content::Signal(text)) => Some(text),
        _ => None,
    }
}

/// Whether a text follows the rules of docs/protocol.md.
pub(crate) fn is_valid(text: &Text) -> bool {
    let is_id = |text: &str| text.parse::<MessageId>().is_ok_and(|id| id.as_str() == text);
    let is_name = |text: &String| text.parse::<Name>().is_ok();
    let is_addressed = match text.members.len() {
        0 => text.conversation.is_empty() && is_name(&text.to),
        1..=MAX_MEMBERS => is_id(&text.conversation) && text.members.iter().all(is_name),
        _ => false,
    };
    let is_file = |file: &kwaay_proto::Attachment| {
        [&file.file, &file.key, &file.digest].iter().all(|field| field.len() == 32)
            && file.length <= MAX_FILE
            && file.name.len() <= 255
            && is_content_type(&file.media_type)
    };
    is_id(&text.id)
        && is_addressed
        && text.body.len() <= MAX_BODY
        && is_content_type(&text.content_type)
        && text.attachments.len() <= MAX_ATTACHMENTS
        && text.attachments.iter().all(is_file)
}

pub(crate) fn is_content_type(text: &str) -> bool {
    text.len() <= 127 && text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(length: usize) -> Payload {
        let text = Text { body: vec![1; length].into(), ..Text::default() };
        Payload { content: Some(Content::Text(text)), ..Payload::default() }
    }

    #[test]
    fn a_payload_fills_its_bucket_exactly_and_decodes_as_before() {
        for length in (0..700).chain((700..MAX_BODY).step_by(9973)).chain([MAX_BODY]) {
            let (payload, padded) = (text(length), pad(&text(length)));
            assert_eq!(padded.len(), bucket(payload.encoded_len() + 2).min(MAX_PLAINTEXT));
            assert_eq!(Payload::decode(&padded[..]).unwrap().content, payload.content);
            assert!(length < 1600 || padded.len() * 100 <= length * 112, "{length}");
        }
    }

    #[test]
    fn a_member_who_has_the_key_cannot_swap_the_body() {
        let (ciphertext, shared) = Body::new([7; 32], text(10)).share();
        let (forged, _) = Body::new([7; 32], text(11)).share();
        assert!(
            open_shared(&shared, &ciphertext).is_some() && open_shared(&shared, &forged).is_none()
        );
    }
}
