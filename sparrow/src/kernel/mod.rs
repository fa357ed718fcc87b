//! Sampling and polynomial products, on the widest vectors that the CPU has. The algorithms are
//! written once, over [`Lanes`]. All `unsafe` is in here.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod lanes;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
mod noise;
mod ntt;
mod portable;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;
use std::panic::RefUnwindSafe;

use self::lanes::Lanes;
use crate::params::{K, Poly, SmallCoins, Vector, WideCoins};

/// An implementation of the arithmetic that this CPU can run. All give the same results.
///
/// The best is used unless a test or benchmark picks another, through `from_seeds_on` or
/// `with_kernel` of a secret.
#[derive(Clone, Copy)]
pub struct Kernel(pub(crate) &'static dyn Backend);

impl Kernel {
    /// The fastest kernel.
    pub fn best() -> Self {
        Self(vectorised().unwrap_or(&portable::Portable))
    }

    /// Every kernel, from the fastest to the portable one.
    pub fn available() -> Vec<Self> {
        vectorised().into_iter().chain([&portable::Portable as _]).map(Self).collect()
    }

    /// `"avx2"`, `"neon"` or `"portable"`.
    pub fn name(&self) -> &'static str {
        self.0.name()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// No target has more than one.
fn vectorised() -> Option<&'static dyn Backend> {
    let detected: [Option<&'static dyn Backend>; _] = [
        #[cfg(target_arch = "x86_64")]
        avx2::Avx2::detect().map(|kernel| kernel as _),
        #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
        Some(&neon::Neon),
    ];
    detected.into_iter().flatten().next()
}

/// What the scheme asks of a kernel.
pub(crate) trait Backend: Sync + RefUnwindSafe {
    fn name(&self) -> &'static str;

    /// Samples each polynomial of small noise from its coins.
    fn small(&self, coins: &[SmallCoins], noise: &mut [Poly]);

    /// Samples a polynomial of wide noise.
    fn wide(&self, coins: &WideCoins, noise: &mut Poly);

    /// Replaces each polynomial, whose coefficients are within ±2q, by its transform.
    fn transform(&self, polys: &mut [Poly]);

    /// Adds ⟨left, right⟩ to `sum`, whose coefficients are within ±q, and reduces it. Both operands
    /// are transformed, and the sum is not.
    fn add_product(&self, sum: &mut Poly, left: [&Poly; K], right: &Vector);
}

impl<L: Lanes + Sync + RefUnwindSafe> Backend for L {
    fn name(&self) -> &'static str {
        L::NAME
    }

    fn small(&self, coins: &[SmallCoins], noise: &mut [Poly]) {
        self.enter(
            #[inline(always)]
            || noise::small(*self, coins, noise),
        );
    }

    fn wide(&self, coins: &WideCoins, noise: &mut Poly) {
        self.enter(
            #[inline(always)]
            || noise::wide(*self, coins, noise),
        );
    }

    fn transform(&self, polys: &mut [Poly]) {
        self.enter(
            #[inline(always)]
            || ntt::transform(*self, polys),
        );
    }

    fn add_product(&self, sum: &mut Poly, left: [&Poly; K], right: &Vector) {
        self.enter(
            #[inline(always)]
            || ntt::add_product(*self, sum, &left, right),
        );
    }
}
