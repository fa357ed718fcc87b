use std::fmt;
use std::str::FromStr;

use kwaay_primitives::{Domain, ed25519, kem::Kem, signature::Scheme};

use crate::{DecodeError, VerifyError};

/// The algorithms of an identity. All suites use FrodoKEX+, and none is negotiated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Suite {
    /// ML-KEM-768 and ML-DSA-44, with X25519 and Ed25519 in case lattices fall.
    #[default]
    Hybrid = 1,
    /// The paper's suite: ML-KEM-512 and ML-DSA-44.
    Pq512 = 2,
    /// The paper's suite with smaller signatures: ML-KEM-512 and Falcon-512.
    Pq512Falcon = 3,
}

impl Suite {
    /// Every suite, the default first.
    pub const ALL: [Self; 3] = [Self::Hybrid, Self::Pq512, Self::Pq512Falcon];

    /// `hybrid`, `pq512` or `pq512-falcon`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hybrid => "hybrid",
            Self::Pq512 => "pq512",
            Self::Pq512Falcon => "pq512-falcon",
        }
    }

    pub(crate) fn domain(self) -> Domain {
        Domain::new(match self {
            Self::Hybrid => "K-Waay v1 hybrid",
            Self::Pq512 => "K-Waay v1 pq512",
            Self::Pq512Falcon => "K-Waay v1 pq512-falcon",
        })
    }

    pub(crate) fn kem(self) -> Kem {
        if self == Self::Hybrid { Kem::ml_kem_768() } else { Kem::ml_kem_512() }
    }

    pub(crate) fn signature(self) -> Scheme {
        if self == Self::Pq512Falcon { Scheme::falcon_512() } else { Scheme::ml_dsa_44() }
    }

    pub(crate) fn signature_len(self) -> usize {
        self.signature().signature_len() + self.classical(|| ed25519::SIGNATURE_LEN).unwrap_or(0)
    }

    /// Makes a part that only the hybrid suite has.
    pub(crate) fn classical<T>(self, make: impl FnOnce() -> T) -> Option<T> {
        (self == Self::Hybrid).then(make)
    }

    /// Reads a part that only the hybrid suite has.
    pub(crate) fn read_classical<T>(
        self,
        read: impl FnOnce() -> Result<T, DecodeError>,
    ) -> Result<Option<T>, DecodeError> {
        self.classical(read).transpose()
    }

    pub(crate) fn expect(self, theirs: Self) -> Result<(), VerifyError> {
        if self == theirs { Ok(()) } else { Err(VerifyError::SuiteMismatch { ours: self, theirs }) }
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Suite {
    type Err = UnknownSuite;

    fn from_str(name: &str) -> Result<Self, UnknownSuite> {
        let matches = |suite: &Self| suite.name().eq_ignore_ascii_case(name.trim());
        Self::ALL.into_iter().find(matches).ok_or_else(|| UnknownSuite(name.to_owned()))
    }
}

/// A name that is no suite's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no suite {0:?}; choose hybrid, pq512 or pq512-falcon")]
pub struct UnknownSuite(String);
