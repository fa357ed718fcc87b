//! Decoding within a bound on memory: two bytes on the wire can be an element of eighty.

use bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::generated::*;

/// A message may have this many parts, and one more for each [`BYTES_A_PART`] of its bytes.
const FREE_PARTS: usize = crate::MAX_PAGE_ITEMS + 16;
const BYTES_A_PART: usize = 8;

/// A message that can be decoded from a stranger's bytes.
pub trait Bounded: prost::Message + Default {
    /// Its fields that hold further lists.
    const SHAPE: Shape = Shape(&[]);

    /// Decodes it, unless it would take far more memory than its bytes do.
    fn decode_bounded(bytes: Bytes) -> Result<Self, BoundsError> {
        let mut left = FREE_PARTS + bytes.len() / BYTES_A_PART;
        if Self::SHAPE.count(&bytes, &mut left).is_none() && left == 0 {
            return Err(BoundsError::TooManyParts);
        }
        Ok(Self::decode(bytes)?)
    }
}

/// Why [`Bounded::decode_bounded`] gave no message.
#[derive(Debug, thiserror::Error)]
pub enum BoundsError {
    /// Its lists are longer than those of any valid message of its size.
    #[error("it has too many parts")]
    TooManyParts,
    /// It is not protobuf of this type.
    #[error(transparent)]
    Malformed(#[from] prost::DecodeError),
}

/// The numbers of the fields of a message that hold lists, or messages with lists.
pub struct Shape(&'static [(u32, Shape)]);

impl Shape {
    /// Takes each part off `left`. It stops at zero, and where the decoder will stop.
    fn count(&self, mut bytes: &[u8], left: &mut usize) -> Option<()> {
        while !bytes.is_empty() {
            let (number, kind) = decode_key(&mut bytes).ok()?;
            if kind != WireType::LengthDelimited {
                skip_field(kind, number, &mut bytes, DecodeContext::default()).ok()?;
                continue;
            }
            *left = left.checked_sub(1)?;
            let len = decode_varint(&mut bytes).ok()?.try_into().ok()?;
            let part = bytes.split_off(..len)?;
            if let Some((_, inner)) = self.0.iter().find(|(nested, _)| *nested == number) {
                inner.count(part, left)?;
            }
        }
        Some(())
    }
}

macro_rules! bounded {
    ($($message:ident $({ $($number:literal: $inner:ident),* })?,)*) => {
        $(impl Bounded for $message {
            $(const SHAPE: Shape = Shape(&[$(($number, $inner::SHAPE)),*]);)?
        })*
    };
}

bounded! {
    Acknowledge, Chunk, ChunkList, Chunks, Claim, ContactEntry, DeleteAccount, Device, Done,
    DropFile, Fetch, GetChunk, Held, Introduce, Joining, Link, Lookup, Page, Parcel, Piece, Prekey,
    Published, PutChunk, Receipt, Recognise, Recognised, Register, Request, Retire, Roster, Seal,
    Sealed, SenderPrekeys, Status, Stock, Text, Upload,
    Holds { 1: Parcel },
    Introduced { 1: Introduction },
    Introduction { 2: Roster },
    News { 3: ContactEntry },
    Payload { 1: Text, 2: Receipt, 3: Text, 5: News, 6: Text },
    Post { 3: Parcel },
    Posted { 3: Page },
    Wait { 3: Post },
    Waited { 2: Page },
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn long_lists_of_empty_parts_are_refused_at_any_depth() {
        let wait = |letters| {
            let parcel = Parcel { recipient: None, letters: vec![Letter::default(); letters] };
            let post = Post { parcels: vec![parcel], ..Post::default() };
            Bytes::from(Wait { post: Some(post), ..Wait::default() }.encode_to_vec())
        };
        assert!(Wait::decode_bounded(wait(1024)).is_ok());
        assert!(matches!(Wait::decode_bounded(wait(2000)), Err(BoundsError::TooManyParts)));
        let cut = wait(3).slice(..5);
        assert!(matches!(Wait::decode_bounded(cut), Err(BoundsError::Malformed(_))));
    }
}
