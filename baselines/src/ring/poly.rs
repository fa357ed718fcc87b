//! Polynomials of Z_q[x]/(x⁵¹² + 1).

use std::array;
use std::sync::LazyLock;

use falcon::fft;
use falcon::fpr::{Fpr, fpr_of, fpr_rint};
use falcon::shake::{InnerShake256Context, i_shake256_flip, i_shake256_inject};
use rand::Rng;

pub(super) const LOG_N: u32 = 9;
pub(super) const N: usize = 1 << LOG_N;
pub(super) const Q: i64 = 12289;

/// The standard deviation of Falcon-512's preimages.
pub(super) const SIGMA: f64 = 165.736_617_182_977_6;

/// The largest coefficient that Falcon's compression takes, 12 σ.
const MAX_SHORT: usize = 2047;

/// Coefficients from 0 to q − 1.
pub(super) type Reduced = [u16; N];

/// Small signed coefficients.
pub(super) type Short = [i16; N];

/// `c − h·u`. Coefficients stay below 2³⁴, so a floating-point transform gives them exactly.
pub(super) fn subtract_product(c: &Reduced, h: &Reduced, u: &Short) -> Reduced {
    let mut product = transform(h);
    fft::poly_mul_fft(&mut product, &transform(u), LOG_N);
    fft::ifft(&mut product, LOG_N);
    array::from_fn(|i| (i64::from(c[i]) - fpr_rint(product[i])).rem_euclid(Q) as u16)
}

fn transform(poly: &[impl Into<i64> + Copy; N]) -> [Fpr; N] {
    let mut values = poly.map(|coefficient| fpr_of(coefficient.into()));
    fft::fft(&mut values, LOG_N);
    values
}

/// The representative nearest to zero.
pub(super) fn centre(poly: &Reduced) -> Short {
    poly.map(|value| value as i16 - if i64::from(value) > Q / 2 { Q as i16 } else { 0 })
}

pub(super) fn squared_norm(poly: &Short) -> i64 {
    poly.iter().map(|&value| i64::from(value).pow(2)).sum()
}

/// Draws from the discrete Gaussian by inverting its distribution. Not constant-time.
pub(super) fn gaussian() -> Short {
    /// The chance of each magnitude or a smaller one, in units of 2⁻⁶³.
    static CUMULATIVE: LazyLock<Vec<u64>> = LazyLock::new(|| {
        let weight = |magnitude: usize| {
            let signs = if magnitude == 0 { 1.0 } else { 2.0 };
            signs * (-(magnitude as f64 / SIGMA).powi(2) / 2.0).exp()
        };
        let scale = 2f64.powi(63) / (0..=MAX_SHORT).map(weight).sum::<f64>();
        let accumulate = |sum: &mut f64, magnitude| {
            *sum += weight(magnitude);
            Some((*sum * scale) as u64)
        };
        (0..MAX_SHORT).scan(0.0, accumulate).collect()
    });
    let mut rng = rand::rng();
    array::from_fn(|_| {
        let bits = rng.next_u64();
        let magnitude = CUMULATIVE.partition_point(|&chance| chance <= bits >> 1) as i16;
        if bits & 1 == 0 { magnitude } else { -magnitude }
    })
}

/// SHAKE256 of `input`, as Falcon's routines read it.
pub(super) fn stream(input: &[u8]) -> InnerShake256Context {
    let mut shake = InnerShake256Context::new();
    i_shake256_inject(&mut shake, input);
    i_shake256_flip(&mut shake);
    shake
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_product_is_exact_at_the_extremes() {
        let c: Reduced = array::from_fn(|i| i as u16);
        let h: Reduced = array::from_fn(|i| (Q - 1 - i as i64 % 3) as u16);
        let u: Short = array::from_fn(|i| MAX_SHORT as i16 - i as i16 % 5);
        let mut expected = c.map(i64::from);
        for (i, j) in (0..N).flat_map(|i| (0..N).map(move |j| (i, j))) {
            let sign = if i + j < N { 1 } else { -1 };
            expected[(i + j) % N] -= sign * i64::from(h[i]) * i64::from(u[j]);
        }
        assert_eq!(subtract_product(&c, &h, &u), expected.map(|value| value.rem_euclid(Q) as u16));
    }
}
