//! The list of protocols, and what each offers.

use kwaay_core::Suite;

use crate::device::Device;
use crate::hkkp::Hkkp;
use crate::signer::Algorithm::{self, Ed25519, Falcon, MlDsa, Unsigned};
use crate::spqr::Spqr;
use crate::x3dh::X3dh;
use crate::{Error, KWaay, Party};

/// A handshake protocol with its algorithms chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocol {
    name: &'static str,
    family: Family,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    KWaay(Suite),
    X3dh,
    Pqxdh,
    KemSig(Algorithm),
    Hkkp(Algorithm),
    Spqr(Algorithm),
}

/// What a protocol's designers claim for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offers {
    /// Recorded traffic stays secret from a later quantum computer.
    pub post_quantum_secrecy: bool,
    /// A quantum computer cannot impersonate a party.
    pub post_quantum_authentication: bool,
    /// A transcript does not prove who talked to whom.
    pub deniable: bool,
    /// What happens when the one-time prekeys run out.
    pub exhausted: &'static str,
}

impl Protocol {
    /// Every protocol, K-Waay's suites first.
    pub const ALL: [Self; 14] = [
        Self { name: "kwaay-hybrid", family: Family::KWaay(Suite::Hybrid) },
        Self { name: "kwaay-pq512", family: Family::KWaay(Suite::Pq512) },
        Self { name: "kwaay-pq512-falcon", family: Family::KWaay(Suite::Pq512Falcon) },
        Self { name: "kwaay-compact", family: Family::KWaay(Suite::Compact) },
        Self { name: "x3dh", family: Family::X3dh },
        Self { name: "pqxdh", family: Family::Pqxdh },
        Self { name: "kem-sig", family: Family::KemSig(MlDsa) },
        Self { name: "kem-sig-falcon", family: Family::KemSig(Falcon) },
        Self { name: "hkkp", family: Family::Hkkp(MlDsa) },
        Self { name: "hkkp-falcon", family: Family::Hkkp(Falcon) },
        Self { name: "hkkp-unsigned", family: Family::Hkkp(Unsigned) },
        Self { name: "spqr", family: Family::Spqr(MlDsa) },
        Self { name: "spqr-falcon", family: Family::Spqr(Falcon) },
        Self { name: "spqr-unsigned", family: Family::Spqr(Unsigned) },
    ];

    /// The protocol of this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|protocol| protocol.name.eq_ignore_ascii_case(name.trim()))
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Its suite, if it is K-Waay.
    pub fn suite(self) -> Option<Suite> {
        match self.family {
            Family::KWaay(suite) => Some(suite),
            _ => None,
        }
    }

    /// Makes a party's long-term and semi-static keys.
    pub fn keygen(self, name: &str) -> Result<Box<dyn Party>, Error> {
        let tag = Self::ALL.iter().take_while(|&&other| other != self).count() as u8;
        Ok(match self.family {
            Family::KWaay(suite) => Box::new(KWaay::new(suite, name)?),
            Family::X3dh => Box::new(Device::new(name, tag, Ed25519, X3dh::classical)),
            Family::Pqxdh => Box::new(Device::new(name, tag, Ed25519, X3dh::post_quantum)),
            Family::KemSig(signs) => Box::new(Device::new(name, tag, signs, |_| Hkkp::kem_sig())),
            Family::Hkkp(signs) => Box::new(Device::new(name, tag, signs, |_| Hkkp::deniable())),
            Family::Spqr(signs) => Box::new(Device::new(name, tag, signs, |_| Spqr::generate())),
        })
    }

    /// What it offers.
    pub fn offers(self) -> Offers {
        Offers {
            post_quantum_secrecy: self.family != Family::X3dh,
            post_quantum_authentication: !matches!(self.family, Family::X3dh | Family::Pqxdh),
            deniable: !matches!(self.family, Family::KemSig(_)),
            exhausted: match self.family {
                Family::KWaay(_) => "senders share one batch; a spoiler makes them retry",
                Family::X3dh | Family::Pqxdh | Family::Spqr(_) => {
                    "a key is reused: replays, weaker forward secrecy"
                }
                Family::KemSig(_) | Family::Hkkp(_) => "no fallback: senders wait for a refill",
            },
        }
    }
}
