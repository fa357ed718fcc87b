//! Changes to a valid sample, which reach into protobuf fields and keep their framing intact.

use std::ops::Range;

use arbitrary::{Arbitrary, Unstructured};
use prost::encoding::{self, DecodeContext, WireType};

/// Above every limit on a request, so that those are tried too.
const MAX_LEN: usize = 8 << 20;

/// Edits, applied in order. Enough of them turn a sample into any bytes.
#[derive(Arbitrary, Debug, Default)]
pub struct Edits(Vec<Edit>);

impl Edits {
    pub fn apply(&self, sample: &[u8]) -> Vec<u8> {
        self.0.iter().fold(sample.to_vec(), |bytes, edit| edit.change.below(&edit.path, bytes))
    }
}

#[derive(Arbitrary, Debug)]
struct Edit {
    /// Which field to enter at each level, for as long as the bytes are protobuf.
    path: Vec<u8>,
    change: Change,
}

/// A negative position counts from the end.
#[derive(Arbitrary, Debug)]
enum Change {
    Flip {
        at: i16,
        bits: u8,
    },
    Overwrite {
        at: i16,
        with: Data,
    },
    Splice {
        at: i16,
        remove: u16,
        insert: Data,
    },
    /// Appends a protobuf integer, which overrides an earlier one.
    SetNumber {
        field: u8,
        value: i64,
    },
    /// In protobuf, this multiplies each repeated field.
    Repeat {
        times: u16,
    },
}

impl Change {
    fn below(&self, path: &[u8], mut bytes: Vec<u8>) -> Vec<u8> {
        let fields = path.first().and_then(|_| fields(&bytes)).unwrap_or_default();
        if fields.is_empty() {
            return self.apply(bytes);
        }
        let Field { tag, whole, content } = crate::samples::pick(&fields, path[0]);
        let (inner, mut framed) = (self.below(&path[1..], bytes[content.clone()].into()), vec![]);
        encoding::bytes::encode(*tag, &inner, &mut framed);
        bytes.splice(whole.clone(), framed);
        bytes
    }

    fn apply(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let len = bytes.len();
        let span = |at: i16, count: usize| {
            let start = isize::from(at).rem_euclid(len as isize + 1) as usize;
            start..len.min(start + count)
        };
        match self {
            Self::Flip { at, bits } => bytes[span(*at, 1)].iter_mut().for_each(|b| *b ^= bits),
            Self::Overwrite { at, with } => {
                bytes.splice(span(*at, with.0.len()), with.0.iter().copied());
            }
            Self::Splice { at, remove, insert } => {
                bytes.splice(span(*at, usize::from(*remove)), insert.0.iter().copied());
            }
            Self::SetNumber { field, value } => {
                encoding::int64::encode(u32::from(field % 7) + 1, value, &mut bytes);
            }
            Self::Repeat { times } if len * usize::from(*times) <= MAX_LEN => {
                bytes = bytes.repeat(usize::from(*times));
            }
            Self::Repeat { .. } => {}
        }
        bytes
    }
}

/// Up to 63 bytes, which stand in the input as they are, so that libFuzzer can plant what it saw
/// compared.
#[derive(Debug)]
pub struct Data(pub Vec<u8>);

impl Arbitrary<'_> for Data {
    fn arbitrary(input: &mut Unstructured<'_>) -> arbitrary::Result<Self> {
        let len = usize::from(input.arbitrary::<u8>()? % 64).min(input.len());
        Ok(Self(input.bytes(len)?.into()))
    }
}

struct Field {
    tag: u32,
    whole: Range<usize>,
    content: Range<usize>,
}

/// The first length-delimited fields of `bytes`, if it starts as protobuf.
fn fields(bytes: &[u8]) -> Option<Vec<Field>> {
    let (mut rest, mut fields) = (bytes, Vec::new());
    while !rest.is_empty() && fields.len() <= usize::from(u8::MAX) {
        let start = bytes.len() - rest.len();
        let (tag, kind) = encoding::decode_key(&mut rest).ok()?;
        let mut value = rest;
        encoding::skip_field(kind, tag, &mut rest, DecodeContext::default()).ok()?;
        if kind == WireType::LengthDelimited {
            let (end, len) = (bytes.len() - rest.len(), encoding::decode_varint(&mut value).ok()?);
            fields.push(Field { tag, whole: start..end, content: end - len as usize..end });
        }
    }
    Some(fields)
}

#[cfg(test)]
mod tests {
    use kwaay_proto::{Device, Roster};
    use prost::Message;

    use super::*;

    #[test]
    fn an_edit_deep_inside_keeps_the_framing_around_it() {
        let roster = |identity: &'static [u8]| Roster {
            first: Some(Device { number: 1, identity: identity.into() }),
            statements: vec![Default::default()],
            ..Default::default()
        };
        let change = Change::Splice { at: -2, remove: 1, insert: Data(b"ed it".into()) };
        let edits = Edits(vec![Edit { path: vec![0, 0], change }]);
        assert_eq!(
            edits.apply(&roster(b"keys").encode_to_vec()),
            roster(b"keyed it").encode_to_vec()
        );
    }
}
