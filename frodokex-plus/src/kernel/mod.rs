//! The matrix products, on the widest vectors that the CPU has. All `unsafe` is in here.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod driver;
mod expand;
#[cfg(target_arch = "x86_64")]
mod lookup;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
mod pages;
mod portable;
#[cfg(test)]
mod tests;

use std::fmt;

use kwaay_split_kem::wipe::Wiped;

use crate::matrix::Matrix;
use crate::packing::Packed;
use crate::params::{Signs, Square};

/// An implementation of the arithmetic that this CPU can run. All give the same results.
///
/// The best is used unless a test or benchmark picks another, through
/// [`ReceiverSecret::from_seeds_on`](crate::ReceiverSecret::from_seeds_on) or its sender twin.
#[derive(Clone, Copy)]
pub struct Kernel(pub(crate) &'static dyn Backend);

impl Kernel {
    /// The fastest kernel.
    pub fn best() -> Self {
        Self::vectorised().next().unwrap_or(Self::PORTABLE)
    }

    /// Every kernel, from the fastest to the portable one.
    pub fn available() -> Vec<Self> {
        Self::vectorised().chain([Self::PORTABLE]).collect()
    }

    /// `"avx512"`, `"avx2"`, `"neon"` or `"portable"`.
    pub fn name(&self) -> &'static str {
        self.0.name()
    }

    const PORTABLE: Self = Self(&portable::Portable);

    fn vectorised() -> impl Iterator<Item = Self> {
        let detected: [Option<&'static dyn Backend>; _] = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(|kernel| kernel as _),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(|kernel| kernel as _),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Some(&neon::Neon),
        ];
        detected.into_iter().flatten().map(Self)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Kernel {}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The secret S and the error D of one key.
pub(crate) struct KeySigns {
    pub(crate) s: Wiped<Signs>,
    pub(crate) d: Wiped<Signs>,
}

/// What the scheme asks of a kernel. The driver builds it from the kernel's lane operations.
pub(crate) trait Backend: Sync + std::panic::RefUnwindSafe {
    fn name(&self) -> &'static str;

    /// `matrix`·S + D mod q for each key.
    fn public_keys(&self, matrix: &Matrix, keys: &[KeySigns]) -> Vec<Box<Packed>>;

    /// Sᵀ·P.
    fn product(&self, signs: &Signs, packed: &Packed) -> Wiped<Square>;
}
