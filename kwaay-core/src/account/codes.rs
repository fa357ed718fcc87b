//! What people compare or type to make sure of an identity.

use std::fmt;
use std::str::FromStr;

use crate::{Fingerprint, Identity, NameError, Suite};

/// Thirty digits that stand for a name and its identity: one half of a [`SafetyNumber`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccountCode([u32; 6]);

impl AccountCode {
    /// The code of `name`, whose first identity is `identity`.
    pub fn new(name: impl AsRef<[u8]>, identity: &Identity) -> Self {
        Self::of_fingerprint(name, identity.suite(), identity.fingerprint())
    }

    /// The same, from that identity's suite and fingerprint.
    pub fn of_fingerprint(name: impl AsRef<[u8]>, suite: Suite, fingerprint: &Fingerprint) -> Self {
        let digest = suite.domain().digest("safety number", &[name.as_ref(), fingerprint]);
        let (groups, _) = digest.as_chunks::<5>();
        Self(std::array::from_fn(|group| {
            let [a, b, c, d, e] = groups[group];
            (u64::from_be_bytes([0, 0, 0, a, b, c, d, e]) % 100_000) as u32
        }))
    }
}

impl fmt::Display for AccountCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|group| format!("{group:05}")).join(" "))
    }
}

/// Sixty digits that two people compare. If they are equal, each has the other's true identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SafetyNumber([AccountCode; 2]);

impl SafetyNumber {
    /// The number of two accounts, in either order.
    pub fn new(one: AccountCode, other: AccountCode) -> Self {
        Self([one.min(other), one.max(other)])
    }

    /// Whether `text` has the same digits, however they are spaced.
    pub fn matches(&self, text: &str) -> bool {
        let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
        digits(text) == digits(&self.to_string())
    }
}

impl fmt::Display for SafetyNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0[0], self.0[1])
    }
}

/// What a new device shows so that an existing one can link it: the first 128 bits of its
/// fingerprint. Parsing ignores case, spaces and dashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkCode([u8; 16]);

impl LinkCode {
    /// The code of `identity`.
    pub fn of(identity: &Identity) -> Self {
        Self(identity.fingerprint().as_chunks().0[0])
    }

    /// The bytes that the server finds the device by.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl FromStr for LinkCode {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let digits = text.replace(|c: char| c == '-' || c.is_whitespace(), "");
        hex::FromHex::from_hex(digits).map(Self).or(Err(NameError::LinkCode))
    }
}

impl fmt::Display for LinkCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.chunks(2).map(hex::encode).collect::<Vec<_>>().join("-"))
    }
}
