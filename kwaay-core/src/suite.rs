use std::fmt;
use std::str::FromStr;

use kwaay_primitives::{Domain, ed25519, kem::Kem, signature::Scheme};

use crate::split_kem::SplitKem;
use crate::{DecodeError, VerifyError};

/// The algorithms of an identity. None is negotiated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Suite {
    /// FrodoKEX+, ML-KEM-768 and ML-DSA-44, with X25519 and Ed25519 in case lattices fall.
    #[default]
    Hybrid = 1,
    /// The paper's suite: FrodoKEX+, ML-KEM-512 and ML-DSA-44.
    Pq512 = 2,
    /// The paper's suite with smaller signatures: FrodoKEX+, ML-KEM-512 and Falcon-512.
    Pq512Falcon = 3,
    /// **Experimental.** `Hybrid` with a split-KEM over a ring, which cuts a first message to a
    /// third. Its deniability and quantum authentication rest on less studied assumptions.
    Compact = 4,
}

/// A row of the table of suites.
struct Definition {
    name: &'static str,
    domain: &'static str,
    split_kem: SplitKem,
    kem: fn() -> Kem,
    signature: fn() -> Scheme,
    /// Whether identities and prekeys have X25519 keys, and identities an Ed25519 key.
    classical: bool,
    experimental: bool,
}

impl Suite {
    /// Every suite, the default first.
    pub const ALL: [Self; 4] = [Self::Hybrid, Self::Pq512, Self::Pq512Falcon, Self::Compact];

    /// Nothing else tells the suites apart.
    fn definition(self) -> Definition {
        match self {
            Self::Hybrid => Definition {
                name: "hybrid",
                domain: "K-Waay v1 hybrid",
                split_kem: SplitKem::FrodoKexPlus,
                kem: Kem::ml_kem_768,
                signature: Scheme::ml_dsa_44,
                classical: true,
                experimental: false,
            },
            Self::Pq512 => Definition {
                name: "pq512",
                domain: "K-Waay v1 pq512",
                split_kem: SplitKem::FrodoKexPlus,
                kem: Kem::ml_kem_512,
                signature: Scheme::ml_dsa_44,
                classical: false,
                experimental: false,
            },
            Self::Pq512Falcon => Definition {
                name: "pq512-falcon",
                domain: "K-Waay v1 pq512-falcon",
                split_kem: SplitKem::FrodoKexPlus,
                kem: Kem::ml_kem_512,
                signature: Scheme::falcon_512,
                classical: false,
                experimental: false,
            },
            Self::Compact => Definition {
                name: "compact",
                domain: "K-Waay v1 compact",
                split_kem: SplitKem::Sparrow,
                kem: Kem::ml_kem_768,
                signature: Scheme::ml_dsa_44,
                classical: true,
                experimental: true,
            },
        }
    }

    /// `hybrid`, `pq512`, `pq512-falcon` or `compact`.
    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// Whether to mark it as experimental wherever it is offered.
    pub fn is_experimental(self) -> bool {
        self.definition().experimental
    }

    /// Every suite's name for a prompt or a help text, with the experimental ones marked.
    pub fn choices() -> String {
        let mark = |suite: Self| if suite.is_experimental() { " (experimental)" } else { "" };
        let [others @ .., last] = Self::ALL.map(|suite| format!("{suite}{}", mark(suite)));
        format!("{} or {last}", others.join(", "))
    }

    pub(crate) fn domain(self) -> Domain {
        Domain::new(self.definition().domain)
    }

    pub(crate) fn split_kem(self) -> SplitKem {
        self.definition().split_kem
    }

    pub(crate) fn kem(self) -> Kem {
        (self.definition().kem)()
    }

    pub(crate) fn signature(self) -> Scheme {
        (self.definition().signature)()
    }

    pub(crate) fn signature_len(self) -> usize {
        self.signature().signature_len() + self.classical(|| ed25519::SIGNATURE_LEN).unwrap_or(0)
    }

    /// Makes a part that only the suites with classical keys have.
    pub(crate) fn classical<T>(self, make: impl FnOnce() -> T) -> Option<T> {
        self.definition().classical.then(make)
    }

    /// Reads a part that only the suites with classical keys have.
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
#[error("there is no suite {0:?}; choose {choices}", choices = Suite::choices())]
pub struct UnknownSuite(String);
