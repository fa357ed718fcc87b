//! The count of spent prekeys. It moves by compare-and-swap, so that two copies of one device
//! cannot both spend the same number.

use kwaay_proto::TAG_LEN;

use crate::error::{Fault, Outcome};

const MAX_TAGS: usize = 64;

/// What the server holds of a device's count.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Count {
    pub spent: i64,
    pub tag: i64,
    /// 2 once it has sent tags.
    pub protocol: i64,
}

impl Count {
    /// Below every count, so that a new device's first report is taken.
    pub(super) const NEW: Self = Self { spent: i64::MIN, tag: 0, protocol: 1 };
}

/// What a request says of it.
#[derive(Clone)]
pub(super) struct Report {
    spent: i64,
    /// One for each of the last counts up to `spent`.
    tags: Vec<i64>,
}

impl Report {
    pub fn new(spent: i64, tags: &[u8]) -> Outcome<Self> {
        if spent < 0 {
            return Err(Fault::invalid("the count of spent prekeys is negative"));
        }
        match tags.as_chunks::<TAG_LEN>() {
            (tags, []) if tags.len() <= MAX_TAGS => {
                Ok(Self { spent, tags: tags.iter().copied().map(i64::from_be_bytes).collect() })
            }
            _ => Err(Fault::invalid(format!(
                "a request has at most {MAX_TAGS} tags of {TAG_LEN} bytes"
            ))),
        }
    }

    /// The count that follows from `held` and this report.
    pub fn applied_to(&self, held: Count) -> Count {
        let spent = self.spent;
        let Some(&tag) = self.tags.last() else {
            return if held.spent < spent { Count { spent, tag: 0, ..held } } else { held };
        };
        let first = spent - (self.tags.len() as i64 - 1);
        let follows = held.spent < first
            || (first..=spent).zip(&self.tags).any(|step| step == (held.spent, &held.tag));
        if follows { Count { spent, tag, protocol: 2 } } else { Count { protocol: 2, ..held } }
    }
}
